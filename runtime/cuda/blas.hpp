#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/backend.hpp"
#include "runtime/cuda/device.hpp"

namespace tensorc::runtime::cuda {

/// Matrix products and triangular solves on one device, through cuBLAS.
///
/// Each stream has its own handle and workspace, so that results do not depend on what else is running. They are never
/// freed. A CUDA graph may be replayed beside any stream, and so has a workspace of its own.
class Blas {
 public:
  explicit Blas(Device& device);
  ~Blas();

  /// Pointers need no alignment beyond that of a whole element.
  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, CUstream stream);
  void solve(const compiler::Solve& call, const void* a, void* c, CUstream stream);

 private:
  struct Api;
  class Queue;

  /// The caller holds the lock.
  void start();
  /// Passes the arguments to `Queue::run`.
  template <typename... Arguments>
  void enqueue(CUstream stream, const Arguments&... arguments);
  Queue& queue_for(CUstream stream);

  Device& device_;
  std::mutex mutex_;
  std::unique_ptr<Api> api_;
  std::unique_ptr<Queue> recorder_;  ///< For all captures, and made by the first product, so that none has to make it.
  std::map<StreamKey, std::unique_ptr<Queue>> queues_;
};

}  // namespace tensorc::runtime::cuda
