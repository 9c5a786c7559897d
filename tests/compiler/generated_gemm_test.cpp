// Products on GPUs that have no library for them.

#include <algorithm>
#include <array>
#include <string>
#include <variant>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "compiler/plan/gemm_tiles.hpp"
#include "compiler/plan/instantiate.hpp"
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
  return static_cast<int>(std::ranges::count_if(plan.steps, [](const compiler::Step& step) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    return launch != nullptr && !launch->tiles.empty();
  }));
}

/// With one multiprocessor, small products are worth tiles too.
void check_tiled(const char* program, const std::vector<Descriptor>& inputs) {
  const compiler::Target target = gpu_without_blas(1);
  const Trial trial({program, inputs});
  const compiler::Plan plan = plan_of(program, inputs, target);
  CHECK_MESSAGE(tiled_launches(plan) > 0, std::string(program), " in ", name_of(inputs.back().dtype()));
  trial.check({"tiles", [&](const ir::Program&, Executor::Views in, Executor::Views out, const Options&) {
                 simulate(plan, target, in, out);
               }});
}

/// Runs one call, of factors that are plain or else transposed, in tiles of a given shape.
void check_in_tiles(const compiler::ProductTile& tile, const compiler::GemmSize& size, DType dtype, bool is_plain,
                    const compiler::Target& target) {
  using compiler::Matrix;
  const auto [m, n, k, count] = size;
  const Matrix::Form form = is_plain ? Matrix::Form::plain : Matrix::Form::transposed;
  compiler::Gemm call;
  std::tie(call.dtype, call.m, call.n, call.k) = std::tuple(dtype, m, n, k);
  call.a = {{}, is_plain ? k : m, form};
  call.b = {{}, is_plain ? n : k, form};
  call.c = {{}, n};
  const compiler::Argument argument{dtype, 16, {}};
  compiler::TileNest nest =
      compiler::gemm_in_tiles(compiler::as_symbolic(call), std::array{argument, argument, argument}, target);
  nest.tiling = sliced_tiling(tile, dtype);
  nest.kernel.parts = 1;
  const auto [code, blocks] = lower(nest, target);
  ir::loop::verify(code.kernel);

  const auto matrix = [&](std::int64_t rows, std::int64_t columns, bool by_rows) {
    return Descriptor(dtype, {rows, columns}, by_rows ? Strides{columns, 1} : Strides{1, rows}, 16);
  };
  const Example example{"A @ B", {matrix(m, k, is_plain), matrix(k, n, is_plain)}, {matrix(m, n, true)}};
  const compiler::Address::Base input = compiler::Address::Base::input;
  const compiler::Launch launch{0, {{compiler::Address::Base::output}, {input, 0}, {input, 1}}, code.sizes, blocks};
  const compiler::Plan plan{example.inputs, example.outputs, 0, {code.kernel}, {{launch, "C", ""}}};
  Trial(example).check({"tiles", [&](const ir::Program&, Executor::Views in, Executor::Views out, const Options&) {
                          simulate(plan, target, in, out);
                        }});
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("tiled products are right for each type, orientation and alignment") {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::c64, DType::c128}) {
      const auto of = [&](Shape shape) { return Descriptor(dtype, std::move(shape), {}, 64); };
      check_tiled("A @ B", {of({88, 56}), of({56, 88})});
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

  TEST_CASE("each shape of tile is right over several steps and slices, on any factors") {
    bool is_plain = true;
    for (const auto& [dtype, target] : {std::pair{DType::f32, gpu_without_blas(1)},
                                        {DType::bf16, gpu_without_blas(1)},
                                        {DType::f64, gpu_without_blas(1)},
                                        {DType::f16, compiler::wgsl_target()}}) {
      for (const compiler::ProductTile& tile : compiler::product_tiles(dtype, {}, target)) {
        INFO(name_of(dtype), " in tiles of ", tile.rows, " x ", tile.columns);
        check_in_tiles(tile, {tile.rows - 8, tile.columns + 8, tile.depth + 8}, dtype, is_plain = !is_plain, target);
      }
      const compiler::ProductTile smallest = compiler::product_tiles(dtype, {}, target).back();
      for (const compiler::GemmSize& size : {compiler::GemmSize{1, 19, 301}, {21, 1, 6}, {18, 22, 1}, {24, 24, 320}}) {
        INFO(name_of(dtype), " at ", size.m, " x ", size.n, " x ", size.k);
        for (const bool plain : {false, true}) check_in_tiles(smallest, size, dtype, plain, target);
      }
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
