#include "compiler/compressed/row_sums.hpp"

#include <bit>
#include <utility>

#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/search.hpp"
#include "compiler/cost/cost.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using Span = ir::Scatter::Span;

constexpr std::int64_t chunk_bits = 9;
constexpr std::int64_t chunk_entries = 1 << chunk_bits;
/// Among so few entries, the longest row takes less time than the kernels for chunks would.
constexpr std::int64_t fewest_chunked_entries = 1 << 13;

int axis_of_span(const Span& span) {
  const VariableSet used = span.begin.variables() | span.end.variables();
  return used == 0 ? 0 : std::countr_zero(used);
}

Scalar spanned_sum(const std::string& name, const Sizes& shape, const Size& count, const Scalar& term,
                   const Span& span) {
  ir::Scatter parts{shape, shape, variable_values(shape), term,
                    Span{ir::cast(span.begin, DType::i64), ir::cast(span.end, DType::i64)}};
  parts.domain.push_back(count);
  return ir::whole_load(simplify(parts.defined(name, ir::Collisions::in_order)));
}

/// A span that is inside the entries, in the narrowest type.
struct Stretch {
  Stretch(const Span& span, const Size& count) : begin(inside(span.begin, count)), end(inside(span.end, count)) {}

  static Scalar inside(const Scalar& bound, const Size& count) {
    return ir::cast(ir::clamped(bound, count + 1), counting_type(count));
  }
  static Scalar chunks_before(const Scalar& entry) {
    return with_number(Op::shift_right, with_number(Op::add, entry, chunk_entries - 1), chunk_bits);
  }
  Scalar is_long() const { return ir::binary(Op::less, with_number(Op::add, begin, chunk_entries), end); }

  Scalar begin;
  Scalar end;
};

Definition sums_of_chunks(const std::string& name, Sizes shape, const Size& count, const Scalar& term,
                          const Span& span) {
  const int axis = axis_of_span(span);
  const Size rows = shape[axis];
  const Size chunks = ir::ceil_div(count, chunk_entries);
  const Scalar found = last_place_where(rows, [&](const Scalar& row) {
    return ir::binary(Op::less_equal, at_subscripts(span.begin, std::vector(shape.size(), row)),
                      ir::index_value(Index::axis(0, chunks) * chunk_entries));
  });
  const Definition owners = Definition::map("rows of chunks", {chunks}, ir::cast(found, counting_type(rows)));

  shape[axis] = chunks;
  const Index chunk = Index::axis(axis, chunks);
  std::vector<Scalar> point = variable_values(shape);
  point[axis] = ir::cast(ir::load(owners, {chunk}), DType::i64);
  point.push_back(ir::index_value(Index::axis(static_cast<int>(shape.size()), count)));
  const Stretch row({at_subscripts(span.begin, point), at_subscripts(span.end, point)}, count);
  const Scalar first = ir::cast(ir::index_value(chunk * chunk_entries), row.end.dtype());
  const Scalar last = ir::binary(Op::minimum, row.end, with_number(Op::add, first, chunk_entries));
  return spanned_sum("long rows of " + name, shape, count, at_subscripts(term, point),
                     {first, ir::select(row.is_long(), last, first)})
      .tensor();
}

}  // namespace

Scalar sum_of_rows(const std::string& name, const Sizes& shape, const Size& count, const Scalar& term, const Span& span,
                   const Target& target) {
  if (!target.is_gpu() || likely(count <= fewest_chunked_entries) ||
      (span.begin.variables() == 0 && points_in(shape) > 1))
    return spanned_sum(name, shape, count, term, span);
  const Stretch row(span, count);
  const Scalar first = Stretch::chunks_before(row.begin);
  const Scalar head_end = ir::select(row.is_long(), with_number(Op::shift_left, first, chunk_bits), row.end);
  const Scalar head = spanned_sum(name, shape, count, term, {row.begin, head_end});

  const int axis = axis_of_span(span);
  const Definition chunks = sums_of_chunks(name, shape, count, term, span);
  std::vector<Index> chunk = ir::axes_of(shape);
  chunk[axis] = Index::axis(static_cast<int>(shape.size()), chunks.shape()[axis]);
  const Span own{first, ir::select(row.is_long(), Stretch::chunks_before(row.end), first)};
  return ir::binary(Op::add, head, spanned_sum(name, shape, chunks.shape()[axis], ir::load(chunks, chunk), own));
}

bool is_row_sum(const Definition& tensor) {
  return ir::has_span(tensor) && tensor.collisions() == ir::Collisions::in_order &&
         std::ssize(tensor.domain()) == tensor.rank() + 1 && ir::Scatter::of(tensor).computed_axes().empty();
}

int row_axis_of(const Definition& scatter) { return axis_of_span(ir::Scatter::of(scatter).span.value()); }

double terms_in_spans(const Definition& scatter) {
  const Span span = ir::Scatter::of(scatter).span.value();
  return points_in(scatter.domain(), ~(span.begin.variables() | span.end.variables()));
}

double flops_of_term(const Definition& scatter) {
  const Scalar term = ir::rewrite(scatter.body().operand(0), [](const Scalar& node) {
    return ir::is_read(node) ? ir::load(node.tensor(), std::vector<Index>(node.tensor().rank())) : node;
  });
  return flops_of(ir::binary(Op::add, term, ir::zero(term.dtype())));
}

Definition rows_by_counting(const Definition& rows) {
  ir::Scatter starts = ir::Scatter::of(rows);
  starts.domain.pop_back();
  starts.subscripts.back() = std::exchange(starts.span, std::nullopt).value().begin;
  starts.term = ir::cast(ir::at_most(1, ir::axes_of(starts.domain).back()), rows.dtype());
  return Definition::scan(rows.name(), rows.shape(), rows.rank() - 1, ir::whole_load(starts.defined("starts of rows")));
}

}  // namespace tensorc::compiler
