#include "compiler/compressed/entry_sum.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/column_sums.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/compressed/sample.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// For the row and the column, the variable that an entry's place settles, or -1.
std::array<int, 2> settled_variables(const Scalar& load) {
  std::array<int, 2> variables{};
  for (const int side : {0, 1}) {
    const Index& subscript = load.subscripts().end()[side - 2];
    variables[side] = (subscript - subscript.constant()).as_variable();
  }
  if (variables[1] == variables[0]) variables[1] = -1;
  return variables;
}

VariableSet set_of(std::span<const int> variables) {
  VariableSet set = 0;
  for (const int variable : variables) set |= variable < 0 ? 0 : VariableSet{1} << variable;
  return set;
}

/// A sum whose variables are those that were written, of which some now have values, and then the entry.
class EntrySumWriter {
 public:
  EntrySumWriter(const EntrySum& sum, const Compressed& matrix, const CostModel& cost)
      : sum_(sum),
        matrix_(matrix),
        cost_(cost),
        entry_(static_cast<int>(sum.domain.size())),
        extents_(sum.domain),
        settled_(settled_variables(sum.load)),
        term_(sum.term) {
    extents_.push_back(matrix.count());
    values_ = variable_values(extents_);
    move_to_entries();
    sum_within_entries();
  }

  Scalar write() const {
    const bool keeps_rows = is_axis(settled_[0]);
    const bool keeps_columns = is_axis(settled_[1]);
    if (!keeps_rows && !keeps_columns) return total();
    if (sum_.combiner != Op::add) return scattered();
    if (keeps_rows && !keeps_columns && is_whole(0)) return along_rows(sum_.shape, settled_[0]);
    if (keeps_rows && keeps_columns && is_whole(0) && is_whole(1)) return with_same_pattern();
    if (!keeps_rows && is_whole(1) && !cost_.target().is_gpu() && !ir::is_complex(term_.dtype()))
      return along_columns();
    return scattered();
  }

 private:
  int rank() const { return static_cast<int>(sum_.shape.size()); }
  bool is_axis(int variable) const { return variable >= 0 && variable < rank(); }
  Index entry() const { return Index::axis(entry_, matrix_.count()); }
  Scalar place(int side) const { return side == 0 ? matrix_.row_at(entry()) : matrix_.column_at(entry()); }
  const Index& subscript(int side) const { return sum_.load.subscripts()[matrix_.batch_rank() + side]; }
  /// Whether the variable just runs over all rows, or all columns.
  bool is_whole(int side) const {
    return is_zero(subscript(side).constant()) &&
           surely(extents_[settled_[side]] == (side == 0 ? matrix_.height() : matrix_.width()));
  }
  std::vector<int> kept_axes() const { return members_of(first_variables(rank()) & ~set_of(settled_)); }

  void move_to_entries() {
    Scalar is_reached = truth(true);
    for (const int side : {0, 1}) {
      if (settled_[side] < 0) continue;
      Scalar& value = values_[settled_[side]];
      value = place(side);
      if (is_whole(side)) continue;
      const Scalar shifted = ir::binary(Op::sub, value, ir::size_value(subscript(side).constant()));
      value = ir::clamped(shifted, extents_[settled_[side]]);
      is_reached = conjoin(is_reached, ir::binary(Op::equal, value, shifted));
    }
    for (const int side : {0, 1}) {
      if (settled_[side] >= 0) continue;
      const Scalar wanted = at_subscripts(ir::index_value(subscript(side)), values_);
      is_reached = conjoin(is_reached, ir::binary(Op::equal, wanted, place(side)));
    }
    const Scalar value = matrix_.value_at(std::span(sum_.load.subscripts()).first(matrix_.batch_rank()), entry());
    term_ = ir::rewrite(term_, [&](const Scalar& node) { return node == sum_.load ? value : node; });
    term_ = sampled(masked(is_reached, at_subscripts(term_, values_)), extents_);
  }

