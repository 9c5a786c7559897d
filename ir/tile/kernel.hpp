// The tile IR: a kernel that sweeps the columns of a matrix, one tile at a time. Each block takes one item of the
// batch and some of its rows, and carries their running values from one tile of columns to the next:
//
//     total[j] = 0
//     for tiles of k where k <= j
//       s[j, k] = dot[l](Q[i, j, l], K[i, k, l])
//       total[j] = fold add[k](where(k <= j, exp(s[j, k]), 0))
//     store R[i, j] = total[j]
//
// Values are the tensor IR's, over the variables below. Nothing here says how large a tile is or who holds it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::ir::tile {

/// The ids of the variables. `inner` runs along a row's own vector, such as a query or a result.
inline constexpr int batch = 0;
inline constexpr int row = 1;
inline constexpr int column = 2;
inline constexpr int inner = 3;
/// Which of `Kernel::parts` a block is. Only the stores after the sweep, and sums over the rows, may use it.
inline constexpr int part = 4;

struct Extents {
  Size batch;
  Size rows;  ///< At least 2, as are the columns.
  Size columns;

  Index item() const { return Index::axis(tile::batch, batch); }
  Index row() const { return Index::axis(tile::row, rows); }
  Index column() const { return Index::axis(tile::column, columns); }
  Sizes domain(Size width) const { return {batch, rows, columns, width}; }
  friend bool operator==(const Extents&, const Extents&) = default;
};

/// A value that a block holds, as the load that reads it: at [row], [row, column] or [row, inner].
using Tile = Scalar;

/// `number` tells it from the kernel's other tiles. `across` is the variable beside the row, if there is one.
Tile make_tile(std::string name, int number, DType dtype, const Index& row, const std::optional<Index>& across = {});
bool is_tile(const Scalar& node);
/// Whether a tile occurs anywhere in `value`.
bool reads_tiles(const Scalar& value);
/// The extent of `inner` in a value; 1 if it has no such variable.
Size width_of(const Scalar& value);

struct Map {
  Tile tile;
  Scalar value;
  /// Whether its exponentials count only beside one that is 1 or more, so that the tiniest may be 0.
  bool is_relative = false;
};

/// Combines `value`, over the columns at hand, into a tile of rows.
struct Fold {
  Tile tile;
  Op combiner;
  Scalar value;
};

/// The values of `inner` that a sum runs over, from `begin` up to `end`, which is greater. Both are i64, use only the
/// item, and are multiples of the length of the slices that the sum is taken in.
struct Terms {
  Scalar begin;
  Scalar end;
};

/// A product of matrices. Into a tile of columns it sums over `inner`, and replaces what was there; both factors are
/// then values of what is in memory, of any width. Into a tile of `inner` it sums over the columns at hand, and adds to
/// what was there times `scale`; the left factor is then a tile. With `terms`, nothing is read under a mask of zeros
/// around a factor, even one that depends on data.
struct Dot {
  Tile tile;
  Scalar left;    ///< Does not use the column, unless it is a tile.
  Scalar right;   ///< Does not use the row.
  DType factors;  ///< The left one may be rounded to this.
  std::optional<Tile> scale{};
  std::optional<Terms> terms{};  ///< Unless a sum over `inner` has all of them.
  /// A term is 0 unless these are all `>= 0`. It need not repeat what the masks around the factors say.
  std::vector<Index> bounds{};
  /// If the factors are f32, they may also be given as pieces of bf16: three loads for the left one, and three for the
  /// right. The lowering decides what those hold.
  std::vector<Scalar> pieces{};

  bool sums_columns() const { return !tile.uses(column); }
  /// The extent of `inner`.
  Size width() const { return width_of(sums_columns() ? tile : left); }
};

/// In the sweep, it writes the columns at hand.
struct Store {
  Scalar place;  ///< A load or gather of the tensor that is written.
  Scalar value;
  std::optional<Scalar> condition{};  ///< Where it writes, unless that is everywhere.
};

/// A product that sums over the rows. No block has all of those, so it adds to memory, which starts as zeros.
struct RowSum {
  Scalar place;  ///< A load at the part, the item, the column and the inner variable.
  Tile left;     ///< Of columns.
  Scalar right;  ///< A value of what is in memory, which does not use the column.
};

using Statement = std::variant<Map, Fold, Dot, Store, RowSum>;
using Statements = std::vector<Statement>;

/// That a condition has this truth.
struct Literal {
  Scalar condition;
  bool truth = true;

  Scalar holds() const { return truth ? condition : unary(Op::bit_not, condition); }
  friend bool operator==(const Literal&, const Literal&) = default;
};

/// The tiles of columns that a block visits. One is whole if all `literals` hold at all its points, and absent if they
/// hold together at none. The sweep changes nothing in an absent tile, so it may be skipped.
struct TileSet {
  std::vector<Literal> literals{};
  std::vector<Index> bounds{};  ///< The literals that are linear in the row and the column, as `bound >= 0`.
  /// For the other literals, a load of i32 whose row and column count tiles. It gives twice the number of the first
  /// tile from that column on in which they hold somewhere, plus 1 unless they do everywhere. The column may be the one
  /// after the last, which counts as such a tile.
  std::optional<Scalar> table{};
  /// Conditions of the row or of the column. A tile in which one holds is not absent, unless the bounds leave it out.
  std::vector<Scalar> exceptions{};
  /// With a table, a load of i32 whose row counts tiles. It gives the tiles of rows, from that with the most work down.
  std::optional<Scalar> order{};
};

struct Kernel {
  Extents extents;
  Statements before{};
  TileSet tiles{};
  Statements sweep{};  ///< The dots that sum over `inner` come first.
  Statements after{};
  /// So many blocks share out the tiles of the same rows, each with its own running values. Which tiles a block gets is
  /// up to the lowering, and it may get none.
  Size parts = 1;
  /// If more than 1, a block keeps one tile of the columns, and the steps of its sweep are so many neighbouring items.
  /// It carries tiles of [row, column], and all else is the same for those items. Parts share them out.
  Size summed_items = 1;
  /// Where there are sums over the rows, so many parts share out the tiles of rows, and each has sums of its own.
  Size row_parts = 1;

  bool sweeps_items() const { return summed_items > 1; }
};

/// What a statement writes, and what it reads. Unless it is a dot, its value comes last.
const Scalar& target_of(const Statement& statement);
std::vector<Scalar> sources_of(const Statement& statement);

std::vector<Dot> dots_of(const Kernel& kernel);
std::vector<RowSum> row_sums_of(const Kernel& kernel);
/// Whether some value goes from one step of the sweep to the next.
bool carries_values(const Kernel& kernel);
/// The tensors that a kernel loads and those that it stores, in order of first use.
std::vector<Definition> operands_of(const Kernel& kernel);
std::vector<Definition> results_of(const Kernel& kernel);

std::string to_string(const Kernel& kernel);

/// Throws an internal error unless each tile is written before it is read, and each statement has the variables and
/// types that its kind and its place allow.
void verify(const Kernel& kernel);

}  // namespace tensorc::ir::tile
