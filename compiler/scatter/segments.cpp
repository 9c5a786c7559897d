#include "compiler/scatter/segments.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/scatter/sort.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr std::int64_t items_in_chunk = 32;
/// A level with no more items than this is the last.
constexpr std::int64_t most_top_items = 2 * items_in_chunk;

/// The entries' places in rows, one for each point of the batch. One that is dropped comes after all the others.
Definition keys_of(const Entries& entries, const ChosenAxes& batch) {
  const Sizes shape{ir::element_count(batch.shape), entries.count()};
  const std::vector<Index> axes = ir::axes_of(shape);
  const std::vector<Index> digits = ir::unflatten(axes[0], batch.shape);
  std::vector<Index> values;
  for (const Index& axis : batch.renaming) values.push_back(axis.substitute(digits));
  values[entries.axis] = axes[1];
  const DType type = counting_type(std::max(entries.count(), entries.places));
  const Scalar key = ir::select(entries.is_kept(), ir::cast(entries.place, type), ir::size_value(entries.places, type));
  return Definition::map("places", shape, ir::substitute(key, values));
}

/// For each row and key: where its segment begins, and then where it ends. Both are 0 if it has none.
Definition bounds_of(const Definition& sorted, std::int64_t keys) {
  const std::vector<Index> i = ir::axes_of(sorted.shape());
  const Index beside = i[2] + i[0] * 2 - 1;
  const Scalar key = ir::load(sorted, {0, i[1], i[2]});
  const Scalar outside = ir::constant(std::int64_t{-1}, key.dtype());
  const Scalar neighbour = ir::load(sorted, {0, i[1], beside});
  const Scalar is_edge = ir::binary(Op::not_equal, key, ir::select(within_bounds(neighbour), neighbour, outside));
  const Entries edges{"segments",
                      sorted.shape(),
                      2,
                      keys,
                      ir::cast(ir::select(is_edge, key, outside), DType::i64),
                      ir::cast(ir::index_value(i[2] + i[0]), key.dtype())};
  return edges.as_scatter().defined("segments", ir::Collisions::none);
}

Scalar chunks_up_to(const Scalar& position, std::int64_t length) {
  if (length == 1) return position;
  const Scalar natural = ir::cast(position, position.dtype() == DType::i32 ? DType::u32 : DType::u64);
  return ir::cast(with_number(Op::floor_div, with_number(Op::add, natural, length - 1), length), position.dtype());
}

class SegmentSummer {
 public:
  SegmentSummer(const Entries& entries, const CostModel& cost)
      : entries_(entries),
        batch_(entries.batch(), entries.domain),
        row_(ir::index_value(ir::offset_of(batch_.subscripts, ir::row_major_strides(batch_.shape)))),
        sorted_(sorted_keys(keys_of(entries, batch_), entries.places + 1, cost)),
        bounds_(bounds_of(sorted_, entries.places + 1)),
        items_(entries.count()) {}

  Scalar run() && {
    const Sizes shape = entries_.shape();
    const Scalar place = ir::index_value(Index::axis(entries_.axis, entries_.places));
    Scalar total = ir::zero(ir::compute_type(entries_.term.dtype()));
    for (bool is_first = true;; is_first = false) {
      const bool is_top = items_ <= most_top_items;
      const Scalar begin = chunks_up_to(in_row(bounds_, 0, place), span_);
      Scalar end = chunks_up_to(in_row(bounds_, 1, place), span_);
      if (!is_top)
        end = ir::binary(Op::minimum, end, with_number(Op::mul, chunks_up_to(begin, items_in_chunk), items_in_chunk));
      const Scalar part = ir::whole_load(sum_of_items(shape, begin, end, is_top ? most_top_items : items_in_chunk));
      total = is_first ? part : ir::binary(Op::add, total, part);
      if (is_top) return total;
      climb();
    }
  }

 private:
  Scalar in_row(const Definition& table, int side, const Scalar& position) const {
    return element_at(table, {ir::index_value(side), row_, position});
  }

  /// An entry's term, or a sum of the level below.
  Scalar item_at(const Scalar& position) const {
    std::vector<Scalar> point = variable_values(entries_.domain);
    point[entries_.axis] = position;
    if (sums_) return element_at(*sums_, point);
    // The limits show a target without i64 that all arithmetic on the entry's number fits in 32 bits.
    const Scalar entry =
        with_number(Op::minimum, with_number(Op::maximum, in_row(sorted_, 1, position), false), items_ - 1);
    point[entries_.axis] = ir::cast(entry, DType::i64);
    return ir::cast(at_subscripts(entries_.term, point), ir::compute_type(entries_.term.dtype()));
  }

  /// In the form whose loop the lowering ends early.
  Definition sum_of_items(const Sizes& shape, const Scalar& begin, const Scalar& end, std::int64_t most) const {
    const Scalar step = ir::cast(ir::index_value(Index::axis(static_cast<int>(shape.size()), most)), begin.dtype());
    const Scalar item = item_at(with_number(Op::minimum, ir::binary(Op::add, begin, step), items_ - 1));
    const Scalar counts = ir::binary(Op::less, step, ir::binary(Op::sub, end, begin));
    return Definition::reduce(entries_.name, shape, Op::add, {most}, masked(counts, item));
  }

  void climb() {
    Sizes shape = entries_.domain;
    shape[entries_.axis] = ir::ceil_div(items_, items_in_chunk);
    const Index first = Index::axis(entries_.axis, shape[entries_.axis]) * items_in_chunk;
    const Scalar end = in_row(bounds_, 1, in_row(sorted_, 0, ir::index_value(first * span_)));
    sums_ =
        sum_of_items(shape, ir::cast(ir::index_value(first), end.dtype()), chunks_up_to(end, span_), items_in_chunk);
    items_ = shape[entries_.axis];
    span_ *= items_in_chunk;
  }

  const Entries& entries_;
  ChosenAxes batch_;
  Scalar row_;
  Definition sorted_;
  Definition bounds_;
  // Of the level at hand:
  std::optional<Definition> sums_;
  std::int64_t items_;
  std::int64_t span_ = 1;  ///< The entries from one item to the next.
};

}  // namespace

Scalar sum_of_segments(const Entries& entries, const CostModel& cost) { return SegmentSummer(entries, cost).run(); }

double seconds_by_segments(const Entries& entries, const CostModel& cost) {
  // The passes of a sort follow from its very length.
  if (std::ranges::any_of(entries.domain, &Size::is_symbolic) || entries.places.is_symbolic())
    return std::numeric_limits<double>::infinity();
  const ScatterRates& rates = cost.target().rates.scatters;
  const std::int64_t rows = ir::element_count(ChosenAxes(entries.batch(), entries.domain).shape);
  int launches = 4;
  for (std::int64_t items = entries.count(); items > most_top_items; items = ir::ceil_div(items, items_in_chunk))
    ++launches;
  const double slices = static_cast<double>(rows) * estimate(entries.count() + entries.places);
  const double bytes = (points_in(entries.domain) + points_in(entries.shape())) * size_of(entries.term.dtype());
  return seconds_to_sort(rows, entries.count(), entries.places + 1, cost) + launches * cost.launch() +
         slices * rates.segment_seconds + cost.moving(bytes);
}

}  // namespace tensorc::compiler
