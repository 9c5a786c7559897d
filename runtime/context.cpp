#include "runtime/context.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/cpu/cpu.hpp"
#include "runtime/cuda/cuda.hpp"
#include "runtime/opencl/opencl.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/system/resources.hpp"

namespace tensorc::runtime {
namespace {

/// Room for a loop whose result and workspace take 2 GiB each, but for no more than half of the usable memory.
std::size_t default_pool_limit(Device device) {
  constexpr std::size_t limit = std::size_t{4} << 30U;
  if (device.kind() != Device::Kind::cpu) return limit;
  return std::min(limit, static_cast<std::size_t>(usable_memory_bytes() / 2));
}

std::unique_ptr<Backend> make_gpu_backend(Device gpu) {
  auto backend = gpu.kind() == Device::Kind::cuda ? make_cuda_backend(gpu.index()) : make_opencl_backend(gpu.index());
  prepare_first_for_fork();
  return backend;
}

}  // namespace

Context::Context(Device device, std::unique_ptr<Backend> backend)
    : device_(device), backend_(std::move(backend)), pool_(*backend_, default_pool_limit(device)) {}

Context& Context::of(Device device) {
  if (device.kind() == Device::Kind::cpu) return lasting([&] { return Context(device, make_cpu_backend()); });
  static std::mutex mutex;
  auto& gpus = lasting([] { return std::map<std::pair<Device::Kind, int>, Context*>(); });
  const std::pair key(device.kind(), device.index());
  const ForkDelay no_fork;
  const std::lock_guard lock(mutex);
  if (const auto found = gpus.find(key); found != gpus.end()) return *found->second;
  return *gpus.emplace(key, new Context(device, make_gpu_backend(device))).first->second;
}

int device_count(Device::Kind kind) {
  try {
    return kind == Device::Kind::cuda ? cuda_device_count() : opencl_device_count();
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace tensorc::runtime
