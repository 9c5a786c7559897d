#include <algorithm>
#include <sstream>
#include <string>

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "compiler/emit/c_lanes.hpp"
#include "compiler/emit/emit.hpp"
#include "ir/loop/verify.hpp"
#include "tensorc/function.hpp"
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

std::string dump_of(std::string_view program, DType dtype, Stage stage, std::string_view target = "sm_90") {
  return compile(program).dump({Descriptor(dtype, {4096, 4096}, {}, 16)}, stage, target);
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

  TEST_CASE("in CUDA a program's own arithmetic wraps, and that of a mask need not") {
    CHECK(lines_with(dump_of("tril(A)", DType::f32, Stage::source), "wrapping") == 0);
    for (const char* program :
         {"B[i, j] = where(astype(i, i32) * 1103515245 < 0, A[i, j], 0)", "where(A * A < 0, 1, 2)",
          "B[i, j] = A[i, j] + A[i, astype(j, i32) * 1103515245 % 4096]",
          "B[i, j] = A[i, j] + A[i, j * 6364136223846793005 % 4093]"}) {
      CHECK(lines_with(dump_of(program, DType::i32, Stage::source), "wrapping_mul") > 0);
    }
  }

  TEST_CASE("CUDA narrows floats in pairs where it can" * doctest::skip(!testing::has_nvrtc())) {
    for (const DType half : {DType::f16, DType::bf16}) {
      const std::string ptx = dump_of("A * 3", half, Stage::assembly);
      CHECK(lines_with(ptx, fmt::format("cvt.rn.{}x2.f32", name_of(half))) > 0);
      CHECK(lines_with(ptx, fmt::format("cvt.rn.{}.f32", name_of(half))) == 0);
      CHECK(lines_with(dump_of("A * 3", half, Stage::assembly, "sm_75"), "x2.f32") == 0);
    }
  }

  TEST_CASE("a word of two halves is one conversion" * doctest::skip(!testing::has_nvrtc())) {
    for (const DType half : {DType::f16, DType::bf16}) {
      const std::string ptx = ptx_of(testing::paired_halves(half).kernel);
      CHECK(lines_with(ptx, fmt::format("cvt.rn.{}x2.f32", name_of(half))) == 2);
      CHECK(lines_with(ptx, "cvt.rn.") == 2);
    }
  }

  TEST_CASE("the steps of a softmax are one instruction each" * doctest::skip(!testing::has_nvrtc())) {
    testing::KernelBuilder b;
    const Access place{b.buffer(DType::f32, true), b.block(), no_value, 4};
    const ValueId x = b.load(place, 1);
    b.store(place, b.apply(Opcode::max, {b.apply(Opcode::exp2_approximate, {x}), x}));
    const std::string ptx = ptx_of(b.kernel, 80);
    CHECK(lines_with(ptx, "ex2.approx.ftz.f32") == 1);
    CHECK(lines_with(ptx, "max.NaN.f32") == 1);
    CHECK(lines_with(ptx, "setp") == 0);
  }

  TEST_CASE("CUDA copies asynchronously and loads matrices" * doctest::skip(!testing::has_nvrtc())) {
    for (const int bytes : {4, 8, 16}) {
      const Kernel kernel = testing::pipelined_product(DType::bf16, bytes).kernel;
      const std::string ptx = ptx_of(kernel, 80);
      INFO(ptx);
      CHECK(lines_with(ptx, bytes == 16 ? "cp.async.cg.shared.global" : "cp.async.ca.shared.global") ==
            std::max(2, 24 / bytes));
      CHECK(lines_with(ptx, "cp.async.commit_group") == 2);
      CHECK(lines_with(ptx, "cp.async.wait_group 1") == 1);
      for (const char* shape : {"x4.shared", "x2.trans.shared", "x1.trans.shared"}) {
        CHECK(lines_with(ptx, fmt::format("ldmatrix.sync.aligned.m8n8.{}.b16", shape)) == 1);
      }
    }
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
