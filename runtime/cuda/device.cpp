#include "runtime/cuda/device.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include <fmt/core.h>

#include "runtime/cuda/toolkit.hpp"

namespace tensorc::runtime::cuda {
namespace {

/// CUDA 13 dropped the GPUs before this one.
constexpr int oldest_capability_of_cuda_13 = 75;

/// Unloading must wait for the whole device, so it is done for this many modules at a time.
constexpr std::size_t modules_unloaded_together = 64;
/// So must freeing.
constexpr std::size_t bytes_freed_together = std::size_t{4} << 20;

}  // namespace

Device::Device(int index) : index_(index) {
  const Driver& api = driver();
  api.check(api.get_device(&handle_, index), "open the device");
  const int capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  target_ = capability == 90 ? compiler::hopper_target() : compiler::cuda_target(capability);
  target_.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  toolkit_major_ =
      capability < oldest_capability_of_cuda_13 ? oldest_major : std::min(api.version / 1000, newest_major);
}

std::string Device::description() const {
  const Driver& api = driver();
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  api.check(api.device_name(name.data(), static_cast<int>(name.size()) - 1, handle_), "name the device");
  api.check(api.device_memory(&bytes, handle_), "size the device's memory");
  return fmt::format("{}, {}, {} multiprocessors, {:.1f} GiB, driver for CUDA {}.{}", name.data(), target_.architecture,
                     target_.processors, static_cast<double>(bytes) / (1 << 30), api.version / 1000,
                     api.version % 1000 / 10);
}

CUcontext Device::context() {
  if (CUcontext context = context_) return context;
  const std::lock_guard lock(mutex_);
  if (context_ == nullptr) {
    CUcontext context = nullptr;
    driver().check(driver().retain_primary_context(&context, handle_), "make a context");
    context_ = context;
  }
  return context_;
}

void* Device::allocate(std::size_t bytes) {
  const ContextScope api(*this);
  const SetupScope setup;
  CUdeviceptr memory = 0;
  api->check(api->allocate(&memory, std::max<std::size_t>(bytes, 1)),
             fmt::format("allocate {} bytes on cuda:{}", bytes, index_));
  return std::bit_cast<void*>(memory);
}

void Device::deallocate(void* memory, std::size_t bytes) noexcept {
  try {
    const ContextScope api(*this);
    std::unique_lock lock(mutex_);
    awaited_.push_back(memory);
    awaited_bytes_ += bytes;
    if (awaited_bytes_ < bytes_freed_together || !Progress::can_wait()) return;
    const std::vector<void*> awaited = std::exchange(awaited_, {});
    awaited_bytes_ = 0;
    lock.unlock();
    progress_.wait_for_all();
    for (void* const idle : awaited) deallocate_idle(idle);
  } catch (const std::exception&) {
    return;  // As below.
  }
}

void Device::deallocate_idle(void* memory) noexcept {
  try {
    const ContextScope api(*this);
    const SetupScope setup;
    api->free(device_pointer(memory));
  } catch (const std::exception&) {
    return;  // At exit or after a fork the context is gone, and its memory with it.
  }
}

std::uint64_t Device::queue_of(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return 0;
  const ContextScope api(*this);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  api->check(api->is_capturing(stream, &status), "inspect the stream");
  // To ask for its ID would spoil the capture.
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return captured_queue_bit | reinterpret_cast<std::uintptr_t>(stream);
  unsigned long long id = 0;
  api->check(api->stream_id(stream, &id), "inspect the stream");
  return id + 1;
}

void Device::mark(CUstream stream, std::uint64_t queue) noexcept {
  if (!needs_marks(queue)) return;
  try {
    const ContextScope api(*this);
    progress_.mark(stream, queue);
  } catch (const std::exception&) {
    return;  // The stream has failed, which its next use reports.
  }
}

CUmodule Device::load(const std::string& cubin) {
  const ContextScope api(*this);
  const SetupScope setup;
  CUmodule module = nullptr;
  api->check(api->load_module(&module, cubin.data()), "load a kernel");
  return module;
}

void Device::retire(CUmodule module) noexcept {
  try {
    driver();  // It refuses after a fork, when the mutex may be held for ever.
    const std::lock_guard lock(mutex_);
    retired_.push_back(module);
    has_many_retired_ = retired_.size() >= modules_unloaded_together;
  } catch (const std::exception&) {
    return;
  }
}

void Device::unload_retired() {
  const ContextScope api(*this);
  const std::lock_guard lock(mutex_);
  if (!has_many_retired_.exchange(false)) return;
  api->check(api->synchronize_context(), "finish its work");
  for (CUmodule idle : std::exchange(retired_, {})) api->unload_module(idle);
}

std::shared_ptr<Recording> Device::recording(CUstream stream) {
  std::shared_ptr<Recording> recording = captures_.recording(stream);
  // To wait for the device would spoil a capture, during which a garbage collector may well destroy a function.
  if (!recording && has_many_retired_) unload_retired();
  return recording;
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver().check(driver().device_attribute(&value, which, handle_), "describe the device");
  return value;
}

ContextScope::ContextScope(Device& device) : driver_(driver()) {
  CUcontext wanted = device.context();
  CUcontext current = nullptr;
  driver_.check(driver_.current_context(&current), "find the current context");
  if (current == wanted) return;
  driver_.check(driver_.push_context(wanted), "enter the device's context");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.pop_context(&popped);
}

}  // namespace tensorc::runtime::cuda
