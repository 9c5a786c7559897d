#pragma once

#include <string>

#include "compiler/sparse/formula.hpp"

namespace tensorc::compiler::sparse {

/// Adds the phase that computes a map on `cells`, and sets the rest of `boxes` to zero. Both are sorted, and their
/// variables are the formula's axes.
void add_map(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
             const std::string& name);

/// Adds the phases that set each of `boxes` to the combination of the `cells` in it, and of zero for those not listed.
/// Both are sorted, and a cell's variables are the axes and then those that are reduced.
void add_reduction(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
                   const std::string& name);

}  // namespace tensorc::compiler::sparse
