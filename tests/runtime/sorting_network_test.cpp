#include "runtime/cpu/sorting_network.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include <doctest/doctest.h>

namespace tensorc::testing {
namespace {

using runtime::cpu::SortingNetwork;

template <typename T>
void check_every_length(DType dtype) {
  std::mt19937_64 random(1);
  for (std::size_t length = 1; length <= SortingNetwork::longest_row; ++length) {
    std::vector<std::vector<T>> rows(1 + length % SortingNetwork::most_rows, std::vector<T>(length));
    std::vector<void*> starts;
    for (std::vector<T>& row : rows) {
      std::ranges::generate(row, [&] { return static_cast<T>(random()); });
      starts.push_back(row.data());
    }
    auto wanted = rows;
    std::ranges::for_each(wanted, std::ranges::sort);
    SortingNetwork(length).sort(dtype, starts);
    CHECK_MESSAGE(rows == wanted, "the length is ", length);
  }
}

TEST_SUITE("runtime") {
  TEST_CASE("a network sorts rows of every length") {
    check_every_length<std::int32_t>(DType::i32);
    check_every_length<std::int64_t>(DType::i64);
    check_every_length<std::uint32_t>(DType::u32);
    check_every_length<std::uint64_t>(DType::u64);
  }
}

}  // namespace
}  // namespace tensorc::testing
