#include "compiler/analyze/ranges.hpp"

#include <algorithm>
#include <array>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Facts;
using ir::Op;
using ir::Scalar;
using ir::Wide;
using kernels::WideRange;

/// What lies deeper than this is taken to be any value of its type.
constexpr int max_depth = 64;

/// Holds every type's range.
constexpr Wide huge = Wide{1} << 64;
constexpr WideRange anything{-huge, huge};

WideRange hull(WideRange a, WideRange b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

/// The range of a function that is monotonic in each argument.
template <typename Function>
WideRange over_corners(WideRange a, WideRange b, const Function& f) {
  const auto [lo, hi] = std::ranges::minmax(std::array{f(a.lo, b.lo), f(a.lo, b.hi), f(a.hi, b.lo), f(a.hi, b.hi)});
  return {lo, hi};
}

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

WideRange absolute(WideRange a) { return {std::max({a.lo, -a.hi, Wide{0}}), std::max(-a.lo, a.hi)}; }

WideRange product(WideRange a, WideRange b) {
  if (absolute(a).hi > huge / std::max<Wide>(absolute(b).hi, 1)) return anything;
  return over_corners(a, b, std::multiplies());
}

WideRange power(WideRange base, WideRange exponent) {
  constexpr int bits = 64;
  if (exponent.lo < 0 || exponent.hi > bits) return anything;
  if (exponent.lo == exponent.hi && exponent.lo % 2 == 0) base = absolute(base);
  WideRange last{1, 1};
  for (Wide n = 0; n < exponent.lo; ++n) last = product(last, base);
  WideRange all = last;
  for (Wide n = exponent.lo; n < exponent.hi; ++n) {
    last = product(last, base);
    all = hull(all, last);
  }
  return all;
}

/// The least number of all ones that is not below `a`.
Wide filled_with_ones(Wide a) {
  Wide ones = 0;
  while (ones < a) ones = 2 * ones + 1;
  return ones;
}

/// The true values of an op, before they wrap.
WideRange binary_range(Op op, WideRange a, WideRange b) {
  switch (op) {
    case Op::add: return {a.lo + b.lo, a.hi + b.hi};
    case Op::sub: return {a.lo - b.hi, a.hi - b.lo};
    case Op::mul: return product(a, b);
    case Op::pow: return power(a, b);
    case Op::minimum: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Op::maximum: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    case Op::floor_div:
      if (b.lo > 0) return over_corners(a, b, floor_quotient);
      return b.lo == 0 ? hull(a, {0, 0}) : WideRange{-absolute(a).hi, absolute(a).hi};
    case Op::mod: {
      const WideRange residues = hull({0, 0}, {b.lo + (b.lo < 0 ? 1 : 0), b.hi - (b.hi > 0 ? 1 : 0)});
      return {residues.lo, a.lo >= 0 && b.lo >= 0 ? std::min(a.hi, residues.hi) : residues.hi};
    }
    case Op::bit_and:
      if (a.lo < 0 && b.lo < 0) return anything;
      return {0, std::min(a.lo < 0 ? huge : a.hi, b.lo < 0 ? huge : b.hi)};
    case Op::bit_or: return a.lo < 0 || b.lo < 0 ? anything : WideRange{std::max(a.lo, b.lo), a.hi + b.hi};
    case Op::bit_xor: return a.lo < 0 || b.lo < 0 ? anything : WideRange{0, filled_with_ones(std::max(a.hi, b.hi))};
    case Op::shift_left: return product(a, power({2, 2}, b));
    case Op::shift_right:
      if (b.lo < 0 || b.hi > 64) return hull(a, {a.lo < 0 ? -1 : 0, a.hi < 0 ? -1 : 0});
      return over_corners(a, b, [](Wide value, Wide count) { return value >> count; });
    default: return anything;
  }
}

WideRange range_at(const Scalar& scalar, const Facts& facts, const TensorRanges& known, int depth);

WideRange select_range(const Scalar& select, const Facts& facts, const TensorRanges& known, int depth) {
  std::optional<WideRange> found;
  for (const bool truth : {true, false}) {
    const std::vector<Facts> cases = ir::cases_where(select.operand(0), truth, facts);
    if (cases.empty()) continue;
    const Scalar& side = select.operand(truth ? 1 : 2);
    const WideRange range = range_at(side, cases.size() == 1 ? cases.front() : facts, known, depth);
    found = found ? hull(*found, range) : range;
  }
  return found.value_or(anything);
}

WideRange unwrapped_range(const Scalar& scalar, const Facts& facts, const TensorRanges& known, int depth) {
  const auto operand = [&](int n) { return range_at(scalar.operand(n), facts, known, depth); };
  if (const std::optional<Wide> value = kernels::integer_constant(scalar)) return {*value, *value};
  switch (scalar.op()) {
    case Op::index: {
      const ir::Interval bounds = facts.zone().bounds(scalar.index());
      return {lower_bound(bounds.lo), upper_bound(bounds.hi)};
    }
    case Op::load:
    case Op::gather: return known.contains(scalar.tensor()) ? known.at(scalar.tensor()) : anything;
    case Op::select: return select_range(scalar, facts, known, depth);
    case Op::cast: return ir::is_inexact(scalar.operand(0).dtype()) ? anything : operand(0);
    case Op::neg: return binary_range(Op::sub, {0, 0}, operand(0));
    case Op::abs: return absolute(operand(0));
    case Op::sign: return {-1, 1};
    default: return is_binary(scalar.op()) ? binary_range(scalar.op(), operand(0), operand(1)) : anything;
  }
}

WideRange range_at(const Scalar& scalar, const Facts& facts, const TensorRanges& known, int depth) {
  const WideRange of_type = kernels::range_of(scalar.dtype());
  if (depth == max_depth || scalar.dtype() == DType::boolean) return of_type;
  const WideRange range = unwrapped_range(scalar, facts, known, depth + 1);
  return of_type.contains(range) ? range : of_type;
}

}  // namespace

