#include "compiler/scatter/fixed_point.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr double unbounded = std::numeric_limits<double>::infinity();
/// Where the greatest magnitude is inf, the first word counts the terms of +inf, and those of -inf in steps of this.
constexpr std::int64_t minus_infinity_step = std::int64_t{1} << 32;
/// The ratio of the greatest term to the least that a common unit holds, in bits: at least that of millions of normally
/// distributed ones, and no more than keeps the least a normal number while it is converted.
constexpr int least_common_range = 26;
constexpr int most_common_range = 56;

int significant_bits(DType dtype) {
  return dtype == DType::f32 ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits;
}

int carry_bits(std::int64_t count) { return static_cast<int>(std::bit_width<std::uint64_t>(count - 1)); }

/// What a word holds of each term. The rest is for the sign, for carries, and for a magnitude above its unit.
int word_bits(std::int64_t count) { return 62 - carry_bits(count); }

/// A power of two within a factor of 1.5 of a magnitude, as two factors so that no step leaves the normal range.
class Unit {
 public:
  explicit Unit(const Scalar& magnitude)
      : is_large_(ir::binary(Op::less, ir::constant(1.0, magnitude.dtype()), magnitude)), middling_(magnitude) {
    // Veltkamp's splitting, down to one bit.
    const Scalar moved = ir::binary(Op::mul, magnitude, shift(-1));
    const Scalar spread = with_number(Op::mul, moved, std::ldexp(1.0, significant_bits(moved.dtype()) - 1) + 1);
    middling_ = ir::binary(Op::sub, spread, ir::binary(Op::sub, spread, moved));
  }

  Scalar count_in(const Scalar& value) const {
    return ir::binary(Op::div, ir::binary(Op::mul, value, shift(-1)), middling_);
  }

  Scalar times(const Scalar& count) const {
    return ir::binary(Op::mul, ir::binary(Op::mul, count, middling_), shift(1));
  }

 private:
  Scalar shift(int sign) const {
    const DType dtype = middling_.dtype();
    const int bits = sign * (dtype == DType::f32 ? 64 : 256);
    return ir::select(is_large_, ir::constant(std::ldexp(1.0, bits), dtype),
                      ir::constant(std::ldexp(1.0, -bits), dtype));
  }

  Scalar is_large_;
  Scalar middling_;
};

/// Word number `word` of a term, where its element's greatest magnitude is `peak`.
Scalar word_of(const Scalar& term, const Scalar& peak, const Index& word, int bits) {
  Scalar rest = with_number(Op::mul, Unit(peak).count_in(term), std::ldexp(1.0, bits));
  Scalar chosen = rest;
  for (std::int64_t n = 1; n <= word.bounds().hi; ++n) {
    const Scalar whole = ir::cast(ir::cast(rest, DType::i64), rest.dtype());
    rest = with_number(Op::mul, ir::binary(Op::sub, rest, whole), std::ldexp(1.0, bits));
    chosen = ir::select(ir::at_most(n, word), rest, chosen);
  }
  const Scalar infinities =
      ir::select(with_number(Op::equal, term, -unbounded), ir::constant(minus_infinity_step, DType::i64),
                 ir::cast(with_number(Op::equal, term, unbounded), DType::i64));
  return ir::select(with_number(Op::less, peak, unbounded), ir::cast(chosen, DType::i64), infinities);
}

Scalar value_of_words(const std::vector<Scalar>& words, const Scalar& peak, int bits) {
  const DType dtype = peak.dtype();
  Scalar count = ir::zero(dtype);
  for (auto word = words.rbegin(); word != words.rend(); ++word)
    count = with_number(Op::mul, ir::binary(Op::add, count, ir::cast(*word, dtype)), std::ldexp(1.0, -bits));
  const Scalar rises = with_number(Op::not_equal, with_number(Op::bit_and, words[0], minus_infinity_step - 1), false);
  const Scalar falls = ir::binary(Op::less_equal, ir::constant(minus_infinity_step, DType::i64), words[0]);
  const Scalar infinite = ir::binary(Op::sub, masked(rises, peak), masked(falls, peak));
  return ir::select(with_number(Op::less, peak, unbounded), Unit(peak).times(count),
                    ir::select(ir::unary(Op::isnan, peak), peak, infinite));
}

