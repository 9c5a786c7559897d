#include "compiler/lower/block.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include <fmt/format.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/schedule/lanes.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Digit;
using ir::tile::Statement;

/// On tensor cores, so many neighbouring threads share their rows.
constexpr int quad = 4;

/// Distances within a tile of a dot's matrix stay in the code, unless the kernel serves any width.
std::int64_t fixed_distance(const TileNest& nest) {
  std::int64_t widest = 1;
  for (const ir::tile::Dot& dot : dots_of(nest.kernel)) {
    if (dot.sums_columns() || nest.tiling.left != Tiling::Left::sliced)
      widest = std::max(widest, typical(ir::tile::width_of(dot.right)));
  }
  return std::max<std::int64_t>(widest * nest.tiling.columns, nest.tiling.rows());
}

bool runs_across(const Scalar& value) { return value.uses(ir::tile::column) || value.uses(ir::tile::inner); }

int across_in(const Scalar& value) { return value.uses(ir::tile::column) ? ir::tile::column : ir::tile::inner; }

/// The digits of an axis's lanes have this variable.
Index lane_in(const ir::tile::AxisLayout& axis) { return Index::axis(Indexer::lane, axis.span(Digit::Source::lane)); }

bool reads_tile(const Statement& statement, const ir::tile::Tile& tile) {
  return std::ranges::any_of(sources_of(statement),
                             [&](const Scalar& source) { return ir::reads(source, tile.tensor()); });
}

}  // namespace

TileBlock::TileBlock(const TileNest& nest, const Target& target)
    : indexer(builder, target, fixed_distance(nest)),
      evaluator(builder, indexer, Memory(builder, indexer, nest.arguments, target, 0), nest.views),
      nest_(nest),
      target_(target) {
  move_to(builder.block());
  thread_ = indexer.variable_for(builder.thread(), {0, tiling().layout.threads() - 1});
  evaluator.round_in_pairs(tiling().on_tensor_cores());
  place_tiles();
}

void TileBlock::move_to(Ref block) {
  const ir::tile::Extents& extents = kernel().extents;
  const Size row_tiles = ir::ceil_div(extents.rows, tiling().rows());
  const bool sweeps_items = kernel().sweeps_items();
  const Size runs = extents.batch / kernel().summed_items;
  const Size parts = kernel().parts;
  // So many blocks have the same rows of an item.
  const Size across = sweeps_items ? ir::ceil_div(extents.columns, tiling().columns) : parts;
  const DType type = indexer.scalar_type(runs * row_tiles * across * (sweeps_items ? parts : Size(1)));
  const auto number = [&](const Size& value) { return indexer.number(value, type, false); };
  const auto divided = [](Ref dividend, Ref divisor) {
    const Ref quotient = dividend / divisor;
    return std::pair(quotient, dividend - quotient * divisor);
  };
  auto [item, row_tile] = divided(cast(block, type), number(row_tiles * across));
  const Ref all_rows = number(row_tiles);
  if (upper_bound(across) > 1) {
    // The blocks that run together take a few tiles of rows through many columns, so that the cache serves both
    // factors.
    constexpr std::int64_t rows_together = 8;
    const auto [group, in_group] = divided(row_tile, number(across) * rows_together);
    const Ref first = group * rows_together;
    const auto [place, row] =
        divided(in_group, apply(ir::loop::Opcode::min, all_rows - first, first.like(rows_together)));
    const Index along = indexer.variable_for(place, {0, upper_bound(across) - 1});
    (sweeps_items ? own_column_ : part_) = along * (sweeps_items ? tiling().columns : 1);
    row_tile = first + row;
  }
  if (sweeps_items && upper_bound(parts) > 1) {
    const auto [run, part] = divided(item, number(parts));
    part_ = indexer.variable_for(part, {0, upper_bound(parts) - 1});
    item = run;
  }
  item_ = first_item_ = indexer.variable_for(item, {0, upper_bound(runs) - 1}) * kernel().summed_items;
  // Under a causal mask the last rows have the most work, so they go first.
  row_tile_ = indexer.variable_for(all_rows - row_tile + -1, {0, upper_bound(row_tiles) - 1});
}

void TileBlock::place(const Scalar& tile) {
  const bool has_buffers = tiling().instruction == Tiling::Instruction::vector_fma;
  if (!held_.try_emplace(tile).second || !has_buffers || !runs_across(tile)) return;
  const std::int64_t size = std::int64_t{own_across(tile)} * own_rows() * lanes_in(tile);
  held_.at(tile).buffer =
      builder.add_buffer({fmt::format("tile{}", held_.size()), tile.dtype(), ir::loop::Buffer::Space::local, size});
}

