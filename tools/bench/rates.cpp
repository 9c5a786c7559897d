// Measures the main rates of the cost model on a device, and prints them beside those that the compiler assumes.
//
//     tensorc_rates [DEVICE]

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "tensorc/internal.hpp"
#include "tensorc/tensorc.hpp"

namespace {

namespace tc = tensorc;

/// Calls the action back to back for at least 50 ms, and gives the best of five such runs.
double seconds_per_call(const std::function<void()>& action, tc::Device device) {
  action();
  tc::synchronize(device);
  double best = std::numeric_limits<double>::infinity();
  for (int runs = 0, calls = 1; runs < 5;) {
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < calls; ++n) action();
    tc::synchronize(device);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (seconds < 0.05) {
      calls *= 2;
      continue;
    }
    best = std::min(best, seconds / calls);
    ++runs;
  }
  return best;
}

class Meter {
 public:
  explicit Meter(tc::Device device)
      : device_(device), side_(device == tc::Device::cpu() ? 2048 : 8192), peak_(product_flops("f32")) {}

  /// Each measurement under the name of the rate, which is its place in `Target`.
  std::vector<std::pair<std::string, std::function<double()>>> measurements() const {
    return {{"launch_seconds", [this] { return seconds("A + 1", matrix(1)); }},
            {"bytes_per_second", [this] { return bandwidth(); }},
            {"flops_per_second", [this] { return peak_; }},
            {"kernels.share_of_peak", [this] { return kernel_operations() / peak_; }},
            {"blas.f64_speed", [this] { return product_flops("f64") / peak_; }},
            {"blas.tf32_speed", [this] { return product_flops("f32", {.tf32 = true}) / peak_; }},
            {"blas.half_speed", [this] { return product_flops("f16") / peak_; }},
            {"tiles.cpu.bf16_speed", [this] { return product_flops("bf16") / peak_; }},
            {"lapack.row_seconds", [this] { return factorization_seconds(short_side) / short_side; }},
            {"lapack.share_of_peak", [this] { return factorization_flops() / peak_; }}};
  }

 private:
  /// Too large for a generated factorization, yet its flops take next to no time.
  static constexpr std::int64_t short_side = 96;

  /// Random, since a device that multiplies zeros stays cool, and runs faster.
  tc::Tensor matrix(std::int64_t side) const {
    std::minstd_rand random;
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<float> values(side * side);
    std::ranges::generate(values, [&] { return uniform(random); });
    return tc::Tensor::from_values(values, {side, side}, device_);
  }

  double seconds(std::string_view program, const tc::Tensor& input, const tc::Options& options = {}) const {
    const tc::Function function = tc::compile(program, options);
    const tc::Tensor output = function(input);
    return seconds_per_call([&] { function.call_into({input}, {output}); }, device_);
  }

  double bandwidth() const {
    const tc::Tensor large = matrix(16384);
    return 2.0 * static_cast<double>(large.size()) * sizeof(float) / seconds("A + 1", large);
  }

  double product_flops(std::string_view dtype, const tc::Options& options = {}) const {
    const tc::Tensor factor = tc::compile(fmt::format("astype(A, {})", dtype))(matrix(side_));
    return 2 * std::pow(side_, 3) / seconds("A @ A", factor, options);
  }

  /// A polynomial that is long enough to hide the traffic.
  double kernel_operations() const {
    constexpr int degree = 64;
    std::string program = "P0 = A\n";
    for (int n = 1; n <= degree; ++n) program += fmt::format("P{0} = P{1} * A + {0}\n", n, n - 1);
    return 2 * degree * std::pow(side_, 2) / seconds(fmt::format("{}P{}", program, degree), matrix(side_));
  }

  double factorization_seconds(std::int64_t side) const {
    const tc::Function dominant = tc::compile(fmt::format("B[i, j] = where(i == j, {}, A[i, j])", 2 * side));
    return seconds("cholesky(A)", dominant(matrix(side)));
  }

  double factorization_flops() const { return std::pow(2 * side_, 3) / 3 / factorization_seconds(2 * side_); }

  tc::Device device_;
  std::int64_t side_;  ///< Of a matrix whose product keeps the device busy.
  double peak_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2) throw tc::Error("usage: tensorc_rates [DEVICE]");
  const tc::Device device = tc::Device::parse(argc == 2 ? argv[1] : "cpu");
  const std::map<std::string, double> assumed = tc::internal::assumed_rates(to_string(device));
  const Meter meter(device);
  fmt::print("{:24}{:>12}{:>12}{:>8}\n", "rate, of the device", "measured", "assumed", "ratio");
  for (const auto& [name, measure] : meter.measurements()) {
    const auto found = assumed.find(name);
    if (found == assumed.end()) continue;
    const double measured = measure();
    fmt::print("{:24}{:12.3g}{:12.3g}{:8.2f}\n", name, measured, found->second, measured / found->second);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "tensorc_rates: {}\n", error.what());
  return 1;
}
