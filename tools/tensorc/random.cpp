#include "tools/tensorc/random.hpp"

#include <random>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

/// Each block has its own generator, so that any core can fill it.
constexpr std::size_t block_size = 1 << 18;

template <class Stored, class Distribution>
Tensor filled(const Descriptor& descriptor, std::string_view seed, const Distribution& distribution) {
  Tensor tensor = Tensor::empty(descriptor);
  const std::span all(static_cast<Stored*>(tensor.data()), bytes_of(descriptor) / sizeof(Stored));
  on_all_cores((all.size() + block_size - 1) / block_size, [&](std::size_t begin, std::size_t end) {
    for (std::size_t block = begin; block < end; ++block) {
      const std::string key = std::string(seed) + ' ' + std::to_string(block);
      std::seed_seq seeds(key.begin(), key.end());
      std::mt19937_64 generator(seeds);
      Distribution draw = distribution;
      const std::span rest = all.subspan(block * block_size);
      for (Stored& value : rest.first(std::min(block_size, rest.size()))) value = static_cast<Stored>(draw(generator));
    }
  });
  return tensor;
}

}  // namespace

Tensor random_tensor(DType dtype, const Shape& shape, std::string_view seed) {
  if (dtype == DType::f64 || dtype == DType::c128) {
    return filled<double>({dtype, shape}, seed, std::normal_distribution<double>());
  }
  const Family family = family_of(dtype);
  if (family == Family::real || family == Family::complex) {
    const DType drawn = family == Family::real ? DType::f32 : DType::c64;
    return convert(filled<float>({drawn, shape}, seed, std::normal_distribution<float>()), dtype);
  }
  const std::uniform_int_distribution digit(family == Family::signed_integer ? -9 : 0,
                                            family == Family::boolean ? 1 : 9);
  return convert(filled<std::int8_t>({DType::i8, shape}, seed, digit), dtype);
}

}  // namespace tensorc::cli
