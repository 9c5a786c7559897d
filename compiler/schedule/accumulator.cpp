#include "compiler/schedule/accumulator.hpp"

#include <limits>

#include "compiler/schedule/lanes.hpp"
#include "compiler/schedule/strip.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Op;

Register::Register(ir::loop::Builder& builder, const Element& initial, int lanes, Strip* strip)
    : builder_(&builder), strip_(strip) {
  for (const Ref part : {initial.real, initial.imag}) {
    if (part) parts_.push_back(strip ? strip->declare(part) : builder.declare(broadcast(part, lanes)));
  }
}

Element Register::read() const {
  const auto part = [&](int n) { return strip_ ? strip_->read(parts_[n]) : builder_->read(parts_[n]); };
  return {part(0), parts_.size() > 1 ? part(1) : Ref{}};
}

void Register::assign(const Element& value) const {
  for (std::size_t n = 0; n < parts_.size(); ++n)
    strip_ ? strip_->assign(parts_[n], value.part(n)) : builder_->assign(parts_[n], value.part(n));
}

void add_compensated(const Register& total, const Register& error, const Element& before, const Element& gain) {
  const Element term = apply(Op::add, gain, error.read());
  const Element after = apply(Op::add, before, term);
  const Element lost = apply(Op::sub, term, apply(Op::sub, after, before));
  total.assign(after);
  // Once the sum is inf or NaN the error means nothing, and would turn inf into NaN.
  error.assign(lost.map([](Ref part) {
    const Ref is_finite = apply(ir::loop::Opcode::abs, part) < part.like(std::numeric_limits<double>::infinity());
    return select(is_finite, part, part.like(0.0));
  }));
}

Accumulator::Accumulator(ir::loop::Builder& builder, Op combiner, DType dtype, int lanes, bool compensated,
                         Strip* strip, bool joins_lanes)
    : combiner_(combiner),
      joined_lanes_(joins_lanes ? lanes : 1),
      identity_(constant_element(builder, ir::identity_of(combiner, dtype), ir::compute_type(dtype))),
      total_(builder, identity_, lanes / joined_lanes_, strip) {
  if (compensated) error_.emplace(builder, identity_, lanes / joined_lanes_, strip);
}

void Accumulator::add(std::span<const Element> terms, std::span<const Ref> masks) {
  std::vector<Element> tree;
  for (std::size_t n = 0; n < terms.size(); ++n) tree.push_back(select(masks[n], widened(terms[n]), identity_));
  for (std::size_t n = 0; n + 1 < tree.size(); n += 2) tree.push_back(apply(combiner_, tree[n], tree[n + 1]));
  if (joins_lanes())
    tree.back() = combine_lanes(combiner_, tree.back().map([&](Ref part) { return broadcast(part, joined_lanes_); }));

  const Element before = total_.read();
  if (!error_) return total_.assign(apply(combiner_, before, tree.back()));
  add_compensated(total_, *error_, before, tree.back());
}

void Accumulator::add_terms(std::span<Accumulator> sums, const ir::Scalar& term, std::span<const Ref> masks,
                            const Evaluate& evaluate) {
  const bool is_plain_sum = sums.front().combiner_ == Op::add && !sums.front().error_;
  const bool fuses = is_plain_sum && term.op() == Op::mul && ir::is_float(term.dtype());
  const std::vector<Element> left = evaluate(fuses ? term.operand(0) : term);
  const std::vector<Element> right = fuses ? evaluate(term.operand(1)) : left;
  const std::size_t each = masks.size() / sums.size();
  for (std::size_t n = 0; n < sums.size(); ++n) {
    const auto own = [&](const auto& all) { return std::span(all).subspan(n * each, each); };
    if (fuses) {
      sums[n].add_products(own(left), own(right), own(masks));
    } else {
      sums[n].add(own(left), own(masks));
    }
  }
}

void Accumulator::add_products(std::span<const Element> left, std::span<const Element> right,
                               std::span<const Ref> masks) {
  Ref sum = total_.read().real;
  for (std::size_t n = 0; n < left.size(); ++n) {
    sum = select(masks[n], mul_add(widened(left[n]).real, widened(right[n]).real, sum), sum);
  }
  total_.assign({sum});
}

}  // namespace tensorc::compiler
