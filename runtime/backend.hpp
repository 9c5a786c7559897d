#pragma once

// The one interface behind which each kind of device stands.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/fail.hpp"
#include "tensorc/memory.hpp"

namespace tensorc::compiler::sparse {
struct PairList;
}  // namespace tensorc::compiler::sparse

namespace tensorc::runtime {

/// The name of the entry point in every source that a backend loads.
inline constexpr const char* kernel_entry = "tensorc_kernel";

/// Machine code that any process can load: an object file, or a cubin.
struct Binary {
  std::string bytes;
};

/// A compiled kernel. Its code is freed with it.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;

  virtual void launch(std::span<void* const> arguments, std::span<const std::int64_t> sizes, std::int64_t blocks,
                      void* stream) const = 0;
};

/// Work that is being recorded to run later, as a CUDA graph is. Its memory lasts as long as the work can be replayed,
/// and once deallocated is reused only for what is recorded next.
class Recording : public Allocator {
 public:
  /// Holds `code` for as long as that memory.
  virtual void keep(std::shared_ptr<const void> code) = 0;
  /// A copy on the device of host memory that never changes.
  virtual void* constant(const std::shared_ptr<const void>& on_host, std::size_t bytes) = 0;
};

/// Memory on the device that a library call may overwrite.
using Scratch = std::span<std::byte>;

/// What the addresses of a library call stand for in one run.
struct GemmPointers {
  const void* a;
  const void* b;
  void* c;
  const void* scales;  ///< Null unless the call has them.
};

struct CallPointers {
  void* a = nullptr;
  void* b = nullptr;
  void* c = nullptr;
};

/// Those of member `n` of a call's batch, from those of the first.
inline CallPointers member_of(const compiler::LibraryCall& call, const CallPointers& first, std::int64_t n) {
  const compiler::BatchAxis offsets = member_of(call.batch, n);
  const auto at = [](void* start, std::int64_t offset, DType dtype) -> void* {
    return static_cast<std::byte*>(start) + offset * size_of(dtype);
  };
  return {at(first.a, offsets.a, call.type_of_a()), at(first.b, offsets.b, call.dtype),
          at(first.c, offsets.c, call.dtype)};
}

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
  /// Work on the memory may still be queued: on the default stream, or before a `mark` on any other.
  virtual void deallocate(void* memory, std::size_t bytes) noexcept = 0;

  /// All that decides what `compile` makes of a source, other than tensorc's own code: compiler, options and target.
  virtual std::string compiler_identity() const = 0;
  /// `source` is what `compiler::emit` made of a kernel under the name `kernel_entry`.
  virtual Binary compile(const std::string& source) const = 0;
  virtual std::unique_ptr<LoadedKernel> load(const ir::loop::Kernel& kernel, const Binary& binary) = 0;

  /// Null unless work on `stream` is now being recorded instead of run.
  virtual std::shared_ptr<Recording> recording(void* /*stream*/) { return nullptr; }
  /// Work on streams with equal numbers runs in order. The default stream's is 0.
  virtual std::uint64_t queue_of(void* stream) {
    return target().is_gpu() ? reinterpret_cast<std::uintptr_t>(stream) : 0;
  }
  /// Says that work on memory from `allocate` has been queued on `stream`, whose number is `queue`.
  virtual void mark(void* /*stream*/, std::uint64_t /*queue*/) noexcept {}

  /// The scratch memory that the plan's library calls can use, as a multiple of `compiler::workspace_alignment`. Where
  /// they are given less, the backend finds its own.
  virtual std::size_t scratch_bytes(const compiler::Plan& /*plan*/) { return 0; }
  virtual void gemm(const compiler::Gemm& call, const GemmPointers& pointers, Scratch scratch, void* stream) = 0;
  /// Only plans for a target that `has_lapack` have these.
  virtual void call(const compiler::LibraryCall& /*call*/, const CallPointers& /*pointers*/, Scratch /*scratch*/,
                    void* /*stream*/) {
    bug("this device has no library for linear algebra");
  }
  /// Only plans for a CPU have these: a GPU's kernels walk the list themselves.
  virtual void multiply_pairs(const compiler::sparse::PairList& /*list*/, const GemmPointers& /*pointers*/) {
    bug("this device's library takes no lists of products");
  }
  virtual void fill_zero(void* memory, std::size_t bytes, void* stream) = 0;
  /// Either side may be this device's memory or the host's. A copy with the host is complete on return.
  virtual void copy(void* to, const void* from, std::size_t bytes, void* stream) = 0;
  /// A copy from the host that has read `from` on return, but need not wait for the stream.
  virtual void upload(void* to, const void* from, std::size_t bytes, void* stream) { copy(to, from, bytes, stream); }
  virtual void synchronize(void* stream) = 0;
};

}  // namespace tensorc::runtime
