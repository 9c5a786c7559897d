#include "compiler/schedule/precision.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

/// A logarithm would notice a subnormal that has become zero.
bool is_steady(const Scalar& node) {
  constexpr std::array steady{Op::add, Op::sub,  Op::mul,  Op::div,  Op::neg,     Op::abs,     Op::exp,   Op::expm1,
                              Op::erf, Op::tanh, Op::cast, Op::sqrt, Op::minimum, Op::maximum, Op::select};
  return ir::is_float(node.dtype()) && std::ranges::count(steady, node.op()) > 0;
}

}  // namespace

ir::NodeSet<Scalar> approximable_nodes(std::span<const Outcome> outcomes) {
  std::vector<Scalar> values;
  ir::NodeSet<Scalar> exact;
  for (const auto& [value, absorbs_errors] : outcomes) {
    values.push_back(value);
    if (!absorbs_errors) exact.insert(value);
  }
  std::vector<Scalar> nodes = ir::nodes_of(ir::tuple(values));
  nodes.pop_back();
  for (const Scalar& node : std::views::reverse(nodes)) {
    if (exact.contains(node) || !is_steady(node)) exact.insert(node.operands().begin(), node.operands().end());
  }

  ir::NodeSet<Scalar> coarse;
  ir::NodeSet<Scalar> approximable;
  for (const Scalar& node : nodes) {
    const auto is_coarse = [&](const Scalar& operand) { return coarse.contains(operand); };
    if (!ir::is_half(node.dtype()) && std::ranges::none_of(node.operands(), is_coarse)) continue;
    coarse.insert(node);
    if ((node.op() == Op::div || node.op() == Op::exp || node.op() == Op::erf) &&
        ir::compute_type(node.dtype()) == DType::f32 && !exact.contains(node))
      approximable.insert(node);
  }
  return approximable;
}

}  // namespace tensorc::compiler
