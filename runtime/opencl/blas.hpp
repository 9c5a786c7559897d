#pragma once

#include <cstddef>
#include <mutex>
#include <set>

#include "runtime/backend.hpp"
#include "runtime/opencl/device.hpp"
#include "runtime/opencl/generated_gemm.hpp"

namespace tensorc::runtime::cl {

/// Whether CLBlast can be opened. Where it cannot, products are generated kernels.
bool has_clblast();

/// Products on one device, through CLBlast, or generated kernels where it fails. Safe from several threads.
class Blas {
 public:
  Blas(const Device& device, Backend& backend) : device_(device), generated_(backend) {}

  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, cl_command_queue queue);

 private:
  template <typename Routines>
  void multiply(const Routines& routines, const compiler::Gemm& call, const GemmPointers& pointers,
                cl_command_queue queue);

  /// Room for CLBlast's padded copies of the operands. Left to itself, it would allocate that in each call.
  cl_mem scratch(std::size_t bytes, cl_command_queue queue);

  const Device& device_;
  GeneratedGemm generated_;
  std::mutex mutex_;
  std::set<DType> failed_types_;  ///< CLBlast is not asked for these again.
  Owned<cl_mem> scratch_;
  std::size_t scratch_bytes_ = 0;
  cl_command_queue scratch_queue_ = nullptr;  ///< Only there does new work on it come after the old.
};

}  // namespace tensorc::runtime::cl
