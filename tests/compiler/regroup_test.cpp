// Regrouping keeps the products that tile kernels are made of.

#include "compiler/rewrite/regroup.hpp"

#include <string>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"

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
}

}  // namespace tensorc::testing
