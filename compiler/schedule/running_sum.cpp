#include "compiler/schedule/running_sum.hpp"

#include <array>
#include <limits>

#include "compiler/schedule/lanes.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;

Element plus(const Element& a, const Element& b) { return apply(Op::add, a, b); }
Element minus(const Element& a, const Element& b) { return apply(Op::sub, a, b); }
Ref magnitude(Ref x) { return apply(ir::loop::Opcode::abs, x); }

/// Exactly what `sum` lacks of a + b (Knuth's TwoSum), or 0 once it is inf or NaN.
Element rounding_error(const Element& a, const Element& b, const Element& sum) {
  const Element from_b = minus(sum, a);
  return plus(minus(a, minus(sum, from_b)), minus(b, from_b)).map([](Ref part) {
    return select(magnitude(part) < part.like(std::numeric_limits<double>::infinity()), part, part.like(0.0));
  });
}

}  // namespace

RunningSum::RunningSum(ir::loop::Builder& builder, DType dtype, int rows, Strip* strip)
    : zero_(constant_element(builder, false, ir::compute_type(dtype))), total_(builder, zero_, rows, strip) {
  if (ir::is_inexact(dtype)) error_.emplace(builder, zero_, rows, strip);
}

std::vector<Element> RunningSum::advance(std::span<const Element> terms, std::span<const Ref> masks, int lanes,
                                         Team& team) {
  const Element total = total_.read();
  std::optional<Element> gain = error_ ? std::optional(error_->read()) : std::nullopt;
  const auto after_gain = [&](const Element& sums) { return gain ? plus(*gain, sums) : sums; };
  const Monoid sum = Monoid::of(Op::add);
  std::vector<Element> results;
  for (std::size_t n = 0; n < terms.size(); ++n) {
    const Element own = select(masks[n], widened(terms[n]), zero_);
    const Team::Prefixes sums = team.scan(sum, scan_lanes(sum, {own}, lanes), lanes);
    results.push_back(plus(total, after_gain(sums.own.front())));
    gain = after_gain(sums.last.front());
  }
  const Element next = plus(total, gain.value_or(zero_));
  total_.assign(next);
  if (error_) error_->assign(rounding_error(total, gain.value_or(zero_), next));
  return results;
}

Element held_short_of(const Element& sum, const Element& end) {
  constexpr double roundings = 16;
  return join_parts(std::array{sum, end}, [](std::span<const Ref> parts) {
    const Ref own = parts[0];
    const Ref limit = parts[1];
    const double epsilon =
        own.element() == DType::f32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
    const Ref is_close = magnitude(own - limit) <= magnitude(limit) * limit.like(roundings * epsilon);
    return select(is_close & (magnitude(limit) < magnitude(own)), limit, own);
  });
}

}  // namespace tensorc::compiler
