#include <sstream>
#include <string>

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "compiler/emit/c_lanes.hpp"
#include "compiler/emit/emit.hpp"
#include "ir/loop/verify.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/gpu_kernels.hpp"
#include "tests/support/kernel_builder.hpp"

namespace tensorc {
namespace {

using namespace ir::loop;

std::string source_of(const Kernel& kernel, int capability = 90) {
  return compiler::emit_cuda(kernel, compiler::cuda_target(capability), "kernel");
}

std::string ptx_of(const Kernel& kernel, int capability = 90) {
  return runtime::compile_to_ptx(source_of(kernel, capability), compiler::cuda_target(capability));
}

int lines_with(const std::string& text, std::string_view part) {
  std::istringstream lines(text);
  int count = 0;
  for (std::string line; std::getline(lines, line);) count += line.find(part) != std::string::npos ? 1 : 0;
  return count;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("CUDA source reads as if written by hand") {
    testing::KernelBuilder b;
    const BufferId in = b.buffer(DType::i32, false);
    const BufferId out = b.buffer(DType::i32, true);
    const ValueId count = b.size(DType::i32);
    const ValueId row = b.apply(Opcode::mul, {b.block(), count});
    const VariableId sums = b.variable(b.constant({DType::i32, 2}, 0));
    b.loop(b.constant({}, 0), count, 2, [&](ValueId i) {
      const ValueId pair = b.load({in, b.apply(Opcode::add, {row, i}), no_value, 4}, 2);
      b.assign(sums, b.apply(Opcode::add, {b.read(sums), pair}));
    });
    b.store({out, b.block(), no_value, 4}, b.shuffle({b.read(sums)}, {1}));

    CHECK(source_of(b.kernel) == R"(__device__ inline int wrapping_add(int a, int b) {
  return unsigned(a) + unsigned(b);
}

extern "C" __global__ void __launch_bounds__(1) kernel(
    const int* __restrict__ b0,
    int* __restrict__ b1,
    int n0) {
  const int block = blockIdx.x;
  const int v0 = block * n0;
  int r0 = 0;
  for (int i0 = 0; i0 < n0; i0 += 2) {
    const int v1 = b0[v0 + i0 + 1];
    r0 = wrapping_add(r0, v1);
  }
  b1[block] = r0;
}
)");
  }

  TEST_CASE("splitting lanes leaves a valid kernel") {
    for (const auto& samples : {testing::gpu_kernels(), testing::sample_kernels(4)}) {
      for (const testing::SampleKernel& sample : samples) {
        INFO(sample.name);
        CHECK_NOTHROW(verify(compiler::c::split_lanes(sample.kernel, 16)));
      }
    }
  }

  TEST_CASE("NVRTC accepts every sample" * doctest::skip(!testing::has_nvrtc())) {
    // The prelude takes other paths before sm_80.
    for (const auto& [capability, samples] :
         {std::pair(75, testing::sample_kernels(1)), {80, testing::gpu_kernels()}, {90, testing::sample_kernels(2)}}) {
      for (const testing::SampleKernel& sample : samples) {
        INFO(sample.name);
        CHECK(lines_with(ptx_of(sample.kernel, capability), ".entry kernel(") == 1);
      }
    }
  }

  TEST_CASE("CUDA accesses are as wide as their alignment allows" * doctest::skip(!testing::has_nvrtc())) {
    for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::f64}) {
      for (const int alignment : {8, 16}) {
        if (alignment == size_of(dtype)) continue;
        const std::string ptx = ptx_of(testing::wide_accesses(dtype, alignment).kernel);
        const int packs = 16 * size_of(dtype) / alignment;
        INFO(ptx);
        CHECK(lines_with(ptx, "ld.global") + lines_with(ptx, "st.global") == 5 * packs);
        CHECK(lines_with(ptx, fmt::format(".v{}.b32", alignment / 4)) >= 5 * packs);
        CHECK(lines_with(ptx, "ld.global.nc") == packs);
        CHECK(lines_with(ptx, "st.global.cs") == packs);
        CHECK(lines_with(ptx, ".local") == 0);
      }
    }
  }
}

}  // namespace tensorc
