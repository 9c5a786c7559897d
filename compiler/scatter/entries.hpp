#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/tensor/scatter.hpp"

namespace tensorc::compiler {

/// A scatter along one axis: T[a, place(a, k, b), b] += term(a, k, b). Variable n belongs to axis n of the result, and
/// each function that computes it gives that element as a value of those variables, maybe in a wider type.
struct Entries {
  std::string name;
  Sizes domain;
  int axis;          ///< Its variable counts the entries that can meet.
  Size places;       ///< The extent of the result along it.
  ir::Scalar place;  ///< An i64. An entry whose place is outside is dropped.
  ir::Scalar term;

  Size count() const { return domain[axis]; }
  /// Of the result.
  Sizes shape() const;
  /// The other variables that the place depends on. Along the rest, an entry is a whole slice.
  std::vector<int> batch() const;
  ir::Scalar is_kept() const;
  ir::Scatter as_scatter() const;

  /// The same with one more variable, on which nothing depends yet.
  Entries with_variable(int position, Size extent) const;
};

struct Flattened {
  Entries entries;
  std::vector<ir::Index> subscripts;  ///< Where an element of the scatter is in their result.
};

/// Merges all the computed axes of a scatter, and all its summed variables.
Flattened flattened(const ir::Definition& definition);

/// i32 if that holds this many with room to spare, and otherwise i64.
DType counting_type(Size count);

/// `a op b`, with `b` in the type of `a`.
ir::Scalar with_number(ir::Op op, const ir::Scalar& a, const ir::Number& b);

/// The element at subscripts of any integer type.
ir::Scalar element_at(const ir::Definition& tensor, std::vector<ir::Scalar> subscripts);

/// The variables of a box, as values.
std::vector<ir::Scalar> variable_values(const Sizes& extents);

}  // namespace tensorc::compiler
