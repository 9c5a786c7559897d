#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "runtime/backend.hpp"
#include "runtime/cuda/workspaces.hpp"

namespace tensorc::runtime::cuda {

/// Factorizations on one device, through cuSOLVER.
class Lapack {
 public:
  Lapack(Device& device, Workspaces& workspaces);
  ~Lapack();

  std::size_t scratch_bytes(const compiler::LibraryCall& call);
  void run(const compiler::LibraryCall& call, const CallPointers& pointers, Scratch scratch, CUstream stream);

 private:
  struct Api;
  class Handle;

  template <typename Use>
  void with_handle(CUstream stream, const Use& use);
  const Api& api();

  Device& device_;
  Workspaces& workspaces_;
  std::mutex mutex_;
  std::unique_ptr<Api> api_;
  /// A handle's inner cuBLAS has a workspace that we cannot set, so streams take turns. Captures need not: there
  /// cuBLAS has the graph allocate it.
  Turns<std::unique_ptr<Handle>> handles_;
};

}  // namespace tensorc::runtime::cuda
