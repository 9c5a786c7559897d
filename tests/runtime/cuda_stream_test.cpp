// Streams that come and go while their work runs. This measures free memory, and so needs the GPU to itself.

#include <thread>

#include "tests/runtime/cuda_host.hpp"
#include "tests/support/gpu.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

using StreamWork = std::function<void(Stream)>;

void on_new_stream(const StreamWork& work) {
  const Stream stream = new_stream();
  work(stream);
  cu("cuStreamDestroy_v2", stream.handle());
}

void in_new_thread(const StreamWork& work) {
  std::thread(work, Stream(reinterpret_cast<void*>(2))).join();  // cudaStreamPerThread
}

std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cu("cuMemGetInfo_v2", &free, &total);
  return free;
}

}  // namespace

TEST_SUITE("gpu" * doctest::skip(!testing::has_gpu())) {
  TEST_CASE("streams that end while their work runs share no workspace, and leave little behind") {
    const Host host;
    // cuBLAS splits so long a sum, in its workspace.
    const std::vector<Tensor> inputs = {pattern({64, 1 << 19}, 3), pattern({64, 1 << 19}, 5),
                                        pattern({64, 1 << 19}, 7)};
    for (const auto run : {on_new_stream, in_new_thread}) {
      for (const std::string program : {"A @ A.mT", "abs(A) @ A.mT"}) {
        CAPTURE(program);
        const Function f = compile(program);
        std::vector<Tensor> outputs(30);
        for (Tensor& output : outputs) output = f(inputs.front());
        release_pool(Device::cuda(0));
        cu("cuCtxSynchronize");
        const std::size_t before = free_gpu_bytes();
        for (std::size_t n = 0; n < outputs.size(); ++n) {
          run([&](Stream stream) {
            for (int call = 0; call < 8; ++call) f.call_into({inputs[n % 3]}, {outputs[n]}, {.stream = stream});
          });
        }
        release_pool(Device::cuda(0));
        cu("cuCtxSynchronize");
        CHECK(free_gpu_bytes() + (std::size_t{320} << 20) > before);
        for (std::size_t n = 0; n < outputs.size(); ++n) CHECK((floats(outputs[n]) == floats(f(inputs[n % 3]))));
      }
    }
  }
}
