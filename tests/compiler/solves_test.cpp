// Factorizations, solves and gathers: their values by each route, and what their plans are made of.

#include <algorithm>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/rewrite/solvers.hpp"
#include "tests/support/estimate.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// Statements that make well-conditioned n x n matrices of the small integers in the input A: a positive definite S,
/// and a T that is so in either triangle, also with ones on its diagonal.
std::string conditioned(std::int64_t n) {
  return fmt::format("I = eye({0}, dtype=f32); S = A / 16 + {0} * I; T = A / (16 * {0}) + 2 * I; ", n);
}

Descriptor by_columns(DType dtype, std::int64_t rows, std::int64_t columns) {
  return {dtype, {rows, columns}, {1, rows + 3}};
}

/// Also checks that the results are held to something.
Trial bounded_trial(Example example) {
  Trial trial(std::move(example));
  for (const std::vector<double>& errors : trial.tolerance().errors) CHECK(std::ranges::count(errors, unbounded) == 0);
  return trial;
}

void check_everywhere(Example example) {
  const Trial trial = bounded_trial(std::move(example));
  for (const Executor& executor : executors()) trial.check(executor);
}

/// As exported code runs.
Executor without_lapack() {
  compiler::Target target = avx2_target();
  target.has_lapack = false;
  return simulator("avx2 without LAPACK", target);
}

template <typename Action>
double flops_in(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += std::holds_alternative<Action>(step.action) ? step.flops : 0;
  return flops;
}

