#include <complex>
#include <limits>

#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

TEST_SUITE("runtime") {
  TEST_CASE("eager ops run at once, and a second time compile nothing") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 2}, device);
      const Tensor v = counting({2}, device);
      const auto run_all = [&] {
        const std::vector<std::pair<Tensor, Floats>> cases = {
            {tril(a), {1, 0, 3, 4}},
            {tril(a, -1), {0, 0, 3, 0}},
            {tril(a, 0, 9), {1, 9, 3, 4}},
            {tril(a, 0, 0, {1, 0}), {1, 2, 0, 4}},
            {triu(a), {1, 2, 0, 4}},
            {symmetric(a), {1, 3, 3, 4}},
            {symmetric(a, false), {1, 2, 2, 4}},
            {symmetric(a, true, {1, 0}), {1, 2, 2, 4}},
            {antisymmetric(a), {0, -3, 3, 0}},
            {diagonal(a, 1), {2}},
            {diag_embed(v), {1, 0, 0, 2}},
            {trace(a), {5}},
            {extract_diagonal(a, 0, 1), {1, 4}},
            {embed_diagonal(v, 0, 1), {1, 0, 0, 2}},
            {matmul(a, a), {7, 10, 15, 22}},
            {gemm(a, a, std::nullopt, {.trans_a = true}), {10, 14, 14, 20}},
        };
        for (const auto& [result, expected] : cases) CHECK(floats(result) == expected);
      };
      run_all();
      const CacheInfo before = cache_info();
      run_all();
      CHECK(cache_info().compilations == before.compilations);
      CHECK(cache_info().hits == before.hits);
    });
  }

  TEST_CASE("eager gemm compiles nothing for a new alpha or beta") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 2}, device);
      gemm(a, a, a, {.alpha = 0.5, .beta = 0.5});
      const std::int64_t before = cache_info().compilations;
      for (const float x : {2.0F, -3.0F, 0.25F}) {
        CHECK(floats(gemm(a, a, a, {.alpha = x, .beta = 2 * x})) == Floats{9 * x, 14 * x, 21 * x, 30 * x});
      }
      CHECK(cache_info().compilations == before);
    });
  }

  TEST_CASE("eager gemm treats alpha and beta as literals") {
    on_every_device([](Device device) {
      const Tensor a = counting({2, 2}, device);
      const Tensor poison = Tensor::from_values(Floats(4, std::numeric_limits<float>::quiet_NaN()), {2, 2}, device);
      CHECK(floats(gemm(a, a, poison, {.alpha = 2})) == Floats{14, 20, 30, 44});
      CHECK(gemm(a, a, a, {.alpha = std::complex(0.0, 1.0), .beta = 1}).to_vector<std::complex<float>>().at(0) ==
            std::complex(1.0F, 7.0F));

      const Tensor half = compile("astype(A, f16)")(a);
      CHECK(gemm(half, half, half, {.alpha = 0.5, .beta = 2}).dtype() == DType::f16);
      const Tensor whole = Tensor::from_values(std::vector{3}, {1, 1}, device);
      CHECK(gemm(whole, whole, whole, {.alpha = 2, .beta = -1}).to_vector<int>() == std::vector{15});
      check_fault("alpha must be a plain number", [&] { gemm(a, a, a, {.alpha = eye(1)}); });
    });
  }

  TEST_CASE("operators and ops take tensors, numbers, braced lists and defaults") {
    const Tensor a = counting({2, 2}, Device::cpu());
    const Tensor v = counting({2}, Device::cpu());
    const Tensor i = Tensor::from_values<int>({1, 0}, {2});
    const std::vector<std::pair<Tensor, Floats>> cases = {
        {-a + 2 * v, {1, 2, -1, 0}},
        {12 / a - 0.5, {11.5, 5.5, 3.5, 2.5}},
        {where((a > 1) & (4 != a), a, -1), {-1, 2, 3, -1}},
        {astype((i << 5) ^ 1, DType::f32), {33, 1}},
        {sum(a), {10}},
        {sum(a, 0), {4, 6}},
        {sum(a, {1}, true, {.device = Device::cpu()}), {3, 7}},
        {clip(a, {}, v), {1, 2, 1, 2}},
        {concat({a, a}, 1), {1, 2, 1, 2, 3, 4, 3, 4}},
        {stack(std::vector{v, v * v}), {1, 2, 1, 4}},
        {block({{v, -v}}), {1, 2, -1, -2}},
        {einsum("ij,j", {a, v}), {5, 11}},
        {einsum("ji,j", {a, v}), {7, 10}},
        {tensordot(a, a), {30}},
        {tensordot(a, v, {0}, {0}), {7, 10}},
        {pad(v, {{1, 0}}, {{9, 9}}), {9, 1, 2}},
        {reshape(a, {-1}), {1, 2, 3, 4}},
        {take(a, i, 1, TakeMode::clip), {2, 1, 4, 3}},
        {scatter_add(a, {i, i}, v), {3, 2, 3, 5}},
        {norm(a, "fro") * 0 + norm(v, 1.0), {3}},
        {norm(a, 1), {6}},
        {norm(a, 0, 1), {2, 2}},
        {jit([](const Expr& x) { return norm(x, -1); })(a), {4}},
        {jit([](const Expr& x) { return x[std::size_t{1}]; })(a), {3, 4}},
        {tril(a, 0, sum(v)), {1, 3, 3, 4}},
        {topk(a, 1).first, {2, 4}},
        {a * a(1, 0), {3, 6, 9, 12}},
        {a + eye(2, 2, 0, DType::f32), {2, 2, 3, 5}},
        {eye(1, 2, 1, DType::f32), {0, 1}},
    };
    for (std::size_t n = 0; n < cases.size(); ++n) {
      CAPTURE(n);
      CHECK(floats(cases[n].first) == cases[n].second);
    }
    CHECK(all(a == a));
    CHECK_FALSE(any(a < 0));
    check_fault("is not one value", [&] { static_cast<void>(static_cast<bool>(a == a)); });
    check_fault("axis", [&] { sum(a, 2); });
    check_fault("pass each tensor to the body", [&] { jit([&](const Expr& x) { return x + (x + a).item(); })(a); });
    static_assert(std::same_as<decltype(sqrt(Expr(2))), Expr> && std::same_as<decltype(tensorc::sqrt(2.0)), Expr>);
  }

  TEST_CASE("an operator in place writes through every view, and keeps the type") {
    const Tensor a = counting({2, 2}, Device::cpu());
    a += a.mT();
    a[0] *= Tensor::from_values<double>({0.5, 2}, {2});
    CHECK(floats(a) == Floats{1, 10, 5, 8});
    check_fault("+=: the result is f32[2,2], and cannot be written over f32[2]", [&] { a[0] += a; });
    check_fault("cannot be written over i32[1]", [] { Tensor::from_values<int>({1}, {1}) /= 2; });
  }

  TEST_CASE("numbers promote like literals, and new values compile nothing") {
    on_every_device([](Device device) {
      const Tensor a = counting({2}, device);
      const Function f = compile("A * s");
      const auto run_all = [&](int n) {
        const auto x = static_cast<float>(n);
        CHECK(floats(f(a, 0.5 * n)) == Floats{x / 2, x});
        CHECK(floats(f.call({n, a}).at(0)) == Floats{x, 2 * x});
        CHECK(floats(a * n + 0.25 * n) == Floats{1.25F * x, 2.25F * x});
        const Tensor output = Tensor::empty(a.descriptor(), device);
        f.call_into({a, 0.5 * n}, {output});
        CHECK(floats(output) == Floats{x / 2, x});
      };
      run_all(5);
      const std::int64_t before = cache_info().compilations;
      for (int n = 6; n < 9; ++n) run_all(n);
      CHECK(cache_info().compilations == before);
    });
  }

  TEST_CASE("a number is compiled in where an input would differ from a literal") {
    const Tensor bytes = Tensor::from_values<std::uint8_t>({1, 2}, {2});
    CHECK((bytes + 200).to_vector<std::uint8_t>() == std::vector<std::uint8_t>{201, 202});
    CHECK((bytes * 0.5).dtype() == DType::f64);
    CHECK((counting({1}, {}) * std::complex(0.0, 1.0)).dtype() == DType::c64);
    check_fault("300 does not fit in u8", [&] { bytes + 300; });
    CHECK(compile("10 ** n")(-1).item() == 0.1);
    const Function along = compile("sum(A, axis)");
    CHECK(floats(along(counting({2, 2}, {}), 0)) == Floats{4, 6});
    CHECK(floats(along(counting({2, 2}, {}), 1)) == Floats{3, 7});
    check_fault("takes 2 inputs (A, axis), but got 1", [&] { along(0.5); });
  }

  TEST_CASE("a function that is called on Exprs becomes part of the trace") {
    const Tensor v = counting({2}, Device::cpu());
    const Function scaled = compile("x * s");
    const Function outer = jit([&](Expr x) {
      x += scaled(x, 0.5);
      return scaled(x, x);
    });
    CHECK(floats(outer(v)) == Floats{2.25, 9});
    CHECK(outer.plan({v.descriptor()}).steps.size() == 1);

    const Function both = compile("grad(sum(x * y), x), y");
    CHECK(floats(jit([&](const Expr& x) { return both.call_traced({x, 3 * x}).at(0); })(v)) == Floats{3, 6});
    check_fault("use `call_traced`", [&] { jit([&](const Expr& x) { return both(x, x); })(v); });
    check_fault("takes 2 inputs", [&] { jit([&](const Expr& x) { return scaled(x); })(v); });
  }
}
