#include "runtime/cuda/blas.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <tuple>

#include <cublas_v2.h>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "runtime/cuda/operands.hpp"
#include "runtime/cuda/toolkit.hpp"

namespace tensorc::runtime::cuda {
namespace {

using compiler::BatchAxis;
using compiler::Gemm;
using compiler::Matrix;

// The header overloads these two, so their types must be spelled out. The casts check the spelling against it.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                              const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                              cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
using BatchedGemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                     const void*, cudaDataType, int, long long, const void*, cudaDataType, int,
                                     long long, const void*, void*, cudaDataType, int, long long, int,
                                     cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires { static_cast<GemmEx*>(cublasGemmEx); });
static_assert(requires { static_cast<BatchedGemmEx*>(cublasGemmStridedBatchedEx); });

// These differ between types only in what their pointers point to.
using Trmm = cublasStatus_t(cublasHandle_t, cublasSideMode_t, cublasFillMode_t, cublasOperation_t, cublasDiagType_t,
                            int, int, const void*, const void*, int, const void*, int, void*, int);
using Syrk = cublasStatus_t(cublasHandle_t, cublasFillMode_t, cublasOperation_t, int, int, const void*, const void*,
                            int, const void*, void*, int);
using Trsm = cublasStatus_t(cublasHandle_t, cublasSideMode_t, cublasFillMode_t, cublasOperation_t, cublasDiagType_t,
                            int, int, const void*, const void*, int, void*, int);
using Trsv = cublasStatus_t(cublasHandle_t, cublasFillMode_t, cublasOperation_t, cublasDiagType_t, int, const void*,
                            int, void*, int);

int narrow(std::int64_t size) { return static_cast<int>(size); }

cublasComputeType_t compute_type(const Gemm& call) {
  const DType real = ir::real_type(call.dtype);
  if (real == DType::f64) return CUBLAS_COMPUTE_64F;
  return real == DType::f32 && call.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(const Matrix& matrix, DType dtype) {
  if (matrix.form == Matrix::Form::plain) return CUBLAS_OP_N;
  return matrix.form == Matrix::Form::adjoint && ir::is_complex(dtype) ? CUBLAS_OP_C : CUBLAS_OP_T;
}

/// Where cuBLAS finds alpha and beta, in the type that the product accumulates in.
class Scales {
 public:
  Scales(const Gemm& call, const void* on_device) : on_device_(static_cast<const std::byte*>(on_device)) {
    const DType type = ir::compute_type(call.dtype);
    stride_ = size_of(type);
    check_alignment(on_device, type);
    ir::write_element(type, on_host_.data(), call.alpha);
    ir::write_element(type, on_host_.data() + stride_, call.beta);
  }

  cublasPointerMode_t mode() const { return on_device_ ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST; }
  const std::byte* alpha() const { return on_device_ ? on_device_ : on_host_.data(); }
  const std::byte* beta() const { return alpha() + stride_; }

 private:
  alignas(cuDoubleComplex) std::array<std::byte, 2 * sizeof(cuDoubleComplex)> on_host_{};
  const std::byte* on_device_;
  int stride_ = 0;
};

/// The pointers to product number `n` over the batch axes other than `skipped`.
GemmPointers member(const Gemm& call, GemmPointers pointers, const BatchAxis& skipped, std::int64_t n) {
  for (const BatchAxis& axis : call.batch) {
    if (&axis == &skipped) continue;
    const std::int64_t scale = n % axis.count * size_of(call.dtype);
    pointers.a = static_cast<const std::byte*>(pointers.a) + scale * axis.a;
    pointers.b = static_cast<const std::byte*>(pointers.b) + scale * axis.b;
    pointers.c = static_cast<std::byte*>(pointers.c) + n % axis.count * size_of(call.result_type()) * axis.c;
    n /= axis.count;
  }
  return pointers;
}

}  // namespace

struct Blas::Api {
  static Api open(const Device& device) { return {open_toolkit_library("cublas", device.toolkit_major())}; }

