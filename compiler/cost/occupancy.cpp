#include "compiler/cost/occupancy.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>

#include "compiler/analyze/clauses.hpp"
#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

/// What it takes to start on a block, or on a pair of them, in the simplest operations.
constexpr double operations_per_cell = 2000;

VariableSet cut_axes(const Density& density) {
  VariableSet cut = 0;
  for (std::size_t n = 0; n < density.axes.size(); ++n) cut |= density.axes[n].sections > 1 ? VariableSet{1} << n : 0;
  return cut;
}

/// No section is more than full.
Density capped(Density density) {
  density.share = std::min(density.share, 1.0);
  for (Density::Axis& axis : density.axes) axis.skew = std::min(axis.skew, 1 / std::sqrt(density.share));
  return density;
}

/// Of the points of their variables, those at which linear indices are all `>= 0`.
double share_within(const std::vector<ir::Index>& constraints) {
  Sizes extents;
  for (const ir::Index& constraint : constraints) {
    for (const auto& [coefficient, atom] : constraint.terms()) {
      extents.resize(std::max<std::size_t>(extents.size(), atom->id + 1), 1);
      extents[atom->id] = atom->range.hi + 1;
    }
  }
  return zone_of(all_hold(constraints), extents).volume() / points_in(extents);
}

Density either(Density a, const Density& b) {
  a.share += b.share;
  a.axes.resize(std::max(a.axes.size(), b.axes.size()));
  for (std::size_t n = 0; n < b.axes.size(); ++n)
    a.axes[n] = {std::max(a.axes[n].sections, b.axes[n].sections), std::max(a.axes[n].skew, b.axes[n].skew)};
  return capped(std::move(a));
}

}  // namespace

Density Density::of(const ir::Pattern& pattern) {
  const Shape shape = pattern.shape();
  // A pattern without blocks counts as having one element, so that costs still tell orders apart.
  const auto stored = static_cast<double>(std::max<std::int64_t>(pattern.size(), 1));
  Density density{stored / std::max(points_in({shape.begin(), shape.end()}), 1.0)};
  for (int axis = 0; axis < pattern.rank(); ++axis) {
    const ir::Cuts& cuts = pattern.cuts()[axis];
    std::vector<double> elements(cuts.size() - 1);
    for (std::int64_t block = 0; block < pattern.count(); ++block)
      elements[pattern.coordinates(block)[axis]] +=
          static_cast<double>(pattern.offset(block + 1) - pattern.offset(block));
    double squares = 0;
    for (std::size_t n = 0; n < elements.size(); ++n) {
      if (elements[n] > 0) squares += elements[n] * elements[n] / static_cast<double>(cuts[n + 1] - cuts[n]);
    }
    density.axes.push_back({static_cast<double>(elements.size()),
                            std::max(std::sqrt(squares * static_cast<double>(shape[axis])) / stored, 1.0)});
  }
  return density;
}

// Along a shared variable, Cauchy's inequality bounds how much two patterns can favour the same sections. Two that are
// cut along the same variables may well be the same.
Density Density::meeting(const Density& other) const {
  Density both{share * other.share, axes};
  both.axes.resize(std::max(axes.size(), other.axes.size()));
  for (std::size_t n = 0; n < other.axes.size(); ++n) {
    Axis& axis = both.axes[n];
    if (axis.skew > 1 && other.axes[n].skew > 1) both.share *= axis.skew * other.axes[n].skew;
    axis = {std::max(axis.sections, other.axes[n].sections), axis.skew * other.axes[n].skew};
  }
  const double most = std::min(share, other.share);
  both.share = cut_axes(*this) == cut_axes(other) ? most : std::min(both.share, most);
  return capped(std::move(both));
}

Density Density::keeping(VariableSet variables) const {
  Density kept = *this;
  for (const int summed : members_of(cut_axes(*this) & ~variables))
    kept.share *= std::exchange(kept.axes[summed], {}).sections;
  return capped(std::move(kept));
}

bool Occupancy::is_sparse(const Scalar& read) const { return keeps_boxes(read) && !of(read.tensor()).axes.empty(); }

// All the blocks may be in the diagonal or the row that is read.
Density Occupancy::of_load(const Scalar& load) const {
  const Density& whole = of(load.tensor());
  Density read{whole.share};
  VariableSet seen = 0;
  for (std::size_t axis = 0; axis < whole.axes.size(); ++axis) {
    const int variable = shifted_variable(load.subscripts()[axis]);
    if (variable < 0 || (seen >> variable & 1) != 0) {
      read.share *= variable < 0 ? whole.axes[axis].skew : whole.axes[axis].sections;
      continue;
    }
    seen |= VariableSet{1} << variable;
    read.axes.resize(std::max<std::size_t>(read.axes.size(), variable + 1));
    read.axes[variable] = whole.axes[axis];
  }
  return capped(std::move(read));
}

