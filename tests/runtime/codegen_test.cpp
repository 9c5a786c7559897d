#include "tensorc/codegen.hpp"

#include <algorithm>

#include "tests/runtime/devices.hpp"

namespace tensorc::test {

TEST_SUITE("runtime") {
  TEST_CASE("codegen: a product is a library call, unless only kernels are wanted") {
    const Function f = compile("2 * (A.mT @ B)");
    const std::vector<Descriptor> inputs{{DType::f32, {5, 3000, 2000}}, {DType::f32, {5, 3000, 1000}}};
    for (const char* target : {"cpu", "aarch64", "sm_80"}) {
      const codegen::Plan plan = codegen::generate(f, inputs, {.target = target, .compile = false});
      REQUIRE(plan.steps.size() == 1);
      const codegen::Gemm gemm = plan.steps[0].gemm.value();
      CHECK(Shape{gemm.m, gemm.n, gemm.k, gemm.batch.at(0).count} == Shape{2000, 1000, 3000, 5});
      CHECK(gemm.a.form == codegen::Matrix::Form::transposed);
      CHECK(gemm.alpha == 2.0);
      CHECK(plan.outputs == std::vector<Descriptor>{{DType::f32, {5, 2000, 1000}}});

      const codegen::Plan kernels =
          codegen::generate(f, inputs, {.target = target, .library_calls = false, .compile = false, .name = "mine"});
      CHECK(std::ranges::none_of(kernels.steps, [](const codegen::Step& step) { return step.gemm.has_value(); }));
      CHECK(kernels.kernels.at(0).source.find("mine_kernel_0(") != std::string::npos);
      CHECK(kernels.kernels.at(0).code.empty());
    }
  }

  TEST_CASE("codegen: one plan serves all sizes, with its numbers as expressions") {
    const Function function = compile("softmax(A @ B)").with_dynamic_axes({{"rows", ""}, {"", "columns"}});
    const auto inputs = [](std::int64_t rows, std::int64_t columns) {
      return std::vector<Descriptor>{{DType::f32, {rows, 2048}}, {DType::f32, {2048, columns}}};
    };
    const codegen::GeneralPlan general =
        codegen::generate_general(function, inputs(3000, 3000), {{"rows", 2, 50'000}, {"columns", 2, 10'000}},
                                  {.target = "sm_80", .compile = false});
    CHECK(general.conditions ==
          std::vector<std::string>{"rows >= 2", "rows <= 50000", "columns >= 2", "columns <= 10000"});
    const auto formula = [&](std::string_view place) {
      const auto found = std::ranges::find(general.formulas, place, &codegen::GeneralPlan::Formula::place);
      return found != general.formulas.end() ? found->expression : "";
    };
    CHECK(formula("steps[0].gemm.m") == "rows");
    CHECK(formula("outputs[0].strides[0]") == "columns");
    CHECK(formula("steps[1].launch.blocks").find("rows") != std::string::npos);

    const codegen::Plan other = general.at(inputs(7, 33));
    CHECK(other.steps.at(0).gemm.value().m == 7);
    CHECK(other.outputs.at(0).shape() == Shape{7, 33});
    CHECK(other.workspace_bytes < general.plan.workspace_bytes);
    CHECK_THROWS_WITH(general.at(inputs(7, 10'001)), doctest::Contains("columns = 10001"));
    CHECK_THROWS_WITH(codegen::generate_general(function, inputs(9, 9), {{"n"}}), doctest::Contains("a range for 'n'"));
  }

  TEST_CASE("codegen: a pipeline that stages a bias serves other lengths") {
    const Function function = compile("astype(softmax(astype(Q @ K.mT + B, f32), -1), bf16) @ V")
                                  .with_dynamic_axes({{"", "n", ""}, {"", "n", ""}, {"", "n", "n"}, {"", "n", ""}});
    const auto inputs = [](std::int64_t n) {
      const Descriptor heads(DType::bf16, {64, n, 64}, {}, 16);
      return std::vector{heads, heads, Descriptor(DType::bf16, {64, n, n}, {}, 16), heads};
    };
    const codegen::GeneralPlan general =
        codegen::generate_general(function, inputs(1024), {}, {.target = "sm_90a", .compile = false});
    CHECK(general.at(inputs(1040)).workspace_bytes < 1040 * 1040);
  }

  TEST_CASE("codegen: bad options and outputs are refused") {
    const Function f = compile("A + 1");
    const Descriptor a(DType::f32, {4});
    check_fault("unknown target", [&] { codegen::generate(f, {a}, {.target = "cuda:0"}); });
    check_fault("processors", [&] { codegen::generate(f, {a}, {.processors = -1}); });
    check_fault("power of two", [&] { codegen::generate(f, {a}, {.alignment = 3}); });
    check_fault("identifier", [&] { codegen::generate(f, {a}, {.name = "a b"}); });
    check_fault("overlaps itself", [&] { codegen::generate(f, {a}, {{DType::f32, {4}, {0}}}, {}); });
  }
}

}  // namespace tensorc::test