  SharedLibrary library;
  TENSORC_MEMBER(status_string, cublasGetStatusString);
  TENSORC_MEMBER(create, cublasCreate_v2);
  TENSORC_MEMBER(set_stream, cublasSetStream_v2);
  TENSORC_MEMBER(set_workspace, cublasSetWorkspace_v2);
  TENSORC_MEMBER(set_math_mode, cublasSetMathMode);
  TENSORC_MEMBER(set_pointer_mode, cublasSetPointerMode_v2);
  GemmEx* gemm = library.find<GemmEx>("cublasGemmEx");
  BatchedGemmEx* batched_gemm = library.find<BatchedGemmEx>("cublasGemmStridedBatchedEx");

  // For f32, f64, c64 and c128. A real matrix is its own conjugate.
  std::array<Trmm*, 4> trmm{library.find<Trmm>("cublasStrmm_v2"), library.find<Trmm>("cublasDtrmm_v2"),
                            library.find<Trmm>("cublasCtrmm_v2"), library.find<Trmm>("cublasZtrmm_v2")};
  std::array<Syrk*, 4> syrk{library.find<Syrk>("cublasSsyrk_v2"), library.find<Syrk>("cublasDsyrk_v2"),
                            library.find<Syrk>("cublasCsyrk_v2"), library.find<Syrk>("cublasZsyrk_v2")};
  std::array<Syrk*, 4> herk{syrk[0], syrk[1], library.find<Syrk>("cublasCherk_v2"),
                            library.find<Syrk>("cublasZherk_v2")};
  std::array<Trsm*, 4> trsm{library.find<Trsm>("cublasStrsm_v2"), library.find<Trsm>("cublasDtrsm_v2"),
                            library.find<Trsm>("cublasCtrsm_v2"), library.find<Trsm>("cublasZtrsm_v2")};
  std::array<Trsv*, 4> trsv{library.find<Trsv>("cublasStrsv_v2"), library.find<Trsv>("cublasDtrsv_v2"),
                            library.find<Trsv>("cublasCtrsv_v2"), library.find<Trsv>("cublasZtrsv_v2")};

  void check(cublasStatus_t status, std::string_view action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    // A handle that could not be made for lack of memory is "not initialized".
    const bool lacks_memory = status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED;
    throw Error(fmt::format("cuBLAS could not {}: {}{}", action, status_string(status),
                            lacks_memory ? ". The GPU may be full: free some memory" : ""),
                lacks_memory ? Error::Kind::out_of_memory : Error::Kind::unavailable);
  }
};

class Blas::Handle {
 public:
  explicit Handle(const Api& api) : api_(api) {
    const SetupScope setup;
    api.check(api.create(&handle_), "start");
    api.check(api.set_math_mode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "set its precision");
  }

  void aim_at(CUstream stream, Scratch workspace) {
    const std::tuple aim(stream, workspace.data(), workspace.size());
    if (aim_ == aim) return;
    aim_.reset();
    // In this order, since a new stream makes cuBLAS drop its workspace.
    api_.check(api_.set_stream(handle_, stream), "use the stream");
    api_.check(api_.set_workspace(handle_, workspace.data(), workspace.size()), "take its workspace");
    aim_ = aim;
  }

  /// cuBLAS takes the longest batch axis, and the others are a loop.
  void run(const Gemm& call, const GemmPointers& pointers) {
    const Scales scales(call, pointers.scales);
    const BatchAxis unbatched;
    const BatchAxis& longest = call.batch.empty() || call.has_triangle()
                                   ? unbatched
                                   : *std::ranges::max_element(call.batch, {}, &BatchAxis::count);
    std::int64_t calls = 1;
    for (const BatchAxis& axis : call.batch) calls *= &axis == &longest ? 1 : axis.count;

    api_.check(api_.set_pointer_mode(handle_, scales.mode()), "take its scales");
    for (std::int64_t n = 0; n < calls; ++n) {
      api_.check(multiply(call, member(call, pointers, longest, n), scales, longest), "multiply");
    }
  }

