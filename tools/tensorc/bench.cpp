#include "tools/tensorc/bench.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

/// Makes that many calls back to back, and waits for the device.
using Run = std::function<void(std::int64_t calls)>;

double seconds_for(const Run& run, std::int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  run(calls);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median of five runs, each of which is long enough to hide the clock and the wait for the device.
double seconds_per_call(const Run& run) {
  constexpr double shortest_run = 0.04;
  std::int64_t calls = 1;
  const auto long_run = [&] {
    for (;;) {
      const double seconds = seconds_for(run, calls);
      if (seconds >= shortest_run) return seconds / static_cast<double>(calls);
      calls = 1 + static_cast<std::int64_t>(static_cast<double>(calls) * std::min(1.2 * shortest_run / seconds, 10.0));
    }
  };
  long_run();  // Warms up the caches, the pool and the clock speed.
  std::array<double, 5> times{};
  std::ranges::generate(times, long_run);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void copy_on_all_cores(const Tensor& source, const Tensor& destination, std::int64_t calls) {
  const auto* from = static_cast<const char*>(source.data());
  auto* to = static_cast<char*>(destination.data());
  on_all_cores(source.size(), [=](std::size_t begin, std::size_t end) {
    for (std::int64_t call = 0; call < calls; ++call) {
      std::memcpy(to + begin, from + begin, end - begin);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // Keeps the compiler from dropping the repeats.
    }
  });
}

double copy_bytes_per_second(std::size_t bytes, Device device) {
  const Descriptor descriptor(DType::u8, {static_cast<std::int64_t>(bytes)});
  const Tensor ones = Tensor::empty(descriptor);
  std::memset(ones.data(), 1, bytes);  // Pages that were never written all share one, which stays in the cache.
  const Tensor source = ones.to(device);
  const Tensor destination = Tensor::empty(descriptor, device);
  const double seconds = seconds_per_call([&](std::int64_t calls) {
    if (device == Device::cpu()) return copy_on_all_cores(source, destination, calls);
    for (std::int64_t call = 0; call < calls; ++call) source.copy_to(destination);
    synchronize(device);
  });
  return 2 * static_cast<double>(bytes) / seconds;
}

std::size_t copy_size(Tensors inputs, Tensors results) {
  std::size_t largest = 0;
  for (const Tensors tensors : {inputs, results}) {
    for (const Tensor& tensor : tensors) {
      const std::optional<BlockSparse> blocks = BlockSparse::of(tensor);
      largest = std::max(largest, bytes_of((blocks ? blocks->values() : tensor).descriptor()));
    }
  }
  return std::clamp<std::size_t>(largest, 1 << 20, 1 << 30);
}

}  // namespace

Speed measure_speed(const Job& job, Device device) {
  const std::vector<Tensor> inputs = moved_to(device, job.load_inputs());
  const CallOptions options = {.device = device};
  const Run run = [&](std::int64_t calls) {
    for (std::int64_t call = 0; call < calls; ++call) job.function().call(inputs, options);
    synchronize(device);
  };
  const double first = seconds_for(run, 1);
  const double seconds = seconds_per_call(run);
  const PlanInfo plan = tensorc::plan(job.function(), job.input_examples(), to_string(device));
  const std::size_t copy_bytes = copy_size(inputs, job.function().call(inputs, options));
  return {.compile_ms = first * 1e3,
          .median_us = seconds * 1e6,
          .gb_per_s = plan.bytes / seconds / 1e9,
          .gflop_per_s = plan.flops / seconds / 1e9,
          .copy_gb_per_s = copy_bytes_per_second(copy_bytes, device) / 1e9};
}

}  // namespace tensorc::cli
