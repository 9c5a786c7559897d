#include "compiler/emit/wgsl_prelude.hpp"

#include <algorithm>
#include <array>

#include "ir/fail.hpp"

namespace tensorc::compiler {
namespace {

struct WgslHelper {
  std::string_view name;
  std::string_view text;
  std::array<std::string_view, 3> needs{};
  std::string_view setup{};
};

// A constant may not be inf or NaN, and a driver's compiler may assume that no value is. It cannot know that grid.z is
// 1, and does not reason about bits, so both reach the hardware.
constexpr auto wgsl_helpers = std::to_array<WgslHelper>({
    {"infinity", "var<private> infinity: f32;\n", {}, "  infinity = bitcast<f32>(0x7f800000u * grid.z);\n"},
    {"nan", "var<private> nan: f32;\n", {}, "  nan = bitcast<f32>(0x7fc00000u * grid.z);\n"},
    {"is_nan", "fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }\n"},

    // Arithmetic on constants alone would be an error where it overflows.
    {"late_f32", "fn late_f32(x: f32) -> f32 { return x; }\n"},
    {"late_i32", "fn late_i32(x: i32) -> i32 { return x; }\n"},
    {"late_u32", "fn late_u32(x: u32) -> u32 { return x; }\n"},

    {"to_i32",
     "fn to_i32(x: f32) -> i32 { return select(select(i32(x), 2147483647, x >= 0x1p31f), 0, is_nan(x)); }\n",
     {"is_nan"}},
    {"to_u32",
     "fn to_u32(x: f32) -> u32 { return select(select(u32(max(x, 0f)), 0xffffffffu, x >= 0x1p32f), 0u, is_nan(x)); }\n",
     {"is_nan"}},
    {"to_f16", R"(fn to_f16(x: array<f32, 8>) -> array<f16, 8> {
  return array(f16(x[0]), f16(x[1]), f16(x[2]), f16(x[3]), f16(x[4]), f16(x[5]), f16(x[6]), f16(x[7]));
}
)"},
    {"minimum",
     "fn minimum(a: f32, b: f32) -> f32 { return select(min(a, b), a + b, is_nan(a) | is_nan(b)); }\n",
     {"is_nan"}},
    {"maximum",
     "fn maximum(a: f32, b: f32) -> f32 { return select(max(a, b), a + b, is_nan(a) | is_nan(b)); }\n",
     {"is_nan"}},
    {"mul_high", R"(fn mul_high(a: u32, b: u32) -> u32 {
  let low = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let middle = (a & 0xffffu) * (b >> 16u) + (low & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (low >> 16u) + (middle >> 16u);
}
)"},
    {"copysign", R"(fn copysign(a: f32, b: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(a) & 0x7fffffffu) | (bitcast<u32>(b) & 0x80000000u));
}
)"},
    // Long division, in which each step is exact. WGSL's own % rounds its quotient.
    {"fmod",
     R"(fn fmod(a: f32, b: f32) -> f32 {
  if (is_nan(a) || is_nan(b) || abs(a) == infinity || abs(b) < 0x1p-126f) { return a * nan; }
  var rest = abs(a);
  while (rest >= abs(b)) {
    let multiple = bitcast<f32>((bitcast<u32>(rest) & 0x7f800000u) | (bitcast<u32>(b) & 0x7fffffu));
    rest -= select(multiple, 0.5f * multiple, multiple > rest);
  }
  return bitcast<f32>(bitcast<u32>(rest) | (bitcast<u32>(a) & 0x80000000u));
}
)",
     {"is_nan", "infinity", "nan"}},
    // Near 0 these are Taylor series, of exp, of 2 atanh(x / (2 + x)) and of erf.
    {"expm1", R"(fn expm1(x: f32) -> f32 {
  var series = 1f;
  for (var n = 9f; n > 1f; n -= 1f) { series = fma(series, x * (1f / n), 1f); }
  return select(exp(x) - 1f, x * series, abs(x) < 0.5f);
}
)"},
    {"log1p", R"(fn log1p(x: f32) -> f32 {
  let s = x / (2f + x);
  var series = 0f;
  for (var n = 15f; n > 0f; n -= 2f) { series = fma(series, s * s, 2f / n); }
  return select(log(1f + x), s * series, abs(x) < 0.5f);
}
)"},
    // Far from 0 it is formula 7.1.26 of Abramowitz and Stegun.
    {"erf",
     R"(fn erf(x: f32) -> f32 {
  var series = 0f;
  for (var n = 10f; n >= 0f; n -= 1f) { series = fma(series, -x * x * (1f / (n + 1f)), 1f / (2f * n + 1f)); }
  let t = 1f / fma(0.3275911f, abs(x), 1f);
  let tail = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  return select(copysign(1f - tail * exp(-x * x), x), 1.1283791671f * x * series, abs(x) < 1f);
}
)",
     {"copysign"}},
    // WGSL bounds only the absolute error of its own log and tanh, and its pow takes only a positive base.
    {"logarithm",
     "fn logarithm(x: f32) -> f32 { return select(log(x), log1p(x - 1f), abs(x - 1f) < 0.5f); }\n",
     {"log1p"}},
    {"hyperbolic_tangent",
     R"(fn hyperbolic_tangent(x: f32) -> f32 {
  let t = expm1(2f * minimum(abs(x), 10f));
  return copysign(t / (t + 2f), x);
}
)",
     {"expm1", "minimum", "copysign"}},
    // Its own atan2 may be off by 4096 ulp. This is the Taylor series, about an axis or a diagonal.
    {"angle",
     R"(fn angle(y: f32, x: f32) -> f32 {
  let shorter = min(abs(x), abs(y));
  let longer = max(abs(x), abs(y));
  let ratio = select(shorter / longer, select(1f, 0f, longer == 0f), shorter == longer);
  let t = select(ratio, (ratio - 1f) / (ratio + 1f), ratio > 0.5f);
  var series = 0f;
  for (var n = 21f; n > 0f; n -= 2f) { series = fma(series, -t * t, 1f / n); }
  var turn = fma(t, series, select(0f, 0.7853981634f, ratio > 0.5f));
  turn = select(turn, 1.5707963268f - turn, abs(x) < abs(y));
  turn = select(turn, 3.1415926536f - turn, bitcast<i32>(x) < 0);
  return select(copysign(turn, y), x + y, is_nan(x) | is_nan(y));
}
)",
     {"copysign", "is_nan"}},
    {"hypot",
     R"(fn hypot(x: f32, y: f32) -> f32 {
  let longer = max(abs(x), abs(y));
  let scale = select(select(1f, 0x1p80f, longer < 0x1p-60f), 0x1p-80f, longer > 0x1p60f);
  let sides = vec2(x, y) * scale;
  return select(sqrt(dot(sides, sides)) / scale, infinity, abs(x) == infinity || abs(y) == infinity);
}
)",
     {"infinity"}},
    {"power",
     R"(fn power(x: f32, y: f32) -> f32 {
  let is_whole = floor(y) == y;
  if (x == 1f || y == 0f) { return 1f; }
  if (x < 0f && !is_whole && x != -infinity) { return nan; }
  let whole = select(0f, trunc(y), abs(y) <= 128f);
  var product = 1f;
  var square = abs(x);
  for (var n = u32(abs(whole)); n > 0u; n >>= 1u) {
    product *= select(1f, square, (n & 1u) == 1u);
    square *= square;
  }
  let rest = select(exp2((y - whole) * log2(abs(x))), 1f, y == whole || x == -1f);
  let magnitude = select(rest * product, rest / product, y < 0f);
  return select(magnitude, copysign(magnitude, x), is_whole && floor(0.5f * y) != 0.5f * y);
}
)",
     {"copysign", "infinity", "nan"}},
});

}  // namespace

std::string WgslPrelude::use(std::string_view name) {
  const auto* const helper = std::ranges::find(wgsl_helpers, name, &WgslHelper::name);
  if (helper == wgsl_helpers.end()) bug("WGSL has no {}", name);
  const auto position = static_cast<std::size_t>(helper - wgsl_helpers.begin());
  if (std::ranges::count(used_, position) == 0) {
    for (const std::string_view needed : helper->needs) {
      if (!needed.empty()) use(needed);
    }
    used_.push_back(position);
  }
  return std::string(name);
}

std::string WgslPrelude::text() const {
  std::string text;
  for (const std::size_t position : used_) text.append(wgsl_helpers[position].text).push_back('\n');
  return text;
}

std::string WgslPrelude::setup() const {
  std::string text;
  for (const std::size_t position : used_) text += wgsl_helpers[position].setup;
  return text;
}

}  // namespace tensorc::compiler