  void run(const compiler::LibraryCall& call, const std::byte* a, std::byte* c) {
    api_.check(api_.set_pointer_mode(handle_, CUBLAS_POINTER_MODE_HOST), "take its scales");
    for (std::int64_t n = 0, count = count_of(call.batch); n < count; ++n) {
      const BatchAxis at = member_of(call.batch, n);
      substitute(call, a + at.a * size_of(call.dtype), c + at.c * size_of(call.dtype));
    }
  }

 private:
  static std::size_t place_of(DType dtype) {
    return static_cast<std::size_t>(dtype) - static_cast<std::size_t>(DType::f32);
  }

  /// By columns, a plain matrix of solutions is the x^T with x^T a^T = c^T.
  void substitute(const compiler::LibraryCall& call, const void* a, std::byte* c) const {
    constexpr std::int64_t most_vectors = 3;  // For so few columns, trsm is slower than a call of trsv for each.
    const bool is_plain = call.c.form == Matrix::Form::plain;
    const cublasFillMode_t triangle = stored_triangle(call.a);
    const cublasOperation_t on_right = operation(call.a, call.dtype);
    const cublasOperation_t on_left = on_right == CUBLAS_OP_N ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasDiagType_t diagonal = call.unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    if (call.n <= most_vectors && on_right != CUBLAS_OP_C) {
      for (std::int64_t column = 0; column < call.n; ++column) {
        std::byte* const x = c + column * (is_plain ? 1 : call.c.leading) * size_of(call.dtype);
        api_.check(api_.trsv.at(place_of(call.dtype))(handle_, triangle, on_left, diagonal, narrow(call.m), a,
                                                      narrow(call.a.leading), x, is_plain ? narrow(call.c.leading) : 1),
                   "solve");
      }
      return;
    }
    cuDoubleComplex one{};
    ir::write_element(call.dtype, &one, true);
    api_.check(api_.trsm.at(place_of(call.dtype))(
                   handle_, is_plain ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT, triangle, is_plain ? on_right : on_left,
                   diagonal, narrow(is_plain ? call.n : call.m), narrow(is_plain ? call.m : call.n), &one, a,
                   narrow(call.a.leading), c, narrow(call.c.leading)),
               "solve");
  }

  /// cuBLAS is column-major, and so sees each matrix transposed: it is asked for c^T = b^T a^T.
  cublasStatus_t multiply(const Gemm& call, const GemmPointers& at, const Scales& scales,
                          const BatchAxis& batch) const {
    if (call.has_triangle()) return multiply_triangle(call, at, scales);
    const cudaDataType type = data_type(call.dtype);
    const cublasOperation_t form_a = operation(call.a, call.dtype);
    const cublasOperation_t form_b = operation(call.b, call.dtype);
    if (batch.count == 1) {
      return api_.gemm(handle_, form_b, form_a, narrow(call.n), narrow(call.m), narrow(call.k), scales.alpha(), at.b,
                       type, narrow(call.b.leading), at.a, type, narrow(call.a.leading), scales.beta(), at.c,
                       data_type(call.result_type()), narrow(call.c.leading), compute_type(call), CUBLAS_GEMM_DEFAULT);
    }
    return api_.batched_gemm(handle_, form_b, form_a, narrow(call.n), narrow(call.m), narrow(call.k), scales.alpha(),
                             at.b, type, narrow(call.b.leading), batch.b, at.a, type, narrow(call.a.leading), batch.a,
                             scales.beta(), at.c, data_type(call.result_type()), narrow(call.c.leading), batch.c,
                             narrow(batch.count), compute_type(call), CUBLAS_GEMM_DEFAULT);
  }

