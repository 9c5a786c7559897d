#include "compiler/saving/factorizations.hpp"

#include <algorithm>

#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/solver_route.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler {
namespace {

using algebra::Matrix;
using ir::Definition;
using ir::Routine;

/// An identity that both passes apply must take less than this share of the time of LU, which only one of them runs.
constexpr double most_repeated_share = 0.45;

Matrix matrix_of(const Definition& call, int position = 0) {
  const Definition given = ir::argument_of(call, position);
  return {given.shape(), given.body()};
}

/// The solves and determinants of large matrices.
std::vector<Definition> inverting_calls(std::vector<Definition> tensors) {
  std::erase_if(tensors, [](const Definition& tensor) {
    const bool inverts = tensor.calls(Routine::solve) || tensor.calls(Routine::det) || tensor.calls(Routine::slogdet);
    return !inverts || points_in(tensor.shape()) == 0 || likely(tensor.call().operands[0].rows <= most_small_rows);
  });
  return tensors;
}

std::vector<Expr> matrices_of(const std::vector<Definition>& calls) {
  std::vector<Expr> matrices;
  for (const Definition& call : calls) matrices.push_back(matrix_of(call).expr());
  return matrices;
}

bool is_inverse(const Definition& call) {
  if (!call.calls(Routine::solve)) return false;
  Matrix b = matrix_of(call, 1);
  while (algebra::looked_into(b.element()) != b.element()) b = b.with(algebra::looked_into(b.element()));
  return algebra::Sparsity().is_identity(b);
}

bool only_moves(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map) return false;
  return (tensor.body().op() == ir::Op::conj ? tensor.body().operand(0) : tensor.body()).op() == ir::Op::load;
}

bool multiplies(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::reduce && tensor.body().op() == ir::Op::mul;
}

/// The tensors that something other than a product reads, or a result shows.
ir::NodeSet<Definition> read_by_element(const std::vector<Definition>& results) {
  ir::NodeSet<Definition> read(results.begin(), results.end());
  std::vector<Definition> tensors = ir::definitions_of(results);
  std::ranges::reverse(tensors);
  for (const Definition& tensor : tensors) {
    if (multiplies(tensor) || (only_moves(tensor) && !read.contains(tensor))) continue;
    for (const Definition& operand : ir::operands_of(tensor)) read.insert(operand);
  }
  return read;
}

/// The inverses that a pass never forms, and the products with them that are as large and are only multiplied again.
ir::NodeSet<Definition> unformed_in(const std::vector<Definition>& results) {
  const std::vector<Definition> tensors = ir::definitions_of(results);
  const std::vector<Definition> calls = inverting_calls(tensors);
  if (calls.empty()) return {};
  const ir::NodeSet<Definition> formed = read_by_element(results);
  ir::NodeSet<Definition> unformed;
  for (const Definition& call : calls) {
    if (is_inverse(call) && !formed.contains(call)) unformed.insert(call);
  }
  for (const Definition& tensor : tensors) {
    if (formed.contains(tensor) || !(only_moves(tensor) || multiplies(tensor))) continue;
    const auto is_passed_on = [&](const Definition& operand) {
      return unformed.contains(operand) && points_in(tensor.shape()) >= points_in(operand.shape());
    };
    if (std::ranges::any_of(ir::operands_of(tensor), is_passed_on)) unformed.insert(tensor);
  }
  return unformed;
}

Factoring::Kind kind_of(const Matrix& matrix, algebra::Context& context) {
  const algebra::Inverse& inverse = algebra::inverse_of(matrix, context);
  if (inverse.method != algebra::Inverse::Method::by_parts) return Factoring::Kind::dense;
  const Expr lu = kernels::call_routine("lu", {Routine::lu}, {matrix.expr()}).front();
  const std::optional<double> whole = seconds_for_call(kernels::to_definition(lu), context.cost);
  return whole && inverse.seconds > most_repeated_share * *whole ? Factoring::Kind::dense : Factoring::Kind::structured;
}

}  // namespace

std::vector<Factoring> factorings_of(std::span<const Expr> matrices, const CostModel& cost) {
  std::vector<Factoring> factorings;
  std::vector<std::size_t> large;
  ir::Program determinants;
  for (const Expr& matrix : matrices) {
    const std::size_t position = factorings.size();
    factorings.push_back({Factoring::Kind::small, position});
    if (points_in(matrix.extents()) == 0 || likely(matrix.extents().back() <= most_small_rows)) continue;
    large.push_back(position);
    determinants.outputs.push_back(kernels::to_definition(det(matrix)));
  }
  if (large.empty()) return factorings;

  determinants = inline_views(determinants);
  algebra::Context context{cost};
  ir::NodeMap<ir::Digest, Factoring> known;
  for (std::size_t n = 0; n < large.size(); ++n) {
    if (!determinants.outputs[n].is_call()) continue;
    const Matrix matrix = matrix_of(determinants.outputs[n]);
    const algebra::Factor factor = algebra::stored_factor(matrix, context);
    if (!known.contains(factor.key)) {
      const Factoring::Kind kind = kind_of(matrix, context);
      known.emplace(factor.key, Factoring{kind, large[n]});
      known.emplace(factor.adjoint_key, Factoring{kind, large[n], true});
    }
    factorings[large[n]] = known.at(factor.key);
  }
  return factorings;
}

