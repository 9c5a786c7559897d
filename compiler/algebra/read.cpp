#include "compiler/algebra/read.hpp"

#include <algorithm>
#include <array>

#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/operators.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/promote.hpp"

namespace tensorc::compiler::algebra {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// One chain takes no more tensors apart than this, which keeps planning linear in a program's length.
constexpr int most_opened = 40;
constexpr int most_nested_sums = 2;

class ChainReader {
 public:
  ChainReader(const IsOpen& is_open, bool widens, Context& context)
      : is_open_(is_open), widens_(widens), context_(context) {}

  Chain read(const Matrix& matrix) {
    if (context_.sparsity.is_identity(matrix)) return {};
    std::optional<Chain> chain = opened(matrix);
    return chain ? std::move(*chain) : Chain{{stored_factor(matrix, context_)}};
  }

 private:
  /// A load of all of an open tensor, maybe conjugated or widened.
  std::optional<Scalar> open_load(const Matrix& matrix) const {
    Scalar load = matrix.element();
    if (load.op() == Op::conj) load = Scalar(load.operand(0));
    if (widens_ && load.op() == Op::cast && load == matrix.element() && ir::is_inexact(load.operand(0).dtype()) &&
        kernels::promote(load.operand(0).dtype(), load.dtype()) == load.dtype())
      load = Scalar(load.operand(0));
    if (load.op() != Op::load || !is_open_(load.tensor()) || load.tensor().allows_tf32()) return std::nullopt;
    const bool is_whole = points_in(matrix.shape(), load.variables()) >= points_in(load.tensor().shape());
    return is_whole ? std::optional(load) : std::nullopt;
  }

  std::optional<Chain> opened(const Matrix& matrix) {
    const std::optional<Scalar> load = open_load(matrix);
    if (!load) return of_arithmetic(matrix);
    if (++opened_ > most_opened) return std::nullopt;
    const Definition& tensor = load->tensor();
    if (tensor.kind() == Definition::Kind::reduce) return of_product(matrix, *load);
    if (load->dtype() != matrix.dtype()) return std::nullopt;
    if (tensor.calls(ir::Routine::solve) || tensor.calls(ir::Routine::solve_triangular)) return of_solve(matrix, *load);
    if (tensor.kind() != Definition::Kind::map) return std::nullopt;
    std::optional<Chain> chain = opened(matrix.with(looked_into(matrix.element())));
    // What is not taken apart is read where it is stored.
    if (chain && chain->scales.empty() && chain->factors.size() == 1 && chain->factors[0].matrix) {
      Factor& only = chain->factors[0];
      if (only.action) return chain;
      std::vector<Chain> terms = std::move(only.terms);
      (only = stored_factor(matrix, context_)).terms = std::move(terms);
    }
    return chain;
  }

  std::optional<Chain> of_arithmetic(const Matrix& matrix) {
    const Op op = matrix.element().op();
    if (op == Op::add || op == Op::sub) return of_sum(matrix);
    if (op != Op::mul && op != Op::neg && op != Op::div) return std::nullopt;
    if (const auto parts = kronecker_factors(matrix)) return Chain{{kronecker_product(matrix, *parts, context_)}};
    return of_scaled(matrix);
  }

  /// Each term is a product, or as large a part of the sum as has none.
  std::optional<Chain> of_sum(const Matrix& matrix) {
    if (sums_ == most_nested_sums) return std::nullopt;
    Factor sum = stored_factor(matrix, context_);
    for (const int side : {0, 1}) {
      const Matrix operand = matrix.with(matrix.element().operand(side));
      const Op inside = looked_into(operand.element()).op();
      const int nesting = inside == Op::add || inside == Op::sub ? 0 : 1;
      sums_ += nesting;
      const Chain term = read(operand);
      sums_ -= nesting;
      const bool is_sum = term.factors.size() == 1 && !term.factors[0].terms.empty();
      for (Chain part : is_sum ? term.factors[0].terms : std::vector{term}) {
        if (is_sum) part.append({.scales = term.scales});
        if (side == 1 && matrix.element().op() == Op::sub) part.scales.emplace_back(-1);
        sum.terms.push_back(std::move(part));
      }
    }
    if (std::ranges::all_of(sum.terms, &Chain::is_plain)) return std::nullopt;
    return Chain{{std::move(sum)}};
  }

  /// A factor of the row alone, or of the column, is a diagonal matrix; or with nothing between the two, a vector.
  std::optional<Chain> of_scaled(const Matrix& matrix) {
    const Scalar& element = matrix.element();
    const int row = matrix.row_variable();
    const auto kind_of = [&](const Scalar& factor) {
      return (factor.uses(row) ? 1 : 0) + (factor.uses(row + 1) ? 2 : 0);
    };
    const Scalar one = ir::constant(true, matrix.dtype());
    Contraction product{"", matrix.dtype(), 0, matrix.shape()};
    if (element.op() == Op::div && kind_of(element.operand(1)) != 0) return std::nullopt;
    product.multiply(element.op() == Op::div ? element.operand(0) : element);
    if (element.op() == Op::div) product.factors.push_back(ir::binary(Op::div, one, element.operand(1)));
    if (!product.conditions.empty()) return std::nullopt;

    const bool is_vector = surely(matrix.rows() == 1) || surely(matrix.columns() == 1);
    std::array<std::vector<Scalar>, 4> kinds;
    for (const Scalar& factor : product.factors)
      kinds.at(is_vector && kind_of(factor) != 0 ? 3 : kind_of(factor)).push_back(factor);
    const auto joined = [&](int kind) { return Contraction{"", matrix.dtype(), 0, {}, kinds.at(kind)}.body(); };
    const bool is_outer = kinds[3].empty() && !kinds[1].empty() && !kinds[2].empty();
    if (kinds[3].size() != 1 && !is_outer) return std::nullopt;

    Chain chain;
    for (const Scalar& scale : kinds[0]) chain.scales.push_back(matrix.with(1, 1, scale).expr());
    const auto beside = [&](int kind, const Size& n) {
      if (kinds.at(kind).empty()) return;
      const Size rows = is_outer && kind == 2 ? 1 : n;
      const Size columns = is_outer && kind == 1 ? 1 : n;
      const auto [i, j] = matrix.axes_for(rows, columns);
      const Scalar value = is_outer ? joined(kind) : masked(ir::same(i, j), matrix.moved(joined(kind), {i, i}));
      chain.factors.push_back(stored_factor(matrix.with(rows, columns, value), context_));
    };
    beside(1, matrix.rows());
    if (!is_outer) chain.append(read(matrix.with(kinds[3][0])));
    beside(2, matrix.columns());
    return chain;
  }

