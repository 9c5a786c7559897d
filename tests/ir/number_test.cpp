#include "ir/number.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "ir/tensor/op.hpp"

namespace tensorc::ir {
namespace {

using Complex = std::complex<double>;
using Signed = std::int64_t;
using Unsigned = std::uint64_t;
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Signed least = std::numeric_limits<Signed>::min();

double decoded(DType dtype, std::uint16_t bits) { return std::get<double>(read_element(dtype, &bits)); }

std::uint16_t encoded(DType dtype, double value) {
  std::uint16_t bits = 0;
  write_element(dtype, &bits, value);
  return bits;
}

/// What NumPy gives before it wraps.
double unwrapped(Op op, double a, double b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::floor_div: return b == 0 ? 0 : std::floor(a / b);
    case Op::mod: return b == 0 ? 0 : a - b * std::floor(a / b);
    case Op::minimum: return std::fmin(a, b);
    default: return std::fmax(a, b);
  }
}

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE("every 16-bit float reads back, and halfway to the next rounds to the even one") {
    CHECK(decoded(DType::f16, 0x3c00) == 1);
    CHECK(decoded(DType::f16, 1) == 0x1p-24);
    CHECK(decoded(DType::bf16, 0xc040) == -3);
    for (const DType dtype : {DType::f16, DType::bf16}) {
      int wrong = 0;
      for (std::uint16_t bits = 0; std::isfinite(decoded(dtype, bits + 1)); ++bits) {
        const double value = decoded(dtype, bits);
        const double halfway = (value + decoded(dtype, bits + 1)) / 2;
        const bool is_right = encoded(dtype, value) == bits && encoded(dtype, -value) == (bits | 0x8000U) &&
                              encoded(dtype, halfway) == bits + bits % 2 &&
                              encoded(dtype, std::nextafter(halfway, 0)) == bits &&
                              encoded(dtype, std::nextafter(halfway, inf)) == bits + 1;
        wrong += is_right ? 0 : 1;
      }
      CHECK_MESSAGE(wrong == 0, name_of(dtype));
    }
  }

  TEST_CASE("conversions wrap, saturate and round") {
    struct Case {
      Number value;
      DType dtype;
      std::string expected;
    };
    const std::vector<Case> cases{
        {Signed{200}, DType::i8, "-56"},
        {Signed{-1}, DType::u64, "18446744073709551615"},
        {Unsigned{256}, DType::boolean, "True"},
        {-2.9, DType::i32, "-2"},
        {300.0, DType::i8, "127"},
        {-0.5, DType::u8, "0"},
        {nan, DType::i64, "0"},
        {nan, DType::boolean, "True"},
        {0x1p63, DType::i64, "9223372036854775807"},
        {-inf, DType::i64, "-9223372036854775808"},
        {0x1p63, DType::u64, "9223372036854775808"},
        {65519.0, DType::f16, "65504"},
        {65520.0, DType::f16, "inf"},
        {1e-30, DType::f16, "0"},
        {nan, DType::bf16, "nan"},
        {Signed{257}, DType::bf16, "256"},
        {Signed{16777217}, DType::f32, "16777216"},
        {0.1, DType::f32, "0.1"},
        {-0.0, DType::f16, "-0.0"},
        {Complex(1.5, 2), DType::i8, "1"},
        {Complex(0, 2), DType::boolean, "True"},
        {true, DType::c64, "(1+0j)"},
    };
    for (const Case& c : cases) CHECK(to_string(convert(c.value, c.dtype), c.dtype) == c.expected);
  }

  TEST_CASE("arithmetic on every pair of bytes is NumPy's") {
    for (const DType dtype : {DType::i8, DType::u8}) {
      for (const Op op : {Op::add, Op::sub, Op::mul, Op::floor_div, Op::mod, Op::minimum, Op::maximum}) {
        int wrong = 0;
        for (Signed pair = 0; pair < 0x10000; ++pair) {
          const std::array operands{convert(pair / 256, dtype), convert(pair, dtype)};
          const double expected = unwrapped(op, as_complex(operands[0]).real(), as_complex(operands[1]).real());
          wrong += evaluate(op, dtype, operands) == convert(static_cast<Signed>(expected), dtype) ? 0 : 1;
        }
        CHECK_MESSAGE(wrong == 0, name_of(op), " of ", name_of(dtype));
      }
    }
  }

  TEST_CASE("ops keep their contracts at the edges") {
    struct Case {
      Op op;
      DType dtype;
      std::vector<Number> operands;
      std::string expected;
    };
    const std::vector<Case> cases{
        {Op::floor_div, DType::i64, {least, Signed{-1}}, "-9223372036854775808"},
        {Op::mod, DType::i64, {least, Signed{-1}}, "0"},
        {Op::abs, DType::i8, {Signed{-128}}, "-128"},
        {Op::pow, DType::i32, {Signed{2}, Signed{-1}}, "0"},
        {Op::pow, DType::i32, {Signed{-1}, Signed{-3}}, "-1"},
        {Op::pow, DType::u8, {Unsigned{3}, Unsigned{6}}, "217"},
        {Op::bit_not, DType::boolean, {true}, "False"},
        {Op::less, DType::u64, {Unsigned{1}, ~Unsigned{0}}, "True"},
        {Op::floor_div, DType::f64, {1.0, 0.1}, "9"},
        {Op::mod, DType::f64, {-1.0, 3.0}, "2"},
        {Op::mod, DType::f64, {6.0, -3.0}, "-0.0"},
        {Op::mod, DType::f64, {1.0, 0.0}, "nan"},
        {Op::sign, DType::f32, {nan}, "nan"},
        {Op::minimum, DType::f32, {1.0, nan}, "nan"},
        {Op::maximum, DType::f32, {nan, 1.0}, "nan"},
        {Op::not_equal, DType::f32, {nan, nan}, "True"},
        {Op::pow, DType::f64, {nan, 0.0}, "1"},
        {Op::abs, DType::c128, {Complex(3, -4)}, "5"},
        {Op::sign, DType::c128, {Complex(0, -2)}, "(0-1j)"},
        {Op::maximum, DType::c128, {Complex(1, 2), Complex(1, 3)}, "(1+3j)"},
    };
    for (const Case& c : cases) {
      CHECK_MESSAGE(to_string(evaluate(c.op, c.dtype, c.operands), result_type(c.op, c.dtype)) == c.expected,
                    name_of(c.op));
    }
  }

  TEST_CASE("a reduction's identity changes nothing") {
    for (int n = 0; n <= static_cast<int>(DType::c128); ++n) {
      const auto dtype = static_cast<DType>(n);
      for (const Op op : {Op::add, Op::mul, Op::minimum, Op::maximum}) {
        if (!accepts(op, dtype)) continue;
        for (const double x : {-1e4, 0.0, 1.0, 1e4}) {
          CHECK(evaluate(op, dtype, std::array{identity_of(op, dtype), convert(x, dtype)}) == convert(x, dtype));
        }
      }
    }
  }
}

}  // namespace tensorc::ir