ir::NodeSet<Definition> structured_tensors(const Passes& passes, const CostModel& cost) {
  const std::vector<Definition> tensors = ir::definitions_of(passes.backward);
  const std::vector<Definition> calls = inverting_calls(tensors);
  const std::vector<Expr> matrices = matrices_of(calls);
  const std::vector<Factoring> factorings = factorings_of(matrices, cost);
  ir::NodeSet<Definition> found = unformed_in(passes.forward);
  for (std::size_t n = 0; n < calls.size(); ++n) {
    if (factorings[n].kind != Factoring::Kind::structured) continue;
    const double elements = estimate(matrices[n].extents().back() * matrices[n].extents().back());
    for (std::vector open{kernels::to_definition(matrices[n])}; !open.empty();) {
      const Definition part = open.back();
      open.pop_back();
      const bool is_source = part.kind() == Definition::Kind::input || (part.is_call() && !part.calls(Routine::posdef));
      if (is_source || points_in(part.shape()) < elements || !found.insert(part).second) continue;
      // What lies under a mask has no structure to lose.
      const bool is_mask = part.kind() == Definition::Kind::map && part.body().op() == ir::Op::select &&
                           ir::operands_of(part).size() == 1 && part.body().operand(0).depth() == 0;
      if (!is_mask) std::ranges::copy(ir::operands_of(part), std::back_inserter(open));
    }
    if (is_inverse(calls[n]) && std::ranges::count(passes.kept, calls[n]) == 0) found.insert(calls[n]);
  }
  for (const Definition& tensor : tensors) {
    const std::vector<Definition> operands = only_moves(tensor) ? ir::operands_of(tensor) : std::vector<Definition>();
    if (!operands.empty() && found.contains(operands[0]) && points_in(tensor.shape()) >= points_in(operands[0].shape()))
      found.insert(tensor);
  }
  return found;
}

SharedFactors share_factors(const std::vector<Definition>& forward, const std::vector<Definition>& backward,
                            const CostModel& cost) {
  std::vector<Definition> calls = inverting_calls(ir::definitions_of(forward));
  const std::size_t early_count = calls.size();
  if (early_count == 0) return {backward, {}};
  const ir::NodeSet<Definition> early(calls.begin(), calls.end());
  const ir::NodeSet<Definition> unformed = unformed_in(forward);
  const std::vector<Definition> tensors = ir::definitions_of(backward);
  ir::NodeMap<Definition, std::size_t> positions;
  for (const Definition& call : inverting_calls(tensors)) {
    if (!call.calls(Routine::solve) || (early.contains(call) && !unformed.contains(call))) continue;
    positions.emplace(call, calls.size());
    calls.push_back(call);
  }
  const std::vector<Expr> matrices = matrices_of(calls);
  const std::vector<Factoring> factorings = factorings_of(matrices, cost);

  SharedFactors shared;
  const auto saved = [&](const Expr& tensor) {
    shared.saved.push_back(kernels::to_definition(tensor));
    return tensor;
  };
  const auto by_factors = [&](const Definition& call, const Definition& current) -> std::optional<Expr> {
    const auto [kind, first, is_adjoint] = factorings[positions.at(call)];
    const bool fits = kernels::broadcast(kernels::batch_of(matrices[first]), ir::batch_of(call)) == ir::batch_of(call);
    if (kind != Factoring::Kind::dense || first >= early_count || !fits) return std::nullopt;
    const auto turned = [is_adjoint = is_adjoint](const Expr& inverse) { return is_adjoint ? inverse.mH() : inverse; };
    // Only the forward pass knows whether Cholesky has served, with which an inverse takes half of the work.
    if (is_inverse(call) && !early.contains(call)) return turned(saved(inv(matrices[first])));
    const auto [triangles, order] = algebra::any_lu(matrices[first]);
    const algebra::LuFactors factors{saved(triangles), saved(order)};
    if (is_inverse(call)) return turned(algebra::inverted_by(factors));
    // The cotangent of an inverse is often a thin product, which an exchange of rows would hide.
    const Expr b = kernels::to_expr(ir::argument_of(current, 1));
    if (surely(b.extents().back() == order.extents().back())) return matmul(turned(algebra::inverted_by(factors)), b);
    return algebra::solved_by(factors, b, is_adjoint);
  };

  // What the forward pass has computed stays as it is, so that it can be saved.
  const std::vector<Definition> computed = ir::definitions_of(forward);
  const ir::NodeSet<Definition> is_computed(computed.begin(), computed.end());
  ir::NodeMap<Definition, Definition> now;
  for (const Definition& old : tensors) {
    const bool stays = old.kind() == Definition::Kind::input ||
                       (is_computed.contains(old) && !only_moves(old) && !unformed.contains(old));
    Definition current = stays ? old : old.with_body(ir::rewrite(old.body(), [&](const ir::Scalar& node) {
      if (!ir::is_read(node)) return node;
      const Definition& tensor = now.at(node.tensor());
      return node.op() == ir::Op::load ? ir::load(tensor, node.subscripts()) : ir::gather(tensor, node.operands());
    }));
    if (const std::optional<Expr> solution = positions.contains(old) ? by_factors(old, current) : std::nullopt)
      current = kernels::to_definition(broadcast_to(*solution, old.shape()));

    now.emplace(old, current);
  }
  for (const Definition& result : backward) shared.backward.push_back(now.at(result));
  return shared;
}

}  // namespace tensorc::compiler