  std::optional<Chain> of_product(const Matrix& matrix, const Scalar& load) {
    const Definition& sum = load.tensor();
    if (sum.combiner() != Op::add || sum.reduced().size() != 1 || sum.body().op() != Op::mul) return std::nullopt;
    const int row = matrix.row_variable();
    const Size& length = sum.reduced().front();
    std::vector<Index> point = load.subscripts();
    point.push_back(Index::axis(row + 2, length));
    Scalar term = ir::substitute(sum.body(), point);
    if (matrix.element().op() == Op::conj) term = conjugated(term);
    const int first = term.operand(0).uses(row + 1) || term.operand(1).uses(row) ? 1 : 0;
    const Scalar left = ir::cast(term.operand(first), matrix.dtype());
    const Scalar right = ir::cast(term.operand(1 - first), matrix.dtype());
    if (left.uses(row + 1) || right.uses(row) || !left.uses(row + 2) || !right.uses(row + 2)) return std::nullopt;

    const Index across = matrix.axes_for(1, length).second;
    const Index down = matrix.axes_for(length, 1).first;
    const Matrix a = matrix.with(matrix.rows(), length, matrix.moved(left, {matrix.row(), 0, across}));
    const Matrix b = matrix.with(length, matrix.columns(), matrix.moved(right, {0, matrix.column(), down}));
    Chain chain = read(a);
    Chain rest = read(b);
    // A matrix times its own solution is a check of that, which another grouping would not be.
    const auto own = context_.inverses.find(a.digest());
    if (own != context_.inverses.end() && std::ranges::count(rest.inverses, &own->second) > 0)
      rest = {{stored_factor(b, context_)}};
    chain.append(rest);
    return chain;
  }

  std::optional<Chain> of_solve(const Matrix& matrix, const Scalar& load) {
    const Definition& solve = load.tensor();
    const std::vector<Index>& subscripts = load.subscripts();
    const Size& n = solve.shape()[solve.rank() - 2];
    const Size& m = solve.shape().back();
    const auto lies_along = [&](const Index& i, const Index& j, const Size& rows, const Size& columns) {
      return subscripts[subscripts.size() - 2] == i && subscripts.back() == j && surely(rows == n) &&
             surely(columns == m);
    };
    if (!lies_along(matrix.row(), matrix.column(), matrix.rows(), matrix.columns())) {
      if (!lies_along(matrix.column(), matrix.row(), matrix.columns(), matrix.rows())) return std::nullopt;
      const std::optional<Chain> adjoint = opened(matrix.adjoint());
      return adjoint ? std::optional(adjoint->adjoint()) : std::nullopt;
    }
    const auto mixes_items = [&](const Index& item) {
      return item.uses(matrix.row_variable()) || item.uses(matrix.row_variable() + 1);
    };
    if (std::any_of(subscripts.begin(), subscripts.end() - 2, mixes_items)) return std::nullopt;

    const auto operand = [&](int position, const Size& columns) {
      std::vector<Index> point = subscripts;
      point.back() = matrix.axes_for(n, columns).second;
      const Scalar element = ir::substitute(solve.body().operand(position), point);
      return matrix.with(n, columns, matrix.element().op() == Op::conj ? conjugated(element) : element);
    };
    Chain chain = inverse_chain(operand(0, n), solve.call(), context_);
    chain.append(read(operand(1, m)));
    return chain;
  }

  const IsOpen& is_open_;
  bool widens_;
  Context& context_;
  int opened_ = 0;
  int sums_ = 0;
};

}  // namespace

Chain chain_of(const Matrix& matrix, const IsOpen& is_open, Context& context) {
  return ChainReader(is_open, false, context).read(matrix);
}

Chain structure_of(const Matrix& matrix, Context& context) {
  const IsOpen always = [](const Definition&) { return true; };
  return ChainReader(always, true, context).read(matrix);
}

Factor stored_factor(const Matrix& matrix, Context& context) {
  const Matrix adjoint = matrix.adjoint();
  Factor factor{.shape = matrix.shape(),
                .key = matrix.digest(),
                .adjoint_key = adjoint.digest(),
                .density = context.sparsity.density_of(matrix),
                .matrix = matrix,
                .terms = {}};
  if (!surely(matrix.rows() == matrix.columns())) return factor;
  const SymmetryGroup& group = context.symmetries.of(Definition::map("", matrix.shape(), matrix.element()));
  const std::optional<Mirror> mirror = group.mirror(matrix.row_variable(), matrix.row_variable() + 1);
  if (!mirror || mirror->negates || mirror->conjugates != ir::is_complex(matrix.dtype())) return factor;
  factor.matrix = factor.adjoint_key < factor.key ? adjoint : matrix;
  factor.key = factor.adjoint_key = factor.matrix->digest();
  return factor;
}

}  // namespace tensorc::compiler::algebra
