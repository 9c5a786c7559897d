// One block of a tile kernel while it is lowered: where it stands, and the tiles that its threads hold.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "compiler/lower/tiles.hpp"
#include "compiler/schedule/evaluator.hpp"

namespace tensorc::compiler {

/// One of the vectors that a thread holds of a tile: its `own` digit on each axis of the layout.
struct TileSlot {
  int row;
  ir::Index across{};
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

  const Tiling& tiling() const { return nest_.tiling; }
  const ir::Index& item() const { return item_; }
  const ir::Index& row_tile() const { return row_tile_; }
  const ir::Index& thread() const { return thread_; }
  const View& view_of(const ir::Definition& tensor) const { return nest_.views.at(tensor); }
  int own_rows() const { return tiling().layout.rows.span(ir::tile::Digit::Source::own); }
  /// How many vectors a thread holds of each of its rows, in a value over the columns or the inner variable.
  int own_across(const ir::Scalar& value) const;
  /// The lanes of those vectors.
  int lanes_in(const ir::tile::Tile& tile) const;
  /// That a column exists. None if each one of this step does.
  Ref has_column(const ir::Index& column, const SweepStep& step);

  /// Calls `visit` with the first and the number of each `size` of `count` vectors: in a loop, unless tiles are in
  /// registers.
  void in_parts(int count, int size, const std::function<void(const ir::Index&, int)>& visit);

  /// If a left factor lies in shared memory, the place of an element of the block's rows there.
  std::optional<ir::loop::Access> shared_place(const ir::tile::Tile& tile, const ir::Index& row, const ir::Index& inner,
                                               int alignment);
  Ref read(const ir::tile::Tile& tile, const TileSlot& slot);
  void write(const ir::tile::Tile& tile, const TileSlot& slot, Ref value);

  /// A statement's value in these slots of something like `shape`. Past the end of a row it is what adds nothing.
  std::vector<Ref> evaluate(const ir::tile::Statement& statement, const ir::Scalar& shape,
                            std::span<const TileSlot> slots, const std::optional<SweepStep>& step);
  void store(const ir::Scalar& place, std::span<const TileSlot> slots, std::span<const Ref> values);
  /// What a load gives where the variables have these values; zero where `mask` does not hold.
  Ref load(const ir::Scalar& read, std::vector<ir::Index> at, Ref mask);

 private:
  struct Held {
    std::optional<ir::loop::BufferId> buffer{};
    std::optional<ir::tile::Dot> shared_for{};  ///< The dot that reads it from a shared buffer.
    bool is_carried = false;                    ///< From one step to the next, so that it needs variables.
    std::map<std::pair<int, std::int64_t>, Ref> values{};
    std::map<std::pair<int, std::int64_t>, ir::loop::VariableId> variables{};
  };

  void place_tiles();
  ir::loop::Access access_to(const Held& held, const ir::tile::Tile& tile, const TileSlot& slot);
  /// The slots as points, and for each what keeps it inside its row.
  std::pair<Tile, std::vector<Ref>> points_of(const ir::Scalar& shape, std::span<const TileSlot> slots,
                                              const std::optional<SweepStep>& step);

  const TileNest& nest_;
  Evaluator evaluator_;
  ir::Index item_;
  ir::Index row_tile_;
  ir::Index thread_;
  ir::NodeMap<ir::tile::Tile, Held> held_;
};

}  // namespace tensorc::compiler
