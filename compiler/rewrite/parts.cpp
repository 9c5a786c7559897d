#include "compiler/rewrite/parts.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;
using ir::Zone;

/// A band of no more diagonals is taken one by one. Each is then a map, or for blocks a batch of whole products.
constexpr std::int64_t most_diagonals = 5;

/// The diagonals of a zone that is a narrow band.
std::vector<Zone> diagonals_of(const Zone& zone) {
  const std::vector<Index> axes = ir::axes_of(zone.extents());
  for (int a = 0; a < zone.rank(); ++a) {
    for (int b = 0; b < a; ++b) {
      const auto [lo, hi] = zone.difference(a, b);
      if (lo.is_symbolic() || hi.is_symbolic() || lo == hi || hi - lo >= most_diagonals ||
          likely(hi - lo + 1 >= zone.range(a).size()) || likely(hi - lo + 1 >= zone.range(b).size()))
        continue;
      std::vector<Zone> diagonals;
      for (Size offset = lo; offset <= hi; offset += 1) {
        diagonals.push_back(zone);
        diagonals.back().constrain(axes[a] - axes[b] - offset);
        diagonals.back().constrain(axes[b] - axes[a] + offset);
      }
      return diagonals;
    }
  }
  return {};
}

std::vector<Zone> with_bands_apart(std::vector<Zone> zones) {
  for (std::size_t n = 0; n < zones.size();) {
    const std::vector<Zone> diagonals = diagonals_of(zones[n]);
    if (diagonals.empty() || zones.size() + diagonals.size() > most_zones) {
      ++n;
      continue;
    }
    zones.insert(zones.erase(zones.begin() + static_cast<std::ptrdiff_t>(n)), diagonals.begin(), diagonals.end());
  }
  return zones;
}

/// A variable's value, if the zone fixes it or ties it to one of those before it, which have these `values`.
std::optional<Index> fixed_value(const Zone& zone, const std::vector<Index>& values) {
  const int variable = static_cast<int>(values.size());
  if (surely(zone.range(variable).size() == 1)) return zone.range(variable).lo;
  for (int other = 0; other < variable; ++other) {
    if (const ir::Interval gap = zone.difference(variable, other); surely(gap.size() == 1))
      return values[other] + gap.lo;
  }
  return std::nullopt;
}

/// A factor of a sum's term, as the block that it is within `facts`. The sign of its zeros has no effect, so neither
/// have the other blocks that are added to it.
Scalar bare_block(const Scalar& factor, const ir::Facts& facts) {
  if (factor.op() == ir::Op::add && is_constant(factor.operand(1), 0)) return bare_block(factor.operand(0), facts);
  if (factor.op() != ir::Op::load || factor.tensor().kind() != Definition::Kind::map) return factor;
  const Scalar block = bare_block(simplify(ir::substitute(factor.tensor().body(), factor.subscripts()), facts), facts);
  return block.op() == ir::Op::load ? block : factor;
}

/// Lets the library read the blocks of a product where they lie.
Definition with_bare_blocks(const Definition& part) {
  const auto [condition, term] = split_term(part);
  if (part.kind() != Definition::Kind::reduce || part.combiner() != ir::Op::add || term.op() != ir::Op::mul)
    return part;
  const ir::Facts facts(working_zone(part));
  const Scalar bare = ir::binary(ir::Op::mul, bare_block(term.operand(0), facts), bare_block(term.operand(1), facts));
  return simplify(part.with_body(masked(condition, bare)));
}

class Assembler {
 public:
  Assembler(const Definition& reduction, const Digits& digits)
      : reduction_(reduction),
        identity_(ir::identity_term(reduction)),
        term_(ir::substitute(reduction.body(), digits.variables)),
        parts_{reduction, {}} {
    const Sizes domain = reduction.domain();
    std::vector<Index> limits;
    for (std::size_t n = 0; n < domain.size(); ++n) limits.push_back(domain[n] - 1 - digits.variables[n]);
    term_ = term_where(all_hold(limits), term_, reduction);
    for (std::size_t n = 0; n < digits.owners.size() && digits.owners[n] < reduction.rank(); ++n)
      axes_.push_back(digits.values[n]);
  }

