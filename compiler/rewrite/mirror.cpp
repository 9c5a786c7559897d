#include "compiler/rewrite/mirror.hpp"

#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/cost/route.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;

namespace {

/// A product as the transpose of one of the `earlier` ones, or as its adjoint. Otherwise it joins those.
std::optional<Definition> through_twin(const Definition& sum, ir::NodeSet<Definition>& earlier, const CostModel& cost) {
  const std::optional<Product> product = as_product(sum);
  if (!product || product->rows.size() != 1 || product->columns.size() != 1) return std::nullopt;
  Sizes domain = sum.domain();
  std::swap(domain[product->rows[0]], domain[product->columns[0]]);
  const auto swapped_axes = [&](const Sizes& extents) {
    std::vector<ir::Index> axes = ir::axes_of(extents);
    std::swap(axes[product->rows[0]], axes[product->columns[0]]);
    return axes;
  };
  const ir::Scalar term = ir::substitute(sum.body(), swapped_axes(domain));
  for (const bool conjugates : {false, true}) {
    if (conjugates && !ir::is_complex(sum.dtype())) break;
    const auto twin = earlier.find(simplify(sum.with_domain({domain.begin(), domain.begin() + sum.rank()},
                                                            sum.reduced(), conjugates ? conjugated(term) : term)));
    if (twin == earlier.end() || *twin == sum || !library_route(sum, cost)) continue;
    const ir::Scalar image = ir::load(*twin, swapped_axes(sum.shape()));
    return Definition::map(sum.name(), sum.shape(), conjugates ? conjugated(image) : image);
  }
  earlier.insert(sum);
  return std::nullopt;
}

}  // namespace

ir::Program mirror_products(const ir::Program& program, const CostModel& cost) {
  Symmetries as_written(false);
  Symmetries regrouped(!cost.options().strict);
  ir::NodeSet<Definition> products;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    if (const std::optional<Definition> twin =
            cost.options().strict ? std::nullopt : through_twin(current, products, cost))
      return *twin;

    const std::optional<Symmetry> symmetry = as_product(original) ? regrouped.of(original) : std::nullopt;
    const std::optional<LibraryRoute> route = symmetry ? library_route(current, cost) : std::nullopt;
    if (!symmetry || !route) return current;

    const std::vector<ir::Index> axes = ir::axes_of(current.shape());
    const ir::Scalar is_lower = ir::at_most(axes[symmetry->column], axes[symmetry->row]);
    // Where exactness was not promised, the mirror must pay for itself.
    if (!as_written.of(original)) {
      const double bytes = estimate(ir::element_count(current.shape())) * size_of(current.dtype());
      const double half = seconds_for(current.with_body(masked(is_lower, current.body())), cost);
      if (half + cost.kernel(0, bytes, current.dtype()) >= route->seconds) return current;
    }
    std::vector<ir::Index> swapped = axes;
    std::swap(swapped[symmetry->row], swapped[symmetry->column]);
    const ir::Scalar image = ir::load(current, swapped);
    return Definition::map(
        current.name(), current.shape(),
        ir::select(is_lower, ir::load(current, axes), symmetry->conjugates ? ir::unary(ir::Op::conj, image) : image));
  });
}

}  // namespace tensorc::compiler
