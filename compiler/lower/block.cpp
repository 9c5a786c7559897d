#include "compiler/lower/block.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Digit;
using ir::tile::Statement;

/// Distances within a tile of a dot's matrix stay in the code.
std::int64_t fixed_distance(const TileNest& nest) {
  std::int64_t widest = 1;
  for (const ir::tile::Dot& dot : dots_of(nest.kernel)) widest = std::max(widest, ir::tile::width_of(dot.right));
  return std::max<std::int64_t>(widest * nest.tiling.columns, nest.tiling.rows());
}

bool reads_tile(const Statement& statement, const ir::tile::Tile& tile) {
  return std::ranges::any_of(sources_of(statement),
                             [&](const Scalar& source) { return ir::reads(source, tile.tensor()); });
}

}  // namespace

TileBlock::TileBlock(const TileNest& nest, const Target& target)
    : indexer(builder, target, fixed_distance(nest)),
      nest_(nest),
      evaluator_(builder, indexer, Memory(builder, indexer, nest.arguments, target, 0), nest.views) {
  const ir::tile::Extents& extents = nest.kernel.extents;
  const std::int64_t row_tiles = ir::ceil_div(extents.rows, tiling().rows());
  const DType type = indexer.scalar_type(extents.batch * row_tiles);
  const Ref block = cast(builder.block(), type);
  const Ref count = indexer.number(row_tiles, type, false);
  const Ref item = block / count;
  item_ = indexer.variable_for(item, {0, extents.batch - 1});
  // Under a causal mask the last rows have the most work, so they go first.
  row_tile_ = indexer.variable_for((item + 1) * count - block + -1, {0, row_tiles - 1});
  thread_ = indexer.variable_for(builder.thread(), {0, tiling().layout.threads() - 1});
  place_tiles();
}

void TileBlock::place_tiles() {
  const ir::tile::Kernel& kernel = nest_.kernel;
  const bool has_buffers = tiling().instruction == Tiling::Instruction::vector_fma;
  const auto place = [&](const ir::tile::Tile& tile) {
    if (!held_.try_emplace(tile).second || !has_buffers || tile.tensor().rank() == 1) return;
    const std::int64_t size = std::int64_t{own_across(tile)} * tiling().rows();
    held_.at(tile).buffer =
        builder.add_buffer({fmt::format("tile{}", held_.size()), tile.dtype(), ir::loop::Buffer::Space::local, size});
  };
  for (const Statement& statement : kernel.before) place(target_of(statement));
  int shared_count = 0;
  for (const ir::tile::Dot& dot : dots_of(kernel)) {
    if (!tiling().shares_left || dot.sums_columns()) continue;
    Held& held = held_.at(dot.left);
    held.shared_for = dot;
    held.buffer = builder.add_buffer({fmt::format("left{}", shared_count++), dot.factors,
                                      ir::loop::Buffer::Space::shared, tiling().pitch(dot) * tiling().rows()});
  }
  std::vector<ir::tile::Tile> on_columns;
  for (auto statement = kernel.sweep.begin(); statement != kernel.sweep.end(); ++statement) {
    const ir::tile::Tile& tile = target_of(*statement);
    if (const auto held = held_.find(tile); held != held_.end()) held->second.is_carried = true;
    if (tile.uses(ir::tile::column)) {
      // A map takes the place of a tile that nothing after it reads, which keeps the sweep in the nearest cache.
      const auto spent = std::ranges::find_if(on_columns, [&](const ir::tile::Tile& earlier) {
        return earlier.dtype() == tile.dtype() &&
               std::none_of(statement + 1, kernel.sweep.end(),
                            [&](const Statement& later) { return reads_tile(later, earlier); });
      });
      if (spent != on_columns.end()) {
        held_.emplace(tile, held_.at(*spent));
        on_columns.erase(spent);
      }
      on_columns.push_back(tile);
    }
    place(tile);
  }
  for (const Statement& statement : kernel.after) {
    if (ir::tile::is_tile(target_of(statement))) place(target_of(statement));
  }
}

