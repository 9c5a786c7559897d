#include "compiler/analyze/hidden_products.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using StandIn = std::optional<Scalar>;

/// A product that lies behind more maps than this is computed, mask or no mask.
constexpr int most_maps_opened = 24;

/// Whether the op can be done on stand-ins without making an inf or NaN that the real operands would not.
bool takes_stand_ins(const Scalar& node, const std::vector<StandIn>& operands) {
  const Op op = node.op();
  if (op == Op::div) return !operands[1];
  if (op == Op::select) return !operands[0];
  return op == Op::add || op == Op::sub || op == Op::mul || op == Op::neg || op == Op::cast || op == Op::conj;
}

Scalar stand_in_from(const Scalar& node, const std::vector<StandIn>& stand_ins) {
  std::vector<Scalar> operands;
  for (int n = 0; n < std::ssize(stand_ins); ++n) operands.push_back(stand_ins[n].value_or(node.operand(n)));
  if (takes_stand_ins(node, stand_ins)) return ir::with_operands(node, std::move(operands));
  if (!ir::is_inexact(node.dtype()) || node.op() == Op::select || node.op() == Op::pow) return ir::zero(node.dtype());
  Scalar has_nan = truth(false);
  for (const Scalar& operand : operands) has_nan = disjoin(has_nan, ir::unary(Op::isnan, operand));
  return masked(has_nan, ir::constant(std::numeric_limits<double>::quiet_NaN(), node.dtype()));
}

class StandIns {
 public:
  StandIns(const ir::NodeSet<Definition>& derived, VariableSet variables) : derived_(derived), variables_(variables) {}

  StandIn of(const Scalar& value) {
    for (const Scalar& node : ir::nodes_of(value)) {
      if (!known_.contains(node)) known_.emplace(node, ir::is_read(node) ? of_read(node) : of_op(node));
    }
    return known_.at(value);
  }

 private:
  /// A load that lacks one of the mask's variables gives each element to points that the mask leaves, too.
  StandIn of_read(const Scalar& read) {
    if (read.op() != Op::load || !derived_.contains(read.tensor()) || (variables_ & ~read.variables()) != 0)
      return std::nullopt;
    if (read.tensor().kind() != Definition::Kind::map) return ir::zero(read.dtype());
    return ++opened_ > most_maps_opened ? std::nullopt : of(ir::substitute(read.tensor().body(), read.subscripts()));
  }

  StandIn of_op(const Scalar& node) const {
    std::vector<StandIn> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(known_.at(operand));
    return std::ranges::any_of(operands, &StandIn::has_value) ? StandIn(stand_in_from(node, operands)) : std::nullopt;
  }

  const ir::NodeSet<Definition>& derived_;
  VariableSet variables_;
  ir::NodeMap<Scalar, StandIn> known_;
  int opened_ = 0;
};

}  // namespace

void HiddenProducts::add_map(const Definition& map) {
  const auto is_derived = [&](const Definition& operand) { return derived_.contains(operand); };
  if (std::ranges::any_of(ir::operands_of(map), is_derived)) derived_.insert(map);
}

std::optional<Scalar> HiddenProducts::stand_in_for(const Scalar& value, VariableSet variables) const {
  return StandIns(derived_, variables).of(value);
}

}  // namespace tensorc::compiler
