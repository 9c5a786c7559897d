#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/tensor/submission.hpp"

namespace tensorc::runtime {

/// Constant words that kernels read. Each CUDA stream gets a copy of its own, in order with its work, so that the host
/// waits neither to upload one nor to free it. Safe from several threads.
class Table {
 public:
  Table(const std::vector<std::int64_t>& words, Context& context);

  /// Where the words are, for work that is about to be queued.
  void* bind(Submission& submission) const;

 private:
  Tensor copy_for(Stream stream, std::uint64_t queue) const;

  Context* context_;
  std::shared_ptr<const Tensor> on_host_;
  mutable std::vector<std::pair<std::uint64_t, Tensor>> copies_;  ///< By queue, the oldest first.
};

/// Words on a device, once the copy is complete.
Tensor upload(const std::vector<std::int64_t>& words, Device device);

}  // namespace tensorc::runtime
