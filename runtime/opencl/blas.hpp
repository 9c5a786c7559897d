#pragma once

#include <cstddef>
#include <mutex>

#include "runtime/backend.hpp"
#include "runtime/opencl/device.hpp"

namespace tensorc::runtime::cl {

/// Whether CLBlast can be opened. Where it cannot, products are generated kernels.
bool has_clblast();

/// Products on one device, through CLBlast. Safe from several threads.
class Blas {
 public:
  explicit Blas(const Device& device) : device_(device) {}

  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, cl_command_queue queue);

 private:
  template <typename Routines>
  void multiply(const Routines& routines, const compiler::Gemm& call, const GemmPointers& pointers,
                cl_command_queue queue);

  /// Room for CLBlast's padded copies of the operands. Left to itself, it would allocate that in each call.
  cl_mem scratch(std::size_t bytes, cl_command_queue queue);

  const Device& device_;
  std::mutex mutex_;
  Owned<cl_mem> scratch_;
  std::size_t scratch_bytes_ = 0;
  cl_command_queue scratch_queue_ = nullptr;  ///< Only there does new work on it come after the old.
};

}  // namespace tensorc::runtime::cl
