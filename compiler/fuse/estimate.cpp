#include "compiler/fuse/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/occupancy.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/fuse/coverage.hpp"
#include "compiler/fuse/expand.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;
namespace tile = ir::tile;

/// A dot's sums over the columns are plain, as a library's are. A product with few rows would have been compensated,
/// though, so its sums are cut into parts, which take a fraction of the room of its right factor.
std::int64_t parts_for_accuracy(const tile::Kernel& kernel) {
  constexpr std::int64_t columns_in_part = 2048;
  constexpr std::int64_t fewest_parts = 4;
  const auto is_precise_sum = [](const tile::Dot& dot) { return dot.sums_columns() && !ir::is_half(dot.factors); };
  if (std::ranges::none_of(dots_of(kernel), is_precise_sum)) return 1;
  const std::int64_t parts =
      typical(kernel.extents.columns) / std::max(columns_in_part, 4 * typical(kernel.extents.rows));
  return parts >= fewest_parts ? parts : 1;
}

/// What the maps of a sweep read of matrices in memory.
double matrix_bytes_of(const tile::Kernel& kernel) {
  ir::NodeSet<Scalar> reads;
  double bytes = 0;
  for (const tile::Statement& statement : kernel.sweep) {
    if (std::holds_alternative<tile::Dot>(statement)) continue;
    for (const Scalar& node : ir::nodes_of(sources_of(statement).back())) {
      if (is_matrix_read(node) && reads.insert(node).second) bytes += bytes_read(node, kernel.extents.domain(1));
    }
  }
  return bytes;
}

/// Such a value, as the sum of a scatter's segment is, would be long and slow code for each vector of a tile.
bool stores_many_gathers(const tile::Kernel& kernel) {
  constexpr int most_gathers = 4;
  return std::ranges::any_of(kernel.sweep, [](const tile::Statement& statement) {
    const auto* store = std::get_if<tile::Store>(&statement);
    return store != nullptr &&
           std::ranges::count(ir::nodes_of(store->value), ir::Op::gather, &Scalar::op) > most_gathers;
  });
}

/// The points at which conditions on indices hold, or else the points of all the `tiles` that they cut through too.
double volume_of(const Scalar& condition, const Sizes& domain, const std::optional<Sizes>& tiles) {
  const auto widened = [&](const Scalar& node) {
    if (!tiles || node.op() != ir::Op::inequality) return node;
    std::int64_t reach = 0;
    for (int variable = 0; variable < std::ssize(*tiles); ++variable)
      reach = std::max(reach, std::abs(typical(node.index().coefficient(variable) * (*tiles)[variable])) / 2);
    return ir::inequality(node.index() + reach);
  };
  return zone_of(ir::rewrite(condition, widened), domain).volume();
}

double points_within(const tile::Kernel& kernel, const Tiling& tiling, const std::optional<Sizes>& tiles) {
  const Scalar visited = visited_by(kernel);
  double terms = 0;
  double widths = 0;
  for (const tile::Dot& dot : dots_of(kernel)) {
    const bool skips = !dot.sums_columns() && tiling.left == Tiling::Left::sliced;
    const Scalar summed = skips ? conjoin(visited, mask_of_terms(dot.left, dot.right)) : visited;
    terms += volume_of(summed, kernel.extents.domain(dot.width()), tiles);
    widths += estimate(dot.width());
  }
  return widths > 0 ? terms / widths : volume_of(visited, kernel.extents.domain(1), tiles);
}

/// With too few rows for a tile of registers, generated code passes over the large factor again for each row. The
/// library's copy of that factor costs no less, so this counts only against a tile kernel.
double rereading_seconds(const Definition& tensor, const CostModel& cost) {
  const KernelRates& rates = cost.target().rates.kernels;
  const std::optional<Product> product = rates.passes_per_row > 0 ? as_product(tensor) : std::nullopt;
  if (!product || !product->zone.is_whole()) return 0;
  const auto [few, many] =
      std::minmax({typical(product->extent(product->rows)), typical(product->extent(product->columns))});
  const bool is_cached =
      points_in({many, product->extent(product->inner)}) <= points_in({rates.cached_extent, rates.cached_extent});
  if (few > rates.register_tiles_above || is_cached) return 0;
  return rates.passes_per_row * estimate(few) * cost.moving(bytes_read(tensor.body(), tensor.domain()));
}

}  // namespace

