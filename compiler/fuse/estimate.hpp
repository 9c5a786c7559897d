// What a tile kernel takes, against the library and the other kernels that it would stand for.
#pragma once

#include <optional>

#include "compiler/analyze/product.hpp"
#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// The points of a sweep that its conditions on indices, and its block-sparse masks, leave. Each counts by the share of
/// its terms that it sums.
double points_of(const ir::tile::Kernel& kernel, const Tiling& tiling, const CostModel& cost);

struct SweepTime {
  Size parts;
  double seconds;  ///< With the merge of its parts.
};

class RegionCosts {
 public:
  explicit RegionCosts(const CostModel& cost) : cost_(cost) {}

  /// With as many parts as are fastest, or as keep its sums accurate. One that carries values may have none unless
  /// `can_merge`.
  SweepTime time_of(ir::tile::Kernel kernel, const Tiling& tiling, bool can_merge) const;

  /// For computing and storing each of the tensors on its own: with no tile kernel, and with one for a product that is
  /// faster so.
  double apart(const ir::NodeSet<ir::Definition>& tensors) { return total(tensors, &Route::seconds); }
  double apart_at_best(const ir::NodeSet<ir::Definition>& tensors) { return total(tensors, &Route::least); }

  bool goes_to_library(const ir::Definition& tensor) { return route_of(tensor).is_library; }
  /// For a product at the library's best speed, with what it has to copy and convert. A tile kernel would meet the
  /// same waves, edges and waits, though its estimate leaves them out.
  double library_at_best(const ir::Definition& product);
  /// For its arithmetic alone.
  double multiplying(const ir::Definition& product) const;

 private:
  struct Route {
    double seconds;
    bool is_library;
    double least = 0;    ///< The same, or less if it can be a tile kernel of its own.
    double copying = 0;  ///< Of those seconds, for the operands and the result of the library.
  };

  const Route& route_of(const ir::Definition& tensor);
  double total(const ir::NodeSet<ir::Definition>& tensors, double Route::* time);
  double as_bare_product(const Product& product) const;

  const CostModel& cost_;
  ir::NodeMap<ir::Definition, Route> routes_;
};

/// Whether a value only scales or moves what it reads.
bool is_scaling(const ir::Scalar& value);

/// The product, if the tensors are one product and maybe a map that the same call can write, with its alpha and beta.
std::optional<ir::Definition> sole_library_call(const ir::NodeSet<ir::Definition>& tensors);

}  // namespace tensorc::compiler
