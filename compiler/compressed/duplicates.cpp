#include "compiler/compressed/duplicates.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/compressed/search.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/node.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// The entries in the order of their places in the dense matrix.
class SortedEntries {
 public:
  explicit SortedEntries(const Compressed& matrix)
      : matrix_(matrix),
        entry_(Index::axis(0, matrix.count())),
        keys_(Definition::map("places", {matrix.count()}, key_of(matrix.row_at(entry_), matrix.column_at(entry_)))),
        order_(kernels::to_definition(argsort(kernels::to_expr(keys_)))),
        sorted_(Definition::map("places", {matrix.count()}, element_at(keys_, {ir::whole_load(order_)}))) {}

  Scalar key_of(const Scalar& row, const Scalar& column) const {
    return ir::binary(Op::add, ir::binary(Op::mul, row, ir::size_value(matrix_.width())), column);
  }
  Scalar key_at(const Index& entry) const { return ir::load(keys_, {entry}); }

  /// The last entry at a place, if there is any.
  Scalar entry_at(const Scalar& key) const {
    return element_at(order_, {last_place_where(matrix_.count(), [&](const Scalar& place) {
                        return ir::binary(Op::less_equal, element_at(sorted_, {place}), key);
                      })});
  }
  Scalar has_key(const Scalar& entry, const Scalar& key) const {
    return ir::binary(Op::equal, element_at(keys_, {entry}), key);
  }

  /// The sum at each place, in its last entry.
  Definition sums() const {
    const Definition last = Definition::map("last entries", {matrix_.count()}, entry_at(key_at(entry_)));
    const Sizes domain = matrix_.tensor.domain();
    std::vector<Scalar> subscripts = variable_values(domain);
    subscripts.back() = ir::load(last, {ir::axes_of(domain).back()});
    return ir::Scatter{domain, domain, subscripts, matrix_.value}.defined(matrix_.tensor.name());
  }

 private:
  const Compressed& matrix_;
  Index entry_;
  Definition keys_;
  Definition order_;
  Definition sorted_;
};

}  // namespace

Compressed without_duplicates(const Compressed& matrix) {
  return {matrix.tensor, matrix.rows, matrix.column, ir::whole_load(SortedEntries(matrix).sums())};
}

Scalar looked_up(const Compressed& matrix, std::span<const Scalar> subscripts) {
  const SortedEntries entries(matrix);
  const Scalar key = entries.key_of(subscripts[matrix.batch_rank()], subscripts.back());
  std::vector<Scalar> place(subscripts.begin(), subscripts.end() - 2);
  place.push_back(entries.entry_at(key));
  return masked(entries.has_key(place.back(), key), element_at(entries.sums(), place));
}

Scalar disorder_of(const Compressed& matrix, const Target& target) {
  const std::vector<Index> point = ir::axes_of({matrix.height(), matrix.count()});
  const Index& entry = point[1];
  const ir::Scatter::Span span = matrix.span_of(point[0]);
  const Scalar follows = ir::binary(Op::less, span.begin, ir::index_value(entry));
  const Scalar falls = ir::binary(Op::less_equal, matrix.column_at(entry), matrix.column_at(entry - 1));
  const Scalar term = masked(ir::at_most(1, entry), ir::cast(ir::binary(Op::bit_and, follows, falls), DType::u32));
  return sum_of_rows("disorder", {matrix.height()}, matrix.count(), term, span, target);
}

}  // namespace tensorc::compiler
