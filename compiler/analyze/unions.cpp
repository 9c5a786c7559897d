#include "compiler/analyze/unions.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <iterator>
#include <numeric>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/seams.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;
using Zones = std::vector<Zone>;

/// A union is thin if it has no more than this share of the points around it.
constexpr double largest_share = 0.8;
/// Enough to intersect two unions of `most_zones` boxes.
constexpr int most_steps = 1 << 15;
/// A quotient with so few values, as that of (i - j) % n has, is taken case by case.
constexpr std::int64_t most_quotients = 4;

void add_to_union(Zones& zones, Zone zone) {
  if (std::ranges::any_of(zones, [&](const Zone& known) { return known.contains(zone); })) return;
  std::erase_if(zones, [&](const Zone& known) { return zone.contains(known); });
  zones.push_back(std::move(zone));
}

bool is_box(const Zone& zone) {
  Zone box(zone.extents());
  for (int axis = 0; axis < zone.rank(); ++axis) box.restrict(axis, zone.range(axis));
  return zone.contains(box);
}

/// A division of one variable by a constant.
std::optional<Seam> seam_in(const Index& index) {
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom->kind == Index::Atom::Kind::variable) continue;
    if (const int variable = atom->dividend.as_variable(); variable >= 0 && !atom->divisor.is_symbolic())
      return Seam{variable, atom->divisor};
    if (const std::optional<Seam> deeper = seam_in(atom->dividend)) return deeper;
  }
  return std::nullopt;
}

/// One in an inequality that ties variables together.
std::optional<Seam> seam_in(const Scalar& condition) {
  for (const Scalar& node : ir::nodes_of(condition)) {
    if (node.op() != Op::inequality || std::popcount(node.variables()) < 2) continue;
    if (const std::optional<Seam> seam = seam_in(node.index())) return seam;
  }
  return std::nullopt;
}

/// Cuts the variables at the seams of a condition, and rewrites it in the digits.
Digits cut_into_digits(Scalar& condition, const Sizes& extents) {
  Digits digits{extents, std::vector<int>(extents.size()), ir::axes_of(extents), ir::axes_of(extents)};
  std::iota(digits.owners.begin(), digits.owners.end(), 0);
  for (std::optional<Seam> seam; std::ssize(digits.extents) < max_rank && (seam = seam_in(condition));) {
    const auto [slow, inner] = *seam;
    const Size extent = digits.extents[slow];
    if (extent.is_symbolic() && !divides(inner, extent)) break;
    digits.extents[slow] = ir::ceil_div(extent, inner) * inner;
    const std::vector<Index> values = seam->values(digits.extents);
    digits.extents = seam->cut(digits.extents);
    for (Index& variable : digits.variables) variable = variable.substitute(values);
    digits.owners.insert(digits.owners.begin() + slow, int{digits.owners[slow]});
    digits.values.insert(digits.values.begin() + slow + 1, floor_mod(digits.values[slow], inner));
    digits.values[slow] = floor_div(digits.values[slow], inner);
    condition = ir::substitute(condition, values);
    if (divides(inner, extent)) continue;
    const std::vector<Index> axes = ir::axes_of(digits.extents);
    condition = conjoin(condition, disjoin(ir::at_most(axes[slow] + 1, ir::floor_div(extent, inner)),
                                           ir::at_most(axes[slow + 1] + 1, ir::floor_mod(extent, inner))));
  }
  return digits;
}

/// Finds zones, which may overlap, that hold all points at which a condition does.
class CaseFinder {
 public:
  std::optional<Zones> run(const Scalar& condition, const Sizes& extents) && {
    Zones zones = where(condition, Zone(extents));
    return steps_left_ < 0 ? std::nullopt : std::optional(std::move(zones));
  }

 private:
  Zones where(const Scalar& condition, const Zone& zone) {
    if (--steps_left_ < 0 || is_false(condition)) return {};
    if (condition.op() == Op::inequality) return where(condition.index(), zone);
    if (condition.op() != Op::bit_and && condition.op() != Op::bit_or) return {zone};
    const bool needs_both = condition.op() == Op::bit_and;
    const Zones first = where(condition.operand(0), zone);
    Zones found = needs_both ? Zones() : first;
    for (const Zone& start : needs_both ? first : Zones{zone}) add(found, where(condition.operand(1), start));
    return found;
  }

  Zones where(const Index& constraint, Zone zone) {
    for (const Index::Term& term : constraint.terms()) {
      const auto& [kind, id, dividend, divisor, range, digest] = *term.atom;
      if (kind == Index::Atom::Kind::variable || divisor.is_symbolic() || zone.empty()) continue;
      const ir::Interval quotients = zone.bounds(floor_div(dividend, divisor));
      if (quotients.lo.is_symbolic() || quotients.hi.is_symbolic() || quotients.size() > most_quotients) continue;
      Zones found;
      for (Size quotient = quotients.lo; quotient <= quotients.hi; quotient += 1) {
        const Index remainder = dividend - quotient * divisor;
        const Index value = kind == Index::Atom::Kind::quotient ? Index(quotient) : remainder;
        const std::array all{remainder, divisor - 1 - remainder, constraint - Index(term) + value * term.coefficient};
        add(found, where(all_hold(all), zone));
      }
      return found;
    }
    zone.constrain(constraint);
    return zone.empty() ? Zones() : Zones{std::move(zone)};
  }

