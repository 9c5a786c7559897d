#include "compiler/rewrite/mirror.hpp"

#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/cost/route.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

using ir::Definition;

ir::Program mirror_products(const ir::Program& program, const CostModel& cost) {
  Symmetries as_written(false);
  Symmetries regrouped(!cost.options().strict);
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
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
