#pragma once

#include <string>

#include "compiler/sparse/box_kernel.hpp"

namespace tensorc::compiler::sparse {

/// Adds the phase that computes a map on `boxes`, whose variables are the formula's axes.
void add_map(Draft& draft, const Formula& formula, const Relation& boxes, const Mesh& mesh, const std::string& name);

/// Adds the phases that set each of `boxes` to the combination of the `cells` in it, and of zero for those not listed.
/// Both are sorted, and a cell's variables are the axes and then those that are reduced.
void add_reduction(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
                   const std::string& name);

/// The ranges of the variables of one row.
std::vector<ir::Interval> box_of(const Relation& relation, std::int64_t row, const Mesh& mesh);

/// Moves `cell` past the sorted cells that lie in `box`.
void skip_cells_in(Row box, const Relation& cells, std::int64_t& cell);

}  // namespace tensorc::compiler::sparse
