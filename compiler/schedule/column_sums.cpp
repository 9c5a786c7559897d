#include "compiler/schedule/column_sums.hpp"

#include <algorithm>

#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

Sizes shape_of_rows(const Nest& nest) {
  Sizes rows = nest.shape;
  for (const int axis : nest.row_axes) rows[axis] = 1;
  return rows;
}

Sizes shape_of_columns(const Nest& nest) {
  Sizes columns(nest.shape.size(), 1);
  for (const int axis : nest.row_axes) columns[axis] = nest.shape[axis];
  return columns;
}

std::int64_t count_of_columns(const Nest& nest) { return upper_bound(ir::element_count(shape_of_columns(nest))); }

}  // namespace

std::int64_t bytes_of_column_sums(const Nest& nest) {
  return std::ssize(nest.column_sums) * count_of_columns(nest) * size_of(DType::f32);
}

Size parts_of_column_sums(const Nest& nest) {
  return ir::ceil_div(ir::element_count(shape_of_rows(nest)), nest.rows_in_part);
}

ColumnSums::ColumnSums(ir::loop::Builder& builder, Indexer& indexer, const Nest& nest, const Schedule& schedule,
                       const Grid& grid)
    : builder_(builder),
      indexer_(indexer),
      nest_(nest),
      threads_(schedule.threads),
      teams_(schedule.threads / schedule.team),
      columns_(count_of_columns(nest)),
      columns_move_(schedule.row.dimensions.back().aligned.has_value()),
      thread_(grid.thread),
      team_(floor_div(grid.thread, schedule.team)),
      part_(indexer.variable_for(builder.block(), {0, parts_of_column_sums(nest) - 1})),
      lines_(builder.add_buffer({"column_sums", DType::f32, ir::loop::Buffer::Space::shared,
                                 teams_ * std::ssize(nest.column_sums) * columns_})) {
  share_out(teams_ * std::ssize(nest.column_sums) * columns_, [&](const Index& place, Ref exists) {
    builder_.store(access_to(place, exists), builder_.constant(0.0, DType::f32));
  });
  builder_.barrier();
}

ir::loop::Access ColumnSums::access_to(const Index& place, Ref mask) {
  constexpr int widest_lanes = 4;
  const Index first = place.substitute(Indexer::lane, 0);
  const bool is_aligned = compiler::lanes_of(place) >= widest_lanes && divides(widest_lanes, first.common_factor());
  return {lines_, indexer_.evaluate(first).id, mask.id, (is_aligned ? widest_lanes : 1) * size_of(DType::f32)};
}

void ColumnSums::share_out(std::int64_t count, const std::function<void(const Index&, Ref)>& visit) {
  const std::int64_t steps = ir::ceil_div(count, std::int64_t{threads_});
  builder_.loop(builder_.constant(false, DType::i32), builder_.constant(steps, DType::i32), [&](Ref step) {
    const Index number = indexer_.variable_for(step, {0, steps - 1}) * threads_ + thread_;
    visit(number, indexer_.test(count - 1 - number));
    return step + 1;
  });
}

void ColumnSums::for_each_row(const std::function<void(const Tile&)>& emit) {
  const Sizes rows = shape_of_rows(nest_);
  const std::int64_t steps = nest_.rows_in_part / teams_;
  builder_.loop(builder_.constant(false, DType::i32), builder_.constant(steps, DType::i32), [&](Ref step) {
    const Index row = part_ * nest_.rows_in_part + indexer_.variable_for(step, {0, steps - 1}) * teams_ + team_;
    emit({{ir::unflatten(row, rows), indexer_.test(ir::element_count(rows) - 1 - row)}});
    if (columns_move_) builder_.barrier();
    return step + 1;
  });
  if (!columns_move_) builder_.barrier();
  store_sums();
}

void ColumnSums::add(int n, const Tile& tile, std::span<const Element> terms) {
  const Sizes columns = shape_of_columns(nest_);
  Sizes strides = ir::row_major_strides(columns);
  for (std::size_t axis = 0; axis < columns.size(); ++axis) {
    if (columns[axis] == 1) strides[axis] = 0;
  }
  for (std::size_t k = 0; k < tile.size(); ++k) {
    const Index place = (team_ + Index(std::int64_t{n} * teams_)) * columns_ + ir::offset_of(tile[k].at, strides);
    const ir::loop::Access access = access_to(place, tile[k].mask);
    builder_.store(access, builder_.load(access, compiler::lanes_of(place)) + widened(terms[k]).real);
  }
}

void ColumnSums::store_sums() {
  for (int n = 0; n < std::ssize(nest_.column_sums); ++n) {
    const View& view = nest_.column_sums[n].view;
    share_out(columns_, [&](const Index& column, Ref exists) {
      Ref sum = builder_.constant(0.0, DType::f32);
      for (int team = 0; team < teams_; ++team)
        sum = sum + builder_.load(access_to(column + (std::int64_t{n} * teams_ + team) * columns_, exists), 1);
      const Ref offset = indexer_.evaluate(part_ * columns_ + column + view.offset);
      builder_.store({view.argument, offset.id, exists.id, size_of(DType::f32)}, sum);
    });
  }
}

}  // namespace tensorc::compiler
