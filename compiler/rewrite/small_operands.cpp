#include "compiler/rewrite/small_operands.hpp"

#include <algorithm>
#include <bit>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;

/// The axis along which a definition's largest load runs through memory, if that is long enough for lanes.
std::optional<int> axis_of_lanes(const Definition& definition, const Layouts& layouts) {
  constexpr std::int64_t fewest_lanes = 16;
  const Index offset = layouts.leading_offset(definition.body(), definition.domain());
  for (int axis = definition.rank() - 1; axis >= 0; --axis) {
    if (offset.coefficient(axis) == 1 && likely(definition.shape()[axis] >= fewest_lanes)) return axis;
  }
  return std::nullopt;
}

/// The same element, from a copy that has the one subscript with `variable` last.
Scalar with_variable_last(const Scalar& load, int variable) {
  const std::vector<Index>& subscripts = load.subscripts();
  const auto uses_it = [&](const Index& subscript) { return subscript.uses(variable); };
  const auto own = std::ranges::find_if(subscripts, uses_it);
  if (std::ranges::count_if(subscripts, uses_it) != 1 || own->coefficient(variable) != 1) return load;
  return from_transposed_copy(load, static_cast<int>(own - subscripts.begin()));
}

/// Whether a load takes a thin part of its tensor, such as a diagonal, many times over.
bool rereads_thin_part(const Scalar& load, const Sizes& domain) {
  constexpr double least_ratio = 16;
  const double part = points_in(domain, load.variables());
  return std::popcount(load.variables()) == 1 &&
         least_ratio * part <= std::min(points_in(domain), points_in(load.tensor().shape()));
}

/// The same element, from a copy of just those that it can be.
Scalar from_copy_of_part(const Scalar& load, const Sizes& domain) {
  const auto [shape, subscripts, renaming] = ChosenAxes(members_of(load.variables()), domain);
  const Scalar element = ir::substitute(load, renaming);
  return ir::load(Definition::map("packed " + load.tensor().name(), shape, masked(within_bounds(element), element)),
                  subscripts);
}

}  // namespace

ir::Program pack_small_operands(const ir::Program& program, const Layouts& layouts,
                                const ir::NodeSet<Definition>& left_whole, const CostModel& cost) {
  constexpr double fewest_reads = 256;
  // What it costs to gather an element, in operations.
  constexpr double gathering = 8;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const double points = points_in(current.domain());
    const bool is_plain = current.kind() == Definition::Kind::map || current.kind() == Definition::Kind::reduce;
    if (!is_plain || left_whole.contains(original) ||
        cost.computing(gathering * points, DType::f32) < 2 * cost.launch())
      return current;
    const std::optional<Product> product = as_product(current);
    const std::optional<int> axis = axis_of_lanes(current, layouts);
    if (!axis || (product && !product->rows.empty() && !product->columns.empty())) return current;
    return current.with_body(ir::rewrite(current.body(), [&](const Scalar& node) {
      if (node.op() != ir::Op::load || node.tensor().kind() != Definition::Kind::input) return node;
      const auto is_gathered_along = [&](int variable) {
        return likely(layouts.offset_of(node).coefficient(variable) > 1);
      };
      if (is_gathered_along(*axis) && points >= fewest_reads * points_in(node.tensor().shape()))
        return with_variable_last(node, *axis);
      const bool is_gathered = is_gathered_along(*axis) || is_gathered_along(current.rank() - 1);
      return is_gathered && rereads_thin_part(node, current.domain()) ? from_copy_of_part(node, current.domain())
                                                                      : node;
    }));
  });
}

}  // namespace tensorc::compiler
