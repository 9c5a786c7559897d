#include "runtime/tensor/pool.hpp"

#include <chrono>
#include <vector>

#include <doctest/doctest.h>

#include "tests/runtime/fake_backend.hpp"

using tensorc::runtime::Pool;
using tensorc::test::FakeBackend;

namespace {

constexpr std::size_t mebibyte = 1 << 20;
std::chrono::nanoseconds pool_time{};

Pool roomy_pool(FakeBackend& device) {
  return {device, 16384 * mebibyte, []() noexcept { return pool_time; }};
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("a pool does not hold many times what is in use at once") {
    FakeBackend device;
    Pool pool = roomy_pool(device);
    for (std::size_t size = 1; size <= 128; ++size) {
      pool.give_back(pool.take(size * mebibyte, 0));
      CHECK(device.live_bytes <= (size * 9 / 4 + 33) * mebibyte);
    }
  }

  TEST_CASE("a loop over any sizes, on one queue or several, soon allocates nothing") {
    for (const int queues : {1, 4}) {
      for (const std::vector<std::size_t>& sizes : std::vector<std::vector<std::size_t>>{
               {60, 70, 80, 90, 100, 112}, {512, 250, 120, 55, 25, 12}, {300, 40, 200, 90, 1, 140, 260, 33}}) {
        FakeBackend device;
        Pool pool = roomy_pool(device);
        const auto loop = [&](int rounds) {
          for (int round = 0; round < rounds * queues; ++round) {
            for (const std::size_t size : sizes) pool.give_back(pool.take(size * mebibyte, round % queues));
          }
          return device.allocations.load();
        };
        const int warm = loop(3);
        CHECK(loop(5) == warm);
      }
    }
  }

  TEST_CASE("a pool frees what has long lain unused, and forgets that it was needed") {
    FakeBackend device;
    Pool pool = roomy_pool(device);
    pool.give_back(pool.take(2048 * mebibyte, 0));
    for (int second = 0; second < 60; ++second) {
      pool_time += std::chrono::seconds(1);
      pool.give_back(pool.take(mebibyte, 0));
    }
    CHECK(device.live_bytes == mebibyte);
    CHECK(device.allocations == 2);
    for (std::size_t size = 1; size <= 64; ++size) pool.give_back(pool.take(size * mebibyte, 0));
    CHECK(device.live_bytes <= 160 * mebibyte);
  }

  TEST_CASE("a pool reuses a block for nearly the same size, and only on its own queue") {
    FakeBackend device;
    Pool pool(device, 1 << 20);
    const Pool::Block first = pool.take(10'000, 7);
    CHECK(first.bytes >= 10'000);
    CHECK(first.bytes <= 11'250);
    pool.give_back(first);

    pool.give_back(pool.take(10'000, 8));
    pool.give_back(pool.take(20'000, 7));
    CHECK(device.allocations == 3);
    const Pool::Block again = pool.take(9'990, 7);
    CHECK(again.memory == first.memory);
    CHECK(device.allocations == 3);
    pool.give_back(again);
  }

  TEST_CASE("a pool keeps the newest blocks that fit its limit") {
    FakeBackend device;
    Pool pool(device, 2048);
    const std::vector blocks = {pool.take(1024, 0), pool.take(1024, 1), pool.take(1024, 2), pool.take(4097, 0)};
    CHECK(blocks.back().bytes == 4097);
    for (const Pool::Block& block : blocks) pool.give_back(block);
    CHECK(pool.info().held_bytes == 2048);
    CHECK(device.live_bytes == 2048);

    pool.set_limit(1024);
    pool.give_back(pool.take(1024, 2));
    CHECK(device.allocations == 4);
    pool.release();
    CHECK(device.live_bytes == 0);
  }

  TEST_CASE("a pool holds a bounded number of blocks") {
    FakeBackend device;
    Pool pool(device, 1 << 30);
    for (int queue = 0; queue < 3000; ++queue) pool.give_back(pool.take(256, queue));
    CHECK(device.live_bytes == 1024 * 256);
  }

  TEST_CASE("a pool releases what it holds before it reports a full device") {
    FakeBackend device;
    device.capacity = 5000;
    Pool pool(device, 1 << 20);
    pool.give_back(pool.take(2048, 0));
    const Pool::Block large = pool.take(4999, 0);
    CHECK(pool.info().held_bytes == 0);
    CHECK_THROWS_AS(pool.take(2048, 0), tensorc::Error);
    pool.give_back(large);
  }
}
