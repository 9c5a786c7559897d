// What calls and kernels cost in memory. This file replaces the test binary's `operator new` with one that counts.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <new>

#include <fmt/format.h>

#include "runtime/cache/kernel_cache.hpp"
#include "runtime/context.hpp"
#include "tests/runtime/devices.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

thread_local std::int64_t allocations = 0;

/// The bytes of executable memory that come from no file.
std::size_t generated_code_bytes() {
  std::ifstream maps("/proc/self/maps");
  std::size_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r-xp 00000000 00:00 0") == std::string::npos) continue;
    bytes += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

}  // namespace

// Out of line, or g++ takes `malloc` and `free` for a mismatch with `delete` and `new`.
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

TEST_SUITE("runtime") {
  // Allocations stand for work here, since they do not depend on the machine.
  TEST_CASE("planning grows linearly in programs that reuse their values") {
    const std::vector<Descriptor> inputs{{DType::f32, {96, 96}}, {DType::i32, {96, 96}}};
    for (const char* step :
         {("q{0} = sum(A * take(p{0}, J, 0), -1); a{0} = (r{0} @ r{0}) / (p{0} @ q{0}); x{1} = x{0} + a{0} * p{0}; "
           "r{1} = r{0} - a{0} * q{0}; p{1} = r{1} + (r{1} @ r{1}) / (r{0} @ r{0}) * p{0}"),
          "x{1} = x{0} - 0.1 * (A.mT @ (A @ x{0} - r0))",
          "X{1} = X{0} @ (2 * eye(96, dtype=f32) - A @ X{0}); x{1} = X{1} @ r0",
          "X{1} = X{0} + softmax(tril(X{0} @ X{0}.mT, fill=-inf)) @ (X{0} @ A); x{1} = X{1} @ r0",
          "X{1} = X{0} + tril(X{0}) * r0 @ A[:, :2] @ A[:2]; x{1} = X{1} @ r0"}) {
      const auto work_for = [&](int steps) {
        std::string program = "X0 = A.mT; r0 = A[0]; p0 = r0; x0 = astype(J[0], f32)\n";
        for (int n = 0; n < steps; ++n) program += fmt::format(fmt::runtime(step), n, n + 1) + "\n";
        const Function function = compile(program + fmt::format("x{}", steps));
        const std::int64_t before = allocations;
        function.plan(inputs, "x86-64-v3");
        return static_cast<double>(allocations - before) / steps;
      };
      INFO(std::string(step));
      CHECK(work_for(120) < 1.3 * work_for(40));
    }
  }

  TEST_CASE("a warm call with given outputs allocates nothing") {
    on_every_device([](Device device) {
      const Tensor a = counting({512, 512}, device);
      for (const std::string program : {"tril(A)", "softmax(A, -1) + sum(A)", "abs(A) @ A @ A"}) {
        CAPTURE(program);
        const Function f = compile(program);
        const Tensor output = f(a);
        release_pool(device);
        const std::int64_t cold = allocations;
        f.call_into({a}, {output});
        const std::int64_t warm = allocations;
        const std::size_t workspace = pool_info(device).held_bytes;
        for (int call = 0; call < 3; ++call) f.call_into({a}, {output});
        const std::int64_t after = allocations;
        CHECK(cold < warm);
        // What CUDA's own libraries do on the heap is up to them.
        if (device == Device::cpu()) CHECK(after == warm);
        CHECK(pool_info(device).held_bytes == workspace);
        if (program == "abs(A) @ A @ A") CHECK(workspace > 0);
      }
    });
  }

  TEST_CASE("the machine code of an evicted kernel is unmapped") {
    runtime::Backend& cpu = runtime::Context::of(Device::cpu()).backend();
    runtime::KernelCache cache(2);
    const auto load = [&](int n) {
      cache.load(cpu, {},
                 std::string("define void @") + runtime::kernel_entry + "() { ret void } ;" + std::to_string(n));
      return generated_code_bytes();
    };
    const std::size_t with_one = load(1);
    const std::size_t with_two = load(2);
    CHECK(with_one < with_two);
    for (int n = 3; n < 10; ++n) CHECK(load(n) == with_two);
  }
}
