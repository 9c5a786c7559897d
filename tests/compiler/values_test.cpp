// Programs that take each route and schedule, at sizes just large enough for it, against the interpreter.

#include <string>
#include <vector>

#include <doctest/doctest.h>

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

  TEST_CASE("rows are normalised whether or not they fit in a team's registers") {
    for (const std::int64_t length : {20000, 40001}) check_all({{"softmax(A, -1)", {f32({2, length})}}});
  }

  TEST_CASE("scattered elements are picked and summed") {
    check_on_devices({{"diagonal(A)", {f32({900, 20, 20})}}});
    check_all({{"einsum('ajbj->ab', A)", {f32({5, 50, 7, 50})}}});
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

  TEST_CASE("a run-time alpha and beta reach the library") {
    const Descriptor matrix = f32({130, 130});
    check_on_devices(
        {{"gemm(A, B, C, alpha=s, beta=t), gemm(A, B, alpha=s)", {matrix, matrix, matrix, f32({}), f32({})}}});
  }
}

}  // namespace tensorc::testing
