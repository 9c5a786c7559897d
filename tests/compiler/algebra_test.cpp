// The work in the plans of textbook formulas, beside what an expert's would take.

#include <algorithm>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tensorc/function.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing::algebra {
namespace {

constexpr std::int64_t order = 2400;
constexpr std::int64_t thin = 200;
constexpr double n = order;
constexpr double k = thin;

/// A and B are square, W and V have `thin` columns, E is `thin` square, and the others are vectors.
compiler::Plan plan_for(const std::string& program, const compiler::Target& target, const Options& options = {}) {
  std::vector<Descriptor> inputs;
  const Function function = compile(program);
  for (const std::string& name : function.input_names()) {
    const char letter = name.front();
    const std::int64_t rows = letter == 'E' ? thin : order;
    inputs.emplace_back(DType::f64, letter >= 'a' ? Shape{order} : Shape{rows, letter <= 'B' ? order : thin});
  }
  return plan_of(program, inputs, target, options);
}

compiler::Target speculating(compiler::Target target) {
  target.can_fall_back = true;
  return target;
}

double flops_of(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

std::ptrdiff_t calls_in(const compiler::Plan& plan, ir::Routine routine) {
  return std::ranges::count_if(plan.steps, [&](const compiler::Step& step) {
    const auto* const call = std::get_if<compiler::LibraryCall>(&step.action);
    return call != nullptr && call->routine == routine;
  });
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("textbook formulas take about an expert's work") {
    const double cube = n * n * n;
    const std::vector<std::pair<std::string, double>> formulas{
        {"inv(A) @ b", 2 * cube / 3},
        {"inv(A)", 2 * cube},
        {"inv(posdef(A))", cube},
        {"diagonal(inv(posdef(A)))", 2 * cube / 3},
        {"inv(A)[3], inv(B)[:9, -9:]", 4 * cube / 3},
        {"inv(kron(E, E[:12, :12]))", 2 * k * k * k + n * n},
        {"inv(tril(A))", cube / 3},
        {"solve(A, B) @ b", 2 * cube / 3},
        {"b @ inv(A) @ inv(B) @ A @ W", 4 * cube / 3},
        {"inv(W.T @ W + 2 * eye(200)) @ W.T @ b", n * k * k + k * k * k / 3},
        {"W.T @ inv(posdef(A)) @ W", cube / 3 + n * n * k + n * k * k},
        {"solve(A @ diag_embed(d) @ A.T, b)", 4 * cube / 3},
        {"K = exp(-sum((W[:, None, :3] - W[:, :3]) ** 2, -1)) + d[0] * eye(2400); b @ solve(K, b) + slogdet(K)[1]",
         cube / 3},
        {"M = W @ V.T + diag_embed(d); solve(M, b), slogdet(M)[1]", 2 * n * k * k + 100 * n * k},
        {"M = W @ W.T + diag_embed(d); l = b @ solve(M, b) + slogdet(M)[1]; grad(l, W), grad(l, d)", 30 * n * k * k},
        {"solve(kron(E, E[:12, :12]), b)", 2 * k * k * (k / 3 + 12)},
        {"kron(E, E[:12, :12]) @ W", 2 * n * k * (k + 12)},
        {"solve(block([[A, W], [zeros((200, 2400)), E]]), concat((b, b[:200])))", 2 * cube / 3},
        {"solve(posdef(triu(A, -3)), b)", 60 * n},
        {"cholesky(triu(A, -3))[5]", 60 * n},
        {"Q, R = qr(A); inv(Q) @ inv(R) @ b", 8 * cube / 3},
        {"A @ B.T + B @ A.T", 2 * cube},
        {"block([[A, zeros((2400, 200))], [zeros((200, 2400)), E]]) @ concat((W, E))", 2 * (n * n + k * k) * k},
        {"inv(E) @ W.T @ (eye(2400) - A @ B)", 4 * n * n * k + 2 * n * k * k}};
    for (const auto& [formula, expert] : formulas) {
      const compiler::Plan plan = plan_for(formula, speculating(avx512_target()));
      INFO(fmt::format("{}\n{}", formula, to_string(plan)));
      CHECK(flops_of(plan) < 1.25 * expert);
    }
  }

  TEST_CASE("one factorization serves solves, determinants and derivatives") {
    for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
      const compiler::Plan plan =
          plan_for("y = sum(solve(A, W) * solve(A.T, V)) + slogdet(A)[1]; y, det(A), grad(y, A)", target);
      CHECK(calls_in(plan, ir::Routine::lu) == 1);
      CHECK(calls_in(plan_for("w, U = eigh(A); grad(sum(w * b) + sum(U * B), A), eigvalsh(A)", target),
                     ir::Routine::eigh) == 1);
    }
  }

  TEST_CASE("an identity is tried only where the plan can give way") {
    const compiler::Target gpu = compiler::cuda_target(90);
    for (const char* formula : {"solve(A + A.T, b)", "solve(W @ W.T + diag_embed(d), b)"}) {
      CHECK(plan_for(formula, speculating(gpu)).may_fall_back());
      for (const compiler::Plan& plan : {plan_for(formula, gpu), plan_for(formula, speculating(gpu), {.strict = true}),
                                         plan_for(formula, speculating(gpu), {.never_wait = true})}) {
        CHECK_FALSE(plan.may_fall_back());
        CHECK(calls_in(plan, ir::Routine::lu) == 1);
      }
    }
    const char* const saddle = "solve(block([[symmetric(A), W], [W.T, zeros((200, 200))]]), concat((b, b[:200])))";
    CHECK_FALSE(plan_for(saddle, speculating(gpu)).may_fall_back());
    const compiler::Plan promised = plan_for("solve(B @ posdef(A) @ B.T + posdef(A), b)", speculating(gpu));
    CHECK_FALSE(promised.may_fall_back());
    CHECK(calls_in(promised, ir::Routine::cholesky) == 1);
  }

  TEST_CASE("values alone need no vectors") {
    for (const char* formula : {"eigvalsh(A)", "svdvals(W)", R"(qr(W, "r"))"}) {
      for (const compiler::Step& step : plan_for(formula, avx512_target()).steps) {
        if (const auto* call = std::get_if<compiler::LibraryCall>(&step.action)) CHECK_FALSE(call->has_vectors);
      }
    }
  }

  TEST_CASE("a long chain of solves is planned") {
    std::string program = "x0 = b";
    for (int step = 1; step <= 300; ++step)
      program += fmt::format("; x{0} = x{1} - inv(A + {0} % 2) @ (B @ x{1})", step, step - 1);
    const compiler::Plan plan = plan_for(program + "; x300", avx512_target());
    CHECK(calls_in(plan, ir::Routine::lu) == 2);
    CHECK(flops_of(plan) < 1.25 * (4 * n * n * n / 3 + 300 * 4 * n * n));
  }
}

}  // namespace tensorc::testing::algebra
