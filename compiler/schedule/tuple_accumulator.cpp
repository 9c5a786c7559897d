#include "compiler/schedule/tuple_accumulator.hpp"

#include <algorithm>

#include "compiler/schedule/lanes.hpp"

namespace tensorc::compiler {

TupleAccumulator::TupleAccumulator(ir::loop::Builder& builder, const ir::Combiner& combiner, int lanes,
                                   bool compensated, Strip* strip)
    : builder_(&builder),
      monoid_(Monoid::of(builder, combiner)),
      shortcut_(combiner.shortcut),
      identity_(evaluate_combined(builder, combiner.identity, {}, {})),
      lanes_(lanes),
      updates_(combiner.combined),
      errors_(combiner.size()) {
  for (int n = 0; n < combiner.size(); ++n) {
    totals_.emplace_back(builder, identity_[n], lanes, strip);
    const ir::Scalar& next = combiner.combined[n];
    const bool is_sum = next.op() == ir::Op::add && next.operand(0) == combiner.parameter(n);
    if (!compensated || !is_sum || !ir::is_inexact(next.dtype())) continue;
    updates_[n] = next.operand(1);
    errors_[n].emplace(builder, constant_element(builder, false, next.dtype()), lanes, strip);
  }
}

Carried TupleAccumulator::result() const {
  Carried total;
  for (const Register& component : totals_) total.push_back(component.read());
  return total;
}

// All components get the same lanes.
Carried TupleAccumulator::counted(const Carried& term, Ref mask) const {
  const Carried chosen = select(mask, term, identity_);
  int lanes = 1;
  for (const Element& component : chosen)
    lanes = std::max({lanes, component.real.lanes(), component.imag ? component.imag.lanes() : 1});
  return map_parts(chosen, [&](Ref part) { return broadcast(part, lanes); });
}

Carried TupleAccumulator::in_tree(std::span<const Carried> terms, std::span<const Ref> masks) const {
  if (terms.size() == 1) return counted(terms.front(), masks.front());
  const std::size_t half = terms.size() / 2;
  const Carried earlier = in_tree(terms.first(half), masks.first(half));
  return monoid_.combine(earlier, in_tree(terms.subspan(half), masks.subspan(half)));
}

Carried TupleAccumulator::across_lanes(const Carried& terms, int lanes) const {
  // Fewer lanes take too few steps to pay for the test.
  constexpr int fewest_for_shortcut = 8;
  if (!shortcut_ || lanes < fewest_for_shortcut) return scan_lanes(monoid_, terms, lanes);
  Monoid cheaper = monoid_;
  cheaper.combine = [&](const Carried& a, const Carried& b) {
    return evaluate_combined(*builder_, shortcut_->combined, a, b);
  };
  Carried totals = scan_lanes(cheaper, terms, lanes);
  std::vector<Register> chosen;
  for (const Element& component : totals) chosen.emplace_back(*builder_, component, lanes);
  const Ref holds = evaluate_combined(*builder_, {shortcut_->holds}, totals, {}).front().real;
  builder_->branch(any(~holds), [&] {
    const Carried exact = scan_lanes(monoid_, terms, lanes);
    for (std::size_t n = 0; n < exact.size(); ++n) chosen[n].assign(exact[n]);
  });
  std::ranges::transform(chosen, totals.begin(), &Register::read);
  return totals;
}

void TupleAccumulator::add(std::span<const Carried> terms, std::span<const Ref> masks, int lanes) {
  Carried later = map_parts(in_tree(terms, masks), [&](Ref part) { return broadcast(part, std::max(lanes, lanes_)); });
  if (lanes > lanes_) later = combine_lanes(monoid_, later);
  const Carried before = result();
  const Carried updates = evaluate_combined(*builder_, updates_, before, later);
  for (std::size_t n = 0; n < totals_.size(); ++n) {
    if (const std::optional<Register>& error = errors_[n]) {
      add_compensated(totals_[n], *error, before[n], updates[n]);
    } else {
      totals_[n].assign(updates[n]);
    }
  }
}

std::vector<Carried> TupleAccumulator::advance(std::span<const Carried> terms, std::span<const Ref> masks, int lanes,
                                               Team& team) {
  Carried total = result();
  std::vector<Carried> prefixes;
  for (std::size_t n = 0; n < terms.size(); ++n) {
    const Team::Prefixes step = team.scan(monoid_, across_lanes(counted(terms[n], masks[n]), lanes), lanes);
    prefixes.push_back(monoid_.combine(total, step.own));
    total = monoid_.combine(total, step.last);
  }
  for (std::size_t n = 0; n < totals_.size(); ++n) totals_[n].assign(total[n]);
  return prefixes;
}

}  // namespace tensorc::compiler
