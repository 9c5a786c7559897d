#include "kernels/scatter.hpp"

#include <utility>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::kernels {
namespace {

/// A read that stays inside its tensor wherever it is evaluated, and is the same where it did before.
ir::Scalar unconditional_read(const ir::Scalar& node) {
  if (!ir::is_read(node)) return node;
  const Sizes& shape = node.tensor().shape();
  ir::Scalar zero = ir::zero(node.dtype());
  if (ir::element_count(shape) == 0) return zero;
  if (node.op() == ir::Op::gather) {
    std::vector<ir::Scalar> subscripts;
    for (const ir::Scalar& given : node.operands()) {
      const Size extent = shape[subscripts.size()];
      const bool is_inside =
          given.op() == ir::Op::index && ir::Interval{0, extent - 1}.contains(given.index().bounds());
      subscripts.push_back(is_inside ? given : ir::clamped(given, extent));
    }
    return ir::with_operands(node, std::move(subscripts));
  }
  ir::Scalar guarded = node;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const ir::Index& subscript = node.subscripts()[axis];
    if (subscript.bounds().lo < 0) guarded = ir::select(ir::inequality(subscript), guarded, zero);
    if (subscript.bounds().hi >= shape[axis])
      guarded = ir::select(ir::at_most(subscript, shape[axis] - 1), guarded, zero);
  }
  return guarded;
}

}  // namespace

ir::Definition scatter(std::string name, ir::Scatter parts, const ir::Scalar& condition) {
  const ir::Scalar zero = ir::zero(parts.term.dtype());
  if (ir::element_count(parts.shape) == 0 || ir::element_count(parts.domain) == 0)
    return ir::Definition::map(std::move(name), parts.shape, zero);
  // The condition stays out of the subscripts, which would otherwise come to depend on all its variables.
  parts.term = folded_select(condition, parts.term, zero);
  if (condition != ir::constant(true, DType::boolean)) {
    for (ir::Scalar& subscript : parts.subscripts) subscript = ir::rewrite(subscript, unconditional_read);
  }
  return parts.computed_axes().empty() ? parts.as_reduction(std::move(name)) : parts.defined(std::move(name));
}

}  // namespace tensorc::kernels
