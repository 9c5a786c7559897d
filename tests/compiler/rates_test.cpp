#include <algorithm>
#include <string_view>
#include <variant>

#include <doctest/doctest.h>

#include "compiler/cost/cost.hpp"
#include "runtime/targets.hpp"
#include "tensorc/internal.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::compiler {

TEST_SUITE("compiler") {
  TEST_CASE("a target's rates decide between the library and generated code") {
    const auto calls_library = [](const Target& target) {
      const Plan plan = testing::plan_of("A @ B", {testing::f32({512, 512}), testing::f32({512, 512})}, target);
      return std::ranges::any_of(plan.steps,
                                 [](const Step& step) { return std::holds_alternative<Gemm>(step.action); });
    };
    Target cpu = testing::avx512_target();
    Target gpu = cuda_target(90);
    CHECK(calls_library(cpu));
    CHECK(calls_library(gpu));
    std::get<PanelBlas>(cpu.rates.blas).wake_seconds = 1;
    std::get<TiledBlas>(gpu.rates.blas).choice_launches = 1e6;
    CHECK_FALSE(calls_library(cpu));
    CHECK_FALSE(calls_library(gpu));
  }

  TEST_CASE("the rates that a target is said to assume are those of its cost model") {
    for (const std::string_view name : {"x86-64-v3", "sm_80", "wgsl"}) {
      const Target target = runtime::fixed_target(name);
      const CostModel cost(target, {});
      const auto rates = internal::assumed_rates(name);
      CHECK(cost.moving(rates.at("bytes_per_second")) == doctest::Approx(1));
      const double operations = rates.at("flops_per_second") * rates.at("kernels.share_of_peak");
      CHECK(cost.computing(operations, DType::f32) == doctest::Approx(1));
      CHECK(rates.contains("lapack.row_seconds") == target.has_lapack);
    }
  }
}

}  // namespace tensorc::compiler
