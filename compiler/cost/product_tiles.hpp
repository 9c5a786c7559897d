// The shapes in which a GPU's blocks can take a long sum of products, and how fast each is.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// The pieces of bf16 that hold an f32.
inline constexpr int pieces_of_f32 = 3;

/// A block's tile of the result. Its units each keep a share of
/// it in registers, while slices of both factors pass through shared memory.
struct ProductTile {
  /// Subgroups work on tensor cores, and so do the groups of a pipeline.
  enum class Unit : std::uint8_t { thread, subgroup, group };

  Unit unit;
  int rows;
  int columns;
  int rows_each;  ///< Of a unit's share, as are `columns_each`.
  int columns_each;
  int depth = 0;   ///< Of a slice.
  int stages = 0;  ///< The slices that shared memory holds.

  bool in_pieces = false;  ///< Whether f32 is multiplied as pieces of bf16, which other kernels write first.

  bool on_tensor_cores() const { return unit != Unit::thread; }
  int threads_each() const;
  int threads() const { return rows / rows_each * (columns / columns_each) * threads_each(); }
};

/// The shared memory that a pipeline's barriers take, with the gaps that align its vectors.
inline constexpr std::int64_t pipeline_overhead_bytes = 768;

/// What a kernel needs beside one plain product.
struct ProductNeeds {
  /// Which threads may share a row.
  enum class Rows : std::uint8_t { anywhere, in_subgroup };

  Rows rows = Rows::anywhere;
  int products = 1;          ///< Each has a tile of its own.
  int other_tiles = 0;       ///< Those of the same size that it holds beside them.
  int left_factors = 1;      ///< Those that differ.
  std::int64_t carried = 0;  ///< The sums that each row carries, each of which also needs a column in shared memory.
  ProductTile::Unit largest_unit = ProductTile::Unit::group;
  bool allows_pieces = false;
  int masked_factors = 0;  ///< Those that only a pipeline reads with no copy.
  double share = 1;        ///< Of all terms, those that masks leave.
};

/// Whether subgroups can multiply factors of this type, and gain by it.
bool has_tensor_cores_for(DType factors, const Target& target);

/// Those that fit the target, largest first.
std::vector<ProductTile> product_tiles(DType factors, const ProductNeeds& needs, const Target& target);

/// The time for one term when all processors are busy.
double seconds_per_term(const ProductTile& tile, DType factors, const ProductNeeds& needs, const Target& target);

struct TimedProductTile {
  ProductTile tile;
  double seconds;
};

/// None if no tile fits.
std::optional<TimedProductTile> fastest_product_tile(const GemmSize& size, DType factors, const ProductNeeds& needs,
                                                     const Target& target);

/// Whether the target is a GPU without a library for this type, so that a tile kernel stands in for each gemm.
bool generates_gemm(DType dtype, const Target& target);

}  // namespace tensorc::compiler
