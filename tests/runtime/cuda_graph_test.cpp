// Calls captured in CUDA graphs.

#include <chrono>
#include <thread>

#include <dlfcn.h>

#include "runtime/context.hpp"
#include "tests/runtime/devices.hpp"
#include "tests/support/gpu.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

/// Calls the driver by name, as a host program would, so that this file needs none of CUDA's headers.
template <typename... Arguments>
void cu(const std::string& name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  CAPTURE(name);
  void* function = dlsym(driver, name.c_str());
  REQUIRE(function != nullptr);
  const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  REQUIRE(result == 0);
}

/// Makes the first GPU's context current.
struct Host {
  Host() {
    synchronize(Device::cuda(0));
    int device = 0;
    void* context = nullptr;
    cu("cuDeviceGet", &device, 0);
    cu("cuDevicePrimaryCtxRetain", &context, device);
    cu("cuCtxPushCurrent_v2", context);
  }
  ~Host() { cu("cuCtxPopCurrent_v2", static_cast<void**>(nullptr)); }
};

/// Never destroyed, since the pool tells streams apart by their handles.
Stream new_stream() {
  constexpr unsigned non_blocking = 1;
  void* handle = nullptr;
  cu("cuStreamCreate", &handle, non_blocking);
  return Stream(handle);
}

/// The executable graph of `work`. The graph that it was made from is gone.
void* capture(Stream stream, const std::function<void()>& work) {
  constexpr int strictest_mode = 0;
  void* graph = nullptr;
  void* executable = nullptr;
  cu("cuStreamBeginCapture_v2", stream.handle(), strictest_mode);
  CHECK_NOTHROW(work());
  cu("cuStreamEndCapture", stream.handle(), &graph);
  cu("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  cu("cuGraphDestroy", graph);
  return executable;
}

/// Small whole numbers, whose products are exact.
Tensor pattern(const Shape& shape, int period) {
  Floats values(Descriptor(DType::f32, shape).size());
  for (std::size_t n = 0; n < values.size(); ++n) values[n] = static_cast<float>(n % period) - 2;
  return Tensor::from_values(values, shape, Device::cuda(0));
}

}  // namespace

TEST_SUITE("gpu" * doctest::skip(!testing::has_gpu())) {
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
