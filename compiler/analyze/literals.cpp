#include "compiler/analyze/literals.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

Literals literals_of(const Scalar& condition, bool truth) {
  if (condition.op() == Op::bit_not) return literals_of(condition.operand(0), !truth);
  if (condition.op() == Op::inequality && !truth) return {{ir::inequality(-condition.index() - 1)}};
  if (condition.op() != (truth ? Op::bit_and : Op::bit_or)) return {{condition, truth}};
  Literals literals = literals_of(condition.operand(0), truth);
  add_literals(literals, literals_of(condition.operand(1), truth));
  return literals;
}

/// Whether a literal may read outside a tensor, unless others guard it.
bool needs_guard(const ir::tile::Literal& literal) {
  return std::ranges::any_of(ir::nodes_of(literal.condition), [](const Scalar& node) {
    for (int axis = 0; node.op() == Op::load && axis < node.tensor().rank(); ++axis) {
      const ir::Interval reached = node.subscripts()[axis].bounds();
      if (reached.lo < 0 || reached.hi >= node.tensor().shape()[axis]) return true;
    }
    return node.op() == Op::gather;
  });
}

}  // namespace

void add_literals(Literals& literals, const Literals& more) {
  for (const ir::tile::Literal& literal : more) {
    if (std::ranges::count(literals, literal) == 0) literals.push_back(literal);
  }
  const auto guarded = std::ranges::stable_partition(literals, std::not_fn(needs_guard));
  // The order of forms does not change with the extents, and so neither does the kernel.
  std::ranges::sort(literals.begin(), guarded.begin(), {}, [](const ir::tile::Literal& literal) {
    return std::tuple(literal.condition.form(), literal.condition.digest(), literal.truth);
  });
}

Scalar where_all(const Literals& literals, const Scalar& value, double fill) {
  const Scalar otherwise = ir::constant(fill, value.dtype());
  const auto guarded = std::ranges::find_if(literals, needs_guard);
  Scalar chosen = value;
  for (auto literal = literals.end(); literal != guarded;) chosen = ir::select((--literal)->holds(), chosen, otherwise);
  Scalar condition = truth(true);
  for (auto literal = literals.begin(); literal != guarded; ++literal) condition = conjoin(condition, literal->holds());
  return guarded == literals.begin() ? chosen : ir::select(condition, chosen, otherwise);
}

std::optional<Scalar> under_mask(const Scalar& value, double fill, Literals& masks) {
  if (value.op() != Op::select) return std::nullopt;
  const bool truth = is_constant(value.operand(2), fill);
  if (!truth && !is_constant(value.operand(1), fill)) return std::nullopt;
  add_literals(masks, literals_of(value.operand(0), truth));
  return value.operand(truth ? 1 : 2);
}

}  // namespace tensorc::compiler
