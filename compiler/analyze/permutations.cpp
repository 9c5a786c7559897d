#include "compiler/analyze/permutations.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace tensorc::compiler {
namespace {

/// Room for all orders of six axes, twice.
constexpr std::size_t most_elements = 1440;

Symmetry composed(const Symmetry& a, const Symmetry& b) {
  Symmetry both{{}, a.negates != b.negates, a.conjugates != b.conjugates};
  for (const int axis : b.order) both.order.push_back(a.order[axis]);
  return both;
}

bool fixes(const Symmetry& symmetry, std::span<const int> axes) {
  return std::ranges::all_of(axes, [&](int axis) { return symmetry.order[axis] == axis; });
}

}  // namespace

int Symmetry::moved_axes() const {
  int count = 0;
  for (int axis = 0; axis < std::ssize(order); ++axis) count += order[axis] != axis ? 1 : 0;
  return count;
}

bool Interchangeable::moves_other_axes() const {
  return std::ranges::any_of(swaps, [](const Symmetry& swap) { return swap.moved_axes() > 2; });
}

SymmetryGroup::SymmetryGroup(int rank) : elements_{{axes_from(0, rank)}} {}

bool SymmetryGroup::has(std::span<const int> order) const {
  return std::ranges::any_of(elements_, [&](const Symmetry& each) { return std::ranges::equal(each.order, order); });
}

int SymmetryGroup::orbit_of(int axis) const {
  int first = axis;
  for (const Symmetry& each : elements_) first = std::min(first, each.order[axis]);
  return first;
}

void SymmetryGroup::add(const Symmetry& symmetry) {
  if (has(symmetry.order)) return;
  std::vector<Symmetry> generators = generators_;
  generators.push_back(symmetry);
  std::vector<Symmetry> all = elements_;
  std::set<std::vector<int>> seen;
  for (const Symmetry& each : all) seen.insert(each.order);
  for (std::size_t n = 0; n < all.size(); ++n) {
    for (const Symmetry& generator : generators) {
      Symmetry next = composed(all[n], generator);
      if (seen.insert(next.order).second) all.push_back(std::move(next));
    }
    if (all.size() > most_elements) return;
  }
  generators_ = std::move(generators);
  elements_ = std::move(all);
}

SymmetryGroup SymmetryGroup::fixing(std::span<const int> axes) const {
  SymmetryGroup part(static_cast<int>(elements_[0].order.size()));
  for (const Symmetry& each : elements_) {
    if (fixes(each, axes)) part.add(each);
  }
  return part;
}

SymmetryGroup SymmetryGroup::without_conjugation() const {
  SymmetryGroup part(static_cast<int>(elements_[0].order.size()));
  for (const Symmetry& each : elements_) {
    if (!each.conjugates) part.add(each);
  }
  return part;
}

std::optional<Mirror> SymmetryGroup::mirror(int row, int column) const {
  const std::optional<Symmetry> swap = swap_extending({{row}, {}}, column);
  if (!swap || swap->moved_axes() != 2) return std::nullopt;
  return Mirror{row, column, swap->conjugates, swap->negates};
}

std::optional<Symmetry> SymmetryGroup::swap_extending(const Interchangeable& set, int axis) const {
  if (std::ranges::any_of(set.swaps, [&](const Symmetry& swap) { return swap.order[axis] != axis; }))
    return std::nullopt;
  const int last = set.axes.back();
  std::optional<Symmetry> best;
  for (const Symmetry& each : elements_) {
    const bool suits = each.order[last] == axis && each.order[axis] == last &&
                       fixes(each, std::span(set.axes).first(set.axes.size() - 1));
    if (suits && (!best || each.moved_axes() < best->moved_axes())) best = each;
  }
  return best;
}

std::optional<Interchangeable> SymmetryGroup::largest_among(std::span<const int> axes) const {
  for (const bool may_move_others : {false, true}) {
    Interchangeable best;
    for (std::size_t first = 0; first < axes.size(); ++first) {
      Interchangeable set{{axes[first]}, {}};
      for (const int axis : axes.subspan(first + 1)) {
        const std::optional<Symmetry> swap = swap_extending(set, axis);
        if (!swap || (swap->moved_axes() > 2 && !may_move_others)) continue;
        set.axes.push_back(axis);
        set.swaps.push_back(*swap);
      }
      if (set.axes.size() > best.axes.size()) best = std::move(set);
    }
    if (!best.swaps.empty()) return best;
  }
  return std::nullopt;
}

std::vector<Interchangeable> SymmetryGroup::sets_among(std::span<const std::vector<int>> kinds) const {
  std::vector<Interchangeable> sets;
  const auto merit = [](const Interchangeable& set) { return std::pair(!set.moves_other_axes(), set.axes.size()); };
  for (SymmetryGroup rest = *this; !rest.is_trivial(); rest = rest.fixing(sets.back().axes)) {
    std::optional<Interchangeable> best;
    for (const std::vector<int>& kind : kinds) {
      std::optional<Interchangeable> set = rest.largest_among(kind);
      if (set && (!best || merit(*set) > merit(*best))) best = std::move(set);
    }
    if (!best) break;
    sets.push_back(*best);
  }
  return sets;
}

std::vector<int> axes_from(int first, int end) {
  std::vector<int> axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace tensorc::compiler
