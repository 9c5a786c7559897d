#include "runtime/function/assumptions.hpp"

#include <algorithm>
#include <memory_resource>
#include <optional>

#include "ir/tensor/walk.hpp"

namespace tensorc::runtime {
namespace {

using ir::Op;
using Value = std::optional<ir::Number>;

Value number_read_by(const ir::Scalar& load, Tensors inputs, std::span<const std::size_t> numbers) {
  const ir::Definition& tensor = load.tensor();
  if (tensor.kind() != ir::Definition::Kind::input || std::ranges::count(numbers, tensor.position()) == 0)
    return std::nullopt;
  return ir::read_element(load.dtype(), inputs[tensor.position()].data());
}

Value applied(const ir::Scalar& node, const Value& a, const Value& b, const Value& c) {
  if (!a) return std::nullopt;
  if (node.op() == Op::select) return std::get<bool>(*a) ? b : c;
  if (node.op() == Op::cast) return ir::convert(*a, node.dtype());
  const DType dtype = node.operand(0).dtype();
  if (ir::is_unary(node.op())) return ir::evaluate(node.op(), dtype, {&*a, 1});
  return b ? Value(ir::evaluate(node.op(), dtype, std::array{*a, *b})) : std::nullopt;
}

}  // namespace

Assumptions::Assumptions(const std::vector<ir::Scalar>& conditions) {
  ir::NodeMap<ir::Scalar, std::size_t> places;
  for (const ir::Scalar& condition : conditions) {
    for (const ir::Scalar& node : ir::nodes_of(condition)) {
      if (!places.emplace(node, instructions_.size()).second) continue;
      Instruction& instruction = instructions_.emplace_back(Instruction{node});
      std::ranges::transform(node.operands(), instruction.operands.begin(),
                             [&](const ir::Scalar& operand) { return places.at(operand); });
    }
    instructions_[places.at(condition)].is_assumed = true;
  }
}

bool Assumptions::hold_for(Tensors inputs, std::span<const std::size_t> numbers) const {
  std::array<std::byte, 2048> room;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<Value> values(instructions_.size(), &memory);
  for (std::size_t n = 0; n < values.size(); ++n) {
    const auto& [node, operands, is_assumed] = instructions_[n];
    if (node.op() == Op::constant) {
      values[n] = node.value();
    } else if (node.op() == Op::load) {
      values[n] = number_read_by(node, inputs, numbers);
    } else if (!node.operands().empty()) {
      values[n] = applied(node, values[operands[0]], values[operands[1]], values[operands[2]]);
    }
    if (is_assumed && values[n] == ir::Number(false)) return false;
  }
  return true;
}

}  // namespace tensorc::runtime
