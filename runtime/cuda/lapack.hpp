#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "compiler/plan/plan.hpp"
#include "runtime/cuda/device.hpp"

namespace tensorc::runtime::cuda {

/// Factorizations on one device, through cuSOLVER, which is loaded by the first. Handles and workspaces are as in
/// `Blas`, except that a workspace grows to what the largest matrix needed.
class Lapack {
 public:
  explicit Lapack(Device& device);
  ~Lapack();

  void factor(const compiler::Factorization& call, void* c, CUstream stream);

 private:
  struct Api;
  class Queue;

  Queue& queue_for(CUstream stream, bool is_recorded);

  Device& device_;
  std::mutex mutex_;
  std::unique_ptr<Api> api_;
  std::unique_ptr<Queue> recorder_;
  std::map<StreamKey, std::unique_ptr<Queue>> queues_;
};

}  // namespace tensorc::runtime::cuda
