#include "compiler/analyze/normal_form.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

/// Sums and products are taken apart no further than this; repeated doubling would give exponentially many parts.
constexpr std::size_t most_parts = 128;

constexpr std::array odd_functions{Op::sin, Op::tanh, Op::erf, Op::sign, Op::real, Op::imag, Op::cast};
constexpr std::array even_functions{Op::abs, Op::cos, Op::isnan};

Sign times(Sign a, Sign b) {
  if (a == Sign::either || b == Sign::either) return Sign::either;
  return a == b ? Sign::plus : Sign::minus;
}

Signed times(const Signed& value, Sign sign) { return {value.value, times(value.sign, sign)}; }

Scalar spelled_out(const Signed& value) {
  return value.sign == Sign::minus ? ir::unary(Op::neg, value.value) : value.value;
}

class Normalizer {
 public:
  Normalizer(bool regroups, const GroupOf& group_of) : regroups_(regroups), group_of_(group_of) {}

  Signed of(const Scalar& given) {
    const Scalar root = ir::rewrite(
        given, [](const Scalar& node) { return node.op() == Op::conj ? conjugated(node.operand(0)) : node; });
    for (const Scalar& node : ir::nodes_of(root)) {
      const Signed normal = of_node(node);
      if (normal.sign == Sign::either) signless_.insert(normal.value);
      known_.emplace(node, normal);
    }
    return known_.at(root);
  }

 private:
  Signed of_node(const Scalar& node) const {
    const Op op = node.op();
    if (ir::is_read(node)) return of_read(node, false);
    if (op == Op::conj && ir::is_read(node.operand(0))) return of_read(node.operand(0), true);
    const auto operand = [&](int n) { return known_.at(node.operand(n)); };
    if (regroups_ && op == Op::mul) return product(operand(0), operand(1));
    if (!regroups_ || op == Op::tuple) return plain(node);

    if (op == Op::constant && ir::is_inexact(node.dtype())) return of_constant(node);
    if (node.operands().empty() || !ir::is_inexact(node.operands().back().dtype())) return plain(node);
    if (op == Op::neg) return times(operand(0), Sign::minus);
    if (op == Op::add) return sum(operand(0), operand(1));
    if (op == Op::sub) return sum(operand(0), times(operand(1), Sign::minus));
    if (op == Op::select) return choice(spelled_out(operand(0)), operand(1), operand(2));

    const bool is_odd =
        op == Op::div || op == Op::conj || (std::ranges::count(odd_functions, op) > 0 && ir::is_inexact(node.dtype()));
    const bool is_even =
        std::ranges::count(even_functions, op) > 0 || (op == Op::pow && is_constant(node.operand(1), 2));
    if (!is_odd && !is_even) return plain(node);
    std::vector<Scalar> operands = operands_of(node);
    operands.front() = operand(0).value;
    return {ir::with_operands(node, std::move(operands)), is_odd ? operand(0).sign : Sign::plus};
  }

  std::vector<Scalar> operands_of(const Scalar& node) const {
    std::vector<Scalar> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(spelled_out(known_.at(operand)));
    return operands;
  }

  Signed plain(const Scalar& node) const {
    std::vector<Scalar> operands = operands_of(node);
    if (ir::is_commutative(node.op())) std::ranges::sort(operands, {}, &Scalar::digest);
    return {ir::with_operands(node, std::move(operands))};
  }

  static Signed of_constant(const Scalar& node) {
    if (is_constant(node, 0)) return {ir::zero(node.dtype()), Sign::either};
    if (!(ir::as_complex(node.value()).real() < 0)) return {node};
    return {ir::constant(ir::evaluate(Op::neg, node.dtype(), {&node.value(), 1}), node.dtype()), Sign::minus};
  }

