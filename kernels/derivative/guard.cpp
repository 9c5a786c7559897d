#include "kernels/derivative/guard.hpp"

#include <algorithm>
#include <ranges>

#include "ir/tensor/walk.hpp"

namespace tensorc::kernels::derivative {
namespace {

std::size_t shared_length(std::span<const Guard> guards) {
  std::size_t length = guards.front().size();
  for (const Guard& guard : guards) {
    length = std::min<std::size_t>(length, std::ranges::mismatch(guard, guards.front()).in1 - guard.begin());
  }
  return length;
}

/// Whether two of the guards differ in nothing but the truth of their last condition.
bool has_opposites(std::span<const Guard> guards, std::size_t shared) {
  const auto is_next = [&](const Guard& guard) { return guard.size() == shared + 1; };
  return std::ranges::any_of(guards | std::views::filter(is_next), [&](const Guard& one) {
    return std::ranges::any_of(guards | std::views::filter(is_next),
                               [&](const Guard& other) { return other.back().holds == negation(one.back().holds); });
  });
}

/// Takes a condition apart into others that follow from it, through the tensors of bool that it reads.
class Consequences {
 public:
  std::vector<Scalar> of(const Scalar& condition, bool truth) {
    const std::vector<Scalar>& parts = condition.operands();
    if (steps_left_-- <= 0) return {};
    if (condition.op() == Op::bit_not) return of(parts[0], !truth);
    if (condition.op() == Op::load && only_combines(condition.tensor()))
      return of(ir::substitute(condition.tensor().body(), condition.subscripts()), truth);
    if (condition.op() != Op::bit_and && condition.op() != Op::bit_or) return {truth ? condition : negation(condition)};
    std::vector<Scalar> found = of(parts[0], truth);
    const std::vector<Scalar> others = of(parts[1], truth);
    if ((condition.op() == Op::bit_and) == truth) {
      found.insert(found.end(), others.begin(), others.end());
    } else {
      std::erase_if(found, [&](const Scalar& each) { return std::ranges::find(others, each) == others.end(); });
    }
    return found;
  }

 private:
  static bool only_combines(const Definition& tensor) {
    if (tensor.kind() != Definition::Kind::map) return false;
    const Op op = tensor.body().op();
    return op == Op::load || op == Op::bit_not || op == Op::bit_and || op == Op::bit_or;
  }

  int steps_left_ = 256;  ///< A long chain of masks must not be walked once for each of its links.
};

}  // namespace

Scalar masked(const Scalar& value, std::span<const Condition> guard) {
  Scalar result = value;
  for (const Condition& condition : std::views::reverse(guard)) result = zero_unless(condition.holds, result);
  return result;
}

Scalar truth_of(std::span<const Condition> guard) {
  if (guard.empty()) return ir::constant(true, DType::boolean);
  Scalar truth = guard.back().holds;
  for (const Condition& condition : std::views::reverse(guard.first(guard.size() - 1))) {
    truth = ir::reads_only_inside(truth) ? ir::binary(Op::bit_and, condition.holds, truth)
                                         : zero_unless(condition.holds, truth);
  }
  return truth;
}

Guard either(std::span<const Guard> guards, const Sizes& domain) {
  const std::size_t shared = shared_length(guards);
  Guard result(guards.front().begin(), guards.front().begin() + static_cast<std::ptrdiff_t>(shared));
  const auto adds_nothing = [&](const Guard& guard) { return guard.size() == shared; };
  if (std::ranges::any_of(guards, adds_nothing) || has_opposites(guards, shared)) return result;

  std::vector<Scalar> cases;
  bool hides = true;
  for (const Guard& guard : guards) {
    const std::span<const Condition> rest = std::span(guard).subspan(shared);
    if (const Scalar truth = truth_of(rest); std::ranges::find(cases, truth) == cases.end()) cases.push_back(truth);
    hides = hides && std::ranges::any_of(rest, &Condition::hides);
  }
  // In pairs, so that many cases make a shallow tree.
  for (std::size_t n = 0; n + 1 < cases.size(); n += 2) cases.push_back(ir::binary(Op::bit_or, cases[n], cases[n + 1]));
  if (!ir::cases_where(cases.back(), false, ir::Facts(ir::Zone(domain))).empty())
    result.push_back({cases.back(), hides});
  return result;
}

Guarded sum_of(std::span<const Guarded> terms, const Sizes& domain) {
  if (terms.size() == 1) return terms.front();
  std::vector<Guard> guards;
  for (const Guarded& term : terms) guards.push_back(term.guard);
  const std::size_t shared = shared_length(guards);
  std::vector<Scalar> sums;
  for (const Guarded& term : terms) sums.push_back(masked(term.value, std::span(term.guard).subspan(shared)));
  for (std::size_t n = 0; n + 1 < sums.size(); n += 2) sums.push_back(sums[n] + sums[n + 1]);
  return {sums.back(), either(guards, domain)};
}

Guard conditions_that(const Guard& guard, const std::function<bool(const Condition&)>& passes) {
  Guard kept;
  for (std::size_t n = 0; n < guard.size(); ++n) {
    if (passes(guard[n]) && (kept.size() == n || ir::reads_only_inside(guard[n].holds))) kept.push_back(guard[n]);
  }
  return kept;
}

Guard projected(const Guard& guard, std::uint64_t variables) {
  Guard kept = conditions_that(guard, [&](const Condition& each) { return uses_only(each.holds, variables); });
  for (const Condition& condition : guard) {
    if (!condition.hides || uses_only(condition.holds, variables)) continue;
    for (const Scalar& part : Consequences().of(condition.holds, true)) {
      if (uses_only(part, variables) && ir::reads_only_inside(part) &&
          std::ranges::find(kept, part, &Condition::holds) == kept.end())
        kept.push_back({part});
    }
  }
  return kept;
}

Guard without_repeats(const Guard& guard, const Sizes& domain) {
  Guard kept;
  ir::Facts known{ir::Zone(domain)};
  for (const Condition& condition : guard) {
    if (std::ranges::find(kept, condition) != kept.end() || ir::cases_where(condition.holds, false, known).empty())
      continue;
    kept.push_back(condition);
    if (const std::vector<ir::Facts> cases = ir::cases_where(condition.holds, true, known); cases.size() == 1)
      known = cases.front();
  }
  return kept;
}

}  // namespace tensorc::kernels::derivative
