#include "compiler/sparse/pair_tiles.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "compiler/lower/tiles.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Index;
using Sum = PairList::Sum;

/// One way to compute the tiles of a sum.
struct Method {
  ProductTile tile;
  bool is_large;
  bool needs_alignment;  ///< Whether every line of every matrix must be whole vectors.

  /// The elements that offsets and leading dimensions count in.
  int unit(DType dtype) const { return needs_alignment ? piece_bytes / size_of(dtype) : 1; }

  double cost(const Sum& sum, DType dtype, const Target& target) const {
    const auto area = static_cast<double>(ir::round_up(sum.m, tile.rows) * ir::round_up(sum.n, tile.columns));
    return area * seconds_per_term(tile, dtype, {}, target);
  }
};

/// The largest tiles for matrices that are aligned, and then a square one of each smaller size.
std::vector<Method> methods_for(DType dtype, bool all_are_aligned, const Target& target) {
  constexpr int largest_for_any = 64;
  std::vector<Method> methods;
  for (const ProductTile& tile : product_tiles(dtype, {}, target)) {
    const bool is_large = methods.empty() || (methods.back().tile.columns > tile.columns &&
                                              tile.unit == ProductTile::Unit::group && tile.columns > largest_for_any);
    if (is_large) methods.push_back({tile, true, true});
  }
  for (const ProductTile& tile : product_tiles(dtype, {.largest_unit = ProductTile::Unit::subgroup}, target)) {
    const bool is_smaller = methods.back().is_large || tile.rows < methods.back().tile.rows;
    if (tile.rows == tile.columns && tile.rows <= largest_for_any && is_smaller)
      methods.push_back({tile, false, all_are_aligned});
  }
  return methods;
}

/// A row of the table of tiles. `i` and `j` are its corner in the sum, which has the slices from `first` up to `end`.
enum TileWord : std::uint8_t {
  tile_c,
  tile_leading,
  tile_i,
  tile_j,
  tile_rows,
  tile_columns,
  tile_first,
  tile_end,
  tile_words
};
/// A row of the table of slices, into which the pairs are cut along their sums.
enum SliceWord : std::uint8_t { slice_a, slice_a_leading, slice_b, slice_b_leading, slice_terms, slice_words };
using TileRow = std::array<std::int64_t, tile_words>;

std::int64_t length_of(const TileRow& tile) { return tile[tile_end] - tile[tile_first]; }

/// Writes the kernel of a method. An item is a tile of a result, and its terms are those of its slices, end to end. The
/// arguments are the tiles, the slices, a, b and c. No size of theirs is in the kernel, so it serves any pattern.
class PairProgram {
 public:
  PairProgram(const PairList& list, const Method& method)
      : list_(list),
        method_(method),
        nest_{{}, sliced_tiling(method.tile, list.dtype)},
        tiles_(add_tensor("tiles", DType::i64, tile_words, tile_words)),
        slices_(add_tensor("slices", DType::i64, slice_words, slice_words)) {}

  TileNest run(std::int64_t tiles) && {
    const ProductTile& tile = method_.tile;
    item_ = Index::axis(ir::tile::batch, tiles);
    const ir::tile::Extents extents{tiles, tile.rows, tile.columns};
    const Side rows{extents.row(), of_tile(tile_rows)};
    const Side columns{extents.column(), of_tile(tile_columns)};
    const Side terms{floor_mod(term(), tile.depth), of_slice(slice_terms)};
    const auto factor = [&](const char* name, SliceWord origin, TileWord corner, const Side& side,
                            bool runs_along_sum) {
      const Scalar leading = of_slice(static_cast<SliceWord>(origin + 1));
      const Scalar skipped = runs_along_sum ? times(of_tile(corner), leading) : of_tile(corner);
      const auto [element, exists] = window(name, ir::binary(ir::Op::add, of_slice(origin), skipped), leading,
                                            runs_along_sum ? side : terms, runs_along_sum ? terms : side);
      return ir::select(exists, element, ir::zero(list_.dtype));
    };
    const Scalar a = factor("a", slice_a, tile_i, rows, !list_.a_is_transposed);
    const Scalar b = factor("b", slice_b, tile_j, columns, list_.b_is_transposed);
    const auto [c, exists] = window("c", of_tile(tile_c), of_tile(tile_leading), rows, columns);

    const DType computed = ir::compute_type(list_.dtype);
    const ir::tile::Tile product = ir::tile::make_tile("product", 0, computed, extents.row(), extents.column());
    const Scalar depth = ir::constant(std::int64_t{tile.depth}, DType::i64);
    const ir::tile::Terms range{times(of_tile(tile_first), depth), times(of_tile(tile_end), depth)};
    nest_.kernel = {.extents = extents,
                    .sweep = {ir::tile::Dot{product, ir::cast(a, computed), b, list_.dtype, std::nullopt, range},
                              ir::tile::Store{c, ir::cast(product, list_.dtype), exists}}};
    return std::move(nest_);
  }

