#include "compiler/compressed/terms.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/compressed/matrix.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

class TermSplitter {
 public:
  explicit TermSplitter(const Scalar& load) : load_(load) {}

  std::optional<Terms> run(const Scalar& value) && {
    for (const Scalar& node : ir::nodes_of(value)) {
      if (node != load_ && std::ranges::none_of(node.operands(), [&](const Scalar& x) { return depends(x); })) continue;
      zeroed_.emplace(node, at_zero(node));
      splits_.emplace(node, split(node));
    }
    return splits_.at(value);
  }

 private:
  bool depends(const Scalar& node) const { return zeroed_.contains(node); }
  Scalar zeroed(const Scalar& node) const { return depends(node) ? zeroed_.at(node) : node; }
  bool vanishes(const Scalar& node) const { return is_constant(zeroed(node), 0); }

  /// Its value where the matrix has no entry.
  Scalar at_zero(const Scalar& node) const {
    Scalar zero = ir::zero(node.dtype());
    if (node == load_) return zero;
    const auto is_missing = [&](int n) { return depends(node.operand(n)) && vanishes(node.operand(n)); };
    if ((node.op() == Op::mul || node.op() == Op::bit_and) && (is_missing(0) || is_missing(1))) return zero;
    if (node.op() == Op::div && is_missing(0) && is_dense_divisor(node.operand(1))) return zero;
    if (node.op() == Op::select && vanishes(node.operand(1)) && vanishes(node.operand(2))) return zero;

    std::vector<Scalar> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(zeroed(operand));
    const auto is_known = [](const Scalar& operand) { return operand.op() == Op::constant; };
    if (node.op() == Op::select && is_known(operands[0])) return operands[is_true(operands[0]) ? 1 : 2];
    if (node.op() == Op::add && (is_missing(0) || is_missing(1))) return operands[is_missing(0) ? 1 : 0];
    const Scalar rebuilt = ir::with_operands(node, operands);
    return std::ranges::all_of(operands, is_known) ? simplify(rebuilt, ir::Facts(ir::Zone(Sizes()))) : rebuilt;
  }

  static bool is_dense_divisor(const Scalar& divisor) { return compressed_loads(divisor).empty(); }

  /// Whether the node is linear in those of its operands that depend on the load.
  bool passes_sums(const Scalar& node) const {
    switch (node.op()) {
      case Op::add:
      case Op::sub:
      case Op::neg:
      case Op::conj:
      case Op::real:
      case Op::imag: return true;
      case Op::mul: return !depends(node.operand(0)) || !depends(node.operand(1));
      case Op::div: return is_dense_divisor(node.operand(1));
      case Op::select: return !depends(node.operand(0));
      case Op::cast:
        return ir::is_inexact(node.operand(0).dtype()) ? ir::is_inexact(node.dtype())
                                                       : node.operand(0) == load_ && node.dtype() != DType::boolean;
      default: return false;
    }
  }

  std::optional<Terms> split(const Scalar& node) const {
    if (node == load_) return Terms{node, std::nullopt, true};
    const std::optional<Scalar> rest = vanishes(node) ? std::nullopt : std::optional(zeroed(node));
    const auto is_split = [&](const Scalar& operand) { return !depends(operand) || splits_.at(operand); };
    if (!passes_sums(node) || !std::ranges::all_of(node.operands(), is_split))
      return rest ? std::nullopt : std::optional(Terms{node, rest, false});

    const bool adds = node.op() == Op::add || node.op() == Op::sub;
    std::vector<Scalar> operands;
    bool is_linear = true;
    for (const Scalar& operand : node.operands()) {
      const bool is_summand = adds || (node.op() == Op::select && !operands.empty());
      is_linear = is_linear && (!depends(operand) || splits_.at(operand)->is_linear);
      operands.push_back(depends(operand) ? splits_.at(operand)->at_entries
                         : is_summand     ? ir::zero(operand.dtype())
                                          : operand);
    }
    if (adds && !depends(node.operand(1))) return Terms{operands[0], rest, is_linear};
    if (adds && !depends(node.operand(0)))
      return Terms{node.op() == Op::sub ? ir::unary(Op::neg, operands[1]) : operands[1], rest, is_linear};
    return Terms{ir::with_operands(node, std::move(operands)), rest, is_linear};
  }

  const Scalar& load_;
  ir::NodeMap<Scalar, Scalar> zeroed_;  ///< For the nodes that depend on the load, as are the `splits_`.
  ir::NodeMap<Scalar, std::optional<Terms>> splits_;
};

}  // namespace

std::optional<Terms> split_by_load(const Scalar& value, const Scalar& load) { return TermSplitter(load).run(value); }

}  // namespace tensorc::compiler
