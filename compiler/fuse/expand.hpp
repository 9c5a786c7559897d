// Writes a term out as a value of the point (item, row, column), through all the matrices that need not be stored:
//
//     S[i, j] = sum[k](Q[i, k] * K[j, k]);  E[i, j] = exp(S[i, j] / 8);  the term E[i, j]
//  -> exp(s[row, column] * 0.125),  where the tile s is a dot of Q[row, inner] and K[column, inner]
//
// What is f16 or bf16 becomes f32, since only a cast or a store has to round.
#pragma once

#include <optional>
#include <vector>

#include "compiler/fuse/tile_source.hpp"

namespace tensorc::compiler {

/// The two sides of a product, in a tile kernel's variables.
struct DotSides {
  ir::Scalar left;   ///< In the type that it is computed in.
  ir::Scalar right;  ///< Uses no row. Its type is that of the factors.
  Size width;
  DType written;  ///< The type that the program rounds the product to.
};

/// The factors that nested multiplications have, and the product of some, which is 1 for none.
std::vector<ir::Scalar> factors_in(const ir::Scalar& value);
ir::Scalar product_of(std::span<const ir::Scalar> factors, DType dtype);
ir::Scalar times_constant(const ir::Scalar& value, double factor);

/// Part of a reduction's `body` at the element that `load` reads, and at the term numbered `term`.
ir::Scalar term_at(const ir::Scalar& load, const ir::Scalar& body, const ir::Index& term);

/// Whether a node reads memory at the row and the column.
bool is_matrix_read(const ir::Scalar& node);

/// A condition without the row that holds wherever `condition`, which is on indices, does in some row.
ir::Scalar in_some_row(const ir::Scalar& condition, const ir::tile::Extents& extents);

/// The value in the type that it is computed in.
ir::Scalar as_computed(const ir::Scalar& value);

/// The products that may be dots.
struct DotLimits {
  std::int64_t widest;
  bool takes_masked_terms = false;  ///< As in tril(A) @ B. The masks then go around the factors.
  bool may_overhang = false;        ///< Whether a factor may reach past its tensor, where it then gets zeros.
};

class Expander {
 public:
  struct Expansion {
    ir::Scalar value;
    ir::NodeSet<ir::Scalar> absorbed;  ///< The loads of matrices that it does without.
  };

  /// Tensors that are `kept` are stored in any case, and so are read. So is a product beyond the limits.
  Expander(const ir::tile::Extents& extents, const ir::NodeSet<ir::Definition>& kept, const DotLimits& limits)
      : extents_(extents), kept_(kept), limits_(limits), tiles_(extents) {}

  const ir::tile::Extents& extents() const { return extents_; }
  TileSource& tiles() { return tiles_; }

  /// For a matrix that the kernel itself stores, and for one that it turns out not to.
  void compute_though_kept(const ir::Scalar& load) { computed_.insert(load); }
  void read_if_kept(const ir::Scalar& load) { computed_.erase(load); }

  /// None if the value would be too large.
  std::optional<Expansion> expand(const ir::Scalar& value);

  /// The product that a tile of an expansion stands for.
  const DotSides& sides_of(const ir::tile::Tile& tile) const { return sides_.at(tile); }

 private:
  ir::Scalar visit(const ir::Scalar& node);
  ir::Scalar visit_operation(const ir::Scalar& node);
  ir::Scalar visit_load(const ir::Scalar& load);
  std::optional<ir::Scalar> as_dot(const ir::Scalar& load);
  ir::Scalar unrolled(const ir::Scalar& load);
  /// Whether it is a reduction as long as the sweep, or is mapped from one.
  bool may_be_folded(const ir::Definition& tensor);

  ir::tile::Extents extents_;
  const ir::NodeSet<ir::Definition>& kept_;
  DotLimits limits_;
  TileSource tiles_;
  ir::NodeSet<ir::Scalar> computed_;
  ir::NodeMap<ir::tile::Tile, DotSides> sides_;
  ir::NodeMap<ir::Definition, bool> folded_;
  ir::NodeMap<ir::Scalar, ir::Scalar> visited_;
  ir::NodeSet<ir::Scalar> absorbed_;
  int nested_ = 0;
};

}  // namespace tensorc::compiler
