// Programs that take each route and schedule, at sizes just large enough for it, against the interpreter.

#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

Descriptor of(DType dtype, Shape shape, Strides strides = {}) {
  return {dtype, std::move(shape), std::move(strides), 64};
}

struct Case {
  const char* program;
  std::vector<Descriptor> inputs;
};

void check_all(const std::vector<Case>& cases) {
  for (const Case& example : cases) check_against_interpreter(example.program, example.inputs);
}

/// Checks only on real devices, for what is too large to simulate in good time.
void check_on_devices(const std::vector<Case>& cases) {
  for (const Case& example : cases) {
    const Trial trial({example.program, example.inputs});
    for (const Executor& executor : executors()) {
      if (executor.name == "cpu" || executor.name == "cuda" || executor.name == "opencl") trial.check(executor);
    }
  }
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("masks and transpositions are right at every edge of a tile") {
    for (const std::int64_t side : {15, 64, 67, 132}) {
      for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::c64}) {
        const Descriptor matrix = of(dtype, {side, side});
        check_all({{"triu(A, 1), tril(A.mT, -2), A[::-1, ::-1], tril(A[1:, 3:])", {matrix}},
                   {"A + A.mH, symmetric(A)", {matrix}}});
      }
    }
  }

  TEST_CASE("short sides are right where vectors overlap, or are picked apart") {
    for (const std::int64_t side : {3, 5, 7, 12, 20}) {
      for (const DType dtype : {DType::i16, DType::f32, DType::c128}) {
        const Descriptor batch = of(dtype, {9, side, side});
        check_all({{"A.mT, A[:, 1:] * 2, A @ A, A @ A.mT, tril(A)[..., 1:]", {batch}},
                   {"einsum('bij,bj->bi', A, A[:, 0]), A @ A[..., :1], A[:, :1] @ A", {batch}},
                   {"A.mT, A[::2, 0], sum(A * A, -1)", {of(dtype, {70, side})}},
                   {"A.mT, A[0, ::2], A[1, 1::3], A[2, ::4], A[0, :8:4], A[1, :9:3]", {of(dtype, {side, 70})}}});
      }
    }
  }

  TEST_CASE("axes that a reshape has merged are cut apart again") {
    const Descriptor images = f32({3, 10, 6, 12});
    const std::string tokens = "T = reshape(transpose(A, (0, 2, 3, 1)), (3, -1)); ";
    for (const char* result : {"T, T[:, ::-1] + 1, T[:, ::2], tril(T, 300)", "sum(T, 1), sum(T, 0), max(triu(T, 9))",
                               "softmax(T, 1), softmax(T, 0), cumsum(T, 0), cumsum(T, 1)"})
      check_against_interpreter(tokens + result, {images});
  }

  TEST_CASE("columns are reduced, normalised and scanned in strips") {
    for (const DType dtype : {DType::f16, DType::f32, DType::c64}) {
      check_all({{"A[:, 0] @ A, sum(triu(A, 9), 0), A[:5, :37] @ A, cumsum(A, 0)", {of(dtype, {37, 133})}}});
    }
    check_all(
        {{"max(A > 2, 1), softmax(triu(A, fill=-inf), 1), A - mean(A[:, :, :1] * A, 1, True)", {f32({2, 67, 70})}}});
    check_on_devices({{"v @ A, sum(tril(A), 0), max(A, 0), cumsum(A, 0)", {f32({300}), f32({300, 2333})}}});
  }

  TEST_CASE("rows are reduced, normalised and scanned at every length of a team") {
    for (const std::int64_t length : {5, 64, 130, 515, 2100, 9001}) {
      const Descriptor rows = f32({3, length});
      check_all({{"softmax(tril(A, 70, fill=-inf), -1), sum(triu(A), -1), cumsum(A, 1), max(A, 1)", {rows}},
                 {"sum(A, 0), cumsum(A, 0), softmax(A, 0)", {f32({length, 3})}}});
    }
  }

  TEST_CASE("long sums and scans are split and put together again") {
    check_on_devices({{"sum(A), cumsum(A, 0), min(A), sum(A[1:] > 0)", {f32({300007})}},
                      {"sum(tril(A)), sum(A, 0), cumsum(A, 0), prod(A * 0 + 1)", {f32({4099, 70})}},
                      {"sum(A), cumsum(A, 1)", {of(DType::bf16, {2, 70001, 2})}},
                      {"sum(A), cumsum(A, 0)", {f32({300, 900})}}});
  }

  TEST_CASE("sums whose loads run different ways are taken by rows") {
    const std::vector<Descriptor> crossed{f32({5, 70, 67}), f32({5, 67, 70})};
    check_all({{"sum(A * B.mT, (1, 2)), sum(tril(A) * B.mT), max(abs(A - B.mT), (0, 1, 2))", crossed}});
    CHECK(plan_of("sum(A * B.mT, (1, 2))", {f32({999, 70, 67}), f32({999, 67, 70})}, avx2_target()).steps.size() == 2);
  }

  TEST_CASE("rows are normalised whether or not they fit in a team's registers") {
    for (const std::int64_t length : {20000, 40001}) check_all({{"softmax(A, -1)", {f32({2, length})}}});
  }

  TEST_CASE("scattered elements are picked and summed") {
    check_on_devices({{"diagonal(A)", {f32({900, 20, 20})}}});
    check_all({{"einsum('ajbj->ab', A)", {f32({5, 50, 7, 50})}}});
    for (const DType dtype : {DType::u8, DType::bf16, DType::f64, DType::c64})
      check_all({{"A[:, ::7], A[:, ::-9], A[:, 3], A[::-1, 5], sum(A[:, ::11], -1)", {of(dtype, {70, 470})}}});
  }

  TEST_CASE("results too large for the cache are streamed whatever the length of a row") {
    check_on_devices({{"triu(A, 1)", {of(DType::c128, {1030, 1027})}},
                      {"A.mT", {of(DType::f64, {1456, 1456})}},
                      {"transpose(A, (3, 0, 2, 1))", {of(DType::c128, {1400, 6, 10, 13})}}});
  }

  TEST_CASE("structured products are right by boxes and by the triangular routines") {
    // With fast memory and slow arithmetic, even small products are worth cutting up.
    for (const bool has_triangular_blas : {false, true}) {
      compiler::Target target = avx2_target();
      target.vector_bytes = 16;
      target.processors = 1;
      target.has_triangular_blas = has_triangular_blas;
      const Executor executor = simulator("one narrow core", target);
      const Descriptor square = of(DType::c128, {77, 77});
      for (const char* program : {"tril(A) @ B", "B @ triu(A, 2).mH", "tril(A, -1) @ B.mT", "tril(A) @ tril(B)",
                                  "tril(triu(A) @ tril(B))", "A @ A.mH + B", "A.mT @ A - B @ B.mT",
                                  "triu(A @ B, 3) + 1", "triu(tril(A, 20), -9) @ B", "2 * B - tril(A) @ triu(B)",
                                  "tril(A @ B) @ A", "flip(tril(A), 0) @ B", "tril(A[:60]) @ tril(B[:, :50], 5)"}) {
        Trial({program, {square, square}}).check(executor);
      }
    }
  }

  TEST_CASE("the libraries get triangles and symmetric products in every form") {
    for (const DType dtype : {DType::f32, DType::c128}) {
      const Descriptor square = of(dtype, {100, 100});
      check_on_devices({{"tril(A) @ B, B @ tril(A), tril(A).mH @ B, (B @ triu(A, 1).mT).mT", {square, square}},
                        {"A @ A.mH, A.mH @ A, 2 * (A @ A.mT), A.mT @ A", {square}}});
    }
  }

  TEST_CASE("a GPU's threads run across a narrow band") {
    const Executor gpu = simulator("a small GPU", scaled_down(compiler::cuda_target(90)));
    for (const char* program : {"triu(tril(A, 3), -2) @ B", "P = triu(tril(A @ B, 1), -7); sum(P, -1), max(P, 0)",
                                "P = softmax(A @ B, -1); triu(tril(P, 2), -2) @ B"})
      Trial({program, {f32({270, 300}), f32({300, 300})}}).check(gpu);
  }

  TEST_CASE("bands keep their values in compact memory") {
    const Descriptor heads = f32({2, 600, 24});
    check_on_devices({{"triu(tril(Q @ K.mT), -50) @ V", {heads, heads, heads}},
                      {"triu(tril(A, 3), -70) @ B, B.mT @ triu(tril(A, 40), 9)", {f32({600, 600}), heads}},
                      {"P = triu(tril(exp(Q @ Q.mT), 20), -20); sum(P, -1), sum(P, -2)", {heads}}});
  }

  TEST_CASE("masks by blocks keep their values inside the zones around them") {
    const Descriptor head = f32({600, 24});
    check_on_devices(
        {{"S[i, j] = where(i // 50 == j // 50, A[i, j], 0); S @ B, S.mT @ S", {f32({600, 600}), head}},
         {"P = Q @ K.mT / 8; S[i, j] = where(i // 64 >= j // 64, P[i, j], -inf); softmax(S) @ V", {head, head, head}},
         {"P = Q @ K.mT; S[i, j] = where(i // 32 == j // 32 + 1, P[i, j], 0); S @ V", {head, head, head}},
         {"P = Q @ K.mT; S[i, j] = where(i // 32 >= j // 32, P[i, j], 0); S @ V", {head, head, head}}});
  }

  TEST_CASE("a mask that others imply still hides its NaN when a product is taken apart") {
    const char* steep = "S[i, j] = where(2 * i <= j, A[i, j], 0); ";
    const std::string band = steep + std::string("triu(tril(S @ S.mT, 1))");
    const std::string chain = steep + std::string("triu(S @ S.mT) @ S[:, :3]");
    for (const Descriptor& matrix : {f32({15, 65}), f32({130, 270})})
      check_on_devices({{band.c_str(), {matrix}}, {chain.c_str(), {matrix}}});
    check_all({{"tril(triu(K).mT @ triu(K)) @ V", {f32({2, 117}), f32({117, 1})}},
               {"triu(tril(K) @ tril(K).mT) @ V", {f32({200, 3}), f32({200, 2})}}});
  }

  TEST_CASE("a sum that a tile needs at one place under two masks is right under both") {
    check_all({{"triu(A @ B * 2) @ triu(C, -1)", {f32({10, 3}), f32({3, 10}), f32({10, 3})}}});
  }

  TEST_CASE("a case of a mask that cannot occur is not taken for a stray read") {
    check_all(
        {{"y[i] = sum[j](where((j <= i) & (i // 2 != j // 2), A[i, j], 0)); pad(y, ((1, 5),))[::2]", {f32({8, 3})}}});
  }

  TEST_CASE("regrouped and narrowed products keep their values") {
    const Descriptor matrix = f32({48, 48});
    const Descriptor vector = f32({48});
    check_all({{"A @ B @ v, sum(A @ B), trace(A @ B @ A, 2)", {matrix, matrix, vector}},
               {"(A - H.mT @ H) @ x", {matrix, matrix, vector}},
               {"tril(A) @ B - 2 * (tril(A) @ C), A @ B + A @ C", {matrix, matrix, matrix}},
               {"P = tril(A @ B); P @ v, diagonal(P, -1), P[5]", {matrix, matrix, vector}},
               {"diag_embed(v) @ A @ diag_embed(v, 1)[1:, 1:], triu(tril(A, 1), -1) @ A", {vector, matrix}},
               {"pad(A @ B, 2)[:, 1:-3] @ v, outer(v, v) @ A", {matrix, matrix, vector}}});
  }

  TEST_CASE("attention under a mask of -inf keeps its values") {
    const Descriptor tall = f32({2, 70, 12});
    check_all({{"P = softmax(tril(Q @ K.mT, 2, fill=-inf) / 64); P @ V, P.mT @ V, P[:, 9:, 5:] @ V[:, 5:]",
                {tall, tall, tall}},
               {"softmax(triu(tril(A, 9, fill=-inf), -5, fill=-inf)) @ B, exp(tril(A, fill=-inf) * -1 - 9) @ abs(B)",
                {f32({40, 40}), f32({40, 3})}}});
  }

  TEST_CASE("a row of only -inf is NaN in a softmax, and in its product") {
    // Row 0 has nothing under the mask, and row 3 has only -inf there.
    for (const auto& [k, rows] : {std::pair{0, 1}, {-1, 2}}) {
      for (const char* result : {"P", "P @ broadcast_to(astype(0.5, f32), (70, 70))"}) {
        const ir::Program program =
            program_of(fmt::format("S[i < 70, j < 70] = where(i == 3, -inf, astype(j, f32) / 70); "
                                   "P = softmax(tril(S, {}, fill=-inf)); sum(isnan({}))",
                                   k, result),
                       {});
        for (const Executor& executor : executors()) {
          std::vector<HostArray> counts;
          counts.emplace_back(fresh_outputs(program)[0]);
          executor.run(program, {}, views_of(counts), {});
          CHECK(counts[0].get(0) == ir::Number(std::int64_t{70} * rows));
        }
      }
    }
  }

  TEST_CASE("shifts, angles, repeats and searches are the same in every lane") {
    const Descriptor floats = f32({5, 67});
    for (const DType dtype : {DType::i8, DType::u16, DType::i32, DType::u64}) {
      const Descriptor integers = of(dtype, {5, 67});
      check_all({{"A << B, A >> B, A << (B * 9), A >> (B * 9), A ^ B", {integers, integers}}});
    }
    check_all({
        {"atan2(A, B + 0.25), hypot(A, B), copysign(A, B + 0.25), round(A / 4), cosh(A), asinh(A)", {floats, floats}},
        {"roll(A, 9, 1), repeat(A, 3, 1), tile(A, 2), pad(A, 7, 'reflect'), sliding_window(A, 4)", {floats}},
        {"searchsorted(arange(-9, 9), A), stack((A, -A), 2), diff(A, 2)", {floats}},
    });
  }

  TEST_CASE("a run-time alpha and beta reach the library") {
    const Descriptor matrix = f32({130, 130});
    check_on_devices(
        {{"gemm(A, B, C, alpha=s, beta=t), gemm(A, B, alpha=s)", {matrix, matrix, matrix, f32({}), f32({})}}});
  }
}

}  // namespace tensorc::testing