double points_of(const tile::Kernel& kernel, const Tiling& tiling, const CostModel& cost) {
  double share = 1;
  for (const auto& [condition, truth] : kernel.tiles.literals) {
    if (truth && cost.occupancy() != nullptr) share = std::min(share, cost.occupancy()->share_where(condition));
  }
  return share * points_within(kernel, tiling, std::nullopt);
}

SweepTime RegionCosts::time_of(tile::Kernel kernel, const Tiling& tiling, bool can_merge) const {
  const auto sums_hidden_terms = [&](const tile::Dot& dot) {
    return !dot.sums_columns() && tiling.left != Tiling::Left::sliced &&
           mask_of_terms(dot.left, dot.right).uses(tile::inner);
  };
  // The other routes would skip them.
  if (!carries_values(kernel) && std::ranges::any_of(dots_of(kernel), sums_hidden_terms))
    return {1, std::numeric_limits<double>::infinity()};
  if (stores_many_gathers(kernel)) return {1, std::numeric_limits<double>::infinity()};
  const bool carries = carries_values(kernel);
  const double points = carries ? points_of(kernel, tiling, cost_)
                                : points_within(kernel, tiling, Sizes{1, tiling.rows(), tiling.columns, tiling.depth});
  const double reading = cost_.moving(matrix_bytes_of(kernel) * points / points_in(kernel.extents.domain(1)));
  const Footprint held(kernel);
  const auto with_parts = [&](Size parts) {
    kernel.parts = parts;
    const double waiting = cost_.target().rates.tiles.unhidden_reading * reading;
    double seconds = std::max(seconds_for(kernel, tiling, points, cost_) + waiting, cost_.launch() + reading);
    if (carries && upper_bound(parts) > 1) {
      const double stored = points_in({parts, kernel.extents.batch / kernel.summed_items, kernel.extents.rows,
                                       kernel.sweeps_items() ? kernel.extents.columns : Size(held.sums + 1)});
      seconds += cost_.kernel(0, 2 * stored * size_of(held.computed), held.computed);
    }
    return SweepTime{parts, seconds};
  };
  if (carries && !can_merge) return with_parts(1);
  const Size wanted = parts_wanted(kernel, tiling, cost_.target());
  if (!carries) {
    SweepTime time = with_parts(wanted);
    const double share = points / points_in(kernel.extents.domain(1));
    const double blocks = estimate(kernel.extents.batch * ir::ceil_div(kernel.extents.rows, tiling.rows()) * wanted);
    // However few points count, the kernel takes as long as its longest block, which has about twice the mean of terms.
    if (share < 1 && blocks <= 2 * cost_.target().processors) {
      const double longest =
          points / share * std::min(1.0, 2 * share) * std::min(1.0, cost_.target().processors / blocks);
      time.seconds = std::max(time.seconds, seconds_for(kernel, tiling, longest, cost_));
    }
    return time;
  }
  const SweepTime fewest = with_parts(parts_for_accuracy(kernel));
  return wanted > fewest.parts ? std::ranges::min(fewest, with_parts(wanted), {}, &SweepTime::seconds) : fewest;
}

const RegionCosts::Route& RegionCosts::route_of(const Definition& tensor) {
  if (const auto known = routes_.find(tensor); known != routes_.end()) return known->second;
  const std::optional<LibraryRoute> library = library_route(tensor, cost_);
  Route route{library ? library->cover.seconds : seconds_for(tensor, cost_), library.has_value()};
  if (!library) route.seconds = std::max(route.seconds, rereading_seconds(tensor, cost_));
  if (library) route.copying = library->seconds - library->cover.seconds;
  const bool converts =
      library && ir::is_half(tensor.dtype()) && !cost_.target().has_half_blas && !cost_.target().is_gpu();
  // The library then writes f32, and a kernel converts that.
  const int bytes_each = size_of(DType::f32) + size_of(tensor.dtype());
  if (converts) route.copying += cost_.kernel(0, points_in(tensor.shape()) * bytes_each, DType::f32);
  route.least = route.seconds += route.copying;
  if (converts && library->product.zone.is_whole())
    route.least = std::min(route.seconds, as_bare_product(library->product));
  return routes_.emplace(tensor, route).first->second;
}

