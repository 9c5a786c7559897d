#include "runtime/function/executable.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <numeric>
#include <utility>

#include "compiler/emit/emit.hpp"
#include "ir/overloaded.hpp"
#include "runtime/cache/kernel_cache.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/small_vector.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime {
namespace {

/// Compiles on threads of its own, so that other callers' kernels keep the CPU backend's pool.
std::vector<std::shared_ptr<const LoadedKernel>> load_all(const std::vector<ir::loop::Kernel>& kernels,
                                                          Backend& backend) {
  std::vector<std::shared_ptr<const LoadedKernel>> loaded(kernels.size());
  // The longest start first, so that none of them is left to finish alone.
  std::vector<std::size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t n) { return kernels[n].values.size(); });
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t turn = next++; turn < kernels.size(); turn = next++) {
      const std::size_t n = order[turn];
      const ForkDelay no_fork;
      const std::string source = compiler::emit(kernels[n], backend.target(), kernel_entry);
      loaded[n] = KernelCache::global().load(backend, kernels[n], source);
    }
  };

  const std::size_t processors = lasting([] { return host_target().processors; });
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < std::min(kernels.size(), processors)) workers.push_back(std::async(work));
  work();
  for (std::future<void>& worker : workers) worker.get();
  return loaded;
}

/// False if the plan is to give way.
bool enforce(const compiler::Check& check, const void* word, Backend& backend, void* stream) {
  if (backend.recording(stream)) {
    fail(R"({}, and a call that is captured cannot wait to see that: use mode="fill", "clip" or "wrap")", check.demand);
  }
  std::int32_t fault = 0;
  backend.copy(&fault, word, sizeof fault, stream);
  if (fault != 0 && !check.falls_back) fail("{}", check.message_for(fault));
  return fault == 0;
}

}  // namespace

Executable::Kernels Executable::load(const std::vector<ir::loop::Kernel>& kernels, Backend& backend) {
  return std::make_shared<Kernels::element_type>(load_all(kernels, backend));
}

Executable::Executable(compiler::Plan plan, Kernels kernels, Backend& backend, Fallback fallback)
    : plan_(std::move(plan)),
      backend_(&backend),
      kernels_(std::move(kernels)),
      scratch_bytes_(backend.scratch_bytes(plan_)),
      load_fallback_(std::move(fallback)) {}

Executable::Executable(compiler::Plan plan, Backend& backend, Fallback fallback)
    : plan_(std::move(plan)),
      backend_(&backend),
      kernels_(load(std::exchange(plan_.kernels, {}), backend)),
      scratch_bytes_(backend.scratch_bytes(plan_)),
      load_fallback_(std::move(fallback)) {}

std::shared_ptr<const Executable> Executable::fallback() const {
  if (const auto lock = lock_of(this); fallback_) return fallback_;
  std::shared_ptr<const Executable> loaded = load_fallback_();
  const auto lock = lock_of(this);
  if (!fallback_) fallback_ = loaded;
  return fallback_;
}

bool Executable::run(std::span<void* const> inputs, std::span<void* const> outputs, void* workspace, void* stream,
                     Scratch scratch) const {
  const auto at = [&](const compiler::Address& address) -> void* {
    void* base = workspace;
    if (address.base == compiler::Address::Base::input) base = inputs[address.position];
    if (address.base == compiler::Address::Base::output) base = outputs[address.position];
    return static_cast<std::byte*>(base) + address.offset;
  };
  bool goes_on = true;
  const Overloaded take{
      [&](const compiler::Launch& launch) {
        Pointers arguments;
        for (const compiler::Address& address : launch.arguments) arguments.push_back(at(address));
        (*kernels_)[launch.kernel]->launch(arguments, launch.sizes, launch.blocks, stream);
      },
      [&](const compiler::Gemm& gemm) {
        const void* scales = gemm.scales ? at(*gemm.scales) : nullptr;
        backend_->gemm(gemm, {at(gemm.a.address), at(gemm.b.address), at(gemm.c.address), scales}, scratch, stream);
      },
      [&](const compiler::LibraryCall& call) {
        backend_->call(call, {at(call.a.address), at(call.b.address), at(call.c.address)}, scratch, stream);
      },
      [&](const compiler::Check& check) { goes_on = enforce(check, at(check.address), *backend_, stream); },
      [&](const compiler::Fill& fill) {
        backend_->fill_zero(at(fill.address), static_cast<std::size_t>(fill.bytes), stream);
      },
  };
  std::size_t next = 0;
  try {
    for (; goes_on && next < plan_.steps.size(); ++next) std::visit(take, plan_.steps[next].action);
  } catch (const Error& error) {
    // A caller that is out of memory would make room, and call again.
    if (error.kind() != Error::Kind::out_of_memory || next <= plan_.first_overwrite.value_or(next)) throw;
    throw Error(error.what(), Error::Kind::unavailable);
  }
  return goes_on;
}

}  // namespace tensorc::runtime
