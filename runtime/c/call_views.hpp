#pragma once

// Making a view takes longer than a small kernel does. So a function keeps those of its last call, and points them at
// the next call's memory wherever the layout is the same.

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "tensorc/tensor.hpp"
#include "tensorc/tensorc.h"

namespace tensorc::runtime::c {

/// The tensors of one call. What its members return lasts until they are called again.
class CallViews {
 public:
  Tensors inputs(const DLTensor* tensors, std::size_t count);
  Tensors outputs(const DLTensor* tensors, std::size_t count);
  /// Whether they keep the caller's memory alive, as views of OpenCL's buffers do.
  bool retain_memory() const;

 private:
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

/// Holds one `CallViews` between calls, for several threads.
class SpareViews {
 public:
  SpareViews() = default;
  SpareViews(const SpareViews&) = delete;
  SpareViews& operator=(const SpareViews&) = delete;
  ~SpareViews() { delete spare_.load(); }

  /// New ones if another call has them.
  std::unique_ptr<CallViews> take() {
    CallViews* const spare = spare_.exchange(nullptr);
    return spare ? std::unique_ptr<CallViews>(spare) : std::make_unique<CallViews>();
  }
  void put_back(std::unique_ptr<CallViews> views) {
    if (!views->retain_memory()) delete spare_.exchange(views.release());
  }

 private:
  std::atomic<CallViews*> spare_ = nullptr;
};

}  // namespace tensorc::runtime::c
