#include "ir/loop/lanes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "ir/fail.hpp"

namespace tensorc::ir::loop {
namespace {

[[noreturn]] void unsupported(Opcode opcode) { bug("{} does not take operands of this type", name_of(opcode)); }

bool on_bools(Opcode opcode, bool a, bool b, bool /*c*/) {
  switch (opcode) {
    case Opcode::bit_not: return !a;
    case Opcode::bit_and: return a && b;
    case Opcode::bit_or: return a || b;
    case Opcode::bit_xor: return a != b;
    default: unsupported(opcode);
  }
}

template <typename T>
T divisor(T a, T b) {
  const bool overflows = std::is_signed_v<T> && a == std::numeric_limits<T>::min() && b == static_cast<T>(-1);
  if (b == 0 || overflows) bug("a kernel divides {} by {}", +a, +b);
  return b;
}

template <typename T>
T shift(T bits) {
  if (std::cmp_less(bits, 0) || std::cmp_greater_equal(bits, 8 * sizeof(T))) bug("a kernel shifts by {} bits", +bits);
  return bits;
}

template <typename T>
T on_integers(Opcode opcode, T a, T b, T /*c*/) {
  __extension__ using Wide = unsigned __int128;
  const auto x = static_cast<std::uint64_t>(+a);  // Unsigned arithmetic wraps.
  const auto y = static_cast<std::uint64_t>(+b);
  switch (opcode) {
    case Opcode::neg: return static_cast<T>(-x);
    case Opcode::bit_not: return static_cast<T>(~x);
    case Opcode::add: return static_cast<T>(x + y);
    case Opcode::sub: return static_cast<T>(x - y);
    case Opcode::mul: return static_cast<T>(x * y);
    case Opcode::div: return static_cast<T>(a / divisor(a, b));
    case Opcode::rem: return static_cast<T>(a % divisor(a, b));
    case Opcode::min: return std::min(a, b);
    case Opcode::max: return std::max(a, b);
    case Opcode::bit_and: return static_cast<T>(x & y);
    case Opcode::bit_or: return static_cast<T>(x | y);
    case Opcode::bit_xor: return static_cast<T>(x ^ y);
    case Opcode::shift_left: return static_cast<T>(x << shift(b));
    case Opcode::shift_right: return static_cast<T>(a >> shift(b));
    case Opcode::mul_high: return static_cast<T>(Wide{x} * y >> (8 * sizeof(T)));
    default: unsupported(opcode);
  }
}

template <typename T>
T on_floats(Opcode opcode, T a, T b, T c) {
  switch (opcode) {
    case Opcode::neg: return -a;
    case Opcode::abs: return std::abs(a);
    case Opcode::floor: return std::floor(a);
    case Opcode::ceil: return std::ceil(a);
    case Opcode::sqrt: return std::sqrt(a);
    case Opcode::exp: return std::exp(a);
    case Opcode::exp2_approximate: return a < std::numeric_limits<T>::min_exponent - 1 ? 0 : std::exp2(a);
    case Opcode::reciprocal_approximate: return 1 / a;
    case Opcode::expm1: return std::expm1(a);
    case Opcode::log: return std::log(a);
    case Opcode::log1p: return std::log1p(a);
    case Opcode::sin: return std::sin(a);
    case Opcode::cos: return std::cos(a);
    case Opcode::tanh_approximate:
    case Opcode::tanh: return std::tanh(a);
    case Opcode::erf: return std::erf(a);
    case Opcode::add: return a + b;
    case Opcode::sub: return a - b;
    case Opcode::mul: return a * b;
    case Opcode::div_approximate:
    case Opcode::div: return a / b;
    case Opcode::rem: return std::fmod(a, b);
    case Opcode::min: return std::isnan(a) || a < b ? a : b;
    case Opcode::max: return std::isnan(a) || a > b ? a : b;
    case Opcode::copysign: return std::copysign(a, b);
    case Opcode::pow: return std::pow(a, b);
    case Opcode::atan2: return std::atan2(a, b);
    case Opcode::hypot: return std::hypot(a, b);
    case Opcode::mul_add: return std::fma(a, b, c);
    default: unsupported(opcode);
  }
}

template <typename T>
Lane on_lanes(Opcode opcode, T (*arithmetic)(Opcode, T, T, T), Lane first, Lane second, Lane third) {
  const T a = from_lane<T>(first);
  const T b = from_lane<T>(second);
  switch (opcode) {
    case Opcode::equal: return to_lane(a == b);
    case Opcode::not_equal: return to_lane(a != b);
    case Opcode::less: return to_lane(a < b);
    case Opcode::less_equal: return to_lane(a <= b);
    default: return to_lane(arithmetic(opcode, a, b, from_lane<T>(third)));
  }
}

template <auto arithmetic>
constexpr LaneFunction lifted =
    [](Opcode opcode, Lane a, Lane b, Lane c) { return on_lanes(opcode, arithmetic, a, b, c); };

}  // namespace

LaneFunction arithmetic_of(DType operand) {
  switch (operand) {
    case DType::boolean: return lifted<on_bools>;
    case DType::i8: return lifted<on_integers<std::int8_t>>;
    case DType::i16: return lifted<on_integers<std::int16_t>>;
    case DType::i32: return lifted<on_integers<std::int32_t>>;
    case DType::i64: return lifted<on_integers<std::int64_t>>;
    case DType::u8: return lifted<on_integers<std::uint8_t>>;
    case DType::u16: return lifted<on_integers<std::uint16_t>>;
    case DType::u32: return lifted<on_integers<std::uint32_t>>;
    case DType::u64: return lifted<on_integers<std::uint64_t>>;
    case DType::f32: return lifted<on_floats<float>>;
    case DType::f64: return lifted<on_floats<double>>;
    default: bug("kernels do no arithmetic in {}", name_of(operand));
  }
}

Lane dot_of_pairs(Lane a, Lane b, Lane sum) {
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
  float total = flushed(from_lane<float>(sum));
  for (const int half : {1, 0}) {
    const auto factor = [&](Lane pair) { return flushed(from_lane<float>(pair >> (16 * half) << 16)); };
    total = flushed(std::fma(factor(a), factor(b), total));
  }
  return to_lane(total);
}

}  // namespace tensorc::ir::loop
