#include "runtime/cpu/cpu.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <future>
#include <latch>
#include <optional>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/emit/emit.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"
#include "tests/runtime/devices.hpp"
#include "tests/support/kernel_builder.hpp"

namespace tensorc::runtime {
namespace {

/// Sets TENSORC_NUM_THREADS while it lives.
class ThreadSetting {
 public:
  explicit ThreadSetting(const char* value) {
    if (const char* old = std::getenv(name)) previous_ = old;
    setenv(name, value, 1);
  }
  ~ThreadSetting() { previous_ ? setenv(name, previous_->c_str(), 1) : unsetenv(name); }

 private:
  static constexpr const char* name = "TENSORC_NUM_THREADS";
  std::optional<std::string> previous_;
};

/// Each block adds `amount` to its own i32.
std::unique_ptr<LoadedKernel> load_adder(Backend& backend, int amount) {
  testing::KernelBuilder b;
  const ir::loop::Access access{b.buffer(DType::i32, true), b.block()};
  b.store(access, b.apply(ir::loop::Opcode::add, {b.load(access, 1), b.constant({}, amount)}));
  return backend.load(b.kernel, backend.compile(compiler::emit(b.kernel, backend.target(), kernel_entry)));
}

bool adds_once(const LoadedKernel& adder, int amount, int blocks) {
  std::vector<int> counts(blocks + 1);
  adder.launch(std::array<void*, 1>{counts.data()}, {}, blocks, nullptr);
  return std::ranges::count(counts, amount) == blocks && counts.back() == 0;
}

/// Returns only if two tasks run at the same time.
void meet(cpu::ThreadPool& pool) {
  std::latch both(2);
  pool.run(2, [&](std::int64_t, std::int64_t) { both.arrive_and_wait(); });
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("TENSORC_NUM_THREADS sets the CPU's threads") {
    const ThreadSetting three("3");
    CHECK(host_target().processors == 3);
    for (const char* value : {"0", "-1", "two", "2x", " 2", "1.5", "99999999999999"}) {
      const ThreadSetting bad(value);
      CHECK_THROWS_WITH_AS(host_target(), doctest::Contains("TENSORC_NUM_THREADS"), Error);
    }
  }

  TEST_CASE("the CPU describes itself") {
    const auto backend = make_cpu_backend();
    CHECK(backend->description().starts_with(backend->target().architecture));
    CHECK(backend->description().find("BLAS") != std::string::npos);
    CHECK(backend->target().cache_bytes > 0);
  }

  TEST_CASE("CPU memory is aligned, filled and copied") {
    const auto backend = make_cpu_backend();
    for (const std::size_t bytes : {1, 1000, (5 << 20) + 3}) {
      auto* memory = static_cast<char*>(backend->allocate(bytes + 1));
      CHECK(reinterpret_cast<std::uintptr_t>(memory) % compiler::workspace_alignment == 0);
      backend->copy(memory, std::string(bytes + 1, 'x').data(), bytes + 1, nullptr);
      backend->fill_zero(memory, bytes, nullptr);
      CHECK(std::string_view(memory, bytes + 1).find('x') == bytes);
      backend->deallocate(memory, bytes + 1);
    }
    CHECK_THROWS_WITH_AS(backend->allocate(std::size_t{1} << 62), doctest::Contains("out of memory"), Error);
  }

  TEST_CASE("a CPU kernel runs each block once, and may outlive its backend") {
    const auto adder = load_adder(*make_cpu_backend(), 5);
    for (const int blocks : {1, 2, 3, 127, 100'003}) CHECK(adds_once(*adder, 5, blocks));
  }

  TEST_CASE("several threads load and launch CPU kernels at once") {
    const auto backend = make_cpu_backend();
    const auto work = [&](int amount) {
      bool right = true;
      for (int round = 0; round < 5; ++round) {
        const auto adder = load_adder(*backend, amount);
        for (int launch = 0; launch < 10; ++launch) right = right && adds_once(*adder, amount, 10'000);
      }
      return right;
    };
    std::vector<std::future<bool>> results;
    for (int amount = 1; amount <= 4; ++amount) results.push_back(std::async(std::launch::async, work, amount));
    for (auto& result : results) CHECK(result.get());
  }

  TEST_CASE("a caller that finds the workers busy does its own tasks") {
    cpu::ThreadPool pool(2);
    std::atomic<std::int64_t> done = 0;
    pool.run(2, [&](std::int64_t, std::int64_t) {
      pool.run(1001, [&](std::int64_t first, std::int64_t end) { done += end - first; });
    });
    CHECK(done == 2002);
  }

  TEST_CASE("an interrupted run ends with the check's exception, and leaves the pool usable") {
    for (const int threads : {1, 2}) {
      cpu::ThreadPool pool(threads);
      {
        const internal::Interruptible stoppable([] { throw Error("stopped"); });
        const auto for_years = [&] { pool.run(std::int64_t{1} << 60, [](std::int64_t, std::int64_t) {}); };
        CHECK_THROWS_WITH_AS(for_years(), "stopped", Error);
      }
      std::atomic<std::int64_t> done = 0;
      pool.run(100'003, [&](std::int64_t first, std::int64_t end) { done += end - first; });
      CHECK(done == 100'003);
    }
  }

  TEST_CASE("workers round as the caller does, whatever it did when they started") {
    cpu::ThreadPool pool(2);
    for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
      std::fesetround(rounding);
      std::latch both(2);
      std::atomic<int> agreeing = 0;
      pool.run(2, [&](std::int64_t, std::int64_t) {
        both.arrive_and_wait();
        agreeing += std::fegetround() == rounding ? 1 : 0;
      });
      CHECK(agreeing == 2);
    }
  }

  TEST_CASE("a product waits while the BLAS has as many callers as it can take") {
    const auto backend = make_cpu_backend();
    const float a = 3;
    float c = 0;
    std::optional<std::vector<cpu::BlasSeat>> seats(std::in_place, cpu::BlasSeat::count());
    auto product = std::async(std::launch::async, [&] { backend->gemm({}, {&a, &a, &c, nullptr}, {}, nullptr); });
    CHECK(product.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    seats.reset();
    product.get();
    CHECK(c == 9);
  }

  TEST_CASE("CPU code without the entry point is an error") {
    const auto backend = make_cpu_backend();
    CHECK_THROWS_WITH_AS(backend->load({}, backend->compile("define void @other() { ret void }")),
                         doctest::Contains(kernel_entry), Error);
  }

  TEST_CASE("a forked child compiles, launches and has workers of its own") {
    const auto backend = make_cpu_backend();
    const auto adder = load_adder(*backend, 1);
    cpu::ThreadPool pool(2);
    meet(pool);
    REQUIRE(adds_once(*adder, 1, 1000));
    CHECK(test::holds_in_child([&] {
      meet(pool);
      return adds_once(*adder, 1, 1000) && adds_once(*load_adder(*backend, 2), 2, 1000);
    }));
    meet(pool);
  }
}

}  // namespace tensorc::runtime