int TileBlock::own_across(const Scalar& value) const {
  const int span = tiling().layout.across.span();
  if (value.uses(ir::tile::column)) return tiling().columns / span;
  if (!value.uses(ir::tile::inner)) return 1;
  return static_cast<int>(tiling().padded(ir::tile::width_of(value)) / span);
}

int TileBlock::lanes_in(const ir::tile::Tile& tile) const {
  const ir::tile::Layout& layout = tiling().layout;
  return layout.rows.span(Digit::Source::lane) *
         (tile.tensor().rank() > 1 ? layout.across.span(Digit::Source::lane) : 1);
}

Ref TileBlock::has_column(const Index& column, const SweepStep& step) {
  const std::int64_t columns = nest_.kernel.extents.columns;
  if (step.is_whole || columns % tiling().columns == 0) return {};
  return indexer.test(indexer.extent_variable(columns, 1, ir::tile::column) - 1 - column);
}

void TileBlock::in_parts(int count, int size, const std::function<void(const Index&, int)>& visit) {
  int first = 0;
  if (const int parts = count / size; parts > 1 && tiling().instruction == Tiling::Instruction::vector_fma) {
    const DType type = indexer.scalar_type(parts);
    builder.loop(builder.constant(std::int64_t{0}, type), builder.constant(std::int64_t{parts}, type), [&](Ref part) {
      visit(indexer.variable_for(part, {0, parts - 1}) * size, size);
      return part + 1;
    });
    first = parts * size;
  }
  for (; first < count; first += size) visit(first, std::min(size, count - first));
}

ir::loop::Access TileBlock::access_to(const Held& held, const ir::tile::Tile& tile, const TileSlot& slot) {
  const int lanes = lanes_in(tile);
  const Ref offset = indexer.evaluate((slot.across * own_rows() + slot.row) * lanes);
  return {held.buffer.value(), offset.id, ir::loop::no_value, lanes * size_of(tile.dtype())};
}

std::optional<ir::loop::Access> TileBlock::shared_place(const ir::tile::Tile& tile, const Index& row,
                                                        const Index& inner, int alignment) {
  const Held& held = held_.at(tile);
  if (!held.shared_for || !held.buffer) return std::nullopt;
  const Ref offset = indexer.evaluate(row * tiling().pitch(*held.shared_for) + inner);
  return ir::loop::Access{*held.buffer, offset.id, ir::loop::no_value, alignment};
}

Ref TileBlock::read(const ir::tile::Tile& tile, const TileSlot& slot) {
  const Held& held = held_.at(tile);
  if (held.buffer) return builder.load(access_to(held, tile, slot), lanes_in(tile));
  const std::pair key(slot.row, tile.tensor().rank() > 1 ? slot.across.constant() : 0);
  return held.is_carried ? builder.read(held.variables.at(key)) : held.values.at(key);
}

void TileBlock::write(const ir::tile::Tile& tile, const TileSlot& slot, Ref value) {
  Held& held = held_.at(tile);
  if (held.buffer || held.is_carried) value = broadcast(value, lanes_in(tile));
  if (held.shared_for) {
    const ir::tile::Layout& layout = tiling().layout;
    const DType factors = held.shared_for->factors;
    const auto place =
        shared_place(tile, layout.rows.coordinate(slot.row, thread_, 0),
                     layout.across.coordinate(slot.across, thread_, 0), value.lanes() * size_of(factors));
    return builder.store(place.value(), cast(value, factors));
  }
  if (held.buffer) return builder.store(access_to(held, tile, slot), value);
  const std::pair key(slot.row, slot.across.constant());
  if (!held.is_carried) {
    held.values[key] = value;
  } else if (const auto variable = held.variables.find(key); variable != held.variables.end()) {
    builder.assign(variable->second, value);
  } else {
    held.variables.emplace(key, builder.declare(value));
  }
}

