#include "compiler/algebra/properties.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::algebra {
namespace {

using enum Definiteness;
using ir::Op;
using ir::Scalar;

/// Maps further back than this are not looked into.
constexpr int deepest_map = 6;

/// The tensor of which the matrix is whole items, or their transposes or conjugates.
std::optional<ir::Definition> source_of(const Matrix& matrix) {
  Scalar value = matrix.element();
  for (int depth = 0; depth < deepest_map && looked_into(value) != value; ++depth)
    value = simplify(looked_into(value), ir::Facts(ir::Zone(matrix.shape())));
  const Scalar& load = value.op() == Op::conj ? value.operand(0) : value;
  if (load.op() != Op::load || !load.tensor().is_call() || load.tensor().rank() != std::ssize(load.tensor().domain()))
    return std::nullopt;
  const std::span last = std::span(load.subscripts()).last(2);
  const auto is_within = [&](const ir::Index& item) {
    return item.uses(matrix.row_variable()) || item.uses(matrix.row_variable() + 1);
  };
  const bool is_whole = std::ranges::is_permutation(last, std::array{matrix.row(), matrix.column()}) &&
                        std::none_of(load.subscripts().begin(), load.subscripts().end() - 2, is_within) &&
                        std::ranges::all_of(std::span(load.tensor().shape()).last(2),
                                            [&](const Size& n) { return surely(n == matrix.rows()); });
  return is_whole ? std::optional(load.tensor()) : std::nullopt;
}

/// Of a number, as of a matrix with one element.
Definiteness sign_of(const Scalar& given, int depth = 0) {
  const Scalar value = looked_into(given);
  const auto operand = [&](int n) { return sign_of(value.operand(n), depth + 1); };
  if (value.op() == Op::constant) {
    const std::complex<double> number = ir::as_complex(value.value());
    return number.imag() != 0 ? unknown : number.real() > 0 ? definite : hermitian;
  }
  const Definiteness least = ir::is_complex(value.dtype()) ? unknown : hermitian;
  if (depth > deepest_map) return least;
  if (value.op() == Op::cast) return std::max(least, operand(0));
  if (value.op() == Op::exp && least == hermitian) return definite;
  if (value.op() == Op::mul && value.operand(0) == value.operand(1) && least == hermitian) return semidefinite;
  if (value.op() == Op::mul || value.op() == Op::div) return std::min(operand(0), operand(1));
  if (value.op() != Op::add) return least;
  const auto [low, high] = std::minmax({operand(0), operand(1)});
  return low < semidefinite ? low : high;
}

Definiteness of_factor(const Factor& factor, Context& context) {
  Definiteness found = factor.key == factor.adjoint_key ? hermitian : unknown;
  if (!factor.terms.empty()) {
    std::vector<Definiteness> terms;
    for (const Chain& term : factor.terms) terms.push_back(definiteness_of(term, context));
    const auto [low, high] = std::ranges::minmax(terms);
    return std::max(found, low < semidefinite ? low : high);
  }
  if (!factor.matrix || found == unknown) return found;
  if (const auto source = source_of(*factor.matrix); source && source->calls(ir::Routine::posdef)) return promised;
  if (context.sparsity.band_of(*factor.matrix).width() > 1) return found;
  return std::max(found, sign_of(kernels::to_definition(factor.matrix->diagonal()).body()));
}

}  // namespace

Definiteness definiteness_of(const Chain& chain, Context& context) {
  const std::span factors(chain.factors);
  const std::size_t half = factors.size() / 2;
  if (key_of(factors.first(half)) != key_of(factors.last(half), true)) return unknown;
  Definiteness found = factors.size() % 2 == 1 ? of_factor(factors[half], context) : definite;
  // An inverse loses no rank.
  if (std::ranges::any_of(factors.first(half), [](const Factor& each) { return each.matrix.has_value(); }))
    found = std::min(found, semidefinite);
  for (const Expr& scale : chain.scales) {
    if (const Definiteness sign = sign_of(ir::whole_load(kernels::to_definition(scale))); sign < definite)
      found = std::min(found, sign);
  }
  return found;
}

bool is_unitary(const Matrix& matrix) {
  const std::optional<ir::Definition> source = source_of(matrix);
  return source && (source->calls(ir::Routine::eigh) || source->calls(ir::Routine::svd) ||
                    (source->calls(ir::Routine::qr) && source->component() == 0));
}

}  // namespace tensorc::compiler::algebra
