#pragma once

#include <optional>
#include <string>

#include "compiler/compressed/matrix.hpp"
#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// T[the first variables] = sum[the others](term), where the term is zero wherever `load` finds no entry.
struct EntrySum {
  std::string name;
  Sizes shape;
  Sizes domain;
  ir::Scalar term;
  ir::Scalar load;
  ir::Op combiner = ir::Op::add;  ///< Or maximum, of terms that are not negative.

  /// The terms that are left of it. They are more than before if its subscripts do not give variables their values.
  double terms_at_entries() const;

  /// The element of T at its own axes, as a sum over the entries of `matrix`, which stands for the loaded one.
  ir::Scalar over_entries(const Compressed& matrix, const CostModel& cost) const;
};

}  // namespace tensorc::compiler