void TileBlock::place_tiles() {
  const ir::tile::Kernel& kernel = nest_.kernel;
  for (const Statement& statement : kernel.before) place(target_of(statement));
  std::vector<ir::tile::Tile> on_columns;
  for (auto statement = kernel.sweep.begin(); statement != kernel.sweep.end(); ++statement) {
    const ir::tile::Tile& tile = target_of(*statement);
    if (!ir::tile::is_tile(tile)) continue;
    if (const auto held = held_.find(tile); held != held_.end()) {
      held->second.is_carried = true;
    } else if (tile.uses(ir::tile::column)) {
      // A map takes the place of a tile that nothing after it reads, which keeps the sweep in the nearest cache.
      const auto spent = std::ranges::find_if(on_columns, [&](const ir::tile::Tile& earlier) {
        return !std::holds_alternative<ir::tile::Dot>(*statement) && earlier.dtype() == tile.dtype() &&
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
  const int span = tiling().layout.across.span() / tiling().layout.across.span(Digit::Source::own);
  if (value.uses(ir::tile::column)) return tiling().columns / span;
  if (!value.uses(ir::tile::inner)) return 1;
  return static_cast<int>(tiling().padded(ir::tile::width_of(value)) / span);
}

int TileBlock::lanes_in(const Scalar& value) const {
  const ir::tile::Layout& layout = tiling().layout;
  return layout.rows.span(Digit::Source::lane) * (runs_across(value) ? layout.across.span(Digit::Source::lane) : 1);
}

// A GPU's kernel knows whether an extent is a whole number of its widest vectors.
Ref TileBlock::has_row(const Index& row) {
  const Size rows = kernel().extents.rows;
  if (divides(tiling().rows(), rows)) return {};
  return indexer.test(indexer.extent_variable(rows, lanes_of(row), ir::tile::row) - 1 - row);
}

Ref TileBlock::has_column(const Index& column, const SweepStep& step) {
  const Size columns = kernel().extents.columns;
  if (step.is_whole || divides(tiling().columns, columns)) return {};
  return indexer.test(indexer.extent_variable(columns, lanes_of(column), ir::tile::column) - 1 - column);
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

// Where lanes run along the rows, a square of vectors is turned over in registers on its way from or to memory.
void TileBlock::for_slots(const Scalar& shape, std::span<const Scalar> values,
                          const std::function<void(std::span<const TileSlot>)>& visit) {
  const auto is_matrix = [&](const Scalar& node) {
    return ir::is_read(node) && !ir::tile::is_tile(node) && node.uses(ir::tile::row) && runs_across(node) &&
           stride_of(node, ir::tile::row) != 1;
  };
  const bool moves_matrix = std::ranges::any_of(
      values, [&](const Scalar& value) { return std::ranges::any_of(ir::nodes_of(value), is_matrix); });
  int at_once = moves_matrix ? tiling().layout.rows.span(Digit::Source::lane) : 1;
  if (tiling().instruction == Tiling::Instruction::thread_fma) at_once = std::min(tiling().grain, quad);
  if (tiling().on_tensor_cores()) at_once = quad;
  in_parts(own_across(shape), at_once, [&](const Index& first, int count) {
    for (int row = 0; row < own_rows(); ++row) {
      std::vector<TileSlot> slots;
      slots.reserve(count);
      for (int n = 0; n < count; ++n) slots.push_back({row, first + n});
      visit(slots);
    }
  });
}

void TileBlock::hold(const Scalar& value) {
  if (held_.contains(value)) return;
  place(value);
  evaluator.allow_rough_exponentials(false);
  for_slots(value, {&value, 1}, [&](std::span<const TileSlot> slots) {
    const std::vector<Element> elements = evaluate(value, value, slots, std::nullopt, false);
    for (std::size_t n = 0; n < slots.size(); ++n) write_element(value, slots[n], elements[n]);
  });
}

ir::loop::Access TileBlock::access_to(const Held& held, const ir::tile::Tile& tile, const TileSlot& slot) {
  const int lanes = lanes_in(tile);
  const Ref offset = indexer.evaluate_fixed((slot.across * own_rows() + slot.row) * lanes);
  return {held.buffer.value(), offset.id, ir::loop::no_value, lanes * size_of(tile.dtype())};
}

Ref TileBlock::read(const ir::tile::Tile& tile, const TileSlot& slot) {
  const Held& held = held_.at(tile);
  if (held.buffer) return builder.load(access_to(held, tile, slot), lanes_in(tile));
  const Held::Key key(slot.row, runs_across(tile) ? slot.across.constant() : 0, slot.part);
  return held.is_carried ? builder.read(held.variables.at(key)) : held.values.at(key);
}

Ref TileBlock::read_one(const ir::tile::Tile& tile, const Index& row, const Index& column) {
  const Ref offset = indexer.evaluate_fixed(column * tiling().rows() + row);
  return builder.load({held_.at(tile).buffer.value(), offset.id, ir::loop::no_value, size_of(tile.dtype())}, 1);
}

void TileBlock::write(const ir::tile::Tile& tile, const TileSlot& slot, Ref value) {
  Held& held = held_.at(tile);
  if (held.buffer || held.is_carried) value = broadcast(value, lanes_in(tile));
  if (held.buffer) return builder.store(access_to(held, tile, slot), value);
  const Held::Key key(slot.row, slot.across.constant(), slot.part);
  if (!held.is_carried) {
    held.values[key] = value;
  } else if (const auto variable = held.variables.find(key); variable != held.variables.end()) {
    builder.assign(variable->second, value);
  } else {
    held.variables.emplace(key, builder.declare(value));
  }
}

Element TileBlock::read_element(const ir::tile::Tile& tile, const TileSlot& slot) {
  return {read(tile, slot), ir::is_complex(tile.dtype()) ? read(tile, {slot.row, slot.across, 1}) : Ref{}};
}

void TileBlock::write_element(const ir::tile::Tile& tile, const TileSlot& slot, const Element& value) {
  for (int part = 0; part < parts_in(tile.dtype()); ++part)
    write(tile, {slot.row, slot.across, part}, value.part(part));
}

std::pair<Tile, std::vector<Ref>> TileBlock::points_of(const Scalar& shape, std::span<const TileSlot> slots,
                                                       const std::optional<SweepStep>& step, bool are_traded) {
  const ir::tile::Layout& layout = tiling().layout;
  const auto across = [&](const Index& own) {
    if (!are_traded) return layout.across.coordinate(own, thread_, lane_in(layout.across));
    const Index member = floor_mod(thread_, quad);
    return layout.across.coordinate(own + member, thread_ - member, 0) + Index::axis(Indexer::lane, 2 * quad);
  };
  if (are_traded) slots = slots.first(1);
  const std::int64_t width = ir::tile::width_of(shape);
  Tile points;
  std::vector<Ref> inside;
  for (const TileSlot& slot : slots) {
    Point point{{item_, row_tile_ * tiling().rows() + layout.rows.coordinate(slot.row, thread_, lane_in(layout.rows)),
                 0, 0, part_}};
    Ref in_row;
    if (shape.uses(ir::tile::column)) {
      point.at[ir::tile::column] = step.value().first_column + across(slot.across);
      in_row = has_column(point.at[ir::tile::column], step.value());
    } else if (shape.uses(ir::tile::inner)) {
      point.at[ir::tile::inner] = across(slot.across);
      if (point.at[ir::tile::inner].bounds().hi >= width) in_row = indexer.test(width - 1 - point.at[ir::tile::inner]);
    }
    point.mask = both(has_row(point.at[ir::tile::row]), in_row);
    points.push_back(std::move(point));
    inside.push_back(in_row);
  }
  return {points, inside};
}

Size TileBlock::stride_of(const Scalar& read, int variable) const {
  const Index offset =
      view_of(read.tensor()).offset_of(read.op() == ir::Op::load ? read.subscripts() : split_subscripts(read).affine);
  return offset.is_linear_in(variable) ? offset.coefficient(variable) : Size(0);
}

bool TileBlock::is_turned(const Scalar& read) const {
  if (tiling().layout.rows.span(Digit::Source::lane) == 1 || read.op() != ir::Op::load || ir::tile::is_tile(read) ||
      !read.uses(ir::tile::row) || ir::is_complex(read.dtype()))
    return false;
  return stride_of(read, across_in(read)) == 1 && stride_of(read, ir::tile::row) != 1;
}

Tile TileBlock::turned_points(const Scalar& read, std::span<const TileSlot> slots,
                              const std::optional<SweepStep>& step) {
  const ir::tile::AxisLayout& rows = tiling().layout.rows;
  Point point{{item_, 0, 0, 0, part_}};
  Index& across = point.at[across_in(read)];
  across = slots.front().across + Index::axis(Indexer::lane, static_cast<std::int64_t>(std::bit_ceil(slots.size())));
  Ref in_row;
  if (read.uses(ir::tile::column)) {
    across = across + step.value().first_column;
    in_row = has_column(across, step.value());
  } else if (const std::int64_t width = ir::tile::width_of(read); across.bounds().hi >= width) {
    in_row = indexer.test(width - 1 - across);
  }
  Tile points;
  for (int lane = 0; lane < rows.span(Digit::Source::lane); ++lane) {
    point.at[ir::tile::row] = row_tile_ * tiling().rows() + rows.coordinate(slots.front().row, thread_, lane);
    point.mask = both(has_row(point.at[ir::tile::row]), in_row);
    points.push_back(point);
  }
  return points;
}

std::vector<Element> TileBlock::read_turned(const Scalar& read, const Scalar& guard, std::span<const TileSlot> slots,
                                            const std::optional<SweepStep>& step) {
  Tile points = turned_points(read, slots, step);
  evaluator.restrict(points, guard);
  std::vector<Element> elements = evaluator.evaluate(read, points, {});
  for (Element& line : elements) line.real = cast(line.real, stored_type(read.dtype()));
  elements = transposed(elements);
  elements.resize(slots.size());
  for (Element& element : elements) element.real = cast(element.real, read.dtype());
  return elements;
}

std::vector<Element> TileBlock::evaluate(const Scalar& value, const Scalar& shape, std::span<const TileSlot> slots,
                                         const std::optional<SweepStep>& step,
                                         const std::optional<ir::Number>& padding) {
  const auto [points, inside] = points_of(shape, slots, step);
  // What is staged, or read turned over, comes to the evaluator as a tile.
  constexpr int first_turned = 1 << 22;
  const ir::NodeMap<Scalar, Scalar> guards = guards_of_reads(value);
  ir::NodeMap<Scalar, std::vector<Element>> turned;
  const Scalar on_tiles = ir::rewrite(value, [&](const Scalar& node) {
    const bool is_staged = std::ranges::count(staged_loads_, node) > 0;
    if (!is_staged && !is_turned(node)) return node;
    const Index across =
        Index::axis(across_in(node), kernel().extents.domain(ir::tile::width_of(node))[across_in(node)]);
    Scalar tile = ir::tile::make_tile("turned", first_turned + static_cast<int>(turned.size()), node.dtype(),
                                      kernel().extents.row(), across);
    std::vector<Element>& elements = turned[tile];
    if (!is_staged) elements = read_turned(node, guards.at(node), slots, step);
    for (std::size_t n = 0; is_staged && n < slots.size(); ++n) elements.push_back(staged_reader_(node, slots[n]));
    return tile;
  });
  std::vector<Element> elements = evaluator.evaluate(on_tiles, points, [&](const Scalar& tile, const Tile& /*at*/) {
    if (const auto found = turned.find(tile); found != turned.end()) return found->second;
    std::vector<Element> held;
    for (const TileSlot& slot : slots) held.push_back(read_element(tile, slot));
    return held;
  });
  for (std::size_t n = 0; padding && n < elements.size(); ++n) {
    if (const Ref exists = inside[n])
      elements[n] = elements[n].map([&](Ref part) { return select(exists, part, part.like(*padding)); });
  }
  return elements;
}

void TileBlock::store(const ir::tile::Store& store, std::span<const TileSlot> slots,
                      const std::optional<SweepStep>& step) {
  const bool turns = is_turned(store.place);
  const bool trades = tiling().on_tensor_cores() && slots.size() == quad && size_of(store.place.dtype()) == 2 &&
                      stride_of(store.place, across_in(store.place)) == 1;
  Tile points = turns ? turned_points(store.place, slots, step) : points_of(store.place, slots, step, trades).first;
  if (store.condition) evaluator.restrict(points, *store.condition);
  if (!runs_across(store.place)) {
    // The threads across a row all have its value, and the first one stores it.
    const Ref is_first = indexer.test(-tiling().layout.across.coordinate(0, thread_, 0));
    for (Point& point : points) point.mask = both(point.mask, is_first);
  }
  std::vector<Element> values = evaluate(store.value, store.place, slots, step, std::nullopt);
  if (turns) {
    for (Element& value : values)
      value.real = broadcast(cast(value.real, stored_type(store.place.dtype())), lanes_in(store.place));
    values.resize(std::bit_ceil(values.size()), Element(values.front()));
    values = transposed(values);
  }
  if (trades) {
    std::vector<Ref> words;
    for (const Element& value : values)
      words.push_back(bitcast(broadcast(cast(value.real, store.place.dtype()), 2), DType::u32));
    values = {{bitcast(concat(transposed_among_threads(words)), store.place.dtype())}};
  }
  evaluator.store(store.place, points, values);
}

Ref TileBlock::load(const Scalar& value, std::vector<Index> at, Ref mask) {
  const Ref loaded = evaluator.evaluate(value, {{std::move(at), mask}}, {}).front().real;
  return mask ? select(mask, loaded, loaded.like(0.0)) : loaded;
}

}  // namespace tensorc::compiler
