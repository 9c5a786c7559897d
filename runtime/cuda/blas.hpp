#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

#include "runtime/backend.hpp"
#include "runtime/cuda/workspaces.hpp"

namespace tensorc::runtime::cuda {

/// Matrix products and triangular solves on one device, through cuBLAS.
class Blas {
 public:
  /// What cuBLAS's manual advises for Hopper, and more than enough for older GPUs.
  static constexpr std::size_t most_scratch_bytes = std::size_t{32} << 20;
  static std::size_t scratch_bytes(const compiler::Gemm& call);

  Blas(Device& device, Workspaces& workspaces);
  ~Blas();

  /// Pointers need no alignment beyond that of a whole element.
  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, Scratch scratch, CUstream stream);
  void solve(const compiler::LibraryCall& call, const void* a, void* c, Scratch scratch, CUstream stream);

 private:
  struct Api;
  class Handle;
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<Handle> handle;
  };

  template <typename... Arguments>
  void run(std::size_t bytes, Scratch scratch, CUstream stream, const Arguments&... arguments);
  Slot& lock_slot(CUstream stream);
  const Api& api();

  Device& device_;
  Workspaces& workspaces_;
  std::mutex mutex_;
  std::unique_ptr<Api> api_;
  /// Given a workspace, a handle serves any stream, and is busy only while a thread queues with it. Each takes tens of
  /// MiB, so all but the first are made only when threads meet.
  std::array<Slot, 4> slots_;
};

}  // namespace tensorc::runtime::cuda
