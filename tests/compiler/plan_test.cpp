// What plans are made of: routes, flops, memory and kernels. Nothing here runs them.

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <variant>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::testing {
namespace {

using compiler::Gemm;
using compiler::Launch;
using compiler::Matrix;
using compiler::Plan;
using compiler::Target;

constexpr std::int64_t n = 4096;
constexpr double dense_product = 2.0 * n * n * n;

std::vector<Target> targets() { return {avx2_target(), avx512_target(), compiler::cuda_target(90)}; }

std::vector<Descriptor> squares(int count, std::int64_t side = n) {
  return {static_cast<std::size_t>(count), f32({side, side})};
}

double flops_of(const Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

/// The different kernels in plans for a chain of matrices, with random extents from 100 to 5,000.
std::size_t kernels_for_200_shapes(const char* program, int matrices, const Target& target) {
  std::mt19937 random(1);
  const auto extent = [&] { return 100 + static_cast<std::int64_t>(random() % 4901); };
  std::set<std::string> sources;
  for (int shape = 0; shape < 200; ++shape) {
    std::vector<Descriptor> inputs{f32({extent(), extent()})};
    while (std::ssize(inputs) < matrices) inputs.push_back(f32({inputs.back().shape()[1], extent()}));
    for (const auto& kernel : plan_of(program, inputs, target).kernels) {
      sources.insert(compiler::emit(kernel, target, "kernel"));
    }
  }
  return sources.size();
}

template <typename Action>
std::vector<Action> all_of(const Plan& plan) {
  std::vector<Action> actions;
  for (const compiler::Step& step : plan.steps) {
    if (const auto* action = std::get_if<Action>(&step.action)) actions.push_back(*action);
  }
  return actions;
}

struct BoundedCase {
  const char* program;
  std::vector<Descriptor> inputs;
  double bound = 0;
};

template <typename Check>
void for_each_plan(const std::vector<BoundedCase>& cases, const Check& check, const Options& options = {}) {
  for (const Target& target : targets()) {
    for (const BoundedCase& example : cases) {
      const Plan plan = plan_of(example.program, example.inputs, target, options);
      INFO(std::string(example.program), " on ", target.architecture, ":\n", to_string(plan));
      check(plan, example.bound);
    }
  }
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a fused program is one kernel and needs no workspace") {
    for_each_plan({{"tril(A)", squares(1)},
                   {"exp(tril(A.mT)) * B + 1", squares(2)},
                   {"sum(tril(A), -1)", squares(1)},
                   {"softmax(tril(A, fill=-inf), -1)", squares(1)},
                   {"D = A - mean(A, -1, keepdims=True); D * rsqrt(mean(D * D, -1, keepdims=True))", squares(1)},
                   {"cumsum(A * B, -1)", squares(2)},
                   {"concat((A[::-1], reshape(B, (4096, 4096))), 1)", squares(2)},
                   {"tril(A) + tril(A, -1).mT", squares(1)}},
                  [](const Plan& plan, double) {
                    CHECK(plan.steps.size() == 1);
                    CHECK(plan.workspace_bytes == 0);
                  });
  }

  TEST_CASE("a reshape of a transposition has the transposition's kernel") {
    for (const Target& target : targets()) {
      const auto source = [&](const char* program) {
        return compiler::emit(plan_of(program, {f32({3000, 2000})}, target).kernels.at(0), target, "kernel");
      };
      CHECK(source("reshape(A.mT, -1)") == source("A.mT"));
    }
  }

  TEST_CASE("the sum of a triangle reads that triangle and stores only partial sums") {
    for_each_plan({{"sum(tril(A))", squares(1)}}, [](const Plan& plan, double) {
      CHECK(plan.workspace_bytes <= 16384);
      CHECK(plan.steps.front().bytes < 0.55 * n * n * 4);
    });
  }

  TEST_CASE("a wide product is one call of the library, with no copy") {
    const Descriptor columns = f32({n, n}, {1, n});
    const Descriptor complex(DType::c64, {n, n}, {}, 256);
    for_each_plan({{"A @ B", squares(2)},
                   {"A.mT @ B.mT", squares(2)},
                   {"(A @ B).mT", squares(2)},
                   {"A @ B", {columns, columns}},
                   {"A[5:, 3:] @ B[3:, :-7]", squares(2)},
                   {"-2 * (A @ (3 * B))", squares(2)},
                   {"A.mH @ B", {complex, complex}},
                   {"A @ B", {f32({8, 512, 512}), f32({512, 512})}},
                   {"A @ B", {f32({3, 1, 2048, 512}), f32({5, 512, 2048})}},
                   {"tensordot(A, B, 2)", {f32({512, 32, 32}), f32({32, 32, 512})}},
                   {"einsum(\"bqhd,bkhd->bhqk\", A, B)", {f32({4, 2048, 8, 128}), f32({4, 2048, 8, 128})}},
                   {"C[i, j] = sum[k](A[k, i] * B[j, k])", squares(2)}},
                  [](const Plan& plan, double) {
                    CHECK(plan.steps.size() == 1);
                    CHECK(all_of<Gemm>(plan).size() == 1);
                  });
  }

  TEST_CASE("alpha and beta go into the call") {
    for_each_plan({{"gemm(A, B, C, alpha=0.5, beta=2)", squares(3)}, {"2 * C + 0.5 * (A @ B)", squares(3)}},
                  [](const Plan& plan, double) {
                    CHECK(plan.workspace_bytes == 0);
                    CHECK(all_of<Gemm>(plan).at(0).alpha == 0.5);
                    CHECK(all_of<Gemm>(plan).at(0).beta == 2.0);
                  });
    for_each_plan({{"gemm(A, B, alpha=s)", {f32({n, n}), f32({n, n}), f32({})}}}, [](const Plan& plan, double) {
      CHECK(plan.workspace_bytes <= compiler::workspace_alignment);
      CHECK(all_of<Gemm>(plan).at(0).scales.has_value());
    });
  }

  TEST_CASE("integer and tiny products are generated") {
    const Descriptor integers(DType::i32, {512, 512});
    for_each_plan({{"A @ B", {integers, integers}}, {"A @ B", {f32({65536, 8, 8}), f32({65536, 8, 8})}}},
                  [](const Plan& plan, double) { CHECK(all_of<Launch>(plan).size() == plan.steps.size()); });
  }

  TEST_CASE("temporaries share memory once they are dead") {
    for_each_plan({{"tanh(tanh(tanh(tanh(tanh(A @ B) @ B) @ B) @ B) @ B)", squares(2)}},
                  [](const Plan& plan, double) { CHECK(plan.workspace_bytes <= 2 * n * n * 4); });
  }

  TEST_CASE("triangles and symmetry save their share of a product, however they are written") {
    for_each_plan({{"tril(A) @ B", squares(2), 0.6},
                   {"A @ triu(B, 1)", squares(2), 0.6},
                   {"tril(A, 100).mT @ B", squares(2), 0.63},
                   {"einsum(\"ik,kj\", tril(A), B)", squares(2), 0.6},
                   {"C[i, j] = sum[k](where(k <= i, A[i, k] * B[k, j], 0))", squares(2), 0.6},
                   {"(tril(A) + diag_embed(B[0])) @ B", squares(2), 0.6},
                   {"r[i < 4096] = i; where(r[:, None] - r >= 0, A, 0) @ B", squares(2), 0.6},
                   {"r[i < 4096] = i; (A * ~(astype(r, i32)[:, None] < astype(r, i32))) @ B", squares(2), 0.6},
                   {"where(tril(broadcast_to(1.0, (4096, 4096))) == 0, 0, A) @ B", squares(2), 0.6},
                   {"tril(A @ B)", squares(2), 0.6},
                   {"A @ A.mT", squares(1), 0.6},
                   {"C[i, j] = sum[k](A[k, i] * A[k, j])", squares(1), 0.6},
                   {"G = A @ A.mT; G @ G", squares(1), 1.2},
                   {"A @ symmetric(S) @ A.mT", squares(2), 1.6},
                   {"tril(A) @ tril(B)", squares(2), 0.3},
                   {"tril(triu(A) @ tril(B))", squares(2), 0.3},
                   {"triu(tril(A, 256), -256) @ B", squares(2), 0.25},
                   {"A @ B + A @ C", squares(3), 1.01},
                   {"diagonal((A @ A.mT) @ B)", squares(2), 1.01}},
                  [](const Plan& plan, double share) { CHECK(flops_of(plan) <= share * dense_product); });
  }

  TEST_CASE("a mask of -inf under exp saves its share of a product") {
    const std::string mask = "M[i < 4096, j < 4096] = astype(where(j <= i, 0, -inf), f32); ";
    const std::string added = mask + "softmax(A / 8 + M) @ B";
    for_each_plan({{"softmax(tril(A, fill=-inf)) @ B", squares(2), 0.6},
                   {"exp(tril(A, fill=-inf)) @ B", squares(2), 0.6},
                   {"softmax(triu(A, fill=-inf) / 8, 0).mT @ B", squares(2), 0.6},
                   {"S[i, j] = where(j <= i, A[i, j] / 8, -inf); softmax(S) @ B", squares(2), 0.6},
                   {"where(B > 0, softmax(tril(A, fill=-inf)) * 2, 0) @ B", squares(2), 0.6},
                   {added.c_str(), squares(2), 0.6},
                   {"softmax(tril(A @ B.mT, fill=-inf)) @ C", squares(3), 1.2}},
                  [](const Plan& plan, double share) { CHECK(flops_of(plan) <= share * dense_product); });
  }

  TEST_CASE("thin structure saves a factor of n, and the workspace with it") {
    const Descriptor matrix = f32({n, n});
    const Descriptor vector = f32({n});
    for_each_plan({{"diagonal(A @ B)", squares(2)},
                   {"trace(A @ B, 3)", squares(2)},
                   {"diagonal(exp(A @ B))", squares(2)},
                   {"P = A @ B; diagonal(P), P[0], P[:, -1]", squares(2)},
                   {"(A @ B @ C)[7]", squares(3)},
                   {"diag_embed(v) @ B", {vector, matrix}},
                   {"triu(tril(A, 1), -1) @ B", squares(2)},
                   {"A @ B @ v", {matrix, matrix, vector}},
                   {"einsum(\"ab,bc,cd,d\", A, B, C, v)", {matrix, matrix, matrix, vector}},
                   {"(A - H.mT @ H) @ x", {matrix, matrix, vector}},
                   {"P = A @ B; P @ u, P @ v", {matrix, matrix, vector, vector}},
                   {"sum(A @ B)", squares(2)},
                   {"tril(A, -2100) @ tril(B, -2100)", squares(2)}},
                  [](const Plan& plan, double) {
                    CHECK(flops_of(plan) <= 0.01 * dense_product);
                    CHECK(plan.workspace_bytes <= n * n / 4);
                  });
  }

  TEST_CASE("a mask by blocks saves what the band or triangle around it does") {
    for_each_plan({{"S[i, j] = where(i // 64 == j // 64, A[i, j], 0); S @ B", squares(2), 0.1},
                   {"P = A @ B; S[i, j] = where(i // 128 >= j // 128, P[i, j], 0)", squares(2), 0.7}},
                  [](const Plan& plan, double share) { CHECK(flops_of(plan) <= share * dense_product); });
  }

  TEST_CASE("a band takes memory and threads in proportion to its length") {
    constexpr std::int64_t length = 131072;
    const Descriptor heads = f32({2, length, 64});
    for_each_plan({{"triu(tril(Q @ K.mT), -255) @ V", {heads, heads, heads}},
                   {"triu(tril(A, 40), -40) @ B", {f32({length, length}), heads}}},
                  [](const Plan& plan, double) { CHECK(plan.workspace_bytes <= 2 * length * 1536 * 4); });
    const Plan plan = plan_of("triu(tril(Q @ K.mT), -255) @ V", {heads, heads, heads}, compiler::cuda_target(90));
    for (const auto& launch : all_of<compiler::Launch>(plan)) CHECK(launch.blocks <= 4 * length);
  }

  TEST_CASE("a long chain that ends in a vector is all products with vectors") {
    std::string chain;
    for (int factor = 0; factor < 100; ++factor) chain += factor % 2 == 0 ? "A @ " : "B.mT @ ";
    const Plan plan = plan_of(chain + "v", {f32({n, n}), f32({n, n}), f32({n})}, avx2_target());
    CHECK(flops_of(plan) <= 101 * 2.0 * n * n);
  }

  TEST_CASE("a 16-bit product is never split along its sum") {
    const Descriptor half(DType::bf16, {n, n}, {}, 256);
    for (const char* program : {"tril(A) @ B", "tril(A) @ triu(B)"}) {
      const Plan plan = plan_of(program, {half, half}, compiler::cuda_target(90));
      CHECK(flops_of(plan) <= 0.7 * dense_product);
      CHECK(std::ranges::all_of(all_of<Gemm>(plan), [](const Gemm& call) { return call.beta == 0.0; }));
    }
  }

  TEST_CASE("strict keeps zeros and grouping, and still leaves out what nobody reads") {
    const Options strict{.strict = true};
    for_each_plan(
        {{"tril(A) @ B", squares(2)},
         {"softmax(tril(A, fill=-inf)) @ B", squares(2)},
         {"A @ B @ v", {f32({n, n}), f32({n, n}), f32({n})}}},
        [](const Plan& plan, double) { CHECK(flops_of(plan) >= dense_product); }, strict);
    for_each_plan(
        {{"diagonal(A @ B)", squares(2), 0.01}, {"tril(A @ B)", squares(2), 0.6}, {"A @ A.mT", squares(1), 0.6}},
        [](const Plan& plan, double share) { CHECK(flops_of(plan) <= share * dense_product); }, strict);
  }

  TEST_CASE("a target without a library gets generated kernels only") {
    Target target = avx2_target();
    target.has_blas = false;
    CHECK(all_of<Gemm>(plan_of("tril(A) @ B", squares(2), target)).empty());
    target = avx2_target();
    target.has_triangular_blas = false;
    for (const Gemm& call : all_of<Gemm>(plan_of("tril(A) @ B, B @ B.mT", squares(2), target))) {
      CHECK(std::max({call.a.part, call.b.part, call.c.part}) == Matrix::Part::whole);
    }
  }

  TEST_CASE("a type that the target or its library lacks is not used") {
    Target target = compiler::opencl_target();
    CHECK(all_of<Gemm>(plan_of("astype(A, f16) @ astype(B, f16)", squares(2), target)).empty());
    target.types = target.types.without({DType::f64, DType::c128});
    CHECK_THROWS_WITH(plan_of("A + 1", {{DType::f64, {3}}}, target),
                      doctest::Contains("the input A needs the type f64, which opencl lacks"));
    CHECK_THROWS_WITH(plan_of("astype(exp(astype(A, f64)), f32)", squares(1), target),
                      doctest::Contains("the program needs the type f64"));
    const Plan plan = plan_of("astype(A, bf16)", {{DType::i64, {9}}}, target);
    for (const ir::loop::Value& value : plan.kernels.at(0).values) CHECK(value.type.element != DType::f64);
  }

  TEST_CASE("a value that is reused over and over does not explode") {
    std::string program = "x0 = A";
    for (int step = 1; step <= 60; ++step) {
      const std::string last = "x" + std::to_string(step - 1);
      program += "; x" + std::to_string(step) + " = " + last + " + " + last + ".mT";
    }
    const Plan plan = plan_of(program, squares(1, 100), avx2_target());
    std::size_t values = 0;
    for (const auto& kernel : plan.kernels) values += kernel.values.size();
    CHECK(values < 50000);
  }

  TEST_CASE("nested and narrow-typed reductions are not unrolled without end") {
    const Descriptor bytes(DType::u8, {17, 17}, {}, 256);
    const Descriptor wide(DType::c128, {9, 9}, {}, 256);
    for_each_plan({{"trace(A @ symmetric(B) + A, 1)", {bytes, bytes}}, {"mean(abs(abs(A @ B) @ A[0]))", {wide, wide}}},
                  [](const Plan& plan, double) {
                    for (const auto& kernel : plan.kernels) CHECK(kernel.values.size() < 2500);
                  });
  }

  TEST_CASE("200 shapes of one program need at most 8 kernels") {
    for (const char* program :
         {"tril(A)", "A.mT * 2", "sum(tril(A), -1)", "sum(A * A, 0)", "softmax(tril(A, fill=-inf), -1)", "cumsum(A, 1)",
          "A - A[0]", "sum(A)", "sum(tril(A))", "sum(A, 0)", "cumsum(A, 0)"}) {
      INFO(std::string(program));
      CHECK(kernels_for_200_shapes(program, 1, avx2_target()) <= 8);
      CHECK(kernels_for_200_shapes(program, 1, compiler::cuda_target(90)) <= 8);
    }
    for (const char* program : {"trace(A @ B)", "tril(A) @ B"}) {
      INFO(std::string(program));
      CHECK(kernels_for_200_shapes(program, 2, avx2_target()) <= 8);
    }
  }

  TEST_CASE("plans of many steps, or with several operands to align, need a few more") {
    CHECK(kernels_for_200_shapes("softmax(A, -1)", 1, avx2_target()) <= 8);
    // A GPU holds a row in registers, with a team that suits its length.
    CHECK(kernels_for_200_shapes("softmax(A, -1)", 1, compiler::cuda_target(90)) <= 14);
    CHECK(kernels_for_200_shapes("softmax(A, 0)", 1, avx2_target()) <= 12);
    CHECK(kernels_for_200_shapes("softmax(A, 0)", 1, compiler::cuda_target(90)) <= 18);
    CHECK(kernels_for_200_shapes("trace(A @ B)", 2, compiler::cuda_target(90)) <= 18);
    // Where the product is a tile kernel too, each shape of tile is one.
    CHECK(kernels_for_200_shapes("tril(A) @ B", 2, compiler::cuda_target(90)) <= 20);
    CHECK(kernels_for_200_shapes("tril(A) @ B", 2, compiler::hopper_target()) <= 55);
  }
}

}  // namespace tensorc::testing
