#include "runtime/cpu/blas.hpp"

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <ranges>
#include <string_view>

#include <cblas.h>
#include <dlfcn.h>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/types.hpp"

namespace tensorc::runtime::cpu {
namespace {

using compiler::Gemm;
using compiler::Matrix;

/// A function that only some libraries have, or null. The BLAS in use may not be the one that tensorc was built with.
template <typename Signature>
Signature* find_extension(const char* name) {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

CBLAS_TRANSPOSE form_of(const Matrix& matrix) {
  if (matrix.form == Matrix::Form::plain) return CblasNoTrans;
  return matrix.form == Matrix::Form::transposed ? CblasTrans : CblasConjTrans;
}

template <typename Element>
std::array<Element, 2> scales_of(const Gemm& call, const GemmPointers& pointers) {
  std::array<Element, 2> scales{};
  if (call.scales) {
    std::memcpy(scales.data(), pointers.scales, sizeof scales);
  } else if constexpr (std::is_floating_point_v<Element>) {
    scales = {static_cast<Element>(call.alpha.real()), static_cast<Element>(call.beta.real())};
  } else {
    scales = {Element(call.alpha), Element(call.beta)};
  }
  return scales;
}

/// CBLAS takes a real scale by value, and a complex one by address.
template <typename Element>
auto as_argument(const Element& scale) {
  if constexpr (std::is_floating_point_v<Element>) {
    return scale;
  } else {
    return &scale;
  }
}

/// The triangle that `matrix.part` is in memory.
CBLAS_UPLO stored_triangle(const Matrix& matrix) {
  return (matrix.part == Matrix::Part::lower) == (matrix.form == Matrix::Form::plain) ? CblasLower : CblasUpper;
}

int narrow(std::int64_t size) { return static_cast<int>(size); }

/// trmm works in place, so the other factor is first copied to the result.
template <typename Element, auto trmm>
void multiply_by_triangle(const Gemm& call, Element alpha, const Element* a, const Element* b, Element* c) {
  const bool is_left = call.a.part != Matrix::Part::whole;
  const Matrix& triangle = is_left ? call.a : call.b;
  const std::int64_t leading = (is_left ? call.b : call.a).leading;
  for (std::int64_t row = 0; row < call.m; ++row)
    std::copy_n((is_left ? b : a) + row * leading, call.n, c + row * call.c.leading);
  trmm(CblasRowMajor, is_left ? CblasLeft : CblasRight, stored_triangle(triangle), form_of(triangle), CblasNonUnit,
       narrow(call.m), narrow(call.n), as_argument(alpha), is_left ? a : b, narrow(triangle.leading), c,
       narrow(call.c.leading));
}

template <typename Element, auto syrk, auto herk>
void multiply_by_itself(const Gemm& call, Element alpha, Element beta, const Element* a, Element* c) {
  const auto run = [&](auto routine, auto scale, auto scale_of_c) {
    routine(CblasRowMajor, stored_triangle(call.c), form_of(call.a), narrow(call.m), narrow(call.k), scale, a,
            narrow(call.a.leading), scale_of_c, c, narrow(call.c.leading));
  };
  if (std::max(call.a.form, call.b.form) == Matrix::Form::adjoint) return run(herk, std::real(alpha), std::real(beta));
  run(syrk, as_argument(alpha), as_argument(beta));
}

/// The products from `first` to `end` of the batch, counted in row-major order.
template <typename Element, auto routine, auto trmm, auto syrk, auto herk>
void multiply(const Gemm& call, const GemmPointers& pointers, std::int64_t first, std::int64_t end) {
  const auto [alpha, beta] = scales_of<Element>(call, pointers);

  for (std::int64_t product = first; product < end; ++product) {
    const auto* a = static_cast<const Element*>(pointers.a);
    const auto* b = static_cast<const Element*>(pointers.b);
    auto* c = static_cast<Element*>(pointers.c);
    std::int64_t rest = product;
    for (const compiler::BatchAxis& axis : std::views::reverse(call.batch)) {
      const std::int64_t position = rest % axis.count;
      rest /= axis.count;
      a += position * axis.a;
      b += position * axis.b;
      c += position * axis.c;
    }
    if (call.c.part != Matrix::Part::whole) {
      multiply_by_itself<Element, syrk, herk>(call, alpha, beta, a, c);
    } else if (call.a.part != call.b.part) {
      multiply_by_triangle<Element, trmm>(call, alpha, a, b, c);
    } else {
      routine(CblasRowMajor, form_of(call.a), form_of(call.b), narrow(call.m), narrow(call.n), narrow(call.k),
              as_argument(alpha), a, narrow(call.a.leading), b, narrow(call.b.leading), as_argument(beta), c,
              narrow(call.c.leading));
    }
  }
}

auto multiplier_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return &multiply<float, cblas_sgemm, cblas_strmm, cblas_ssyrk, cblas_ssyrk>;
    case DType::f64: return &multiply<double, cblas_dgemm, cblas_dtrmm, cblas_dsyrk, cblas_dsyrk>;
    case DType::c64: return &multiply<std::complex<float>, cblas_cgemm, cblas_ctrmm, cblas_csyrk, cblas_cherk>;
    case DType::c128: return &multiply<std::complex<double>, cblas_zgemm, cblas_ztrmm, cblas_zsyrk, cblas_zherk>;
    default: bug("BLAS has no product of {}", name_of(dtype));
  }
}

/// OpenBLAS keeps a product of up to so many multiplications on the calling thread. Only such products may be spread
/// over ours: larger ones would contend for its threads, whose number is the whole process's and not ours to change.
bool is_single_threaded(const Gemm& call) {
  const std::int64_t limit = ir::is_complex(call.dtype) ? 1 << 15 : 1 << 18;
  return call.m * call.n <= limit / call.k && std::max({call.a.part, call.b.part, call.c.part}) == Matrix::Part::whole;
}

}  // namespace

void gemm(const Gemm& call, const GemmPointers& pointers, ThreadPool& pool) {
  const auto multiplier = multiplier_of(call.dtype);
  std::int64_t products = 1;
  for (const compiler::BatchAxis& axis : call.batch) products *= axis.count;
  if (!is_single_threaded(call)) {
    multiplier(call, pointers, 0, products);
    return;
  }
  // In multiplications: what repays waking a thread, and what a call costs however small it is.
  constexpr std::int64_t task_cost = 1 << 20;
  constexpr std::int64_t call_cost = 1 << 12;
  const std::int64_t per_task = task_cost / (call.m * call.n * call.k + call_cost);
  pool.run(ir::ceil_div(products, per_task), [&](std::int64_t first, std::int64_t end) {
    multiplier(call, pointers, first * per_task, std::min(end * per_task, products));
  });
}

void set_blas_threads(int threads) {
  if (auto* set = find_extension<void(int)>("openblas_set_num_threads")) set(threads);
}

std::string describe_blas() {
  auto* configuration = find_extension<char*()>("openblas_get_config");
  auto* core = find_extension<char*()>("openblas_get_corename");
  if (configuration == nullptr || core == nullptr) return "CBLAS";
  // The name and version come before the build's flags.
  const std::string_view text = configuration();
  return fmt::format("{} with {} kernels", text.substr(0, text.find(' ', text.find(' ') + 1)), core());
}

}  // namespace tensorc::runtime::cpu
