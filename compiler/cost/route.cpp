#include "compiler/cost/route.hpp"

#include <algorithm>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/occupancy.hpp"
#include "compiler/cost/product_tiles.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Zone;

/// How many lanes a kernel computes for each that counts, where the rows of its results end within a tile.
double waste_at_edges(const Zone& results, double tile_width) {
  if (results.rank() < 2 || results.empty()) return 1;
  const auto band = estimate(results.difference(results.rank() - 1, results.rank() - 2).size());
  const auto row = estimate(results.range(results.rank() - 1).size());
  return std::clamp(row / band, 1.0, 1 + tile_width / band);
}

double generated_seconds(const Definition& definition, const CostModel& cost) {
  const Zone zone = working_zone(definition);
  const Zone results = results_of(definition, zone);
  double bytes = results.volume() * size_of(definition.dtype());
  for (const ir::Scalar& node : ir::nodes_of(definition.body())) {
    if (node.op() != ir::Op::load) continue;
    bytes += zone.image(node.subscripts(), node.tensor().shape()).volume() * size_of(node.dtype());
  }
  const double combining =
      definition.carries_tuple() ? operations_of(ir::tuple(definition.tuple_combiner().combined)) : 1;
  const double operations = operations_of(split_guard(definition.body(), false).value) + combining;
  if (definition.kind() == Definition::Kind::map)
    return cost.kernel(zone.volume() * operations, bytes, definition.dtype());
  const KernelRates& rates = cost.target().rates.kernels;
  const double terms = std::min(rates.most_imbalance * zone.volume(), points_in(zone.extents()));
  const std::optional<Product> product = as_product(definition);
  if (!product) return cost.reduction(terms, operations, bytes, definition.dtype());
  const GemmSize size{product->extent(product->rows), product->extent(product->columns),
                      product->extent(product->inner)};
  return cost.generated_product(size, terms * waste_at_edges(results, rates.edge_tile_width), operations, bytes,
                                definition.dtype());
}

/// The one variable of each kind that the zone constrains. Fails if boxes along those would not describe it.
std::optional<std::array<std::optional<int>, 3>> constrained_variables(const Product& product) {
  const std::vector<Index> constraints = product.zone.constraints();
  const auto is_constrained = [&](int variable) {
    return std::ranges::any_of(constraints, [&](const Index& constraint) { return constraint.uses(variable); });
  };
  if (std::ranges::any_of(product.batch, is_constrained)) return std::nullopt;
  std::array<std::optional<int>, 3> chosen;
  const std::array kinds{&product.rows, &product.columns, &product.inner};
  for (int axis = 0; axis < 3; ++axis) {
    if (std::ranges::count_if(*kinds[axis], is_constrained) > 1) return std::nullopt;
    const auto found = std::ranges::find_if(*kinds[axis], is_constrained);
    if (found != kinds[axis]->end()) chosen[axis] = *found;
  }
  if (chosen[2] && product.inner.size() > 1) return std::nullopt;
  return chosen;
}

/// Whether the two factors are one matrix and its transpose, or its adjoint.
bool is_gram(const Product& product) {
  if (product.rows.size() != 1 || product.columns.size() != 1 ||
      product.extent(product.rows) != product.extent(product.columns))
    return false;
  std::vector<Index> swapped = ir::axes_of(product.zone.extents());
  std::swap(swapped[product.rows[0]], swapped[product.columns[0]]);
  const auto bare = [](const ir::Scalar& factor) {
    const ir::Scalar rest = split_scale(factor).rest;
    return rest.op() == ir::Op::conj ? rest.operand(0) : rest;
  };
  return ir::substitute(bare(product.left), swapped) == bare(product.right);
}

/// Copying a factor that the library cannot read as it is.
double packing_seconds(const Product& product, const ir::Scalar& factor, const CostModel& cost) {
  const Zone zone = projection(product.zone, members_of(factor.variables()));
  const bool is_box =
      std::ranges::all_of(zone.constraints(), [](const Index& edge) { return edge.terms().size() == 1; });
  const bool converts = ir::is_half(factor.dtype()) && !cost.target().has_half_blas;
  if (split_scale(factor).rest.op() == ir::Op::load && is_box && !converts) return 0;
  return cost.kernel(zone.volume() * operations_of(factor), 2 * zone.volume() * size_of(factor.dtype()),
                     factor.dtype());
}

double as_stored(const Definition& definition, double dense_seconds, const CostModel& cost) {
  return cost.occupancy() != nullptr ? cost.occupancy()->seconds_for(definition, dense_seconds, cost) : dense_seconds;
}

}  // namespace

std::optional<LibraryRoute> library_route(const Definition& definition, const CostModel& cost) {
  const DType dtype = definition.dtype();
  const bool has_gemm = cost.target().has_blas_for(dtype) || generates_gemm(dtype, cost.target());
  const std::optional<Product> product = has_gemm ? as_product(definition) : std::nullopt;
  // A product with a vector reads each element once, and a generated kernel does that best, and sums it more exactly.
  if (!product || product->rows.empty() || product->columns.empty() || product->zone.empty()) return std::nullopt;

  const auto cut_variables = constrained_variables(*product).value_or(std::array<std::optional<int>, 3>{});
  const std::array kinds{&product->rows, &product->columns, &product->inner};
  auto batch = estimate(product->extent(product->batch));
  Sizes extents;
  std::vector<Index> subscripts;
  for (int axis = 0; axis < 3; ++axis) {
    const Size all = product->extent(*kinds[axis]);
    extents.push_back(cut_variables[axis] ? product->extent({*cut_variables[axis]}) : all);
    subscripts.push_back(Index::axis(cut_variables[axis].value_or(ir::max_variables + axis), extents.back()));
    batch *= estimate(all) / estimate(extents.back());
  }
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (std::ranges::any_of(extents, [&](const Size& extent) { return bool(extent > most); }) ||
      batch > static_cast<double>(most))
    return std::nullopt;

  Cover boxes = cover(product->zone.image(subscripts, extents), batch, is_gram(*product), definition.dtype(),
                      cost.of(definition));
  const double seconds =
      boxes.seconds + packing_seconds(*product, product->left, cost) + packing_seconds(*product, product->right, cost);
  if (seconds >= generated_seconds(definition, cost)) return std::nullopt;
  return LibraryRoute{*product, cut_variables, std::move(boxes), as_stored(definition, seconds, cost)};
}

double seconds_for(const Definition& definition, const CostModel& cost) {
  const std::optional<LibraryRoute> route = library_route(definition, cost);
  return route ? route->seconds : as_stored(definition, generated_seconds(definition, cost), cost);
}

}  // namespace tensorc::compiler