  /// The least of all ways to read an element, or its conjugate.
  Signed of_read(const Scalar& read, bool conjugates) const {
    const std::vector<Scalar> computed = operands_of(read);
    std::vector<ir::Digest> digests;
    for (const Scalar& subscript : computed) digests.push_back(subscript.digest());
    if (read.op() == Op::load) std::ranges::transform(read.subscripts(), back_inserter(digests), &ir::Index::digest);
    const auto compared = [&](const Symmetry& a, const Symmetry& b) {
      for (std::size_t axis = 0; axis < digests.size(); ++axis) {
        if (const auto order = digests[a.order[axis]] <=> digests[b.order[axis]]; std::is_neq(order)) return order;
      }
      return (a.conjugates != conjugates) <=> (b.conjugates != conjugates);
    };

    const std::vector<Symmetry>& all = group_of_(read.tensor()).elements();
    const Symmetry& least = *std::ranges::min_element(
        all, [&](const Symmetry& a, const Symmetry& b) { return std::is_lt(compared(a, b)); });
    const bool has_both_signs = std::ranges::any_of(
        all, [&](const Symmetry& each) { return each.negates != least.negates && std::is_eq(compared(each, least)); });
    const auto permuted = [&]<typename Subscript>(const std::vector<Subscript>& subscripts) {
      std::vector<Subscript> moved;
      for (const int axis : least.order) moved.push_back(subscripts[axis]);
      return moved;
    };
    const Scalar moved = read.op() == Op::load ? ir::load(read.tensor(), permuted(read.subscripts()))
                                               : ir::gather(read.tensor(), permuted(computed));
    return {least.conjugates != conjugates ? ir::unary(Op::conj, moved) : moved, has_both_signs  ? Sign::either
                                                                                 : least.negates ? Sign::minus
                                                                                                 : Sign::plus};
  }

  /// The operands of a nest of sums or of products that is in normal form.
  std::vector<Signed> parts_of(Op op, std::vector<Signed> open) const {
    std::vector<Signed> parts;
    while (!open.empty()) {
      const Signed next = open.back();
      open.pop_back();
      if (next.value.op() == Op::neg && op == Op::add) {
        open.push_back(times({next.value.operand(0), Sign::minus}, next.sign));
      } else if (next.value.op() == op && parts.size() + open.size() < most_parts) {
        for (const Scalar& part : next.value.operands()) open.push_back({part, next.sign});
      } else {
        parts.push_back(signless_.contains(next.value) ? times(next, Sign::either) : next);
      }
    }
    return parts;
  }

  static Scalar joined(Op op, std::vector<Scalar> parts) {
    std::ranges::sort(parts, {}, &Scalar::digest);
    Scalar all = parts.front();
    for (const Scalar& part : std::span(parts).subspan(1)) all = ir::binary(op, all, part);
    return all;
  }

  Signed product(const Signed& a, const Signed& b) const {
    std::vector<Scalar> factors;
    for (const Signed& factor : parts_of(Op::mul, {a, b})) factors.push_back(factor.value);
    return {joined(Op::mul, std::move(factors)), times(a.sign, b.sign)};
  }

  /// Of a value and its negative, the lesser.
  static Signed with_either_sign(const std::function<Scalar(Sign)>& spelling) {
    const Scalar positive = spelling(Sign::plus);
    const Scalar negative = spelling(Sign::minus);
    if (positive == negative) return {positive, Sign::either};
    return positive.digest() < negative.digest() ? Signed{positive, Sign::plus} : Signed{negative, Sign::minus};
  }

  Signed sum(const Signed& a, const Signed& b) const {
    if (is_constant(a.value, 0)) return b;
    if (is_constant(b.value, 0)) return a;
    // The terms of a sum that has either sign keep their own.
    const auto as_terms = [](const Signed& each) { return each.sign == Sign::either ? Signed{each.value} : each; };
    const std::vector<Signed> terms = parts_of(Op::add, {as_terms(a), as_terms(b)});
    return with_either_sign([&](Sign sign) {
      std::vector<Scalar> spelled;
      for (const Signed& term : terms) spelled.push_back(spelled_out(times(term, sign)));
      return joined(Op::add, std::move(spelled));
    });
  }

  static Signed choice(const Scalar& condition, const Signed& a, const Signed& b) {
    return with_either_sign(
        [&](Sign sign) { return ir::select(condition, spelled_out(times(a, sign)), spelled_out(times(b, sign))); });
  }

  bool regroups_;
  const GroupOf& group_of_;
  ir::NodeMap<Scalar, Signed> known_;
  ir::NodeSet<Scalar> signless_;
};

}  // namespace

Signed normal_form(const Scalar& value, bool regroups, const GroupOf& group_of) {
  return Normalizer(regroups, group_of).of(value);
}

}  // namespace tensorc::compiler
