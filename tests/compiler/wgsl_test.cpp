// What WebGPU lacks or limits: 64-bit integers, bytes, constant inf, bindings and workgroups.

#include "compiler/emit/wgsl.hpp"

#include <array>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "tensorc/codegen.h"
#include "tensorc/codegen.hpp"
#include "tensorc/error.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"
#include "tests/support/webgpu.hpp"

namespace tensorc::testing {
namespace {

struct WgslCase {
  const char* program;
  std::vector<Descriptor> inputs;
  const char* fault = "";
};

void check_in_wgsl(const std::vector<WgslCase>& cases) {
  for (const WgslCase& example : cases) {
    const Trial trial({example.program, example.inputs});
    CHECK_MESSAGE(has_wgsl_types(trial.program()), std::string(example.program));
    for (const Executor& executor : executors()) {
      if (executor.takes == has_wgsl_types) trial.check(executor);
    }
  }
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("WGSL computes in 32 bits the integers that fit or only give their low bits") {
    const Descriptor integers(DType::i32, {9, 70});
    const Descriptor naturals(DType::u32, {70});
    check_in_wgsl({
        {"C[i, j] = A[i, j] * (i - 2 * j) + (i * j) % 7; C, eye(5, dtype=f32), astype(eye(4), f32), mean(A, 1)",
         {f32({9, 70})}},
        {"take(A, I, 1, 'fill'), take(A, U, 0, 'clip'), take(A, I, 0, 'wrap'), take(A, U, 1, 'fill')",
         {f32({3, 3}), integers, naturals}},
        {"pack_tril(A), unpack_tril(v)", {f32({300, 300}), f32({55})}},
        {"sum(A > 0), cumsum(A < 1, 1), where(A > 0, 1, -1) * 3, sum(A > 0, 0) > 4", {f32({9, 70})}},
        {"astype(sum(I * 2000000000, 1), i32), astype(prod(U), u32), I // 2 + I % 3 - 2147483647",
         {integers, naturals}},
        {"M[i] = max[j](where(A[i, j] > 0, j, -1))", {f32({9, 70})}},
    });
  }

  TEST_CASE("WGSL packs bools, and has no constant inf") {
    for (const std::int64_t side : {7, 64}) {
      const Descriptor mask(DType::boolean, {side, side}, {}, 16);
      check_in_wgsl({{"~M, M.mT & M, tril(M[::-1]), max(M, 1), symmetric(M)", {mask}},
                     {"softmax(tril(A, fill=-inf), -1), triu(A, fill=inf)", {f32({side, side})}}});
    }
  }

  TEST_CASE("WGSL kernels bind at most 8 buffers") {
    const std::vector<Descriptor> ten(10, f32({20, 70}));
    check_in_wgsl({
        {"a + b * c + d * e + f * g + h * i + j", ten},
        {"Y[m, n] = where(n > 0, a[m, n - 1] + b[m, n] + c[m, n] + d[m, n] + e[m, n] + f[m, n] + g[m, n] + h[m, n] + "
         "i[m, n], j[m, n])",
         ten},
        {"a + b + c + d + e + sum(f * g + h * i + j, 1, keepdims=True)", ten},
    });
  }

  TEST_CASE("WGSL names the type or limit that a program passes") {
    const Descriptor integers(DType::i32, {9});
    const std::vector<WgslCase> cases{
        {"sum(I)", {integers}, "astype(..., i32)"},
        {"sum(I) > 0", {integers}, "the type i64"},
        {"mean(I)", {integers}, "the type f64"},
        {"astype(A, i8)", {f32({9})}, "the type i8"},
        {"A + 1", {Descriptor(DType::i64, {9})}, "the input A needs the type i64"},
        {"A + 1", {Descriptor(DType::f16, {9})}, "wgsl-f16"},
        {"A + 1", {f32({(1 << 25) + 1})}, "maxStorageBufferBindingSize"},
        {"Y[i] = x[i] * ((i * 2654435761) % 1000003)", {f32({1000})}, "the type i64"},
    };
    for (const WgslCase& example : cases) {
      CHECK_THROWS_WITH_AS(codegen::generate(tensorc::compile(example.program), example.inputs, {.target = "wgsl"}),
                           doctest::Contains(example.fault), Error);
    }
  }

  TEST_CASE("a WGSL plan binds whole buffers, and never reads the one that it writes") {
    const codegen::Plan plan = codegen::generate(tensorc::compile("T = exp(A @ A); tanh(T @ T.mT) @ A"),
                                                 {f32({512, 512})}, {.target = "wgsl"});
    CHECK(plan.language == codegen::Language::wgsl);
    CHECK(plan.workspace_buffers.size() >= 2);
    for (const codegen::Step& step : plan.steps) {
      REQUIRE(step.launch);
      const codegen::Launch& launch = step.launch.value();
      CHECK(launch.sizes.back() == launch.blocks);
      for (const codegen::Address& address : launch.arguments) {
        const codegen::Address& written = launch.arguments.front();
        CHECK(address.offset == 0);
        CHECK((&address == &written || address.base != written.base || address.position != written.position));
      }
    }
    for (const std::int64_t blocks : {1, 65535, 65536, 2147483647}) {
      const auto [x, y] = compiler::workgroups_for(blocks);
      CHECK((x <= 65535 && y <= 65535 && x * y >= blocks && x * y < blocks + y));
    }
  }

  TEST_CASE("the C API gives the workgroups and buffers of a WGSL plan") {
    tensorc_function* function = nullptr;
    REQUIRE(tensorc_compile("exp(A @ A)", TENSORC_STRICT, &function) == TENSORC_OK);
    std::array<std::int64_t, 2> shape{512, 512};
    const DLTensor input{nullptr, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
    tensorc_codegen_options options{};
    options.size = sizeof options;
    options.target = "wgsl";
    const tensorc_plan* plan = nullptr;
    REQUIRE(tensorc_generate(function, &input, 1, nullptr, 0, &options, &plan) == TENSORC_OK);
    CHECK(plan->language == TENSORC_LANGUAGE_WGSL);
    CHECK((plan->workspace_buffer_count == 1 && plan->workspace_buffers[0] == 1 << 20));
    const tensorc_launch& launch = *plan->steps[0]->launch;
    CHECK((launch.workgroups[0] == launch.blocks && launch.workgroups[1] == 1));
    tensorc_plan_free(plan);
    tensorc_function_free(function);
  }
}

}  // namespace tensorc::testing
