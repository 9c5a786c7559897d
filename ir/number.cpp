#include "ir/number.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/core.h>

#include "ir/overloaded.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

using Complex = std::complex<double>;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// A binary floating-point format of 16 bits.
struct HalfFormat {
  int fraction_bits;
  int bias;

  int all_ones_exponent() const { return 2 * bias + 1; }
};

HalfFormat half_format(DType dtype) { return dtype == DType::f16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }

std::uint16_t encode(double value, HalfFormat format) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinite = format.all_ones_exponent() << format.fraction_bits;
  if (std::isnan(value)) return sign | infinite | 1 << (format.fraction_bits - 1);
  if (std::abs(value) >= std::ldexp(2.0, format.bias)) return sign | infinite;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  // The significand's leading bit adds one to the exponent field, and so does rounding up into the next binade.
  const auto significand =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  return sign | (((exponent + format.bias - 1) << format.fraction_bits) + significand);
}

double decode(std::uint16_t bits, HalfFormat format) {
  const int leading_bit = 1 << format.fraction_bits;
  const int exponent = (bits & 0x7fff) >> format.fraction_bits;
  const int fraction = bits & (leading_bit - 1);
  double magnitude = fraction == 0 ? infinity : std::numeric_limits<double>::quiet_NaN();
  if (exponent != format.all_ones_exponent()) {
    magnitude = std::ldexp(exponent == 0 ? fraction : fraction + leading_bit,
                           std::max(exponent, 1) - format.bias - format.fraction_bits);
  }
  return bits >= 0x8000 ? -magnitude : magnitude;
}

template <typename Real>
Real real_part(const Number& value) {
  return std::visit(
      Overloaded{[](Complex z) { return static_cast<Real>(z.real()); }, [](auto x) { return static_cast<Real>(x); }},
      value);
}

double round_to_float(const Number& value, DType dtype) {
  if (dtype == DType::f32) return real_part<float>(value);
  const auto real = real_part<double>(value);
  return dtype == DType::f64 ? real : decode(encode(real, half_format(dtype)), half_format(dtype));
}

/// The two's complement bits of `value` as an integer of this type, before they are cut to its width.
std::uint64_t integer_bits(const Number& value, DType dtype) {
  if (!std::holds_alternative<double>(value) && !std::holds_alternative<Complex>(value)) {
    return real_part<std::uint64_t>(value);
  }
  const auto real = real_part<double>(value);
  if (std::isnan(real)) return 0;
  const int value_bits = 8 * size_of(dtype) - (is_signed(dtype) ? 1 : 0);
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - value_bits);
  if (real >= std::ldexp(1.0, value_bits)) return most;
  if (is_unsigned(dtype)) return real <= 0 ? 0 : static_cast<std::uint64_t>(real);
  return real <= -std::ldexp(1.0, value_bits) ? ~most : static_cast<std::int64_t>(real);
}

template <typename Stored>
Stored fetch(const void* address) {
  Stored stored{};
  std::memcpy(&stored, address, sizeof stored);
  return stored;
}

template <typename Stored>
void put(void* address, Stored stored) {
  std::memcpy(address, &stored, sizeof stored);
}

std::string float_text(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  if (value == 0 && std::signbit(value)) return "-0.0";
  return dtype == DType::f64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

}  // namespace

static_assert(std::endian::native == std::endian::little, "integers are cut to their width by copying low bytes");

Number convert(const Number& value, DType dtype) {
  if (dtype == DType::boolean) return as_complex(value) != 0.0;
  if (is_float(dtype)) return round_to_float(value, dtype);
  if (is_complex(dtype)) {
    const DType part = real_type(dtype);
    return Complex(round_to_float(value, part), round_to_float(as_complex(value).imag(), part));
  }
  const int spare = 64 - 8 * size_of(dtype);
  const std::uint64_t topmost = integer_bits(value, dtype) << spare;
  if (is_signed(dtype)) return static_cast<std::int64_t>(topmost) >> spare;
  return topmost >> spare;
}

Number read_element(DType dtype, const void* address) {
  switch (dtype) {
    case DType::boolean: return fetch<std::uint8_t>(address) != 0;
    case DType::f16:
    case DType::bf16: return decode(fetch<std::uint16_t>(address), half_format(dtype));
    case DType::f32: return double{fetch<float>(address)};
    case DType::f64: return fetch<double>(address);
    case DType::c64: return Complex(fetch<std::complex<float>>(address));
    case DType::c128: return fetch<Complex>(address);
    default: {
      std::uint64_t bits = 0;
      std::memcpy(&bits, address, size_of(dtype));
      return convert(bits, dtype);
    }
  }
}

void write_element(DType dtype, void* address, const Number& value) {
  switch (dtype) {
    case DType::boolean: return put<std::uint8_t>(address, as_complex(value) != 0.0 ? 1 : 0);
    case DType::f16:
    case DType::bf16: return put(address, encode(real_part<double>(value), half_format(dtype)));
    case DType::f32: return put(address, real_part<float>(value));
    case DType::f64: return put(address, real_part<double>(value));
    case DType::c64: return put(address, std::complex<float>(as_complex(convert(value, dtype))));
    case DType::c128: return put(address, as_complex(value));
    default: {
      const std::uint64_t bits = integer_bits(value, dtype);
      std::memcpy(address, &bits, size_of(dtype));
    }
  }
}

Complex as_complex(const Number& value) {
  const auto* z = std::get_if<Complex>(&value);
  return z != nullptr ? *z : real_part<double>(value);
}

std::string to_string(const Number& value, DType dtype) {
  return std::visit(Overloaded{[](bool truth) { return std::string(truth ? "True" : "False"); },
                               [&](double real) { return float_text(real, dtype); },
                               [&](Complex z) {
                                 return fmt::format("({}{}{}j)", float_text(z.real(), real_type(dtype)),
                                                    std::signbit(z.imag()) ? '-' : '+',
                                                    float_text(std::abs(z.imag()), real_type(dtype)));
                               },
                               [](auto integer) { return std::to_string(integer); }},
                    value);
}

}  // namespace tensorc::ir
