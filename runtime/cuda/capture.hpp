#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/cuda/driver.hpp"

namespace tensorc::runtime::cuda {

class Device;

/// Ties the memory and code that captured calls use to their CUDA graphs, on one device.
class Captures {
 public:
  explicit Captures(Device& device) : device_(device) {}

  /// As `Backend::recording`. It also frees what graphs have let go of since the last call.
  std::shared_ptr<Recording> recording(CUstream stream);

 private:
  class Holdings;
  /// Work is in order only within one stream of one capture.
  using Key = std::pair<cuuint64_t, CUstream>;

  std::shared_ptr<Recording> join(CUgraph graph, const Key& key);
  void free_abandoned(bool is_capturing);

  Device& device_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Holdings>> holdings_;
  std::atomic<bool> has_abandoned_ = false;
};

}  // namespace tensorc::runtime::cuda
