#include <complex>
#include <limits>
#include <tuple>
#include <vector>

#include <doctest/doctest.h>

#include "ir/number.hpp"
#include "runtime/cpu/cpu.hpp"

namespace tensorc::runtime {
namespace {

using compiler::Gemm;
using compiler::Matrix;
using Complex = std::complex<double>;
using Form = Matrix::Form;

class Array {
 public:
  /// Small integers, whose products are exact.
  Array(DType dtype, std::int64_t count, int seed) : dtype_(dtype), bytes_(count * size_of(dtype)) {
    for (int n = 0; n < count; ++n) set(n, Complex((n * seed) % 7 - 3, (n + seed) % 5 - 2));
  }

  void* data() { return bytes_.data(); }
  Complex get(std::int64_t n) const { return ir::as_complex(ir::read_element(dtype_, &bytes_[n * size_of(dtype_)])); }
  void set(std::int64_t n, Complex value) { ir::write_element(dtype_, &bytes_[n * size_of(dtype_)], value); }

  Complex element(const Matrix& matrix, std::int64_t start, std::int64_t row, std::int64_t column) const {
    if (matrix.form == Form::plain) return get(start + row * matrix.leading + column);
    const Complex value = get(start + column * matrix.leading + row);
    return matrix.form == Form::adjoint ? std::conj(value) : value;
  }

 private:
  DType dtype_;
  std::vector<std::byte> bytes_;
};

struct Case {
  std::int64_t m, n, k;
  std::int64_t outer, inner;  ///< The batch: `a` is broadcast along the inner axis, and `b` along the outer.
  Complex alpha, beta;
  bool scales_in_memory;
};

/// The number of elements of `c`, its padding included, that come out wrong.
int count_errors(Backend& backend, DType dtype, Form form_a, Form form_b, const Case& test) {
  const auto [m, n, k, outer, inner, alpha, beta, scales_in_memory] = test;
  Gemm call;
  call.dtype = dtype;
  std::tie(call.m, call.n, call.k) = std::tuple(m, n, k);
  call.a = {{}, (form_a == Form::plain ? k : m) + 1, form_a};
  call.b = {{}, (form_b == Form::plain ? n : k) + 2, form_b};
  call.c = {{}, n + 3};
  const std::int64_t size_a = (form_a == Form::plain ? m : k) * call.a.leading;
  const std::int64_t size_b = (form_b == Form::plain ? k : n) * call.b.leading;
  const std::int64_t size_c = m * call.c.leading;
  if (outer * inner > 1) call.batch = {{outer, size_a, 0, inner * size_c}, {inner, 0, size_b, size_c}};
  Array scales(dtype, 2, 1);
  scales.set(0, alpha);
  scales.set(1, beta);
  if (scales_in_memory) {
    call.scales.emplace();
  } else {
    std::tie(call.alpha, call.beta) = std::pair(scales.get(0), scales.get(1));
  }

  Array a(dtype, outer * size_a, 3);
  Array b(dtype, inner * size_b, 5);
  Array c(dtype, outer * inner * size_c, 2);
  Array expected = c;
  for (std::int64_t row = 0; row < outer * inner * m; ++row) {
    for (std::int64_t j = 0; j < n; ++j) {
      Complex sum = 0;
      for (std::int64_t p = 0; p < k; ++p) {
        sum +=
            a.element(call.a, row / m / inner * size_a, row % m, p) * b.element(call.b, row / m % inner * size_b, p, j);
      }
      const std::int64_t at = row * call.c.leading + j;
      expected.set(at, scales.get(0) * sum + scales.get(1) * c.get(at));
      if (beta == 0.0) c.set(at, std::numeric_limits<double>::quiet_NaN());
    }
  }
  backend.gemm(call, {a.data(), b.data(), c.data(), scales_in_memory ? scales.data() : nullptr}, {}, nullptr);
  int errors = 0;
  for (std::int64_t at = 0; at < outer * inner * size_c; ++at) errors += c.get(at) == expected.get(at) ? 0 : 1;
  return errors;
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("CPU gemm takes every type, form and scale") {
    const auto backend = make_cpu_backend();
    const std::vector<Case> cases{
        {1, 1, 1, 1, 1, 1, 0, false}, {5, 3, 7, 1, 1, {2, 1}, {-1, 3}, false}, {4, 6, 2, 2, 3, {3, -2}, {2, 1}, true}};
    for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128}) {
      for (const Form a : {Form::plain, Form::transposed, Form::adjoint}) {
        for (const Form b : {Form::plain, Form::transposed, Form::adjoint}) {
          for (const Case& test : cases) CHECK(count_errors(*backend, dtype, a, b, test) == 0);
        }
      }
    }
  }

  TEST_CASE("CPU gemm covers batches of many small products and of a few large ones") {
    const auto backend = make_cpu_backend();
    CHECK(count_errors(*backend, DType::f32, Form::plain, Form::transposed, {3, 2, 4, 41, 37, 1, 1, false}) == 0);
    CHECK(count_errors(*backend, DType::c64, Form::adjoint, Form::plain, {40, 33, 29, 2, 2, 1, 0, false}) == 0);
  }
}

}  // namespace tensorc::runtime
