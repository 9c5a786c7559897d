// Calls captured in CUDA graphs.

#include <chrono>
#include <thread>

#include "runtime/context.hpp"
#include "tests/runtime/cuda_host.hpp"
#include "tests/support/gpu.hpp"

using namespace tensorc;
using namespace tensorc::test;

TEST_SUITE("gpu" * doctest::skip(!testing::has_gpu())) {
  TEST_CASE("a call that would wait for a check is not captured, and leaves the capture whole") {
    const Host host;
    const Stream stream = new_stream();
    const Tensor table = counting({3}, Device::cuda(0));
    const Tensor places = Tensor::from_values<std::int32_t>({2, 9}, {2}, Device::cuda(0));
    const Function clipping = compile("take(A, p, mode='clip')");
    const Function raising = compile("take(A, p)");
    const Tensor output = clipping(table, places);
    check_fault("9 is out of range", [&] { raising.call_into({table, places}, {output}); });
    counting({2}, Device::cuda(0)).copy_to(output);
    void* graph = capture(stream, [&] {
      check_fault("captured", [&] { raising.call_into({table, places}, {output}, {.stream = stream}); });
      clipping.call_into({table, places}, {output}, {.stream = stream});
    });
    cu("cuGraphLaunch", graph, stream.handle());
    synchronize(Device::cuda(0), stream);
    CHECK(floats(output) == Floats{3, 3});
    cu("cuGraphExecDestroy", graph);
  }

  TEST_CASE("a captured call is replayed on new values, beside other calls on the stream that captured it") {
    const Host host;
    const Stream capturing = new_stream();
    const Stream replaying = new_stream();
    // The long rows make cuBLAS split the sum, and so use its workspace.
    const Shape shape = {64, 1 << 16};
    for (const std::string program : {"tril(A) * 2", "sum(A) + A", "abs(A) @ A.mT",
                                      "L = cholesky(A[0, :300] * eye(300, dtype=f32) + 9 * eye(300, dtype=f32) + 1); "
                                      "solve_triangular(L, A[:, :300].mT)"}) {
      CAPTURE(program);
      const Function f = compile(program);
      const Tensor input = pattern(shape, 3);
      const Tensor other = pattern(shape, 7);
      const Tensor output = f(input);
      const Tensor other_output = f(other);
      const Floats other_expected = floats(other_output);
      f.call_into({input}, {output});
      const Floats untouched = floats(output);

      pattern(shape, 5).copy_to(input);
      const Floats expected = floats(f(input));
      void* graph = capture(capturing, [&] { f.call_into({input}, {output}, {.stream = capturing}); });
      CHECK((floats(output) == untouched));
      release_pool(Device::cuda(0));
      for (int round = 0; round < 20; ++round) {
        cu("cuGraphLaunch", graph, replaying.handle());
        f.call_into({other}, {other_output}, {.stream = capturing});
        CHECK((output.to_vector<float>(replaying) == expected));
        CHECK((other_output.to_vector<float>(capturing) == other_expected));
      }
      cu("cuGraphExecDestroy", graph);
    }
  }

  TEST_CASE("a captured call in place outlives its function, and takes nothing from the pool") {
    const Host host;
    const Stream stream = new_stream();
    const Tensor a = counting({2, 2}, Device::cuda(0));
    std::optional<Function> f = compile("A.mT + 1");
    f->call_into({a}, {a});
    REQUIRE(floats(a) == Floats{2, 4, 3, 5});
    release_pool(Device::cuda(0));
    void* graph = capture(stream, [&] {
      for (int call = 0; call < 2; ++call) f->call_into({a}, {a}, {.stream = stream});
    });
    CHECK(pool_info(Device::cuda(0)).held_bytes == 0);
    f.reset();
    cu("cuGraphLaunch", graph, stream.handle());
    CHECK(a.to_vector<float>(stream) == Floats{4, 6, 5, 7});
    cu("cuGraphExecDestroy", graph);
  }

  TEST_CASE("kernels that are destroyed during a capture do not spoil it") {
    const Host host;
    const Stream stream = new_stream();
    runtime::Backend& gpu = runtime::Context::of(Device::cuda(0)).backend();
    const runtime::Binary binary = gpu.compile(R"(extern "C" __global__ void tensorc_kernel() {})");
    std::vector<std::unique_ptr<runtime::LoadedKernel>> kernels(100);
    for (auto& kernel : kernels) kernel = gpu.load({}, binary);
    const Function f = compile("A + 1");
    const Tensor a = counting({2}, Device::cuda(0));
    const Tensor b = f(a);
    f.call_into({b}, {a});
    void* graph = capture(stream, [&] {
      kernels.clear();
      f.call_into({a}, {b}, {.stream = stream});
    });
    synchronize(Device::cuda(0));
    cu("cuGraphLaunch", graph, stream.handle());
    CHECK(b.to_vector<float>(stream) == Floats{4, 5});
    CHECK(floats(f(b)) == Floats{5, 6});
    cu("cuGraphExecDestroy", graph);
  }

  TEST_CASE("memory that is freed during a capture does not spoil it") {
    const Host host;
    const Function f = compile("A + 1");
    const Tensor a = counting({2}, Device::cuda(0));
    const Tensor b = f(a);
    for (const unsigned flags : {0U, 1U}) {
      void* handle = nullptr;
      cu("cuStreamCreate", &handle, flags);
      const Stream stream(handle);
      f.call_into({a}, {b}, {.stream = stream});
      Tensor::empty({DType::u8, {1 << 24}}, Device::cuda(0), stream);
      void* graph = capture(stream, [&] {
        release_pool(Device::cuda(0));
        f.call_into({a}, {b}, {.stream = stream});
      });
      cu("cuGraphLaunch", graph, stream.handle());
      CHECK(b.to_vector<float>(stream) == Floats{2, 3});
      cu("cuGraphExecDestroy", graph);
    }
  }

  TEST_CASE("a graph holds its code until it is destroyed") {
    const Host host;
    const Stream stream = new_stream();
    runtime::Backend& gpu = runtime::Context::of(Device::cuda(0)).backend();
    const Tensor a = counting({4}, Device::cuda(0));
    std::weak_ptr<Tensor> code;
    void* graph = capture(stream, [&] {
      // What the graph holds may itself hold the graph's memory.
      const auto held = std::make_shared<Tensor>(
          Tensor::empty({DType::f32, {4}}, Device::cuda(0), stream, gpu.recording(stream.handle())));
      code = held;
      gpu.recording(stream.handle())->keep(held);
      gpu.fill_zero(a.data(), sizeof(float), stream.handle());
    });
    // The driver lets go on a thread of its own, and tensorc notices at its next call.
    const auto is_freed_within = [&](int milliseconds) {
      for (; milliseconds > 0 && !code.expired(); --milliseconds) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        gpu.recording(nullptr);
      }
      return code.expired();
    };
    CHECK(!is_freed_within(50));
    cu("cuGraphExecDestroy", graph);
    synchronize(Device::cuda(0), stream);
    CHECK(is_freed_within(10'000));
  }
}
