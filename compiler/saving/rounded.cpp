#include "compiler/saving/rounded.hpp"

#include <algorithm>
#include <ranges>

#include "compiler/analyze/product.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

/// What a value goes into, with no product of matrices on the way.
enum class Nesting : std::uint8_t { none, in_logarithm, in_exponential_in_logarithm };

Nesting nesting_below(const Scalar& node, Nesting own) {
  if (node.op() == ir::Op::exp && own != Nesting::none) return Nesting::in_exponential_in_logarithm;
  return node.op() == ir::Op::log ? std::max(own, Nesting::in_logarithm) : own;
}

}  // namespace

ir::NodeSet<Definition> rounded_in_both_passes(std::span<const Definition> forward) {
  const std::vector<Definition> tensors = ir::definitions_of(forward);
  ir::NodeMap<Definition, Nesting> of_tensors;
  ir::NodeSet<Definition> rounded;
  for (const Definition& tensor : std::views::reverse(tensors)) {
    if (tensor.kind() == Definition::Kind::input) continue;
    const Nesting own = of_tensors[tensor];
    const bool only_moves = tensor.kind() == Definition::Kind::map && ir::is_read(tensor.body());
    if (own == Nesting::in_exponential_in_logarithm && ir::is_half(tensor.dtype()) && !only_moves)
      rounded.insert(tensor);
    ir::NodeMap<Scalar, Nesting> of_nodes{{tensor.body(), as_product(tensor) ? Nesting::none : own}};
    const std::vector<Scalar> nodes = ir::nodes_of(tensor.body());
    for (const Scalar& node : std::views::reverse(nodes)) {
      const Nesting below = nesting_below(node, of_nodes[node]);
      for (const Scalar& operand : node.operands()) of_nodes[operand] = std::max(of_nodes[operand], below);
      if (ir::is_read(node)) of_tensors[node.tensor()] = std::max(of_tensors[node.tensor()], below);
    }
  }
  return rounded;
}

std::vector<Definition> with_rounding_fixed(std::span<const Definition> forward) {
  const ir::NodeSet<Definition> rounded = rounded_in_both_passes(forward);
  const auto narrowed = [&](const Definition& original, const Definition& tensor) {
    if (!rounded.contains(original)) return tensor;
    const Scalar wide = ir::cast(ir::whole_load(tensor), ir::compute_type(tensor.dtype()));
    return Definition::map(tensor.name(), tensor.shape(), ir::cast(wide, tensor.dtype()));
  };
  return ir::rewrite(ir::Program{{}, {forward.begin(), forward.end()}}, narrowed).outputs;
}

}  // namespace tensorc::compiler