WideRange range_of(const Scalar& scalar, const Facts& facts, const TensorRanges& known) {
  return range_at(scalar, facts, known, 0);
}

WideRange range_of(const ir::Definition& tensor, const TensorRanges& known) {
  if (tensor.calls(ir::Routine::argsort) || tensor.calls(ir::Routine::lu))
    return {0, upper_bound(tensor.shape().back()) - 1};  // Their integers are places.
  if (tensor.is_call() || tensor.carries_tuple() || tensor.is_scatter()) return kernels::range_of(tensor.dtype());
  WideRange range = range_of(tensor.body(), Facts(ir::Zone(tensor.domain())), known);
  if (tensor.kind() == ir::Definition::Kind::map) return range;
  const bool scans = tensor.kind() == ir::Definition::Kind::scan;
  const Size count = scans ? tensor.shape()[tensor.scan_axis()] : ir::element_count(tensor.reduced());
  const WideRange terms{lower_bound(count), upper_bound(count)};
  if (tensor.combiner() == Op::add) {
    range = product(range, {scans ? 1 : terms.lo, terms.hi});
  } else if (tensor.combiner() == Op::mul) {
    const Wide most = absolute(range).hi <= 1 ? 1 : power(absolute(range), terms).hi;
    range = {range.lo < 0 ? -most : 0, most};
  } else if (terms.lo == 0) {
    range = anything;
  }
  const WideRange of_type = kernels::range_of(tensor.dtype());
  return of_type.contains(range) ? range : of_type;
}

WideRange narrowed(WideRange range, const Scalar& scalar, const Scalar& condition, bool truth, const Facts& facts) {
  std::vector<std::pair<Scalar, bool>> known{{condition, truth}};
  while (!known.empty()) {
    const auto [claim, holds] = std::move(known.back());
    known.pop_back();
    const Op op = claim.op();
    if (op == Op::bit_not || op == (holds ? Op::bit_and : Op::bit_or)) {
      for (const Scalar& part : claim.operands()) known.emplace_back(part, holds != (op == Op::bit_not));
    }
    if (op != Op::less && op != Op::less_equal) continue;
    const Scalar& lesser = claim.operand(holds ? 0 : 1);
    const Scalar& greater = claim.operand(holds ? 1 : 0);
    const int gap = (op == Op::less) == holds ? 1 : 0;
    if (lesser == scalar) range.hi = std::min(range.hi, range_of(greater, facts).hi - gap);
    if (greater == scalar) range.lo = std::max(range.lo, range_of(lesser, facts).lo + gap);
  }
  return range;
}

}  // namespace tensorc::compiler
