// Batches of small matrices in one kernel, and sums over a triangle by chunks.

#include <algorithm>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

constexpr const char* kalman_update =
    "P = F @ F.mT; L = cholesky(H @ P @ H.mT + diag_embed(1 + r * r)); W = solve_triangular(L, H @ P); P - W.mT @ W";

struct Workload {
  std::string program;
  std::vector<Shape> shapes;

  std::vector<Descriptor> inputs(DType dtype, const Shape& batch = {}) const {
    std::vector<Descriptor> descriptors;
    for (Shape shape : shapes) {
      shape.insert(shape.begin(), batch.begin(), batch.end());
      descriptors.emplace_back(dtype, shape, Strides(), 64);
    }
    return descriptors;
  }
};

std::vector<compiler::Target> all_targets() { return {avx2_target(), avx512_target(), compiler::cuda_target(90)}; }

double total_flops(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("an output that is also a product's packed operand is written before the product") {
    check_against_interpreter(R"(P = softmax(A / 8); L = tril(P)
                                 X = solve_triangular(cholesky(L @ L.mT / 4096 + eye(65)).mT, tril(P, -2), False)
                                 Y[i < 65, j < 65] = where(j <= i, X[i, i - j], 0)
                                 Y, L, X)",
                              {{DType::f64, {65, 65}}});
  }

  TEST_CASE("a batch of small matrices is one kernel, however many steps and results it has") {
    const std::vector<Workload> workloads{
        {kalman_update, {{8, 8}, {4, 8}, {4}}},
        {"L = cholesky(S); W = solve_triangular(L, B); L, W.mT @ W, sum(log(diagonal(L)), -1)", {{6, 6}, {6, 3}}},
        {"solve_triangular(tril(K @ K.mT, -1) / 128, V, unit=True)", {{64, 128}, {64, 128}}},
        {"pack_tril(T @ T.mT, -1)", {{27, 128}}},
        {"softmax(Q @ K.mT, -1) @ V", {{12, 16}, {12, 16}, {12, 16}}}};
    for (const compiler::Target& target : all_targets()) {
      for (const Workload& workload : workloads) {
        const compiler::Plan plan = plan_of(workload.program, workload.inputs(DType::f32, {20000}), target);
        INFO(workload.program, " on ", target.architecture, ":\n", to_string(plan));
        CHECK(std::ranges::count_if(plan.steps, [](const compiler::Step& step) { return step.bytes > 1e5; }) == 1);
        CHECK(plan.workspace_bytes < 1e4);
      }
    }
  }

  TEST_CASE("small matrices are right at every edge of a tile, a team and a vector") {
    const std::vector<Workload> workloads{
        {"tril(T @ T.mT, -1), pack_tril(T @ T.mH)", {{11, 13}}},
        {"triu(A, 1) @ tril(B, 2) @ A[..., 1:, ::-1].mT * 2", {{9, 9}, {9, 9}}},
        {"L = cholesky(A @ A.mH + 40 * eye(7, dtype=f32)); solve_triangular(L.mH, solve_triangular(L, B), "
         "lower=False), L",
         {{7, 5}, {7, 6}}},
        {"solve_triangular(triu(A @ B) / 64, B, lower=False, unit=True) @ A", {{10, 10}, {10, 10}}},
        {"L = cholesky(A @ A.mH + 40 * eye(6, dtype=f32)); vjp(L, A, B)", {{6, 6}, {6, 6}}},
        {"P = pad(A, 1)[1:-1] @ B; P - sum(P, -1, keepdims=True), A @ P[..., :3, :1]", {{5, 3}, {5, 2}}}};
    for (const Workload& workload : workloads) {
      for (const auto& [dtype, batch] : {std::pair<DType, Shape>{DType::f32, {37}}, {DType::c128, {3}}})
        check_against_interpreter(workload.program, workload.inputs(dtype, batch));
    }
    const Workload kalman{kalman_update, {{8, 8}, {4, 8}, {4}}};
    check_against_interpreter(kalman.program, kalman.inputs(DType::f64, {5, 7}));
    check_against_interpreter("softmax(Q @ K.mT, -1) @ K", Workload{"", {{6, 4}, {5, 4}}}.inputs(DType::bf16, {19}));
  }

  TEST_CASE("attention under a triangle takes time and memory that are linear in the length") {
    for (const compiler::Target& target : all_targets()) {
      for (const char* program : {"tril(Q @ K.mT) @ V", "triu(Q @ K.mT * 0.5, 3) @ V", "tril(Q @ K.mT, -700).mT @ V",
                                  "S = tril(Q @ K.mT); S @ V / sum(S, -1, keepdims=True)"}) {
        for (const std::int64_t length : {131072, 100003}) {
          const compiler::Plan plan = plan_of(program, std::vector(3, f32({length, 128})), target);
          INFO(std::string(program), " on ", target.architecture, ":\n", to_string(plan));
          CHECK(plan.workspace_bytes < std::int64_t{1} << 30);
          CHECK(total_flops(plan) < 4096.0 * 128 * static_cast<double>(length));
        }
      }
    }
  }

  TEST_CASE("a sum by chunks is right for every offset and length") {
    for (const char* mask : {"tril(S)", "tril(S, -1)", "tril(S, 37)", "tril(S, -70)", "triu(S)", "triu(S, 1)",
                             "triu(S, -45)", "triu(S, 33)"}) {
      for (const auto& [rows, columns] : {std::pair{256, 256}, {301, 270}}) {
        const std::string program = std::string("S = Q @ K.mT; ") + mask + " @ V";
        const std::vector inputs{f32({rows, 2}), f32({columns, 2}), f32({columns, 3})};
        INFO(program);
        CHECK(total_flops(plan_of(program, inputs, avx2_target())) < 2.0 * rows * columns);
        check_against_interpreter(program, inputs);
      }
    }
  }
}

}  // namespace tensorc::testing
