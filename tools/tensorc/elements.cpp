#include "tools/tensorc/elements.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "tensorc/function.hpp"

namespace tensorc::cli {
namespace {

double from_f16(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

template <class Stored, class Wide = Stored>
Wide load(const Tensor& tensor, std::int64_t position) {
  return static_cast<const Stored*>(tensor.data())[position];
}

}  // namespace

Family family_of(DType dtype) {
  if (dtype == DType::boolean) return Family::boolean;
  if (dtype <= DType::i64) return Family::signed_integer;
  if (dtype <= DType::u64) return Family::unsigned_integer;
  return dtype <= DType::f64 ? Family::real : Family::complex;
}

Number element_at(const Tensor& tensor, std::int64_t position) {
  switch (tensor.dtype()) {
    case DType::boolean: return load<std::uint8_t>(tensor, position) != 0;
    case DType::i8: return load<std::int8_t, std::int64_t>(tensor, position);
    case DType::i16: return load<std::int16_t, std::int64_t>(tensor, position);
    case DType::i32: return load<std::int32_t, std::int64_t>(tensor, position);
    case DType::i64: return load<std::int64_t>(tensor, position);
    case DType::u8: return load<std::uint8_t, std::uint64_t>(tensor, position);
    case DType::u16: return load<std::uint16_t, std::uint64_t>(tensor, position);
    case DType::u32: return load<std::uint32_t, std::uint64_t>(tensor, position);
    case DType::u64: return load<std::uint64_t>(tensor, position);
    case DType::f16: return from_f16(load<std::uint16_t>(tensor, position));
    case DType::bf16: return double{std::bit_cast<float>(load<std::uint16_t, std::uint32_t>(tensor, position) << 16)};
    case DType::f32: return load<float, double>(tensor, position);
    case DType::f64: return load<double>(tensor, position);
    case DType::c64: return load<std::complex<float>, std::complex<double>>(tensor, position);
    case DType::c128: break;
  }
  return load<std::complex<double>>(tensor, position);
}

Descriptor column_major(DType dtype, const Shape& shape) {
  const Descriptor transpose(dtype, Shape(shape.rbegin(), shape.rend()));
  return {dtype, shape, Strides(transpose.strides().rbegin(), transpose.strides().rend())};
}

std::size_t bytes_of(const Descriptor& descriptor) {
  return static_cast<std::size_t>(descriptor.size()) * size_of(descriptor.dtype());
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  constexpr std::int64_t worth_compiling = 10'000;
  const Function astype = compile(fmt::format("astype(x, {})", name_of(dtype)));
  return tensor.size() < worth_compiling ? astype.interpret({tensor}).front() : astype(tensor);
}

}  // namespace tensorc::cli