double RegionCosts::as_bare_product(const Product& product) const {
  const auto extent = [&](const std::vector<int>& variables) { return typical(product.extent(variables)); };
  const tile::Extents extents{extent(product.batch), extent(product.rows), extent(product.columns)};
  const DType dtype = product.definition.dtype();
  const ir::Index inner = ir::Index::axis(tile::inner, extent(product.inner));
  const auto matrix = [&](int position, const ir::Index& line, const ir::Index& along) {
    const Sizes shape{extents.batch, line.bounds().size(), along.bounds().size()};
    return ir::load(Definition::input("matrix", position, dtype, shape), {extents.item(), line, along});
  };
  const tile::Tile sums = TileSource(extents).make("product", ir::compute_type(dtype), extents.column());
  const tile::Kernel kernel{.extents = extents,
                            .sweep = {tile::Dot{sums, as_computed(matrix(0, extents.row(), inner)),
                                                matrix(1, extents.column(), inner), dtype},
                                      tile::Store{matrix(2, extents.row(), extents.column()), ir::cast(sums, dtype)}}};
  const std::optional<Tiling> tiling = product.inner.empty() ? std::nullopt : choose_tiling(kernel, cost_.target());
  return tiling ? time_of(kernel, *tiling, false).seconds : std::numeric_limits<double>::infinity();
}

double RegionCosts::total(const ir::NodeSet<Definition>& tensors, double Route::* time) {
  std::vector<double> seconds;
  for (const Definition& tensor : tensors) seconds.push_back(route_of(tensor).*time);
  // The order of a set is no part of the program.
  std::ranges::sort(seconds);
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

double RegionCosts::multiplying(const Definition& product) const {
  constexpr std::int64_t side = 4096;
  const double term = cost_.of(product).gemm({side, side, side}, product.dtype()) / std::pow(side, 3);
  return working_zone(product).volume() * term;
}

double RegionCosts::library_at_best(const Definition& product) {
  const double reading =
      cost_.target().rates.product_traffic * cost_.moving(bytes_read(product.body(), product.domain()));
  const Route& route = route_of(product);
  return std::min(route.seconds, multiplying(product) + reading + route.copying);
}

bool is_scaling(const Scalar& value) {
  std::vector<Scalar> factors = factors_in(split_scale(split_guard(value, false).value).rest);
  std::erase_if(factors, [](const Scalar& factor) { return factor.variables() == 0; });
  return factors.size() == 1 &&
         (factors[0].op() == ir::Op::cast ? is_scaling(factors[0].operand(0)) : factors[0].op() == ir::Op::load);
}

std::optional<Definition> sole_library_call(const ir::NodeSet<Definition>& tensors) {
  const auto product = std::ranges::find(tensors, Definition::Kind::reduce, &Definition::kind);
  if (product == tensors.end() || tensors.size() == 1)
    return product == tensors.end() ? std::nullopt : std::optional(*product);
  const auto map = std::ranges::find(tensors, Definition::Kind::map, &Definition::kind);
  if (map == tensors.end() || tensors.size() > 2) return std::nullopt;
  const Scalar& body = map->body();
  std::vector<Scalar> addends =
      body.op() == ir::Op::add || body.op() == ir::Op::sub ? body.operands() : std::vector{body};
  std::erase_if(addends, [&](const Scalar& addend) { return !ir::reads(addend, *product); });
  return addends.size() == 1 && is_scaling(addends[0]) ? std::optional(*product) : std::nullopt;
}

}  // namespace tensorc::compiler
