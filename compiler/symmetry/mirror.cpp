#include "compiler/symmetry/mirror.hpp"

#include <array>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/symmetry/wedge.hpp"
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

ir::Scalar is_lower(const Definition& tensor, const Mirror& mirror) {
  return in_wedge(std::array{mirror.row, mirror.column}, false, tensor.shape());
}

}  // namespace

double mirrored_seconds(const Definition& product, const Mirror& mirror, const CostModel& cost) {
  const double bytes = estimate(ir::element_count(product.shape())) * size_of(product.dtype());
  const double half = seconds_for(product.with_body(masked(is_lower(product, mirror), product.body())), cost);
  return half + cost.kernel(0, bytes, product.dtype());
}

ir::Program mirror_products(const ir::Program& program, const CostModel& cost) {
  Symmetries as_written(false);
  Symmetries regrouped(!cost.options().strict);
  ir::NodeSet<Definition> products;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    if (const std::optional<Definition> twin =
            cost.options().strict ? std::nullopt : through_twin(current, products, cost))
      return *twin;

    const std::optional<LibraryRoute> route = library_route(current, cost);
    const std::optional<Mirror> mirror = route ? regrouped.mirror_of(original) : std::nullopt;
    if (!route || !mirror) return current;
    // Where exactness was not promised, the mirror must pay for itself.
    const bool is_matrix = route->product.rows.size() == 1 && route->product.columns.size() == 1;
    if (!(is_matrix && as_written.mirror_of(original)) && mirrored_seconds(current, *mirror, cost) >= route->seconds)
      return current;

    const std::vector<ir::Index> axes = ir::axes_of(current.shape());
    std::vector<ir::Index> swapped = axes;
    std::swap(swapped[mirror->row], swapped[mirror->column]);
    ir::Scalar image = ir::load(current, swapped);
    if (mirror->conjugates) image = ir::unary(ir::Op::conj, image);
    if (mirror->negates) image = negated(image);
    return Definition::map(current.name(), current.shape(),
                           ir::select(is_lower(current, *mirror), ir::load(current, axes), image));
  });
}

}  // namespace tensorc::compiler