Density Occupancy::of(const Scalar& value) const {
  const std::vector<Clause> clauses = clauses_of(value, std::bind_front(&Occupancy::is_sparse, this), false);
  if (!has_blocks(clauses)) return {};
  Density any{.share = 0};
  for (const Clause& clause : clauses) {
    Density all = clause.loads.empty() ? Density{share_within(clause.constraints)} : of_load(clause.loads.front());
    for (const Scalar& load : clause.loads | std::views::drop(1)) all = all.meeting(of_load(load));
    any = either(std::move(any), all);
  }
  return any;
}

const Density& Occupancy::of(const Definition& tensor) const {
  // Operands go first, with a stack of our own, since a program may be very deep.
  for (std::vector<Definition> open{tensor}; !open.empty();) {
    const Definition next = open.back();
    const std::size_t waiting = open.size();
    if (!known_.contains(next) && can_go_by_boxes(next)) {
      for (const Definition& operand : ir::operands_of(next)) {
        if (!known_.contains(operand)) open.push_back(operand);
      }
    }
    if (open.size() > waiting) continue;
    open.pop_back();
    if (known_.contains(next)) continue;
    Density density = can_go_by_boxes(next) ? of(next.body()).keeping(first_variables(next.rank())) : Density{};
    if (!density.axes.empty()) density.axes.resize(next.rank());
    known_.emplace(next, std::move(density));
  }
  return known_.at(tensor);
}

double Occupancy::share_where(const Scalar& condition) const {
  const std::vector<Definition> tested = ir::tensors_in(condition);
  return tested.size() == 1 && tested[0].kind() == Definition::Kind::input ? of(tested[0]).share : 1;
}

double Occupancy::seconds_for(const Definition& definition, double dense_seconds, const CostModel& cost) const {
  const Density terms = can_go_by_boxes(definition) ? of(definition.body()) : Density{};
  const double points = terms.share * working_zone(definition).volume();
  const auto bytes_of = [&](const Definition& tensor, double share) {
    return std::min(points, share * points_in(tensor.shape())) * size_of(tensor.dtype());
  };
  double bytes = bytes_of(definition, of(definition).share);
  double spread_bytes = 0;  // Of the block-sparse operands that are first made dense.
  for (const Scalar& read : ir::nodes_of(definition.body())) {
    if (!ir::is_read(read)) continue;
    const Definition& tensor = read.tensor();
    bytes += bytes_of(tensor, of(tensor).share);
    if (!of(tensor).axes.empty() && (terms.axes.empty() || !keeps_boxes(read)))
      spread_bytes += (1 + of(tensor).share) * points_in(tensor.shape()) * size_of(tensor.dtype());
  }
  if (terms.axes.empty()) return dense_seconds + cost.moving(spread_bytes);
  double cells = terms.share;
  for (const Density::Axis& axis : terms.axes) cells *= axis.sections;
  const double working = std::max(terms.share * (dense_seconds - cost.launch()), cost.moving(bytes));
  return cost.launch() + working + cost.computing(cells * operations_per_cell, DType::f32) + cost.moving(spread_bytes);
}

std::vector<double> Occupancy::shares_read(std::span<const Definition> definitions) const {
  std::vector<std::size_t> readers_first(definitions.size());
  std::iota(readers_first.begin(), readers_first.end(), 0);
  std::ranges::sort(readers_first, std::greater(), [&](std::size_t n) { return definitions[n].depth(); });
  ir::NodeMap<Definition, double> wanted;
  std::vector<double> shares(definitions.size(), 1);
  for (const std::size_t n : readers_first) {
    const Definition& reader = definitions[n];
    if (reader.kind() == Definition::Kind::input) continue;
    const auto own = wanted.find(reader);
    const bool goes_by_boxes = can_go_by_boxes(reader);
    if (own != wanted.end() && goes_by_boxes) shares[n] = std::min(own->second / of(reader).share, 1.0);
    const std::vector<Clause> clauses = clauses_of(reader.body(), std::bind_front(&Occupancy::is_sparse, this), false);
    const Density terms = of(reader.body());
    for (const Scalar& read : ir::nodes_of(reader.body())) {
      if (!ir::is_read(read)) continue;
      const bool is_sparing = goes_by_boxes && reads_sparingly(reader, clauses, read);
      wanted[read.tensor()] += is_sparing ? shares[n] * terms.keeping(read.variables()).share : 1;
    }
  }
  return shares;
}

}  // namespace tensorc::compiler