  cublasStatus_t multiply_triangle(const Gemm& call, const GemmPointers& at, const Scales& scales) const {
    const std::size_t type = place_of(call.dtype);
    if (call.c.part != Matrix::Part::whole) {
      const auto& routines = std::max(call.a.form, call.b.form) == Matrix::Form::adjoint ? api_.herk : api_.syrk;
      return routines.at(type)(handle_, stored_triangle(call.c), operation(call.b, call.dtype), narrow(call.n),
                               narrow(call.k), scales.alpha(), at.b, narrow(call.b.leading), scales.beta(), at.c,
                               narrow(call.c.leading));
    }
    const bool is_first = call.a.part != Matrix::Part::whole;
    const Matrix& triangle = is_first ? call.a : call.b;
    return api_.trmm.at(type)(handle_, is_first ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT, stored_triangle(triangle),
                              operation(triangle, call.dtype), CUBLAS_DIAG_NON_UNIT, narrow(call.n), narrow(call.m),
                              scales.alpha(), is_first ? at.a : at.b, narrow(triangle.leading), is_first ? at.b : at.a,
                              narrow((is_first ? call.b : call.a).leading), at.c, narrow(call.c.leading));
  }

  const Api& api_;
  cublasHandle_t handle_ = nullptr;
  std::optional<std::tuple<CUstream, std::byte*, std::size_t>> aim_;
};

/// A small product whose sums are too short to split gains nothing by a workspace, and is spared finding one.
/// A huge one has tiles enough without splitting, and needs room only to deal them out.
std::size_t Blas::scratch_bytes(const Gemm& call) {
  const std::int64_t side = size_of(call.dtype) == 2 ? 1024 : 512;
  const bool is_small = !call.has_triangle() && call.k <= std::min(call.m, call.n) &&
                        call.m * call.n * count_of(call.batch) <= side * side;
  constexpr std::int64_t huge = std::int64_t{1} << 26;
  constexpr std::size_t bytes_to_deal = 1 << 20;
  if (size_of(call.dtype) == 2 && 2 * call.k <= std::min(call.m, call.n) && call.m * call.n >= huge)
    return bytes_to_deal;
  return is_small ? 0 : most_scratch_bytes;
}

Blas::Blas(Device& device, Workspaces& workspaces) : device_(device), workspaces_(workspaces) {}

Blas::~Blas() = default;

const Blas::Api& Blas::api() {
  const std::lock_guard lock(mutex_);
  if (!api_) api_ = std::make_unique<Api>(Api::open(device_));
  return *api_;
}

Blas::Slot& Blas::lock_slot(CUstream stream) {
  if (slots_.front().mutex.try_lock()) return slots_.front();
  // A capture waits for the first handle, which a warm call has made.
  if (!device_.recording(stream)) {
    for (Slot& slot : slots_) {
      if (slot.mutex.try_lock()) return slot;
    }
  }
  slots_.front().mutex.lock();
  return slots_.front();
}

template <typename... Arguments>
void Blas::run(std::size_t bytes, Scratch scratch, CUstream stream, const Arguments&... arguments) {
  const ContextScope context(device_);
  workspaces_.with(bytes, scratch, stream, [&](std::byte* workspace) {
    Slot& slot = lock_slot(stream);
    const std::lock_guard lock(slot.mutex, std::adopt_lock);
    if (!slot.handle) slot.handle = std::make_unique<Handle>(api());
    slot.handle->aim_at(stream, {workspace, bytes});
    slot.handle->run(arguments...);
  });
}

void Blas::gemm(const Gemm& call, const GemmPointers& pointers, Scratch scratch, CUstream stream) {
  for (const void* factor : {pointers.a, pointers.b}) check_alignment(factor, call.dtype);
  check_alignment(pointers.c, call.result_type());
  run(scratch_bytes(call), scratch, stream, call, pointers);
}

void Blas::solve(const compiler::LibraryCall& call, const void* a, void* c, Scratch scratch, CUstream stream) {
  check_alignment(a, call.dtype);
  check_alignment(c, call.dtype);
  run(most_scratch_bytes, scratch, stream, call, static_cast<const std::byte*>(a), static_cast<std::byte*>(c));
}

}  // namespace tensorc::runtime::cuda
