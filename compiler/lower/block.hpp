// One block of a tile kernel while it is lowered: where it stands, and the tiles that its threads hold.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/lower/masks.hpp"
#include "compiler/lower/tiles.hpp"
#include "compiler/schedule/evaluator.hpp"

namespace tensorc::compiler {

/// One of the vectors that a thread holds of a tile: its `own` digits on each axis of the layout.
struct TileSlot {
  int row;
  ir::Index across{};
  int part = 0;  ///< 1 for the imaginary one.
};

/// A step of the sweep.
struct SweepStep {
  ir::Index first_column;
  bool is_whole;  ///< Whether its tile is whole, and ends before the columns do.
};

class TileBlock {
 public:
  TileBlock(const TileNest& nest, const Target& target);

  ir::loop::Builder builder;
  Indexer indexer;
  Evaluator evaluator;

  const ir::tile::Kernel& kernel() const { return nest_.kernel; }
  const Tiling& tiling() const { return nest_.tiling; }
  const Target& target() const { return target_; }
  const ir::Index& item() const { return item_; }
  const ir::Index& row_tile() const { return row_tile_; }
  Stretch rows() const { return {row_tile_ * tiling().rows(), tiling().rows()}; }
  const ir::Index& part() const { return part_; }
  /// Where the one tile of columns starts that a sweep of items has.
  const ir::Index& own_column() const { return own_column_; }
  const ir::Index& thread() const { return thread_; }
  const View& view_of(const ir::Definition& tensor) const { return nest_.views.at(tensor); }
  /// How far a load or gather moves with a variable. 0 unless that is always the same.
  Size stride_of(const ir::Scalar& read, int variable) const;
  const Argument& argument(int position) const { return nest_.arguments[position]; }
  /// A block that is launched may do the work of others, and its threads may count from another one.
  void move_to(Ref block);
  void move_to(const ir::Index& item, const ir::Index& row_tile) {
    item_ = first_item_ = item;
    row_tile_ = row_tile;
  }
  /// In a sweep of items, to the one that has this number in the block's run.
  void move_in_run(const ir::Index& number) { item_ = first_item_ + number; }
  void set_thread(ir::Index thread) { thread_ = std::move(thread); }

  int own_rows() const { return tiling().layout.rows.span(ir::tile::Digit::Source::own); }
  /// How many vectors a thread holds of each of its rows, in a value over the columns or the inner variable.
  int own_across(const ir::Scalar& value) const;
  /// The lanes of those vectors.
  int lanes_in(const ir::Scalar& value) const;
  /// That a row exists, or a column. None if each one of this block, or this step, does.
  Ref has_row(const ir::Index& row);
  Ref has_column(const ir::Index& column, const SweepStep& step);

  /// Calls `visit` with the first and the number of each `size` of `count` vectors: in a loop, unless tiles are in
  /// registers.
  void in_parts(int count, int size, const std::function<void(const ir::Index&, int)>& visit);
  /// Calls `visit` with all slots of something like `shape`, a few neighbours in one row at a time. `values` are all
  /// that it reads and writes there.
  void for_slots(const ir::Scalar& shape, std::span<const ir::Scalar> values,
                 const std::function<void(std::span<const TileSlot>)>& visit);

  /// From now on, the sweep has these loads from `reader`.
  using SlotReader = std::function<Element(const ir::Scalar& load, const TileSlot& slot)>;
  void read_through(std::vector<ir::Scalar> loads, SlotReader reader) {
    staged_loads_ = std::move(loads);
    staged_reader_ = std::move(reader);
  }

  /// Computes a value of the row and the inner variable, which can then be read like a tile.
  void hold(const ir::Scalar& value);
  /// Lets a tile be written in a loop, once it has been before that loop.
  void carry(const ir::tile::Tile& tile) { held_.at(tile).is_carried = true; }
  ir::loop::VariableId variable_of(const ir::tile::Tile& tile, const TileSlot& slot) const {
    return held_.at(tile).variables.at({slot.row, slot.across.constant(), slot.part});
  }
  Ref read(const ir::tile::Tile& tile, const TileSlot& slot);
  /// One element of a tile of columns that lies on the stack, with its rows along the lanes.
  Ref read_one(const ir::tile::Tile& tile, const ir::Index& row, const ir::Index& column);
  void write(const ir::tile::Tile& tile, const TileSlot& slot, Ref value);
  /// Both parts of what may be complex.
  Element read_element(const ir::tile::Tile& tile, const TileSlot& slot);
  void write_element(const ir::tile::Tile& tile, const TileSlot& slot, const Element& value);

  /// A value in these slots of something like `shape`. Past the end of a row it is `padding`, if there is one.
  std::vector<Element> evaluate(const ir::Scalar& value, const ir::Scalar& shape, std::span<const TileSlot> slots,
                                const std::optional<SweepStep>& step, const std::optional<ir::Number>& padding);
  void store(const ir::tile::Store& store, std::span<const TileSlot> slots, const std::optional<SweepStep>& step);
  /// What a value of memory gives where the variables have these values; zero where `mask` does not hold.
  Ref load(const ir::Scalar& value, std::vector<ir::Index> at, Ref mask);
  /// Whether lanes run along the rows, while the matrix of a load lies along the other axis.
  bool is_turned(const ir::Scalar& read) const;

 private:
  struct Held {
    using Key = std::tuple<int, std::int64_t, int>;

    std::optional<ir::loop::BufferId> buffer{};
    bool is_carried = false;  ///< From one turn of a loop to the next, so that it needs variables.
    std::map<Key, Ref> values{};
    std::map<Key, ir::loop::VariableId> variables{};
  };

  void place(const ir::Scalar& tile);
  void place_tiles();
  ir::loop::Access access_to(const Held& held, const ir::tile::Tile& tile, const TileSlot& slot);
  /// The slots as points, and for each what keeps it inside its row. If four threads have traded four slots, each has
  /// one
  /// point with all of one slot, which it can store at once.
  std::pair<Tile, std::vector<Ref>> points_of(const ir::Scalar& shape, std::span<const TileSlot> slots,
                                              const std::optional<SweepStep>& step, bool are_traded = false);
  /// Neighbouring slots of a turned load as one point for each lane, with its own lanes across the row.
  Tile turned_points(const ir::Scalar& read, std::span<const TileSlot> slots, const std::optional<SweepStep>& step);
  std::vector<Element> read_turned(const ir::Scalar& read, const ir::Scalar& guard, std::span<const TileSlot> slots,
                                   const std::optional<SweepStep>& step);

  const TileNest& nest_;
  const Target& target_;
  ir::Index first_item_;
  ir::Index item_;
  ir::Index own_column_;
  ir::Index row_tile_;
  ir::Index part_;
  ir::Index thread_;
  ir::NodeMap<ir::Scalar, Held> held_;
  std::vector<ir::Scalar> staged_loads_;
  SlotReader staged_reader_;
};

}  // namespace tensorc::compiler