  void add(Zones& zones, Zones more) {
    for (Zone& zone : more) add_to_union(zones, std::move(zone));
    if (zones.size() > 2 * most_zones) steps_left_ = -1;
  }

  int steps_left_ = most_steps;
};

/// The points of `zone` that are not in `hole`.
Zones without(Zone zone, const Zone& hole) {
  if (intersect(zone, hole).empty()) return {zone};
  Zones rest;
  for (const Index& edge : hole.constraints()) {
    Zone beyond = zone;
    beyond.constrain(-edge - 1);
    if (!beyond.empty()) rest.push_back(std::move(beyond));
    zone.constrain(edge);
  }
  return rest;
}

/// Boxes stay whole before other zones, since a library takes them as they are, and large ones before small ones.
std::optional<Zones> disjoint(const Zones& zones) {
  std::vector<std::pair<std::pair<bool, double>, const Zone*>> order;
  for (const Zone& zone : zones) order.push_back({{is_box(zone), zone.volume()}, &zone});
  std::ranges::stable_sort(order, std::greater(), [](const auto& entry) { return entry.first; });
  Zones pieces;
  for (std::size_t n = 0; n < order.size(); ++n) {
    Zones rest{*order[n].second};
    for (std::size_t earlier = 0; earlier < n; ++earlier) {
      for (Zone& zone : std::exchange(rest, {}))
        std::ranges::move(without(std::move(zone), *order[earlier].second), std::back_inserter(rest));
      if (pieces.size() + rest.size() > most_zones) return std::nullopt;
    }
    std::ranges::move(rest, std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace

double Union::volume_over(VariableSet variables) const {
  std::vector<int> kept;
  for (int digit = 0; digit < std::ssize(digits.owners); ++digit) {
    if ((variables >> digits.owners[digit] & 1U) != 0) kept.push_back(digit);
  }
  Zones projections;
  for (const Zone& zone : zones) add_to_union(projections, projection(zone, kept));
  double points = 0;
  for (const Zone& zone : projections) points += zone.volume();
  return points;
}

bool may_be_union(const Scalar& condition) {
  return std::ranges::any_of(ir::nodes_of(condition), [](const Scalar& node) {
    return node.op() == Op::bit_or || node.op() == Op::bit_not ||
           (node.op() == Op::inequality && !node.index().is_linear());
  });
}

std::optional<Union> thin_union(const Scalar& condition, const Zone& around) {
  if (around.empty() || !may_be_union(condition)) return std::nullopt;
  Scalar in_digits = conjoin(lies_in(around, ir::axes_of(around.extents())), implied_on_indices(condition, true));
  Digits digits = cut_into_digits(in_digits, around.extents());
  const std::optional<Zones> cases = CaseFinder().run(in_digits, digits.extents);
  std::optional<Zones> zones = cases ? disjoint(*cases) : std::nullopt;
  if (!zones) return std::nullopt;
  Union found{std::move(digits), std::move(*zones)};
  return found.volume_over() > largest_share * around.volume() ? std::nullopt : std::optional(std::move(found));
}

bool implies(const Scalar& premise, const Scalar& conclusion, const Sizes& extents) {
  Scalar exceptions = conjoin(implied_on_indices(premise, true), implied_on_indices(conclusion, false));
  const Digits digits = cut_into_digits(exceptions, extents);
  const std::optional<Zones> cases = CaseFinder().run(exceptions, digits.extents);
  return cases && cases->empty();
}

Scalar image_of(const Scalar& condition, const Sizes& extents, std::span<const Index> subscripts, const Sizes& shape) {
  const Zone around = zone_of(condition, extents);
  const std::optional<Union> found = thin_union(condition, around);
  const std::vector<Index> axes = ir::axes_of(shape);
  if (!found) return lies_in(around.image(subscripts, shape), axes);

  // An axis that is just a variable has the same digits.
  const Digits& digits = found->digits;
  Sizes box;
  std::vector<Index> from;
  std::vector<Index> to;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const int variable = subscripts[axis].as_variable();
    if (variable < 0 || !surely(extents[variable] == shape[axis])) {
      box.push_back(shape[axis]);
      from.push_back(subscripts[axis].substitute(digits.variables));
      to.push_back(axes[axis]);
      continue;
    }
    for (int digit = 0; digit < std::ssize(digits.owners); ++digit) {
      if (digits.owners[digit] != variable) continue;
      box.push_back(digits.extents[digit]);
      from.push_back(Index::axis(digit, box.back()));
      to.push_back(digits.values[digit].substitute(variable, axes[axis]));
    }
  }
  Zones images;
  for (const Zone& zone : found->zones) add_to_union(images, zone.image(from, box));
  Scalar any = truth(false);
  for (const Zone& image : images) any = disjoin(any, lies_in(image, to));
  return any;
}

}  // namespace tensorc::compiler
