// Products on GPUs that have no library for them.

#include "compiler/schedule/tiled_product.hpp"

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "ir/loop/verify.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/simulate_plan.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

compiler::Target gpu_without_blas(int processors) {
  compiler::Target target = compiler::cuda_target(90);
  target.has_blas = false;
  target.processors = processors;
  return target;
}

int tiled_launches(const compiler::Plan& plan) {
  return static_cast<int>(std::ranges::count_if(
      plan.kernels, [](const ir::loop::Kernel& kernel) { return kernel.buffers.back().name == "slices"; }));
}

/// With one multiprocessor, small products are worth tiles too.
void check_tiled(const char* program, const std::vector<Descriptor>& inputs) {
  const compiler::Target target = gpu_without_blas(1);
  const Trial trial({program, inputs});
  const compiler::Plan plan = plan_of(program, inputs, target);
  CHECK_MESSAGE(tiled_launches(plan) > 0, std::string(program));
  trial.check({"tiles", [&](const ir::Program&, Executor::Views in, Executor::Views out, const Options&) {
                 simulate(plan, target, in, out);
               }});
}

/// out = the sum of `pairs` products of the matrices in a and b, whose elements are `step` apart. It is one block.
ir::loop::Kernel sum_of_products(const compiler::ProductTiling& tiling, std::int64_t m, std::int64_t n, std::int64_t k,
                                 std::int64_t pairs, std::int64_t step) {
  ir::loop::Builder builder;
  const auto number = [&](std::int64_t value) { return builder.constant(value, DType::i32); };
  const ir::loop::BufferId out = builder.add_buffer({"out"});
  const ir::loop::BufferId a = builder.add_buffer({"a"});
  const ir::loop::BufferId b = builder.add_buffer({"b"});
  compiler::TiledProduct product(builder, tiling, DType::f32, number(m), number(n));
  builder.loop(number(0), number(pairs), [&](compiler::Ref pair) {
    product.add({.buffer = a, .offset = pair * number(m * k), .leading = number(k), .alignment = 16},
                {.buffer = b, .offset = pair * number(k * n * step), .leading = number(n * step), .step = number(step)},
                number(k));
    return pair + number(1);
  });
  product.store({.buffer = out, .offset = number(0), .leading = number(m), .transposed = true});
  return std::move(builder).finish(tiling.threads()).kernel;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("tiled products are right for each type, orientation and alignment") {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::c64, DType::c128}) {
      const auto of = [&](Shape shape) { return Descriptor(dtype, std::move(shape), {}, 64); };
      check_tiled("A @ B", {of({72, 40}), of({40, 88})});
      check_tiled("A.mH @ B.mH", {of({41, 91}), of({93, 41})});
    }
    check_tiled("A.mT @ B.mT", {f32({24, 120}), f32({124, 24})});
    check_tiled("A[1:, 2:] @ B[2:, 4:]", {f32({131, 34}), f32({34, 128})});
  }

  TEST_CASE("tiled products take scales, batches and the boxes of a triangle") {
    const auto complex = [](Shape shape) { return Descriptor(DType::c64, std::move(shape), {}, 64); };
    check_tiled("2 * (A @ B) - 3 * C", {f32({96, 48}), f32({48, 96}), f32({96, 96})});
    check_tiled("s * (A @ B) + C", {complex({}), complex({96, 32}), complex({32, 96}), complex({96, 96})});
    check_tiled("A @ B", {f32({2, 1, 96, 32}), f32({2, 32, 96})});
    check_tiled("tril(A) @ B, A @ A.mT", {f32({96, 96}), f32({96, 32})});
  }

  TEST_CASE("each tiling adds several pairs into one tile") {
    for (const compiler::ProductTiling& tiling : compiler::tilings_for(DType::f32, gpu_without_blas(1))) {
      const std::int64_t m = tiling.rows - 3;
      const std::int64_t n = tiling.columns - 1;
      const std::int64_t k = tiling.depth + 4;
      const ir::loop::Kernel kernel = sum_of_products(tiling, m, n, k, 2, 3);
      ir::loop::verify(kernel);
      const compiler::Address::Base input = compiler::Address::Base::input;
      const Example example{"C[i, j] = sum[p, k](A[p, i, k] * B[p, k, j])",
                            {Descriptor(DType::f32, {2, m, k}, {}, 16), f32({2, k, n}, {3 * k * n, 3 * n, 3})},
                            {f32({m, n}, {1, m})}};
      const compiler::Launch launch{0, {{compiler::Address::Base::output}, {input, 0}, {input, 1}}, {}, 1};
      const compiler::Plan plan{example.inputs, example.outputs, 0, {kernel}, {{launch, "C", ""}}};
      Trial(example).check({"tiles", [&](const ir::Program&, Executor::Views in, Executor::Views out, const Options&) {
                              simulate(plan, gpu_without_blas(1), in, out);
                            }});
    }
  }

  TEST_CASE("without a library a GPU keeps its structured routes, and one kernel serves many shapes") {
    const compiler::Target target = gpu_without_blas(132);
    const compiler::Plan plan = plan_of("tril(A) @ B", {f32({4096, 4096}), f32({4096, 4096})}, target);
    double flops = 0;
    for (const compiler::Step& step : plan.steps) {
      CHECK(!std::holds_alternative<compiler::Gemm>(step.action));
      flops += step.flops;
    }
    CHECK(tiled_launches(plan) > 0);
    CHECK(flops <= 0.65 * 2 * 4096 * 4096 * 4096);

    const auto source = [&](std::int64_t m, std::int64_t k) {
      return compiler::emit(plan_of("A @ B", {f32({m, k}), f32({k, m})}, target).kernels.at(0), target, "kernel");
    };
    CHECK(source(4096, 1024) == source(8192, 1200));
  }
}

}  // namespace tensorc::testing