  /// Leaves the entry as the only variable to sum over.
  void sum_within_entries() {
    const VariableSet inner = first_variables(entry_) & ~first_variables(rank()) & ~set_of(settled_);
    if (inner == 0) return;
    std::vector<int> variables = members_of(term_.variables() & first_variables(rank()));
    variables.insert(variables.begin(), entry_);
    const ChosenAxes result(variables, extents_);
    std::ranges::copy(members_of(inner), std::back_inserter(variables));
    const ChosenAxes all(variables, extents_);
    const Sizes reduced(all.shape.begin() + std::ssize(result.shape), all.shape.end());
    term_ = ir::load(simplify(Definition::reduce(sum_.name, result.shape, sum_.combiner, reduced,
                                                 ir::substitute(term_, all.renaming))),
                     result.subscripts);
  }

  /// The axes that no entry settles, and then the entry.
  ChosenAxes kept_and_entry() const {
    std::vector<int> variables = kept_axes();
    variables.push_back(entry_);
    return {variables, extents_};
  }

  /// The term where the variables have these values, and a variable stands for the entry's row.
  Scalar term_in_row(const std::vector<Index>& values, const Index& row) const {
    const Scalar given = ir::load(matrix_.rows, {values[entry_]});
    return ir::rewrite(ir::substitute(term_, values), [&](const Scalar& node) {
      if (node.op() == Op::cast && node.operand(0) == ir::cast(ir::index_value(row), given.dtype()))
        return ir::cast(ir::index_value(row), node.dtype());
      return node == given ? ir::cast(ir::index_value(row), given.dtype()) : node;
    });
  }

  Scalar along_rows(const Sizes& shape, int axis) const {
    std::vector<Index> values = ir::axes_of(extents_);
    values[entry_] = Index::axis(static_cast<int>(shape.size()), matrix_.count());
    const Index row = Index::axis(axis, matrix_.height());
    return sum_of_rows(sum_.name, shape, matrix_.count(), term_in_row(values, row), matrix_.span_of(row),
                       cost_.target());
  }

  Scalar along_columns() const {
    return sum_of_columns(sum_.name, sum_.shape, settled_[1], matrix_,
                          [&](std::vector<Index> values, const Index& row, const Index& entry) {
                            values.resize(entry_);
                            values.push_back(entry);
                            return term_in_row(values, row);
                          });
  }

  /// Row by row if the terms need to know their rows.
  Scalar total() const {
    const ChosenAxes all = kept_and_entry();
    Sizes by_rows = sum_.shape;
    by_rows.push_back(matrix_.height());
    const bool needs_rows = sum_.combiner == Op::add && ir::reads(term_, matrix_.rows);
    const Scalar term = needs_rows ? along_rows(by_rows, rank()) : ir::substitute(term_, all.renaming);
    return ir::whole_load(simplify(Definition::reduce(sum_.name, sum_.shape, sum_.combiner,
                                                      {needs_rows ? matrix_.height() : matrix_.count()}, term)));
  }

  Scalar with_same_pattern() const {
    const ChosenAxes all = kept_and_entry();
    const Sizes batch(all.shape.begin(), all.shape.end() - 1);
    std::vector<Index> subscripts(all.subscripts.begin(), all.subscripts.end() - 1);
    subscripts.insert(subscripts.end(), {subscript(0), subscript(1)});
    return ir::load(matrix_.with_values(sum_.name, batch, ir::substitute(term_, all.renaming)), subscripts);
  }

  Scalar scattered() const {
    const ChosenAxes all = kept_and_entry();
    ir::Scatter parts{sum_.shape, all.shape, {}, ir::substitute(term_, all.renaming)};
    for (int axis = 0; axis < rank(); ++axis) parts.subscripts.push_back(ir::substitute(values_[axis], all.renaming));
    return ir::whole_load(parts.defined(sum_.name, ir::Collisions::unsettled, sum_.combiner));
  }

  const EntrySum& sum_;
  const Compressed& matrix_;
  const CostModel& cost_;
  int entry_;
  Sizes extents_;
  std::array<int, 2> settled_;
  std::vector<Scalar> values_;
  Scalar term_;
};

}  // namespace

double EntrySum::terms_at_entries() const {
  return points_in(domain, ~set_of(settled_variables(load))) * estimate(load.tensor().domain().back());
}

Scalar EntrySum::over_entries(const Compressed& matrix, const CostModel& cost) const {
  return EntrySumWriter(*this, matrix, cost).write();
}

}  // namespace tensorc::compiler
