#include "compiler/analyze/contraction.hpp"

#include <cmath>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// Products are taken apart no further than this; repeated squaring would give exponentially many factors.
constexpr std::size_t most_factors = 48;

/// For a division by a constant, the factor that does the same, if its type holds that to all its digits.
std::optional<Scalar> reciprocal_in(const Scalar& node) {
  if (node.op() != Op::div || node.operand(1).op() != Op::constant || !ir::is_float(node.dtype())) return std::nullopt;
  const double reciprocal = 1 / std::get<double>(node.operand(1).value());
  const double largest = node.dtype() == DType::f16 ? 0x1p14 : 0x1p126;
  const bool is_normal = std::abs(reciprocal) <= largest && std::abs(reciprocal) >= 1 / largest;
  return is_normal ? std::optional(ir::constant(reciprocal, node.dtype())) : std::nullopt;
}

}  // namespace

void Contraction::multiply(const Scalar& value) {
  const auto [condition, product] = split_guard(value, false);
  for (const Scalar& conjunct : conjuncts_of(condition)) conditions.push_back(conjunct);
  for (std::vector<Scalar> open{product}; !open.empty();) {
    const Scalar factor = open.back();
    open.pop_back();
    const bool has_room = factors.size() + open.size() + 2 <= most_factors;
    if (factor.op() == Op::mul && has_room) {
      open.insert(open.end(), {factor.operand(1), factor.operand(0)});
    } else if (factor.op() == Op::neg && has_room) {
      open.insert(open.end(), {ir::constant(std::int64_t{-1}, dtype), factor.operand(0)});
    } else if (const std::optional<Scalar> scale = reciprocal_in(factor); scale && has_room) {
      open.insert(open.end(), {*scale, factor.operand(0)});
    } else {
      factors.push_back(factor);
    }
  }
}

std::optional<Definition> Contraction::tensor_of(std::size_t factor) const {
  const Scalar& read = factors[factor].op() == Op::conj ? factors[factor].operand(0) : factors[factor];
  return read.op() == Op::load ? std::optional(read.tensor()) : std::nullopt;
}

bool Contraction::expand(std::size_t factor) {
  const std::optional<Definition> tensor = tensor_of(factor);
  if (!tensor || !as_contraction(*tensor) || extents.size() + tensor->reduced().size() > max_rank) return false;
  if (factors.size() + 2 > most_factors || has_intricate_index(factors[factor])) return false;

  const bool conjugates = factors[factor].op() == Op::conj;
  std::vector<ir::Index> point = (conjugates ? factors[factor].operand(0) : factors[factor]).subscripts();
  for (const Size& extent : tensor->reduced()) {
    point.push_back(ir::Index::axis(static_cast<int>(extents.size()), extent));
    extents.push_back(extent);
  }
  factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(factor));
  const Scalar inner = ir::substitute(tensor->body(), point);
  multiply(conjugates ? conjugated(inner) : inner);
  return true;
}

Scalar Contraction::body() const {
  Scalar guard = truth(true);
  for (const Scalar& condition : conditions) guard = conjoin(guard, condition);
  Scalar product = factors.front();
  for (std::size_t n = 1; n < factors.size(); ++n) product = ir::binary(Op::mul, product, factors[n]);
  return masked(guard, product);
}

ir::Zone Contraction::zone() const { return zone_of(split_guard(body(), false).condition, extents); }

Definition Contraction::definition() const {
  const auto middle = extents.begin() + rank;
  return simplify(Definition::reduce(name, {extents.begin(), middle}, Op::add, {middle, extents.end()}, body()));
}

std::optional<Contraction> as_contraction(const Definition& definition) {
  const bool is_sum = definition.kind() == Definition::Kind::reduce && definition.combiner() == Op::add;
  const auto multiplies = [](const Scalar& value) { return value.op() == Op::mul || reciprocal_in(value); };
  const bool is_product =
      definition.kind() == Definition::Kind::map && multiplies(split_guard(definition.body(), false).value);
  if (!is_sum && !is_product) return std::nullopt;
  Contraction contraction{definition.name(), definition.dtype(), definition.rank(), definition.domain()};
  contraction.multiply(definition.body());
  return contraction;
}

Scalar conjugated(const Scalar& value) {
  ir::NodeMap<Scalar, Scalar> conjugates;
  for (const Scalar& node : ir::nodes_of(value)) {
    const Op op = node.op();
    Scalar conjugate = ir::is_complex(node.dtype()) ? ir::unary(Op::conj, node) : node;
    const bool commutes =
        op == Op::select || op == Op::cast || op == Op::neg || op == Op::exp || (op >= Op::add && op <= Op::div);
    if (op == Op::conj) {
      conjugate = node.operand(0);
    } else if (op == Op::constant && ir::as_complex(node.value()).imag() == 0) {
      conjugate = node;
    } else if (commutes && ir::is_complex(node.dtype())) {
      std::vector<Scalar> operands;
      for (const Scalar& operand : node.operands()) operands.push_back(conjugates.at(operand));
      conjugate = ir::with_operands(node, std::move(operands));
    }
    conjugates.emplace(node, conjugate);
  }
  return conjugates.at(value);
}

}  // namespace tensorc::compiler
