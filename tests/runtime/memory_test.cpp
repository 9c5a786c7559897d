#include <map>
#include <memory>

#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

/// Hands out tensors' memory, shifted by `skew` bytes, until `budget` blocks are out.
struct CountingAllocator : Allocator {
  std::map<void*, Tensor> live;
  int allocations = 0;
  std::size_t budget = 100;
  int skew = 0;

  void* allocate(std::size_t bytes, Device device, Stream stream) override {
    if (live.size() == budget) return nullptr;
    const Tensor block = Tensor::empty({DType::u8, {static_cast<std::int64_t>(bytes) + skew}}, device, stream);
    ++allocations;
    return live.emplace(static_cast<char*>(block.data()) + skew, block).first->first;
  }

  void deallocate(void* memory, std::size_t, Device, Stream) noexcept override { live.erase(memory); }
};

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("a given allocator provides results and workspace, and gets both back") {
    on_every_device([](Device device) {
      const Function f = compile("cumsum(A, 0) @ A");
      const Tensor a = counting({512, 512}, device);
      REQUIRE(f.plan({a.descriptor()}, to_string(device)).workspace_bytes > 0);

      const auto allocator = std::make_shared<CountingAllocator>();
      Tensor result = f.call_one({a}, {.allocator = allocator});
      CHECK(allocator->allocations == 2);
      CHECK(allocator->live.size() == 1);
      CHECK(allocator->live.contains(result.data()));
      CHECK(floats(result) == floats(f(a)));
      result = {};
      CHECK(allocator->live.empty());

      const auto call = [&] { f.call({a}, {.allocator = allocator}); };
      allocator->budget = 1;
      check_fault("could not provide", call, Error::Kind::out_of_memory);
      allocator->skew = 8;
      check_fault("not aligned", call);
      CHECK(allocator->live.empty());
    });
  }

  TEST_CASE("results reuse the pool's memory, up to its limit") {
    on_every_device([](Device device) {
      const Function f = compile("-A");
      const Tensor a = counting({1024}, device);
      release_pool(device);
      CHECK(pool_info(device).held_bytes == 0);
      const void* first = f(a).data();
      CHECK(pool_info(device).held_bytes == 4096);
      CHECK(f(a).data() == first);

      const std::size_t limit = pool_info(device).limit_bytes;
      set_pool_limit(device, 8192);
      {
        const std::vector<Tensor> several = {f(a), f(a), f(a), f(a)};
      }
      CHECK(pool_info(device).held_bytes == 8192);
      set_pool_limit(device, 0);
      f(a);
      CHECK(pool_info(device).held_bytes == 0);
      set_pool_limit(device, limit);
    });
  }

  TEST_CASE("memory that was used on two streams is not pooled") {
    on_every_device([](Device device) {
      if (device.kind() == Device::Kind::opencl) return;
      const Stream per_thread(reinterpret_cast<void*>(2));  // cudaStreamPerThread, which needs no creating.
      Tensor a = counting({1024}, device);
      const Tensor result = compile("-A").call_one({a}, {.stream = per_thread});
      CHECK(result.to_vector<float>(per_thread).back() == -1024);
      release_pool(device);
      a = {};
      CHECK(pool_info(device).held_bytes == (device == Device::cpu() ? 4096 : 0));
    });
  }
}
