#include "runtime/opencl/blas.hpp"

#include <complex>
#include <cstdint>
#include <limits>
#include <span>

#include <clblast_c.h>

#include "ir/fail.hpp"
#include "runtime/opencl/addresses.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime::cl {
namespace {

using compiler::BatchAxis;
using compiler::Matrix;

/// CLBlast's functions for one type.
template <typename Number, typename Single, typename Batched>
struct Routines {
  Number (*number)(std::complex<double>);
  Single single;
  Batched batched;
  decltype(&CLBlastSGemmTempBufferSize) scratch_bytes;
};

template <typename Real>
Real real_number(std::complex<double> value) {
  return static_cast<Real>(value.real());
}

template <typename Pair, typename Real>
Pair complex_number(std::complex<double> value) {
  return {{static_cast<Real>(value.real()), static_cast<Real>(value.imag())}};
}

#define TENSORC_ROUTINES(name, letter, ...)                                                                            \
  Routines<decltype(__VA_ARGS__({})), decltype(&CLBlast##letter##gemmWithTempBuffer),                                  \
           decltype(&CLBlast##letter##gemmStridedBatched)>                                                             \
      name {                                                                                                           \
    __VA_ARGS__, TENSORC_FIND(CLBlast##letter##gemmWithTempBuffer), TENSORC_FIND(CLBlast##letter##gemmStridedBatched), \
        TENSORC_FIND(CLBlast##letter##GemmTempBufferSize)                                                              \
  }

struct Clblast {
  SharedLibrary library = SharedLibrary::open("libclblast.so.1", "products on OpenCL use CLBlast");

  TENSORC_ROUTINES(f32, S, real_number<float>);
  TENSORC_ROUTINES(f64, D, real_number<double>);
  TENSORC_ROUTINES(c64, C, complex_number<cl_float2, float>);
  TENSORC_ROUTINES(c128, Z, complex_number<cl_double2, double>);
};

const Clblast& clblast() {
  return lasting([] { return Clblast(); });
}

/// Only a lack of memory is thrown. Other faults mean that CLBlast's kernels do not suit the device.
bool succeeded(CLBlastStatusCode status) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    check(status, "multiply matrices with CLBlast");
  return status == CLBlastSuccess;
}

CLBlastTranspose transpose_of(const Matrix& matrix) {
  if (matrix.form == Matrix::Form::plain) return CLBlastTransposeNo;
  return matrix.form == Matrix::Form::transposed ? CLBlastTransposeYes : CLBlastTransposeConjugate;
}

/// A run of matrices in a buffer, in elements.
struct Operand {
  cl_mem buffer;
  std::size_t offset;
  std::size_t leading;
  std::size_t stride;
  bool is_in_reach;  ///< CLBlast counts in `int`.
};

}  // namespace

bool has_clblast() {
  try {
    clblast();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Blas::gemm(const compiler::Gemm& call, const GemmPointers& pointers, cl_command_queue queue) {
  if (call.scales || call.has_triangle()) bug("CLBlast is asked for a triangle, or to read its scales");
  const std::lock_guard lock(mutex_);
  if (failed_types_.contains(call.dtype)) return generated_.run(call, pointers, queue);
  switch (call.dtype) {
    case DType::f32: return multiply(clblast().f32, call, pointers, queue);
    case DType::f64: return multiply(clblast().f64, call, pointers, queue);
    case DType::c64: return multiply(clblast().c64, call, pointers, queue);
    case DType::c128: return multiply(clblast().c128, call, pointers, queue);
    default: bug("CLBlast is asked for a product of {}", name_of(call.dtype));
  }
}

template <typename Routines>
void Blas::multiply(const Routines& routines, const compiler::Gemm& call, const GemmPointers& pointers,
                    cl_command_queue queue) {
  const auto form_a = transpose_of(call.a);
  const auto form_b = transpose_of(call.b);
  const auto scratch_bytes = [&](std::size_t a, std::size_t b, std::size_t c) {
    std::size_t bytes = 0;
    if (!succeeded(routines.scratch_bytes(CLBlastLayoutRowMajor, form_a, form_b, call.m, call.n, call.k, a,
                                          call.a.leading, b, call.b.leading, c, call.c.leading, &queue, &bytes)))
      failed_types_.insert(call.dtype);
    return bytes;
  };

  // Only small matrices go as a batch: for the larger ones, which need scratch at an offset, it would allocate that
  // each time, and some versions ignore the offsets and strides of those that they do not copy.
  const bool batches = !call.batch.empty() && scratch_bytes(1, 1, 1) == 0;
  const BatchAxis run = batches ? call.batch.back() : BatchAxis{};
  const std::span outer = std::span(call.batch).first(call.batch.size() - (batches ? 1 : 0));

  const std::int64_t element_bytes = size_of(call.dtype);
  const auto operand = [&](const void* address, const Matrix& matrix, std::int64_t rows, std::int64_t columns,
                           std::int64_t stride) {
    const Place place = locate(address);
    const std::int64_t offset = static_cast<std::int64_t>(place.offset) / element_bytes;
    const std::int64_t stored_rows = matrix.form == Matrix::Form::plain ? rows : columns;
    const std::int64_t end = offset + (run.count - 1) * stride + stored_rows * matrix.leading;
    return Operand{place.buffer, static_cast<std::size_t>(offset), static_cast<std::size_t>(matrix.leading),
                   static_cast<std::size_t>(stride), end <= std::numeric_limits<std::int32_t>::max()};
  };
  const auto alpha = routines.number(call.alpha);
  const auto beta = routines.number(call.beta);
  // If it fails, it has not written the result yet.
  const auto is_done_by_library = [&](const GemmPointers& first) {
    const Operand a = operand(first.a, call.a, call.m, call.k, run.a);
    const Operand b = operand(first.b, call.b, call.k, call.n, run.b);
    const Operand c = operand(first.c, call.c, call.m, call.n, run.c);
    if (!a.is_in_reach || !b.is_in_reach || !c.is_in_reach) return false;
    cl_mem room = batches ? nullptr : scratch(scratch_bytes(a.offset, b.offset, c.offset), queue);
    if (failed_types_.contains(call.dtype)) return false;
    const bool is_done = succeeded(
        batches ? routines.batched(CLBlastLayoutRowMajor, form_a, form_b, call.m, call.n, call.k, alpha, a.buffer,
                                   a.offset, a.leading, a.stride, b.buffer, b.offset, b.leading, b.stride, beta,
                                   c.buffer, c.offset, c.leading, c.stride, run.count, &queue, nullptr)
                : routines.single(CLBlastLayoutRowMajor, form_a, form_b, call.m, call.n, call.k, alpha, a.buffer,
                                  a.offset, a.leading, b.buffer, b.offset, b.leading, beta, c.buffer, c.offset,
                                  c.leading, &queue, nullptr, room));
    if (!is_done) failed_types_.insert(call.dtype);
    return is_done;
  };

  for (std::int64_t n = 0; n < count_of(outer); ++n) {
    const BatchAxis member = member_of(outer, n);
    const GemmPointers first{static_cast<const std::byte*>(pointers.a) + member.a * element_bytes,
                             static_cast<const std::byte*>(pointers.b) + member.b * element_bytes,
                             static_cast<std::byte*>(pointers.c) + member.c * element_bytes, nullptr};
    if (is_done_by_library(first)) continue;
    compiler::Gemm refused = call;
    refused.batch = {run};
    generated_.run(refused, first, queue);
  }
}

cl_mem Blas::scratch(std::size_t bytes, cl_command_queue queue) {
  if (bytes == 0) return nullptr;
  if (!scratch_ || bytes > scratch_bytes_ || queue != scratch_queue_) {
    scratch_.reset();
    scratch_ = device_.allocate(bytes);
    scratch_bytes_ = bytes;
    scratch_queue_ = queue;
  }
  return scratch_.get();
}

}  // namespace tensorc::runtime::cl
