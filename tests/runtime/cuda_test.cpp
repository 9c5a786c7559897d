#include <algorithm>
#include <numeric>
#include <vector>

#include <doctest/doctest.h>

#include "tests/runtime/devices.hpp"
#include "tests/support/gpu.hpp"
#include "tests/support/gpu_kernels.hpp"

namespace tensorc::test {

TEST_SUITE("runtime") {
  TEST_CASE("a GPU that is not there is unavailable") {
    CHECK(fails_with(Error::Kind::unavailable, "CUDA", [] { runtime::make_cuda_backend(1000); }));
  }

  TEST_CASE("NVRTC's refusals are explained" * doctest::skip(!testing::has_nvrtc())) {
    CHECK(
        fails_with(Error::Kind::unavailable, "sm_11", [] { runtime::compile_to_ptx("", compiler::cuda_target(11)); }));
    CHECK(fails_with(Error::Kind::internal, "nonsense",
                     [] { runtime::compile_to_ptx("int x = nonsense;", compiler::cuda_target(75)); }));
  }
}

TEST_SUITE("gpu" * doctest::skip(!testing::has_gpu())) {
  TEST_CASE("CUDA kernels agree with the simulator") {
    const auto gpu = runtime::make_cuda_backend(0);
    for (const auto& samples : {testing::gpu_kernels(), testing::sample_kernels(4)}) {
      for (const testing::SampleKernel& sample : samples) CHECK(testing::difference_from_simulator(sample, *gpu) == "");
    }
  }

  TEST_CASE("asynchronous copies and loads of matrices agree with the simulator") {
    const auto gpu = runtime::make_cuda_backend(0);
    if (!gpu->target().has_async_copies) return;
    for (const int copy_bytes : {4, 8, 16}) {
      CHECK(testing::difference_from_simulator(testing::pipelined_product(DType::bf16, copy_bytes), *gpu) == "");
    }
  }

  TEST_CASE("CUDA kernels for the oldest architecture agree with the simulator") {
    const auto gpu = runtime::make_cuda_backend(0);
    for (const testing::SampleKernel& sample : testing::sample_kernels(1)) {
      CHECK(testing::difference_from_simulator(sample, *gpu, compiler::cuda_target(75)) == "");
    }
  }

  TEST_CASE("GPU memory is copied and cleared in order") {
    const auto gpu = runtime::make_cuda_backend(0);
    constexpr std::size_t bytes = 1 << 20;
    std::vector<unsigned char> host(bytes);
    std::iota(host.begin(), host.end(), 1);
    std::vector<unsigned char> expected = host;
    std::fill_n(expected.begin() + 3, 1001, 0);

    auto* memory = static_cast<std::byte*>(gpu->allocate(2 * bytes));
    gpu->copy(memory, host.data(), bytes, nullptr);
    std::ranges::fill(host, 7);
    gpu->fill_zero(memory + 3, 1001, nullptr);
    gpu->copy(memory + bytes, memory, bytes, nullptr);
    gpu->copy(host.data(), memory + bytes, bytes, nullptr);
    CHECK(host == expected);
    gpu->deallocate(memory, 2 * bytes);
  }

  TEST_CASE("a GPU still works after running out of memory") {
    const auto gpu = runtime::make_cuda_backend(0);
    CHECK(fails_with(Error::Kind::out_of_memory, "bytes on cuda:0", [&] { gpu->allocate(std::size_t{1} << 42); }));
    CHECK(testing::difference_from_simulator(testing::wide_accesses(DType::f32, 16), *gpu) == "");
  }

  TEST_CASE("a forked child is told that it cannot use CUDA") {
    const auto gpu = runtime::make_cuda_backend(0);
    CHECK(holds_in_child([&] { return fails_with(Error::Kind::unavailable, "forked", [&] { gpu->allocate(1); }); }));
  }
}

}  // namespace tensorc::test