std::vector<compiler::Target> library_targets() { return {avx512_target(), compiler::cuda_target(90)}; }

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("the library factors and solves in every type and form") {
    for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128}) {
      const Descriptor square(dtype, {67, 67});
      check_everywhere(
          {conditioned(67) +
               "L = cholesky(S); L, solve_triangular(L.mH, solve_triangular(L, B), False), "
               "solve_triangular(L.mT, v, False), solve_triangular(L.mH, v, False), solve_triangular(L, v)",
           {square, by_columns(dtype, 67, 19), {dtype, {67}, {-2}}}});
      check_everywhere({conditioned(67) +
                            "solve_triangular(T, B, unit=True), solve_triangular(conj(T), B, False, True), "
                            "2 * solve_triangular(A.mH / 999, B[:, :2], False, True), 2 * solve_triangular(T.mT, B[:, "
                            ":3]), 2 * solve_triangular(T, B, False)",
                        {by_columns(dtype, 67, 67), {dtype, {67, 7}}}});
    }
  }

  TEST_CASE("the library's results may lie any way") {
    const std::string program = conditioned(66) + "cholesky(S), solve_triangular(T, B)";
    const std::vector<Descriptor> inputs{f32({2, 66, 66}), f32({66, 5})};
    check_everywhere({program, inputs, {f32({2, 66, 66}, {5000, 1, 70}), f32({2, 66, 5}, {400, 1, 70})}});
    check_everywhere({program, inputs, {f32({2, 66, 66}, {1, 140, 2}), f32({2, 66, 5}, {7, 16, 1})}});
    check_everywhere({program, inputs, {f32({2, 66, 66}, {-5000, 70, 1}), f32({2, 66, 5}, {400, -5, 1})}});
  }

  TEST_CASE("batch axes of solves broadcast, and structure passes through them") {
    check_everywhere({conditioned(65) + "solve_triangular(T, B), solve_triangular(T[0], B[0], False)",
                      {f32({2, 1, 65, 65}), f32({1, 3, 65, 2})}});
    check_everywhere(
        {conditioned(70) + "X = solve_triangular(T, I); X.mT @ X, solve_triangular(T, triu(A, 3), False) + 1",
         {f32({70, 70})}});
    check_everywhere(
        {"L = cholesky(A @ A.mH + 4000 * eye(72)); sum(log(diagonal(L))), L[3:9]", {{DType::c128, {72, 40}}}});
  }

  TEST_CASE("a failed factorization is NaN in its own lower triangle, by either route") {
    for (const auto& [dtype, pivot] : {std::pair{DType::f32, "-999"}, {DType::f64, "nan"}, {DType::c128, "-999"}}) {
      const std::string spoilt =
          fmt::format("D[b < 3, i < 70, j < 70] = where((i == j) & (i == 66 * b - 66), {}, 0); ", pivot);
      const Trial trial =
          bounded_trial({conditioned(70) + spoilt + "cholesky(S + astype(D, f32))", {{dtype, {70, 70}}}});
      for (const Executor& executor : executors()) trial.check(executor);
      trial.check(without_lapack());
    }
  }

  TEST_CASE("solvers that are cut into blocks keep their values") {
    const std::vector<Example> examples{
        {conditioned(135) + "cholesky(S)", {{DType::f64, {135, 135}}}},
        {conditioned(60) + "cholesky(S), solve_triangular(T, B, False)", {{DType::c128, {2, 60, 60}}, f32({60, 33})}},
        {conditioned(81) + "solve_triangular(T, B, unit=True)", {f32({81, 81}), f32({2, 81, 3})}},
        {conditioned(9) + "solve_triangular(T, B), solve_triangular(T, B, False, True)",
         {f32({2, 9, 9}), f32({9, 301})}}};
    for (const Example& example : examples) bounded_trial(example).check(without_lapack());
  }

  TEST_CASE("a GPU takes a batch of middling matrices in blocks, and one large matrix whole") {
    const Example example{conditioned(70) + "solve_triangular(cholesky(S), B)", {f32({24, 70, 70}), f32({70, 3})}};
    const compiler::Target target = compiler::cuda_target(90);
    const auto is_whole = [&](const Descriptor& matrices) {
      const ir::Program program = program_of("cholesky(A)", {matrices});
      return compiler::cut_solvers(program, compiler::CostModel(target, {})).outputs == program.outputs;
    };
    CHECK(!is_whole(example.inputs[0]));
    CHECK(!is_whole(f32({1000, 256, 256})));
    CHECK(is_whole(f32({2, 4096, 4096})));
    check_everywhere(example);
  }

  TEST_CASE("a factorization takes one triangle of a product, in its own memory") {
    constexpr double cube = 4096.0 * 4096 * 4096;
    for (const compiler::Target& target : library_targets()) {
      const compiler::Plan plan =
          plan_of("cholesky(A @ A.mT + diag_embed(v))", {f32({4096, 4096}), f32({4096})}, target);
      INFO(to_string(plan));
      CHECK(flops_in<compiler::Gemm>(plan) < 1.3 * cube);
      CHECK(flops_in<compiler::LibraryCall>(plan) == doctest::Approx(cube / 3));
      CHECK(flops_in<compiler::Gemm>(plan_of("cholesky(A) @ B", {f32({4096, 4096}), f32({4096, 4096})}, target)) <
            1.3 * cube);
    }
  }

  TEST_CASE("a solve reads its triangle where it lies, and a batch that shares one is a single call") {
    const Descriptor square(DType::c64, {512, 512}, {}, 256);
    for (const compiler::Target& target : library_targets()) {
      for (const char* program : {"solve_triangular(T, B)", "solve_triangular(tril(T).mH, B, lower=False)",
                                  "solve_triangular(T[9:, 9:].mT, B[9:] @ B, unit=True)"}) {
        const compiler::Plan plan = plan_of(program, {square, square}, target);
        INFO(to_string(plan));
        CHECK(plan.steps.size() == 2);
        CHECK(plan.workspace_bytes == 0);
      }
      const compiler::Plan thin = plan_of("sum(solve_triangular(cholesky(A), B[:, :9]))", {square, square}, target);
      CHECK(std::get<compiler::LibraryCall>(thin.steps.at(1).action).c.form == compiler::Matrix::Form::transposed);
      const compiler::Plan plan = plan_of("solve_triangular(T, B)", {f32({512, 512}), f32({300, 512, 1})}, target);
      CHECK(std::get<compiler::LibraryCall>(plan.steps.at(1).action).n == 300);
    }
  }

  TEST_CASE("gathers from views of inputs are one kernel") {
    const Descriptor places(DType::i32, {4096});
    const std::vector<Example> examples{{"pack_tril(A, -1)", {f32({4096, 4096})}},
                                        {"unpack_tril(v[::-1])", {f32({4096 * 4097 / 2})}},
                                        {"take(tril(A), p, 0, 'fill')", {f32({4096, 4096}), places}}};
    for (const compiler::Target& target : library_targets()) {
      for (const Example& example : examples) {
        const compiler::Plan plan = plan_of(example.text, example.inputs, target);
        INFO(to_string(plan));
        CHECK(plan.steps.size() == 1);
      }
      const compiler::Plan plan = plan_of("pack_tril(A @ B)", {f32({4096, 4096}), f32({4096, 4096})}, target);
      CHECK(flops_in<compiler::Gemm>(plan) < 1.3 * 4096 * 4096 * 4096);
    }
  }

  TEST_CASE("gathers are right at every edge of a tile") {
    for (const std::int64_t side : {5, 67, 132}) {
      check_everywhere(
          {"pack_tril(A, 3), unpack_tril(pack_tril(A, -1), -1), take(triu(A), 9 * p, 0, 'fill'), "
           "take(pad(A, 1), p * p, 1, 'fill'), take(A, 9 * p, 0, 'clip'), take(A, 9 * p, 1, 'wrap')",
           {f32({side, side}), {DType::i16, {side}}}});
    }
  }

  TEST_CASE("packing is exact at sizes that no memory holds") {
    // The last place of a row and the first of the next, far down a triangle whose elements are their columns.
    for (const std::int64_t row : {254, 32'765, (1 << 22) - 2, 94'906'266, 2'000'000'011}) {
      const std::int64_t start = row * (row + 1) / 2;
      const ir::Program program =
          program_of(fmt::format("C[i < {0}, j < {0}] = j; pack_tril(C)[{1}:{2}]", row + 1, start - 1, start + 1), {});
      std::vector<HostArray> outputs;
      outputs.emplace_back(fresh_outputs(program)[0]);
      executors().back().run(program, {}, views_of(outputs), {});
      CHECK(outputs[0].get(0) == ir::Number(row - 1));
      CHECK(outputs[0].get(1) == ir::Number(std::int64_t{0}));
    }
  }
}

}  // namespace tensorc::testing