/// The greatest magnitude of all the terms, if that is finite and at most 2^range times the least but 0. Otherwise 0.
Scalar common_peak(const Entries& entries, int range) {
  const DType dtype = entries.term.dtype();
  const Scalar most = ir::constant(unbounded, dtype);
  const auto widen = [](std::span<const Scalar> a, std::span<const Scalar> b) {
    return std::vector{ir::binary(Op::maximum, a[0], b[0]), ir::binary(Op::minimum, a[1], b[1])};
  };
  const Scalar magnitude = ir::unary(Op::abs, entries.term);
  const Definition extremes = Definition::fold(
      "range of " + entries.name, {}, ir::Combiner::of({ir::zero(dtype), most}, true, widen), entries.domain,
      ir::tuple({magnitude, ir::select(with_number(Op::equal, magnitude, 0.0), most, magnitude)}));
  const Scalar greatest = ir::whole_load(extremes);
  const Scalar is_narrow = ir::binary(Op::less_equal, with_number(Op::mul, greatest, std::ldexp(1.0, -range)),
                                      ir::whole_load(extremes.with_component(1)));
  const Scalar holds = ir::binary(Op::bit_and, is_narrow, ir::binary(Op::less, greatest, most));
  return ir::whole_load(Definition::map("peak of " + entries.name, {}, masked(holds, greatest)));
}

}  // namespace

int fixed_point_words(DType dtype, std::int64_t count, bool tries_common_unit) {
  const int beyond = std::max(carry_bits(count), tries_common_unit ? least_common_range + 1 : 0);
  return static_cast<int>(ir::ceil_div(significant_bits(dtype) + beyond, word_bits(count)));
}

Scalar sum_in_fixed_point(const Entries& entries, bool tries_common_unit) {
  const DType dtype = entries.term.dtype();
  const int count = fixed_point_words(dtype, upper_bound(entries.count()), tries_common_unit);
  const int bits = word_bits(upper_bound(entries.count()));
  const int range = std::min(count * bits - significant_bits(dtype) - 1, most_common_range);
  const Scalar common = tries_common_unit ? common_peak(entries, range) : ir::zero(dtype);
  const Scalar has_own = with_number(Op::equal, common, 0.0);

  ir::Scatter magnitudes = entries.as_scatter();
  magnitudes.term = masked(has_own, ir::unary(Op::abs, entries.term));
  const Definition peaks = magnitudes.defined("peaks of " + entries.name, ir::Collisions::atomic, Op::maximum);

  // With a common unit, all terms read the same unused peak, which is in the nearest cache.
  Entries in_words = entries.with_variable(0, count);
  std::vector<Scalar> destination = in_words.as_scatter().subscripts;
  destination[in_words.axis] = masked(has_own, ir::clamped(in_words.place, entries.places));
  destination.erase(destination.begin());
  const Scalar peak = ir::select(has_own, ir::gather(peaks, destination), common);
  in_words.term = word_of(in_words.term, peak, Index::axis(0, count), bits);
  const Definition sums = in_words.as_scatter().defined(entries.name, ir::Collisions::atomic);

  std::vector<Index> point = ir::axes_of(entries.shape());
  point.insert(point.begin(), 0);
  std::vector<Scalar> words;
  for (int n = 0; n < count; ++n) {
    point.front() = n;
    words.push_back(ir::load(sums, point));
  }
  return value_of_words(words, ir::select(has_own, ir::whole_load(peaks), common), bits);
}

}  // namespace tensorc::compiler