std::pair<Tile, std::vector<Ref>> TileBlock::points_of(const Scalar& shape, std::span<const TileSlot> slots,
                                                       const std::optional<SweepStep>& step) {
  const ir::tile::Layout& layout = tiling().layout;
  const auto coordinate = [&](const ir::tile::AxisLayout& axis, const Index& own) {
    return axis.coordinate(own, thread_, Index::axis(Indexer::lane, axis.span(Digit::Source::lane)));
  };
  const std::int64_t rows = nest_.kernel.extents.rows;
  const std::int64_t width = ir::tile::width_of(shape);
  Tile points;
  std::vector<Ref> inside;
  for (const TileSlot& slot : slots) {
    Point point{{item_, row_tile_ * tiling().rows() + coordinate(layout.rows, slot.row), 0, 0}};
    Ref in_row;
    if (shape.uses(ir::tile::column)) {
      point.at[ir::tile::column] = step.value().first_column + coordinate(layout.across, slot.across);
      in_row = has_column(point.at[ir::tile::column], step.value());
    } else if (shape.uses(ir::tile::inner)) {
      point.at[ir::tile::inner] = coordinate(layout.across, slot.across);
      if (point.at[ir::tile::inner].bounds().hi >= width) in_row = indexer.test(width - 1 - point.at[ir::tile::inner]);
    }
    if (rows % tiling().rows() != 0)
      point.mask = indexer.test(indexer.extent_variable(rows, 1, ir::tile::row) - 1 - point.at[ir::tile::row]);
    point.mask = both(point.mask, in_row);
    points.push_back(std::move(point));
    inside.push_back(in_row);
  }
  return {points, inside};
}

std::vector<Ref> TileBlock::evaluate(const Statement& statement, const Scalar& shape, std::span<const TileSlot> slots,
                                     const std::optional<SweepStep>& step) {
  const auto* map = std::get_if<ir::tile::Map>(&statement);
  const auto* fold = std::get_if<ir::tile::Fold>(&statement);
  const Scalar value = sources_of(statement).back();
  const ir::Number padding = fold != nullptr ? ir::identity_of(fold->combiner, value.dtype()) : ir::Number(false);
  // What goes to the tensor cores is rounded to 16 bits anyway.
  evaluator_.allow_rough_exponentials(map != nullptr &&
                                      (map->is_relative || (step && tiling().instruction == Tiling::Instruction::mma)));
  const auto [points, inside] = points_of(shape, slots, step);
  const std::vector<Element> elements = evaluator_.evaluate(value, points, [&](const Scalar& tile, const Tile& /*at*/) {
    std::vector<Element> held;
    for (const TileSlot& slot : slots) held.push_back({read(tile, slot)});
    return held;
  });
  std::vector<Ref> values;
  for (std::size_t n = 0; n < elements.size(); ++n) {
    const Ref element = elements[n].real;
    values.push_back(inside[n] ? select(inside[n], element, element.like(padding)) : element);
  }
  return values;
}

void TileBlock::store(const Scalar& place, std::span<const TileSlot> slots, std::span<const Ref> values) {
  Tile points = points_read(place, points_of(place, slots, std::nullopt).first);
  if (!place.uses(ir::tile::inner)) {
    // The threads across a row all have its value, and the first one stores it.
    const Ref is_first = indexer.test(-tiling().layout.across.coordinate(0, thread_, 0));
    for (Point& point : points) point.mask = both(point.mask, is_first);
  }
  std::vector<Element> elements;
  for (const Ref value : values) elements.push_back({value});
  evaluator_.store(view_of(place.tensor()), points, elements);
}

Ref TileBlock::load(const Scalar& read, std::vector<Index> at, Ref mask) {
  const Ref value = evaluator_.evaluate(read, {{std::move(at), mask}}, {}).front().real;
  return mask ? select(mask, value, value.like(0.0)) : value;
}

}  // namespace tensorc::compiler
