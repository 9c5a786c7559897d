#pragma once

// A definition's variables are each cut into sections, and so its domain into cells. The cuts include those of every
// block-sparse tensor that it reads, so that in one cell each load stays inside one block.

#include <span>
#include <vector>

#include "compiler/analyze/clauses.hpp"
#include "compiler/sparse/relation.hpp"
#include "ir/pattern.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler::sparse {

/// The cuts of each variable of a definition, or of each axis of a tensor.
using Mesh = std::vector<ir::Cuts>;

inline ir::Interval range_of(const ir::Cuts& cuts, std::int32_t section) {
  return {cuts[section], cuts[section + 1] - 1};
}

Relation blocks_of(const ir::Pattern& pattern);
Sizes extents_of(const Mesh& mesh);

/// The greatest value of a linear index in one row of `cells`, not counting the term of the variable `except`.
std::int64_t greatest_in(const ir::Index& index, const Relation& cells, Row cell, const Mesh& mesh, int except = -1);

/// The ranges of the variables of one row.
std::vector<ir::Interval> box_of(const Relation& relation, std::int64_t row, const Mesh& mesh);

/// Moves `cell` past the sorted cells that lie in `box`.
void skip_cells_in(Row box, const Relation& cells, std::int64_t& cell);

std::int64_t volume_of(std::span<const ir::Interval> box);

/// Adds to `cuts` those of `more` that fall inside it once they are moved by `shift`.
void add_cuts(ir::Cuts& cuts, const ir::Cuts& more, std::int64_t shift);

/// The cells of `reader` in which `load`, which keeps boxes, reads any of the `blocks` of a tensor.
Relation cells_reading(const ir::Scalar& load, const Relation& blocks, const Mesh& tensor, const Mesh& reader);

/// The blocks of a tensor that `load`, which keeps boxes, reads in `cells`.
Relation blocks_read(const ir::Scalar& load, const Relation& cells, const Mesh& reader, const Mesh& tensor);

/// Spells out the sections of `variables`, and keeps the cells where each of the linear `constraints` may be `>= 0`.
Relation expand(Relation cells, const std::vector<int>& variables, std::span<const ir::Index> constraints,
                const Mesh& mesh);

/// Finds the section of a tensor's axis that a subscript reads in a cell.
class SectionMap {
 public:
  /// Cells have the variables of `cells`.
  SectionMap(const ir::Index& subscript, const ir::Cuts& axis, const Relation& cells, const Mesh& reader);

  /// -1 if it is outside the tensor.
  std::int32_t operator()(Row cell) const { return sections_[column_ < 0 ? 0 : cell[column_]]; }

 private:
  int column_;
  std::vector<std::int32_t> sections_;
};

}  // namespace tensorc::compiler::sparse
