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
}
