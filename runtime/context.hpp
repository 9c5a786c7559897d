#pragma once

#include <memory>

#include "runtime/backend.hpp"
#include "runtime/oversize.hpp"
#include "runtime/tensor/pool.hpp"
#include "tensorc/device.hpp"

namespace tensorc::runtime {

/// All that the process holds for one device. It is made at first use and never destroyed, so that tensors and
/// functions in statics can outlive anything else.
class Context {
 public:
  /// Throws, saying why, if the device cannot be used.
  static Context& of(Device device);

  Device device() const { return device_; }
  bool is_gpu() const { return device_.kind() != Device::Kind::cpu; }
  Backend& backend() { return *backend_; }
  Pool& pool() { return pool_; }

  /// Calls `action(target)`, which plans and loads kernels. It is called again if memory or the device's limits prove
  /// too tight, and there is a remedy.
  template <typename Action>
  auto load(const Action& action) {
    return pool_.making_room([&] { return load_to_fit(backend_->target(), action); });
  }

 private:
  Context(Device device, std::unique_ptr<Backend> backend);

  Device device_;
  std::unique_ptr<Backend> backend_;
  Pool pool_;
};

/// The number of CUDA or OpenCL devices; 0 if that kind cannot be used.
int device_count(Device::Kind kind);

}  // namespace tensorc::runtime
