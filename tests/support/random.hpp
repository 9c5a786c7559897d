#pragma once

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iterator>
#include <random>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

namespace tensorc::testing {

/// Seeded choices that are the same with every standard library, which the standard distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends are included.
  std::int64_t between(std::int64_t lo, std::int64_t hi) {
    return lo + static_cast<std::int64_t>(bits() % (hi - lo + 1));
  }
  int below(std::int64_t count) { return static_cast<int>(between(0, count - 1)); }
  bool percent(int chance) { return below(100) < chance; }

  template <typename Choice>
  Choice among(std::initializer_list<Choice> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <typename Choice>
  Choice among(const std::vector<Choice>& choices) {
    return choices[below(std::ssize(choices))];
  }

  /// The numbers below `count`, in any order.
  std::vector<int> permutation(int count) {
    std::vector<int> order;
    for (int n = 0; n < count; ++n) {
      order.push_back(n);
      std::swap(order[n], order[below(n + 1)]);
    }
    return order;
  }

 private:
  std::mt19937_64 engine_;
};

/// The seeds of a test's random programs. TENSORC_TEST_SEED sets the first, and TENSORC_TEST_PROGRAMS their number.
inline auto seeds(std::uint64_t usual_count) {
  const auto setting = [](const char* name, std::uint64_t fallback) -> std::uint64_t {
    const char* const text = std::getenv(name);
    return text != nullptr ? std::stoull(text) : fallback;
  };
  const std::uint64_t first = setting("TENSORC_TEST_SEED", 0);
  return std::views::iota(first, first + setting("TENSORC_TEST_PROGRAMS", usual_count));
}

}  // namespace tensorc::testing
