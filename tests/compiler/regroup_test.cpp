// Rewrites keep the products that tile kernels are made of, and bring them out where they are hidden.

#include "compiler/rewrite/regroup.hpp"

#include <string>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {

TEST_SUITE("compiler") {
  TEST_CASE("a factor is not pulled out of a square and a product") {
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      for (const std::string reader : {"min(D, 1)", "exp(-D) @ K"}) {
        for (const std::int64_t width : {3, 5, 8, 64}) {
          INFO(reader, " of width ", width, " on ", target.architecture);
          const ir::Program program =
              program_of("D[i, j] = sum[d](K[j, d] * K[j, d]) - 2 * sum[d](Q[i, d] * K[j, d])\n" + reader,
                         {f32({8192, width}), f32({8192, width})});
          CHECK(compiler::regroup(program, compiler::CostModel(target, {})).outputs == program.outputs);
        }
      }
    }
  }

  TEST_CASE("two products that meet element by element stay as they are, unless another order is less work") {
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      const auto is_regrouped = [&](const std::string& text, std::int64_t width) {
        const Descriptor rows(DType::bf16, {8192, width});
        const Descriptor columns(DType::bf16, {32'000, width});
        const ir::Program program = program_of(text, {rows, columns, rows, columns});
        return compiler::regroup(program, compiler::CostModel(target, {})).outputs != program.outputs;
      };
      const std::string weights = "P[i, j] = exp(sum[k](A[i, k] * B[j, k])); S[i, j] = sum[k](C[i, k] * D[j, k])\n";
      for (const std::int64_t width : {64, 256, 2048})
        CHECK_FALSE(is_regrouped(weights + "R[i] = sum[j](P[i, j] * S[i, j])", width));
      CHECK(is_regrouped(weights + "R[j] = sum[i](S[i, j] * P[i, 0])", 64));
    }
  }

  TEST_CASE("a concatenation of scores is not stored") {
    for (const char* text :
         {"S = concat((tril(Q @ K.mT / 8, fill=-inf), Q[..., :1]), -1); softmax(S, -1)[..., :-1] @ V",
          "S = concat((Q[..., :2], Q @ K.mT / 8), -1); softmax(S, -1)[..., 2:] @ V",
          "S = concat((Q @ K.mT, Q @ V.mT, Q[..., :1]), -1) / 8; logsumexp(S, -1), min(S, -1)",
          "S = concat((Q @ K.mT, tril(Q @ V.mT, fill=-inf)), -1) / 8; softmax(S, -1) @ concat((V, K), 1)"}) {
      INFO(std::string(text));
      const Descriptor halves(DType::bf16, {8, 8192, 64});
      for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)})
        CHECK(plan_of(text, {halves, halves, halves}, target).workspace_bytes < 8 * 8192 * 2048);
      check_against_interpreter(text, {f32({2, 131, 6}), f32({2, 131, 6}), f32({2, 131, 6})});
    }
  }
}

}  // namespace tensorc::testing
