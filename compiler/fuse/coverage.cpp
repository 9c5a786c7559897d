#include "compiler/fuse/coverage.hpp"

#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/match.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::Zone;
namespace tile = ir::tile;

std::optional<Coverage> lower_half(const Scalar& read, const Scalar& value, const Mirror& symmetry,
                                   const tile::Extents& extents) {
  std::vector<Index> swapped = read.subscripts();
  const Index row = swapped[symmetry.row];
  const Index column = swapped[symmetry.column];
  const bool are_own =
      (row == extents.row() && column == extents.column()) || (row == extents.column() && column == extents.row());
  if (!are_own) return std::nullopt;
  std::swap(swapped[symmetry.row], swapped[symmetry.column]);
  const Scalar is_lower = ir::at_most(column, row);
  const Scalar lower = masked(is_lower, simplify(value, ir::Facts(zone_of(is_lower, extents.domain(1)))));
  // It writes the diagonal again, so that a whole tile has no test.
  const tile::Store mirror{ir::load(read.tensor(), swapped), ir::cast(lower, read.dtype()), is_lower};
  return Coverage{is_lower, lower, mirror};
}

}  // namespace

Scalar mask_of_terms(const Scalar& left, const Scalar& right) {
  return conjoin(split_guard(unwidened(left), false).condition, split_guard(unwidened(right), false).condition);
}

std::optional<Coverage> coverage_of(const Scalar& read, const Scalar& value, const Expander& expander,
                                    Symmetries& symmetries) {
  const tile::Extents& extents = expander.extents();
  const Sizes domain = extents.domain(1);
  Zone chosen = Zone::nothing(domain);
  Zone with_terms = Zone::nothing(domain);
  for (const auto& [node, guard] : guards_of_reads(value)) {
    if (!tile::is_tile(node)) continue;
    const DotSides& sides = expander.sides_of(node);
    chosen = hull(chosen, zone_of(guard, domain));
    const Zone terms = zone_of(mask_of_terms(sides.left, sides.right), extents.domain(sides.width));
    with_terms = hull(with_terms, terms.image(ir::axes_of(domain), domain));
  }
  if (chosen.is_whole()) {
    const std::optional<Mirror> symmetry = symmetries.mirror_of(read.tensor());
    return symmetry ? lower_half(read, value, *symmetry, extents) : std::nullopt;
  }
  // A tile that has no terms takes no longer than it would to fill.
  const std::optional<std::vector<Index>> point = point_of_element(read, extents);
  if (chosen.contains(with_terms) || chosen.empty() || !point) return std::nullopt;

  const Scalar condition = all_hold(chosen.constraints());
  const Scalar rest =
      ir::rewrite(value, [](const Scalar& node) { return tile::is_tile(node) ? ir::zero(node.dtype()) : node; });
  const ir::Facts facts((Zone(read.tensor().shape())));
  return Coverage{condition, value, std::nullopt,
                  Remainder{simplify(negate(ir::substitute(condition, *point)), facts),
                            simplify(ir::cast(ir::substitute(rest, *point), read.dtype()), facts)}};
}

}  // namespace tensorc::compiler
