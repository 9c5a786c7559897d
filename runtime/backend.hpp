#pragma once

// The one interface behind which each kind of device stands.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"

namespace tensorc::runtime {

/// The name of the entry point in every source that a backend loads.
inline constexpr const char* kernel_entry = "tensorc_kernel";

/// A compiled kernel. Its code is freed with it.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;

  virtual void launch(std::span<void* const> arguments, std::span<const std::int64_t> sizes, std::int64_t blocks,
                      void* stream) const = 0;
};

/// What the addresses of a library call stand for in one run.
struct GemmPointers {
  const void* a;
  const void* b;
  void* c;
  const void* scales;  ///< Null unless the call has them.
};

/// One device. Every member is safe to call from several threads, and reports faults as `Error`.
///
/// `stream` is the device's own kind of handle, and null is its default one. Work may still be under way when a call
/// returns, in order on that stream. A CPU ignores streams, and finishes before it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const compiler::Target& target() const = 0;
  /// One line for people: the model, its size, the libraries in use.
  virtual std::string description() const = 0;

  /// At least one byte, aligned to `compiler::workspace_alignment`. Not pooled, and so slow.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Work on the memory may still be queued, on any stream.
  virtual void deallocate(void* memory, std::size_t bytes) noexcept = 0;

  /// Compiles `source`, which `compiler::emit` made of `kernel` under the name `kernel_entry`.
  virtual std::unique_ptr<LoadedKernel> load(const ir::loop::Kernel& kernel, const std::string& source) = 0;

  virtual void gemm(const compiler::Gemm& call, const GemmPointers& pointers, void* stream) = 0;
  virtual void fill_zero(void* memory, std::size_t bytes, void* stream) = 0;
  /// Either side may be this device's memory or the host's. A copy with the host is complete on return.
  virtual void copy(void* to, const void* from, std::size_t bytes, void* stream) = 0;
  virtual void synchronize(void* stream) = 0;
};

}  // namespace tensorc::runtime
