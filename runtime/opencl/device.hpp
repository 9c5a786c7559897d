#pragma once

#include <string>

#include "compiler/target.hpp"
#include "runtime/opencl/loader.hpp"

namespace tensorc::runtime::cl {

/// One device in one context, with a queue of tensorc's own. It is never destroyed, and is safe from several threads.
class Device {
 public:
  /// The machine's devices, GPUs first, in contexts of tensorc's own; and after them those that were adopted.
  static Device& at(int index);
  static int count();
  /// The index of a device in the caller's context.
  static int adopt(cl_context context, cl_device_id id);

  Device(cl_context context, cl_device_id id);

  cl_context context() const { return context_; }
  const compiler::Target& target() const { return target_; }
  std::string description() const;

  /// The caller's queue, which is checked, or for null tensorc's own.
  cl_command_queue queue(void* stream) const;
  cl_command_queue own_queue() const { return queue_; }

  Owned<cl_mem> allocate(std::size_t bytes) const;

  /// All that decides what the driver makes of a source.
  std::string compiler_identity() const;
  Owned<cl_program> from_source(const std::string& source) const;
  Owned<cl_program> from_binary(const std::string& binary) const;
  std::string binary_of(cl_program program) const;

  /// Throws `OversizeKernel` if the device cannot run the kernel in work-groups of so many threads.
  void require_fit(cl_kernel kernel, int threads) const;

  bool is_pocl() const { return info<std::string>(CL_DEVICE_VERSION).find("PoCL") != std::string::npos; }

  /// PoCL does not: it compiles a kernel a second time to make its binary, and has a disk cache of its own.
  bool gains_by_binaries() const { return !is_pocl(); }

  /// Oclgrind does not: it crashes or hangs.
  bool builds_in_parallel() const { return info<std::string>(CL_DEVICE_VERSION).find("Oclgrind") == std::string::npos; }

 private:
  template <typename Answer>
  Answer info(cl_device_info name) const {
    return ask<Answer>(api().device_info, id_, name);
  }

  void require_long() const;
  void build(cl_program program) const;

  cl_context context_;
  cl_device_id id_;
  cl_command_queue queue_;
  compiler::Target target_;
  std::string build_options_;
};

}  // namespace tensorc::runtime::cl
