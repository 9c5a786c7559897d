// Measures what each way to call tensorc from C++ adds to a plain call of a `Function` that does the same work.
//
//     tensorc_call_forms [DEVICE]

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "tensorc/tensorc.hpp"

namespace {

namespace tc = tensorc;

using Action = std::function<void()>;

/// The microseconds of a call of each, from their quickest batches. They take turns, so that noise meets both.
std::array<double, 2> race(const std::array<Action, 2>& actions, int batch, tc::Device device) {
  constexpr double never = std::numeric_limits<double>::infinity();
  std::array<double, 2> least{never, never};
  for (int round = 0; round < 600; ++round) {
    tc::synchronize(device);
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < batch; ++n) actions[round % 2]();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    least[round % 2] = std::min(least[round % 2], time.count() / batch);
  }
  return least;
}

void report(std::int64_t n, int batch, tc::Device device) {
  const std::vector<float> values(n * n, 1);
  const tc::Tensor a = tc::Tensor::from_values(values, {n, n}, device);
  const tc::Tensor b = a * 2;
  const tc::Function add = tc::compile("lambda A, B: A + B");
  const tc::Function sum = tc::compile("sum(A, 0)");
  const tc::Function join = tc::compile("lambda A, B: concat((A, B), 1)");
  const tc::Function scale = tc::compile("lambda A, s: A * s");
  const tc::Function halve = tc::compile("A * 0.5");
  const tc::Function mask = tc::compile("tril(A)");
  const tc::Function nested = tc::jit([&](const tc::Expr& x, const tc::Expr& y) { return add(x, y); });

  const auto row = [&](std::string_view form, const Action& plain, const Action& action) {
    const auto [before, after] = race({plain, action}, batch, device);
    fmt::print("{:28}{:>6}{:12.2f}{:12.2f}{:12.2f}\n", form, n, before, after, after - before);
  };
  const Action nothing = [] {};
  // clang-format off
  row("a + b", [&] { add(a, b); }, [&] { a + b; });
  row("sum(a, 0)", [&] { sum(a); }, [&] { tc::sum(a, 0); });
  row("concat({a, b}, 1)", [&] { join(a, b); }, [&] { tc::concat({a, b}, 1); });
  row("tril(a)", [&] { mask(a); }, [&] { tc::tril(a); });
  row("a * 0.5", [&] { halve(a); }, [&] { a * 0.5; });
  row("a * 2", [&] { halve(a); }, [&] { a * 2; });
  row("a * 100", [&] { halve(a); }, [&] { a * 100; });
  row("f(a, 0.5)", [&] { halve(a); }, [&] { scale(a, 0.5); });
  row("f(a, 100)", [&] { halve(a); }, [&] { scale(a, 100); });
  row("f inside g", [&] { add(a, b); }, [&] { nested(a, b); });
  row("view(values, {n, n})", nothing, [&] { tc::Tensor::view(values, {n, n}); });
  row("a[{Slice{1}, 0}]", nothing, [&] { a[{tc::Slice{1}, 0}]; });
  row("a(0, 1)", nothing, [&] { a(0, 1).as<float>(); });
  // clang-format on
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2) throw tc::Error("usage: tensorc_call_forms [DEVICE]");
  const tc::Device device = tc::Device::parse(argc == 2 ? argv[1] : "cpu");
  fmt::print("{:28}{:>6}{:>12}{:>12}{:>12}\n", "on f32[n,n]", "n", "plain, us", "this, us", "added, us");
  report(4, 200, device);
  report(1024, 1, device);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "tensorc_call_forms: {}\n", error.what());
  return 1;
}
