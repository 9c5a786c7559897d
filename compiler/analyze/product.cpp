#include "compiler/analyze/product.hpp"

#include <cmath>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/types.hpp"
#include "ir/wide.hpp"

namespace tensorc::compiler {

using ir::Op;
using ir::Scalar;

namespace {

/// Makes a factor safe to read all over a zone, though it was only the other factor's mask that kept it inside.
bool confine(Scalar& factor, const ir::Zone& zone) {
  const Scalar in_zone = lies_in(zone, ir::axes_of(zone.extents()));
  if (reads_stay_inside(masked(in_zone, factor), zone.extents())) return true;
  const Scalar bare = split_scale(split_guard(factor, false).value).rest;
  const Scalar& read = bare.op() == Op::conj ? bare.operand(0) : bare;
  if (read.op() != Op::load) return false;
  factor = masked(within_bounds(read), factor);
  return true;
}

}  // namespace

Size Product::extent(const std::vector<int>& variables) const {
  Size count = 1;
  for (const int variable : variables) count *= zone.extents()[variable];
  return count;
}

Product Product::transposed() const { return {definition, zone, right, left, batch, columns, rows, inner}; }

std::optional<Product> as_product(const ir::Definition& definition) {
  if (definition.kind() != ir::Definition::Kind::reduce || definition.combiner() != Op::add) return std::nullopt;
  const auto [guard, term] = split_guard(definition.body(), false);
  if (!ir::is_inexact(definition.dtype()) || term.op() != Op::mul) return std::nullopt;

  Product product{definition, ir::Zone(definition.domain()), term.operand(0), term.operand(1)};
  const VariableSet axes = first_variables(definition.rank());
  const std::vector<Scalar> conditions = conjuncts_of(guard);
  bool is_zone = true;
  for (const Scalar& condition : conditions) {
    if (condition.op() == Op::inequality && product.zone.constrain(condition.index())) continue;
    is_zone = false;
    const auto belongs_to = [&](const Scalar& factor) {
      return (condition.variables() & axes & ~factor.variables()) == 0;
    };
    if (!belongs_to(product.left) && !belongs_to(product.right)) return std::nullopt;
    // Both sides must be masked where they can: a zero on one would not hide a NaN on the other.
    for (Scalar* factor : {&product.left, &product.right}) {
      if (belongs_to(*factor)) *factor = masked(condition, *factor);
    }
  }

  if (!is_zone) {
    const VariableSet summed = first_variables(product.zone.rank()) & ~axes;
    for (Scalar* factor : {&product.left, &product.right}) {
      *factor = masked(implied_beyond_zone(factor->variables() | summed, conditions, product.zone), *factor);
      if (!confine(*factor, product.zone)) return std::nullopt;
    }
  }

  for (int variable = 0; variable < product.zone.rank(); ++variable) {
    if (product.zone.extents()[variable] == 1) continue;
    const bool in_left = product.left.uses(variable);
    const bool in_right = product.right.uses(variable);
    if (variable >= definition.rank()) {
      product.inner.push_back(variable);
    } else {
      (in_left == in_right ? product.batch : in_left ? product.rows : product.columns).push_back(variable);
    }
  }
  return product;
}

Scaled split_scale(const Scalar& value) {
  Scaled scaled{1, value};
  while (true) {
    const Scalar node = scaled.rest;
    if (node.op() == Op::neg) {
      scaled = {-scaled.scale, node.operand(0)};
      continue;
    }
    if (node.op() != Op::mul || node.operand(1).op() != Op::constant) return scaled;
    // BLAS skips what it scales by zero, and a scale that is not finite would not keep to one term.
    const std::complex<double> scale = scaled.scale * ir::as_complex(node.operand(1).value());
    if (!std::isnormal(static_cast<float>(std::abs(scale)))) return scaled;
    scaled = {scale, node.operand(0)};
  }
}

}  // namespace tensorc::compiler
