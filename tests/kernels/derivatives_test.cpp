#include <doctest/doctest.h>

#include "ir/tensor/print.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/trace.hpp"
#include "tensorc/error.hpp"
#include "tensorc/ops.hpp"
#include "tests/kernels/examples.hpp"

namespace tensorc::testing {

TEST_SUITE("kernels") {
  TEST_CASE("derivatives nest, and know their variable by its name") {
    check_results({
        {"grad(sum(v ** 3), v), vjp(A @ v, v, A[:, 0]), jvp(A @ v, v, v)",
         "f32[3] 3 12 27; f32[3] 17 22 27; f32[2] 14 32"},
        {"y = s ** 4; a = grad(y, s); b = grad(a, s); b, jvp(b, s, 1)", "f32[] 48; f32[] 48"},
        {"grad(sum(v * stop_gradient(v)), v), grad(s, v)", "f32[3] 1 2 3; f32[3] 0 0 0"},
        {"y = sum[i](v[i] * stop_gradient(v[i] * s)); grad(y, v), grad(y, s)", "f32[3] 2 4 6; f32[] 0"},
        {"x = v * 2; w = v * 2; y = sum(x * w); grad(y, x), grad(y, v)", "f32[3] 2 4 6; f32[3] 8 16 24"},
        {"x = v; grad(sum(x * v), x)", "f32[3] 1 2 3"},
        {"x = 3.0; grad(x ** 2 * s, x)", "f64[] 12"},
        {"x = s; grad(s * grad(s + x, x), s)", "f32[] 1"},
        {"grad = v; vjp = grad(sum(grad * grad), grad); vjp", "f32[3] 2 4 6"},
        {"grad(sum(abs(z) ** 2), z), vjp(z * z, z, 1), jvp(conj(z), z, z)",
         "c64[2] 2+4j 6-2j; c64[2] 2-4j 6+2j; c64[2] 1-2j 3+1j"},
        {"grad(sum(E), E), grad(sum(E * v), v)", "f32[0,3]; f32[3] 0 0 0"},
    });
    check_faults({
        {"grad(v, v)", "grad: y must have rank 0, but is f32[3]"},
        {"grad(sum(z), z)", "grad: y must be real"},
        {"grad(sum(p * v), p)", "grad: x must be of a floating-point or complex type, but is i32[3]"},
        {"vjp(p, v, p)", "vjp: y must be of a floating-point"},
        {"grad(sum(A), A.T)", "grad: x must be an input or a named tensor"},
        {"vjp(A, A, v)", "vjp: the cotangent is f32[3], but must have the shape of f32[2,3]"},
        {"jvp(s, s, 1j)", "jvp: the tangent is c128[], but must be real"},
    });
  }

  TEST_CASE("a derivative by a computed Expr counts that very tensor") {
    const auto traced = [](const std::function<Expr(const Expr&)>& body) {
      const std::vector<std::string> names{"v"};
      const std::vector<Descriptor> inputs{{DType::f32, {3}}};
      return kernels::trace([&](const std::vector<Expr>& v) { return std::vector{body(v[0])}; }, names, inputs).program;
    };
    const auto by_name = [](const Expr& v) {
      const Expr x = v * 2;
      return grad(sum(exp(x)), x);
    };
    CHECK(traced(by_name).outputs == traced_example("x = v * 2; grad(sum(exp(x)), x)").outputs);
    const auto with_twin = [](const Expr& v) {
      const Expr x = v * 2;
      return grad(sum(x * (v * 2)), x);
    };
    CHECK_THROWS_WITH_AS(traced(with_twin), doctest::Contains("computed in the same way"), Error);
    const auto by_another = [](const Expr& v) { return grad(sum(v), v * 2); };
    CHECK_THROWS_WITH_AS(traced(by_another), doctest::Contains("y is not computed from it"), Error);
  }

  TEST_CASE("what a mask hides stays out of derivatives") {
    check_results({
        {"x = v - 2; y = where(x > 0, sqrt(x), 0); grad(sum(y), x), jvp(y, x, 1)", "f32[3] 0 0 0.5; f32[3] 0 0 0.5"},
        {"x = v - 2; y = sum(where(x > 0, log(x), sqrt(1 - x))); grad(sum(grad(y, x)), x)",
         "f32[3] -0.088388 -0.25 -1"},
        {"grad(sum(tril(N * N)), N), grad(sum(exp(N)[1]), N)", "f32[2,2] 2 0 4 6; f32[2,2] 0 0 7.3891 20.086"},
        {"w = v[:2]; grad(sum(tril(N) @ w), w)", "f32[2] 3 3"},
        {"w = v[:2]; r = (N @ w - 1) ** 2; grad(sum(where(isnan(r), 0, r)), w)", "f32[2] 28 42"},
        {"W = S[:2, :2]; h = tanh(N @ W * 0) + N @ W; grad(sum(where(~m[:2, None], h @ A[:, :1], 0)), W)",
         "f32[2,2] 2 8 3 12"},
        {"grad(sum(recurrence(N, N, 1)[:, 0]), N), grad(sum(cumprod(N, 1)[:, :1]), N)",
         "f32[2,2] 1 0 1 0; f32[2,2] 1 0 1 0"},
        {"x = v - 1; grad(sum(take(sqrt(x), p[2:])), x)", "f32[3] 0 0.5 0"},
        {"X = N; k = ~any(isnan(N), 1); P = X @ X.T;"
         "grad(sum(where(k[:, None] & k, P, 0)), X), grad(sum(where(~k[:, None] | ~k, 0, P)), X)",
         "f32[2,2] 0 0 4 6; f32[2,2] 0 0 4 6"},
        {"W = S[:2, :2]; k = ~any(isnan(N), 1); P = softmax(where(k, N @ W @ N.T, -inf));"
         "G = grad(sum(where(k[:, None], P ** 2, 0)), W); any(isnan(grad(sum(sin(G)), W)))",
         "bool[] False"},
    });
  }

  TEST_CASE("derivatives at zeros, ties and overflows") {
    check_results({
        {"x = v - 1; g = grad(prod(x), x); g, jvp(g, x, v)", "f32[3] 2 0 0; f32[3] 7 2 1"},
        {"x = v - 2; grad(sum(cumprod(x)), x), grad(sum(recurrence(x, v)), x)", "f32[3] 1 -2 0; f32[3] 0 2 2"},
        {"x = abs(v - 2); grad(max(x), x), grad(sum(maximum(x, 1)), x)", "f32[3] 0.5 0 0.5; f32[3] 0.5 0 0.5"},
        {"x = (v - 2) * 1000; grad(sum(sigmoid(x)), x), grad(sum(abs(x)), x)", "f32[3] 0 0.25 0; f32[3] -1 0 1"},
        {"x = (v[:2] - 2) * 1000; g[i] = sigmoid(x[i]); P[i, j] = g[i] * A[i, j]; grad(sum(P @ v), x)", "f32[2] 0 8"},
        {"x = v[:2] / (v[:2] - 1); r = 1 / x; P[i, j] = r[i] * A[i, j];"
         "grad(sum(P @ v), x), grad(sum(P @ v), r)",
         "f32[2] 0 -8; f32[2] 14 32"},
        {"x = v - 1; n = v - 1; y = sum(x ** n); grad(y, x), grad(y, n)", "f32[3] 0 1 4; f32[3] 0 0 2.7726"},
    });
  }

  TEST_CASE("a combiner of the user's own has derivatives") {
    check_results({
        {"y = fold(lambda a, b, c, d: (minimum(a, c), minimum(maximum(a, c), minimum(b, d))),"
         " (A, A * 0 + inf), (inf, inf), 1, 1, True); grad(sum(y), A)",
         "f32[2,3] 0 1 0 0 1 0"},
        {"x = v * 2; y = scan(lambda a, b, c, d: (a * c - b * d, a * d + b * c), (v, x), (1, 0), 0, 1, True);"
         "c = imag(cumprod(v + x * 1j)); grad(sum(y), x), grad(sum(c), x)",
         "f32[3] -15 -8 -6; f32[3] -15 -8 -6"},
        {"y = scan(lambda a, b: (a + real(b) * 2 + imag(b) * 0j,), (z,), (0,), 0, 0, False); vjp(y, z, z)",
         "c64[2] 4+1j 6+0j"},
    });
  }

  TEST_CASE("a shift that cancels has no derivative, and marks leave no trace") {
    const auto searches = [](std::string_view program) {
      return ir::to_string(traced_example(program)).find("ties") != std::string::npos;
    };
    const std::string weights = "top[i] = max[j](A[i, j]); W[i, j] = exp(A[i, j] - top[i]); ";
    CHECK_FALSE(searches(weights + "y[i] = sum[j](W[i, j] * v[j]) / sum[j](W[i, j]); grad(sum(y), A)"));
    CHECK_FALSE(searches(weights + "grad(sum(top + log(sum(W, 1))), A)"));
    CHECK_FALSE(
        searches("top = maximum(max(A, 1, True), s); W = exp(A - top);"
                 "grad(sum(W / (sum(W, 1, True) + exp(s - top)) * v), A)"));
    CHECK(searches(weights + "grad(sum(W), A)"));
    CHECK(searches(weights + "grad(sum(W / sum(W, 0)), A)"));
    CHECK(traced_example("exp(stop_gradient(A) + variable(A))").outputs == traced_example("exp(A + A)").outputs);
  }
}

}  // namespace tensorc::testing
