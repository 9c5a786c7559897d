#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/target.hpp"
#include "runtime/cuda/capture.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/progress.hpp"

namespace tensorc::runtime::cuda {

/// One GPU and its primary context, which other libraries in the process share. The context is made at first use,
/// and never released.
class Device {
 public:
  explicit Device(int index);

  tensorc::Device name() const { return tensorc::Device::cuda(index_); }
  const compiler::Target& target() const { return target_; }
  std::string description() const;
  /// The newest major version of CUDA whose libraries work with this GPU and driver.
  int toolkit_major() const { return toolkit_major_; }
  CUcontext context();

  void* allocate(std::size_t bytes);
  /// As `Backend::deallocate`. It waits for that work, which `cuMemFree` does not promise to. Small blocks are gathered
  /// for one wait.
  void deallocate(void* memory, std::size_t bytes) noexcept;
  /// For memory that no work uses any more.
  void deallocate_idle(void* memory) noexcept;

  /// As the members of `Backend`. Handles would not do for numbers: one names a different stream in each thread, and a
  /// new stream may get that of one whose work is still running.
  std::uint64_t queue_of(CUstream stream);
  void mark(CUstream stream, std::uint64_t queue) noexcept;
  Progress& progress() { return progress_; }

  CUmodule load(const std::string& cubin);
  /// Unloads the module some time after the work that is now in flight has finished.
  void retire(CUmodule module) noexcept;

  /// As `Backend::recording`. It also frees what has been let go of since the last call.
  std::shared_ptr<Recording> recording(CUstream stream);

 private:
  int attribute(CUdevice_attribute which) const;
  void unload_retired();

  int index_;
  CUdevice handle_ = 0;
  compiler::Target target_;
  int toolkit_major_ = 0;

  std::mutex mutex_;
  std::atomic<CUcontext> context_ = nullptr;
  std::vector<CUmodule> retired_;
  std::atomic<bool> has_many_retired_ = false;
  std::vector<void*> awaited_;  ///< To be freed, once they are worth a wait that no capture forbids.
  std::size_t awaited_bytes_ = 0;
  Progress progress_;
  Captures captures_{*this};
};

/// Makes a device's context current in this thread for as long as it lives, and gives access to the driver.
class ContextScope {
 public:
  explicit ContextScope(Device& device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  const Driver* operator->() const { return &driver_; }

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

/// Lets this thread allocate and load while a CUDA graph is being captured, which would otherwise spoil the capture.
class SetupScope {
 public:
  SetupScope() { driver_.exchange_capture_mode(&mode_); }
  SetupScope(const SetupScope&) = delete;
  SetupScope& operator=(const SetupScope&) = delete;
  ~SetupScope() { driver_.exchange_capture_mode(&mode_); }

 private:
  const Driver& driver_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

inline CUdeviceptr device_pointer(const void* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace tensorc::runtime::cuda