  void add(const Zone& zone) {
    std::vector<Index> values;
    std::vector<Index> subscripts;
    Sizes shape;
    Sizes reduced;
    for (int digit = 0; digit < zone.rank(); ++digit) {
      if (const std::optional<Index> fixed = fixed_value(zone, values)) {
        values.push_back(*fixed);
        continue;
      }
      const ir::Interval range = zone.range(digit);
      values.push_back(Index::axis(static_cast<int>(shape.size() + reduced.size()), range.size()) + range.lo);
      (digit < std::ssize(axes_) ? shape : reduced).push_back(range.size());
      if (digit < std::ssize(axes_)) subscripts.push_back(axes_[digit] - range.lo);
    }
    const Scalar term = term_where(lies_in(zone, values), ir::substitute(term_, values), reduction_);
    const Definition part = with_bare_blocks(simplify(reduced.empty() ? Definition::map(reduction_.name(), shape, term)
                                                                      : reduction_.with_domain(shape, reduced, term)));
    if (part.body() == identity_) return;

    const auto is_long = [](const Size& extent) { return !surely(extent == 1); };
    parts_.are_flat = parts_.are_flat && std::ssize(part.domain()) < std::ranges::count_if(zone.extents(), is_long);
    const bool is_map = part.kind() == Definition::Kind::map;
    if (!is_map) parts_.reductions.push_back(part);
    place(projection(zone, members_of(first_variables(axes_.size()))),
          is_map ? ir::substitute(part.body(), subscripts) : ir::load(part, subscripts));
  }

  Parts finish() && {
    Scalar all = layers_.empty() ? identity_ : layers_.front().value;
    for (std::size_t n = 1; n < layers_.size(); ++n) all = ir::binary(reduction_.combiner(), all, layers_[n].value);
    parts_.whole = simplify(Definition::map(reduction_.name(), reduction_.shape(), all));
    // Parts of a sum may be out of the range of f16 where the sum is not.
    if (layers_.size() > 1 && reduction_.combiner() == ir::Op::add && reduction_.dtype() == DType::f16)
      parts_.precision = Precision::ranged;
    return std::move(parts_);
  }

 private:
  /// Parts whose results lie apart, so that each element selects one and combines nothing.
  struct Layer {
    std::vector<Zone> zones;
    Scalar value;
  };

  void place(const Zone& results, const Scalar& value) {
    auto layer = std::ranges::find_if(layers_, [&](const Layer& each) {
      return std::ranges::all_of(each.zones, [&](const Zone& taken) { return intersect(taken, results).empty(); });
    });
    if (layer == layers_.end()) layer = layers_.insert(layer, {{}, identity_});
    layer->zones.push_back(results);
    layer->value = ir::select(lies_in(results, axes_), value, layer->value);
  }

  const Definition& reduction_;
  Scalar identity_;
  Scalar term_;              ///< In the digits.
  std::vector<Index> axes_;  ///< The digits of the result's axes.
  std::vector<Layer> layers_;
  Parts parts_;
};

}  // namespace

double Parts::seconds(const CostModel& cost) const {
  double all = seconds_for(whole, cost);
  for (const Definition& part : reductions) {
    const std::vector<Definition> wide = widened(part, precision, cost.target()).value();
    for (const Definition& each : wide) all += seconds_for(each, cost);
  }
  return all;
}

std::optional<Union> thin_terms_of(const Definition& definition, const Scalar& demand) {
  if (definition.kind() != Definition::Kind::reduce) return std::nullopt;
  const Scalar needed = conjoin(split_term(definition).condition, demand);
  return may_be_union(needed) ? thin_union(needed, working_zone(definition)) : std::nullopt;
}

Parts parts_over(const Definition& reduction, const Union& terms) {
  Assembler assembler(reduction, terms.digits);
  for (const Zone& zone : with_bands_apart(terms.zones)) assembler.add(zone);
  return std::move(assembler).finish();
}

}  // namespace tensorc::compiler
