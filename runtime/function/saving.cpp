#include <atomic>

#include "compiler/saving/factorizations.hpp"
#include "compiler/saving/rounded.hpp"
#include "compiler/saving/saved.hpp"
#include "ir/tensor/replace.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/node.hpp"
#include "kernels/trace.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/targets.hpp"
#include "tensorc/internal_saving.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::internal {
namespace {

std::atomic<std::int64_t> placeholder_count = 0;

std::vector<ir::Definition> definitions_behind(const std::vector<Expr>& tensors) {
  std::vector<ir::Definition> definitions;
  for (const Expr& tensor : tensors) definitions.push_back(kernels::to_definition(tensor));
  return definitions;
}

ir::NodeSet<ir::Definition> set_of(const std::vector<Expr>& tensors) {
  const std::vector<ir::Definition> definitions = definitions_behind(tensors);
  return {definitions.begin(), definitions.end()};
}

compiler::Target target_of(const Setting& setting) {
  return runtime::with_fallback(runtime::target_named(setting.device));
}

/// `roots`, with the second of each pair read in place of the first.
std::vector<Expr> replaced(const std::vector<ir::Definition>& roots,
                           const std::vector<std::pair<Expr, Expr>>& replacements) {
  ir::NodeMap<ir::Definition, ir::Definition> now;
  for (const auto& [old, value] : replacements) {
    // Nothing else would show the zeros of a factor that has been saved.
    const ir::Definition tensor = kernels::to_definition(old);
    const bool is_upper = tensor.calls(ir::Routine::qr) && tensor.component() == 1;
    now.emplace(tensor, kernels::to_definition(tensor.calls(ir::Routine::cholesky) ? tril(value)
                                               : is_upper                          ? triu(value)
                                                                                   : value));
  }
  std::vector<Expr> results;
  for (const ir::Definition& root : ir::replaced(roots, std::move(now))) results.push_back(kernels::to_expr(root));
  return results;
}

}  // namespace

void donate(const Expr& input) { kernels::donate(input); }

Expr placeholder(DType dtype, const Shape& shape) {
  return kernels::to_expr(ir::Definition::input("placeholder", 0, dtype, shape).marked(++placeholder_count));
}

std::vector<Expr> residuals(const std::vector<Expr>& ys, const std::vector<Expr>& xs, const Setting& setting) {
  std::vector<Expr> cotangents;
  for (const Expr& y : ys) cotangents.push_back(placeholder(y.dtype(), y.shape()));
  const compiler::Target target = target_of(setting);
  const compiler::CostModel cost(target, setting.options);
  const std::vector<ir::Definition> forward = definitions_behind(ys);
  const auto [backward, factors] = compiler::share_factors(forward, definitions_behind(vjp(ys, xs, cotangents)), cost);
  const auto any = [](const ir::Definition&) { return true; };
  const compiler::Passes passes{forward, forward, backward, set_of(cotangents), any, {factors.begin(), factors.end()}};
  std::vector<Expr> saved;
  for (const ir::Definition& tensor : compiler::choose_saving(passes, cost).saved)
    saved.push_back(kernels::to_expr(tensor));
  return saved;
}

std::vector<Expr> vjp_from_saved(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                 const std::vector<Expr>& cotangents, const std::vector<std::pair<Expr, Expr>>& saved,
                                 const Setting& setting) {
  const compiler::Target target = target_of(setting);
  const compiler::CostModel cost(target, setting.options);
  return replaced(
      compiler::share_factors(definitions_behind(ys), definitions_behind(vjp(ys, xs, cotangents)), cost).backward,
      saved);
}

std::vector<Expr> with_rounding_fixed(const std::vector<Expr>& ys) {
  const std::vector<ir::Definition> given = definitions_behind(ys);
  const std::vector<ir::Definition> fixed = compiler::with_rounding_fixed(given);
  std::vector<Expr> results = ys;
  for (std::size_t n = 0; n < ys.size(); ++n) {
    if (fixed[n] == given[n]) continue;
    results[n] = kernels::to_expr(fixed[n]);
    if (kernels::is_in_blocks(ys[n])) results[n] = to_blocks(results[n]);
  }
  return results;
}

SavingChoice choose_saved(const JointProgram& joint, const std::vector<Expr>& candidates, const Setting& setting) {
  const std::vector<ir::Definition> offered = definitions_behind(candidates);
  const ir::NodeSet<ir::Definition> can_be_saved(offered.begin(), offered.end());
  const compiler::Passes passes{definitions_behind(joint.forward),
                                definitions_behind(joint.kept),
                                definitions_behind(joint.backward),
                                set_of(joint.late),
                                [&](const ir::Definition& tensor) { return can_be_saved.contains(tensor); },
                                set_of(joint.decided)};
  const compiler::Target target = target_of(setting);
  const compiler::Saving saving = compiler::choose_saving(passes, compiler::CostModel(target, setting.options));
  ir::NodeSet<ir::Definition> saved(saving.saved.begin(), saving.saved.end());
  const ir::NodeSet<ir::Definition> computed(saving.computed.begin(), saving.computed.end());
  const ir::NodeSet<ir::Definition> rounded = compiler::rounded_in_both_passes(definitions_behind(joint.forward));
  SavingChoice choice;
  for (std::size_t n = 0; n < offered.size(); ++n) {
    if (saved.erase(offered[n]) > 0) choice.saved.push_back(n);
    if (computed.contains(offered[n])) choice.computed_again.push_back(n);
    if (computed.contains(offered[n]) && rounded.contains(offered[n])) choice.rounded.push_back(n);
  }
  return choice;
}

std::vector<Factoring> factorings_of(const std::vector<Expr>& matrices, const Setting& setting) {
  using enum compiler::Factoring::Kind;
  const compiler::Target target = target_of(setting);
  std::vector<Factoring> factorings;
  for (const auto& [kind, first, is_adjoint] :
       compiler::factorings_of(matrices, compiler::CostModel(target, setting.options)))
    factorings.push_back({kind == structured, kind == dense, first, is_adjoint});
  return factorings;
}

std::pair<Expr, Expr> lu_factors(const Expr& matrix) {
  const auto [triangles, order] = compiler::algebra::any_lu(matrix);
  return {triangles, order};
}

Expr lu_solve(const Expr& triangles, const Expr& order, const std::optional<Expr>& b, bool is_adjoint) {
  if (b) return compiler::algebra::solved_by({triangles, order}, *b, is_adjoint);
  const Expr inverse = compiler::algebra::inverted_by({triangles, order});
  return is_adjoint ? inverse.mH() : inverse;
}

}  // namespace tensorc::internal