 private:
  using Scalar = ir::Scalar;
  static constexpr std::int64_t most_slices = std::int64_t{1} << 30;
  static constexpr std::int64_t most_elements = std::int64_t{1} << 48;

  /// An axis of a tile, and how much of it the matrix has.
  struct Side {
    Index index;
    Scalar extent;
  };

  static Scalar times(const Scalar& a, const Scalar& b) { return ir::binary(ir::Op::mul, a, b); }
  Index term() const { return Index::axis(ir::tile::inner, most_slices * method_.tile.depth); }
  Scalar of_tile(TileWord word) const { return ir::load(tiles_, {item_, int{word}}); }
  Scalar of_slice(SliceWord word) const {
    return ir::load(slices_, {floor_div(term(), method_.tile.depth), int{word}});
  }

  /// The next argument, as lines of this length that start `pitch` elements apart.
  ir::Definition add_tensor(const char* name, DType dtype, std::int64_t length, int pitch) {
    const auto position = static_cast<int>(nest_.arguments.size());
    const int alignment = dtype != DType::i64 && method_.needs_alignment ? piece_bytes : size_of(ir::real_type(dtype));
    nest_.arguments.push_back({dtype, alignment, {0, most_elements}});
    const ir::Definition tensor = ir::Definition::input(name, position, dtype, {most_elements / pitch, length});
    nest_.views.emplace(tensor, View{position, {pitch, 1}});
    return tensor;
  }

  /// An element of a matrix in the next argument, and whether it exists.
  std::pair<Scalar, Scalar> window(const char* name, const Scalar& origin, const Scalar& leading, const Side& line,
                                   const Side& along) {
    const int unit = method_.unit(list_.dtype);
    const ir::Definition tensor = add_tensor(name, list_.dtype, along.index.bounds().size(), unit);
    const Scalar start = ir::binary(ir::Op::add, origin, times(ir::index_value(line.index), leading));
    const auto is_below = [](const Index& index, const Scalar& extent) {
      return ir::binary(ir::Op::less, ir::index_value(index), extent);
    };
    return {ir::gather(tensor, {start, ir::index_value(along.index)}),
            ir::binary(ir::Op::bit_and, is_below(line.index, line.extent),
                       is_below(floor_div(along.index, unit) * unit, along.extent))};
  }

  const PairList& list_;
  const Method& method_;
  TileNest nest_;
  ir::Definition tiles_;
  ir::Definition slices_;
  Index item_;
};

bool is_aligned(const PairList& list, const Sum& sum, const std::array<Store, 3>& stores) {
  std::int64_t all = sum.c | sum.c_leading | sum.n | (list.a_is_transposed ? sum.m : 0);
  for (std::int64_t n = sum.first; n < sum.end; ++n) {
    const PairList::Pair& pair = list.pairs[n];
    all |= pair.a | pair.a_leading | pair.b | pair.b_leading |
           (list.a_is_transposed && !list.b_is_transposed ? 0 : pair.k);
  }
  all *= size_of(list.dtype);
  for (const Store& store : stores) all |= store.format.descriptor.alignment();
  return all % piece_bytes == 0;
}

/// Adds the slices of a sum to their table. One without pairs gets a slice without terms.
void add_slices(const PairList& list, const Sum& sum, const Method& method, std::vector<std::int64_t>& table) {
  const int unit = method.unit(list.dtype);
  if (sum.first == sum.end) table.resize(table.size() + slice_words);
  for (const auto& [a, a_leading, b, b_leading, k] : std::span(list.pairs).subspan(sum.first, sum.end - sum.first)) {
    for (std::int64_t term = 0; term < std::max<std::int64_t>(k, 1); term += method.tile.depth) {
      table.insert(table.end(),
                   {(a + term * (list.a_is_transposed ? a_leading : 1)) / unit, a_leading / unit,
                    (b + term * (list.b_is_transposed ? 1 : b_leading)) / unit, b_leading / unit, k - term});
    }
  }
}

/// A pipeline's blocks take the tiles in rounds. In each, this gives the longest to those that have had least.
void balance_rounds(std::vector<TileRow>& tiles, std::size_t blocks) {
  std::vector<std::int64_t> loads(blocks);
  for (std::size_t first = 0; first < tiles.size(); first += blocks) {
    const std::span round = std::span(tiles).subspan(first, std::min(blocks, tiles.size() - first));
    std::vector<TileRow> longest_first(round.begin(), round.end());
    std::ranges::stable_sort(longest_first, std::greater(), length_of);
    std::vector<std::size_t> order(round.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t block) { return loads[block]; });
    for (std::size_t n = 0; n < order.size(); ++n) loads[order[n]] += length_of(round[order[n]] = longest_first[n]);
  }
}

