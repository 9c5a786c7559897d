#include "tools/tensorc/random.hpp"

#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

/// Number `position` of a SplitMix64 sequence. It needs no state, so any core can fill any part of a tensor.
std::uint64_t random_bits(std::uint64_t start, std::uint64_t position) {
  std::uint64_t bits = start + position * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Makes random bits standard normal, out to four deviations, by interpolating a table of quantiles.
/// `std::normal_distribution` would take several seconds for a GiB.
class Normal {
 public:
  Normal() : quantiles_(intervals + 1) {
    double x = -4;
    for (std::size_t i = 0; i <= intervals; ++i) {
      const double probability = (static_cast<double>(i) + 0.5) / (intervals + 1);
      for (int step = 0; step < 5; ++step) {  // Newton's method, from the quantile before.
        const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
        x -= (std::erfc(-x / std::numbers::sqrt2) / 2 - probability) / density;
      }
      quantiles_[i] = x;
    }
  }

  double operator()(std::uint64_t bits) const {
    const double* low = &quantiles_[bits % intervals];
    const double fraction = static_cast<double>(bits >> 16) * 0x1p-48;
    return low[0] + fraction * (low[1] - low[0]);
  }

 private:
  static constexpr std::size_t intervals = 1 << 14;
  std::vector<double> quantiles_;
};

template <class Stored, class Draw>
Tensor filled(const Descriptor& descriptor, std::string_view seed, const Draw& draw) {
  std::seed_seq seeds(seed.begin(), seed.end());
  const std::uint64_t start = std::mt19937_64(seeds)();
  Tensor tensor = Tensor::empty(descriptor);
  auto* values = static_cast<Stored*>(tensor.data());
  on_all_cores(bytes_of(descriptor) / sizeof(Stored), [&draw, values, start](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) values[i] = static_cast<Stored>(draw(random_bits(start, i)));
  });
  return tensor;
}

}  // namespace

Tensor random_tensor(DType dtype, const Shape& shape, std::string_view seed) {
  if (dtype == DType::f64 || dtype == DType::c128) return filled<double>({dtype, shape}, seed, Normal());
  const Family family = family_of(dtype);
  if (family == Family::real || family == Family::complex) {
    return convert(filled<float>({family == Family::real ? DType::f32 : DType::c64, shape}, seed, Normal()), dtype);
  }
  const int least = family == Family::signed_integer ? -9 : 0;
  const std::uint64_t choices = family == Family::boolean ? 2 : 10 - least;
  const auto digit = [=](std::uint64_t bits) { return least + static_cast<int>((bits >> 32) * choices >> 32); };
  return convert(filled<std::int8_t>({DType::i8, shape}, seed, digit), dtype);
}

}  // namespace tensorc::cli
