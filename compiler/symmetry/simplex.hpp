#pragma once

// Several indices that do not rise, as one index: a triangle, a tetrahedron and so on, laid out in a row.
//
//     place    0    1    2    3    4    5
//     tuple   0 0  1 0  1 1  2 0  2 1  2 2

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

struct Simplex {
  int rank;
  Size extent;              ///< Of each index.
  bool is_strict = false;   ///< Whether the indices fall, so that no two are equal.
  bool last_leads = false;  ///< Whether the tuples are in the order of their last index, and not of their first.

  /// Whether there is a tuple, and 32 bits hold all that is computed of places.
  bool is_workable() const;
  Size size() const;
  /// How many tuples have a leading index below this.
  Size count_below(const Size& index) const;

  /// The place of a tuple of i32, counted from `first` and brought into the `count` places from there, as an i64.
  ir::Scalar place_of(std::span<const ir::Scalar> tuple, const Size& first, const Size& count) const;
  /// The tuple at a place, as i64. They are read from tables, unless there is just one.
  std::vector<ir::Scalar> tuple_at(const ir::Index& place) const;
};

}  // namespace tensorc::compiler
