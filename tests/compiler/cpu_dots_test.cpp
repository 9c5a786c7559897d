#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/native.hpp"
#include "tests/support/host_array.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/streaming.hpp"

namespace tensorc::testing {
namespace {

compiler::Target with_bf16_dots(const compiler::Target& target) {
  const char* const feature = target.triple.starts_with("x86") ? ",+avx512bf16" : ",+bf16";
  return compiler::cpu_target(target.triple, target.architecture, target.features + feature, target.processors);
}

/// Calls of its library are as dear as its launches.
compiler::Target eager_to_multiply(const compiler::Target& given) {
  compiler::Target target = eager_to_stream(given);
  std::get<compiler::PanelBlas>(target.rates.blas).call_seconds = target.launch_seconds;
  return target;
}

/// The host, and simulators of each kind of processor, all eager to form tile kernels.
std::vector<Executor> cpu_executors() {
  std::vector<Executor> found{simulator("avx2", avx2_target()),
                              simulator("avx512bf16", with_bf16_dots(avx512_target())),
                              simulator("neon with bf16", with_bf16_dots(neon_target()))};
  std::ranges::copy_if(executors(), std::back_inserter(found), [](const Executor& each) { return each.name == "cpu"; });
  for (Executor& executor : found) executor.target = eager_to_multiply(executor.target);
  return found;
}

Descriptor matrix_of(DType dtype, std::int64_t rows, std::int64_t columns, bool is_by_columns = false) {
  return {dtype, {rows, columns}, is_by_columns ? Strides{1, rows + 1} : Strides{}, size_of(dtype)};
}

/// The elements are -1, 0 and 1, so the sums are exact in any order. `stack_bytes` is the room that blocks have.
void check_exact(const std::string& text, const std::vector<Descriptor>& descriptors, std::int64_t stack_bytes = 0) {
  const ir::Program program = program_of(text, descriptors);
  Random random(1);
  std::vector<HostArray> inputs;
  for (const Descriptor& descriptor : descriptors) {
    HostArray& array = inputs.emplace_back(descriptor);
    for (std::int64_t n = 0; n < array.size(); ++n)
      array.set(n, ir::convert(random.between(-1, 1), descriptor.dtype()));
  }
  const std::vector<Descriptor> outputs = fresh_outputs(program);
  const HostArray expected(outputs.front());
  ir::interpret(program, views_of(inputs), views_of({&expected, 1}));
  for (Executor& executor : cpu_executors()) {
    if (stack_bytes > 0) executor.target.local_bytes = stack_bytes;
    INFO(text, " on ", executor.name, " in ", name_of(descriptors[0].dtype()), ", ", descriptors[0].shape()[0], " x ",
         descriptors[0].shape()[1], " by ", descriptors[1].shape()[0]);
    const compiler::Plan plan = plan_of(text, descriptors, executor.target);
    CHECK(streamed_steps(plan) > 0);
    const HostArray actual(outputs.front());
    executor.follow(plan, executor.target, views_of(inputs), views_of({&actual, 1}));
    std::int64_t wrong = 0;
    for (std::int64_t n = 0; n < actual.size(); ++n) wrong += actual.get(n) != expected.get(n) ? 1 : 0;
    CHECK(wrong == 0);
    CHECK(actual.is_intact());
  }
}

constexpr const char* one_dot = "sum(astype(abs(A @ B.mT), f32), -1)";
constexpr const char* two_dots = "maximum(A @ B.mT, 0) @ C";

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a CPU's dots are right for any number of rows, in each type") {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
      for (const std::int64_t rows : {8, 13, 37, 70}) {
        const std::int64_t width = rows % 2 == 0 ? 38 : 19;
        check_exact(two_dots, {matrix_of(dtype, rows, width), matrix_of(dtype, 75, width), matrix_of(dtype, 75, 21)});
      }
    }
  }

  TEST_CASE("a CPU's dots read factors that lie either way") {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      for (const std::int64_t rows : {9, 40}) {
        check_exact(two_dots, {matrix_of(dtype, rows, 35, true), matrix_of(dtype, 139, 35, true),
                               matrix_of(dtype, 139, 18, true)});
      }
    }
  }

  TEST_CASE("a CPU takes a dot in slices if its left factor does not fit") {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      check_exact(one_dot, {matrix_of(dtype, 33, 301), matrix_of(dtype, 155, 301)}, 24 << 10);
      for (const bool is_by_columns : {false, true})
        check_exact(one_dot, {matrix_of(dtype, 8, 801), matrix_of(dtype, 203, 801, is_by_columns)}, 18 << 10);
    }
  }

  TEST_CASE("a CPU adds a long dot up in runs") {
    for (const std::int64_t width : {1100, 2047})
      check_exact("astype(A, f32) @ astype(B, f32).mT + 1",
                  {matrix_of(DType::bf16, 17, width), matrix_of(DType::bf16, 20, width)});
  }

  TEST_CASE("a product with a short sum is right over several steps, and at the edge of the last") {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const std::int64_t rows : {13, 70})
        check_exact("maximum(A @ B, 0)", {matrix_of(dtype, rows, 8), matrix_of(dtype, 8, 300)});
    }
  }

  TEST_CASE("both dots of attention multiply bf16 as it is, where the processor can") {
    const std::vector inputs(3, matrix_of(DType::bf16, 2048, 64));
    for (const auto& [plain, instruction] : {std::pair{avx512_target(), "vdpbf16ps"}, {neon_target(), "bfdot"}}) {
      const compiler::Target target = with_bf16_dots(plain);
      const compiler::Plan plan = plan_of("softmax(Q @ K.mT, -1) @ V", inputs, target);
      REQUIRE(streamed_steps(plan) == 1);
      const ir::loop::Kernel& kernel = plan.kernels.back();
      CHECK(compiler::compile_to_assembly(compiler::emit(kernel, target, "kernel"), target).find(instruction) !=
            std::string::npos);
      // Only the rescaling of the sums is left to do in f32: one multiplication for each, and none for each term.
      const auto count = [&](ir::loop::Opcode opcode) {
        return std::ranges::count(kernel.values, opcode, &ir::loop::Value::opcode);
      };
      CHECK(2 * count(ir::loop::Opcode::mul_add) < count(ir::loop::Opcode::dot_bf16));
    }
  }

  TEST_CASE("a CPU leaves to its library the update of a large matrix, whose reads no dot would hide") {
    const std::vector inputs{matrix_of(DType::f32, 3000, 64), matrix_of(DType::f32, 64, 3000),
                             matrix_of(DType::f32, 3000, 3000)};
    CHECK(streamed_steps(plan_of("3 * (A @ B) - 2 * C", inputs, avx512_target())) == 0);
  }

  TEST_CASE("a few rows share one pass over a large factor") {
    const compiler::Target target = with_bf16_dots(avx512_target());
    for (const DType dtype : {DType::bf16, DType::f32}) {
      for (const std::int64_t rows : {1, 4, 8}) {
        INFO(name_of(dtype), ", ", rows, " rows");
        const compiler::Plan plan =
            plan_of("A @ W.mT", {matrix_of(dtype, rows, 2048), matrix_of(dtype, 2048, 2048)}, target);
        CHECK(plan.steps.size() == 1);
        CHECK(streamed_steps(plan) == (rows > 1 ? 1 : 0));
      }
    }
  }

  TEST_CASE("few rows read a large factor where it lies, whatever its type") {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
      for (const bool is_by_columns : {false, true}) {
        const compiler::Plan plan =
            plan_of(one_dot, {matrix_of(dtype, 8, 4096), matrix_of(dtype, 4096, 4096, is_by_columns)},
                    eager_to_multiply(with_bf16_dots(avx512_target())));
        CHECK(streamed_steps(plan) == 1);
        CHECK(plan.workspace_bytes < 1 << 20);
      }
    }
  }
}

}  // namespace tensorc::testing