/// The tables of tiles and of slices. Tiles that read the same columns of b run together, for the cache's sake. But the
/// last ones go by their length, so that the multiprocessors finish together.
std::array<std::vector<std::int64_t>, 2> tables_for(const PairList& list, const std::vector<Sum>& sums,
                                                    const Method& method, const Target& target) {
  const ProductTile& tile = method.tile;
  const int unit = method.unit(list.dtype);
  const int row_unit = list.a_is_transposed ? unit : 1;
  const int column_unit = list.b_is_transposed ? 1 : unit;
  std::vector<TileRow> tiles;
  std::vector<std::int64_t> slices;
  for (const Sum& sum : sums) {
    const std::int64_t first = std::ssize(slices) / slice_words;
    add_slices(list, sum, method, slices);
    for (std::int64_t i = 0; i < sum.m; i += tile.rows) {
      for (std::int64_t j = 0; j < sum.n; j += tile.columns) {
        tiles.push_back({(sum.c + i * sum.c_leading + j) / unit, sum.c_leading / unit, i / row_unit, j / column_unit,
                         sum.m - i, sum.n - j, first, std::ssize(slices) / slice_words});
      }
    }
  }
  constexpr std::int64_t panel_columns = 512;
  std::ranges::stable_sort(tiles, {}, [&](const TileRow& row) { return row[tile_j] * column_unit / panel_columns; });
  constexpr std::ptrdiff_t last_tiles = 1024;
  std::ranges::stable_sort(tiles.end() - std::min(std::ssize(tiles), last_tiles), tiles.end(), std::greater(),
                           length_of);
  if (tile.unit == ProductTile::Unit::group) balance_rounds(tiles, target.processors);
  // A kernel for one item would be another kernel. The second has no rows.
  if (tiles.size() == 1) tiles.emplace_back(tiles.front())[tile_rows] = 0;
  std::vector<std::int64_t> table;
  for (const TileRow& row : tiles) table.insert(table.end(), row.begin(), row.end());
  return {table, slices};
}

}  // namespace

Step describe_sums(const PairList& list, std::span<const Sum> sums, const std::array<Store, 3>& stores) {
  std::int64_t pairs = 0;
  double terms = 0;
  std::array<double, 3> elements{};
  for (const Sum& sum : sums) {
    std::int64_t k = 0;
    for (std::int64_t n = sum.first; n < sum.end; ++n) k += list.pairs[n].k;
    pairs += sum.end - sum.first;
    terms += static_cast<double>(sum.m * sum.n) * static_cast<double>(k);
    elements[0] += static_cast<double>(sum.m * k);
    elements[1] += static_cast<double>(k * sum.n);
    elements[2] += static_cast<double>(sum.m * sum.n);
  }
  Step step{Gemm{}, "", fmt::format("{} pairs of blocks into {}", pairs, sums.size()),
            terms * (ir::is_complex(list.dtype) ? 8 : 2)};
  for (std::size_t n = 0; n < stores.size(); ++n) {
    step.bytes += std::min(elements[n], static_cast<double>(stores[n].size())) * size_of(list.dtype);
  }
  return step;
}

void add_pair_kernels(Draft& draft, const PairList& list, const std::array<Store, 3>& stores, const std::string& name) {
  const Target& target = draft.target();
  const auto suits_vectors = [&](const Sum& sum) { return is_aligned(list, sum, stores); };
  const std::vector<Method> methods = methods_for(list.dtype, std::ranges::all_of(list.sums, suits_vectors), target);
  std::vector<std::vector<Sum>> shares(methods.size());
  for (const Sum& sum : list.sums) {
    const auto best = std::ranges::min_element(
        suits_vectors(sum) ? methods.begin() : std::ranges::find(methods, false, &Method::is_large), methods.end(), {},
        [&](const Method& each) { return each.cost(sum, list.dtype, target); });
    shares[best - methods.begin()].push_back(sum);
  }
  for (std::size_t n = 0; n < methods.size(); ++n) {
    const ProductTile& tile = methods[n].tile;
    const auto [tiles, slices] = tables_for(list, shares[n], methods[n], target);
    Step step = describe_sums(list, shares[n], stores);
    step.name = name;
    step.reason += fmt::format(", in tiles of {} x {}{}", tile.rows, tile.columns,
                               tile.on_tensor_cores() ? " on tensor cores" : "");
    auto [code, blocks] =
        lower(PairProgram(list, methods[n]).run(std::max<std::int64_t>(std::ssize(tiles) / tile_words, 2)), target);
    draft.launch(std::move(code), tiles.empty() ? 0 : blocks,
                 {draft.add_table(tiles), draft.add_table(slices), stores[0].data, stores[1].data, stores[2].data},
                 std::move(step));
  }
}

}  // namespace tensorc::compiler::sparse
