#include <atomic>

#include "compiler/saving/rounded.hpp"
#include "compiler/saving/saved.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/node.hpp"
#include "kernels/trace.hpp"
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

compiler::Saving saved_on(std::string_view device, const JointProgram& joint,
                          std::function<bool(const ir::Definition&)> can_be_saved) {
  const compiler::Target target = runtime::target_named(device);
  const std::vector<ir::Definition> late = definitions_behind(joint.late);
  const std::vector<ir::Definition> decided = definitions_behind(joint.decided);
  const compiler::Passes passes{
      definitions_behind(joint.forward), definitions_behind(joint.kept), definitions_behind(joint.backward),
      {late.begin(), late.end()},        std::move(can_be_saved),        {decided.begin(), decided.end()}};
  return compiler::choose_saving(passes, compiler::CostModel(target, {}));
}

}  // namespace

void donate(const Expr& input) { kernels::donate(input); }

Expr placeholder(DType dtype, const Shape& shape) {
  return kernels::to_expr(ir::Definition::input("placeholder", 0, dtype, shape).marked(++placeholder_count));
}

std::vector<Expr> residuals(const std::vector<Expr>& ys, const std::vector<Expr>& xs, std::string_view device) {
  std::vector<Expr> cotangents;
  for (const Expr& y : ys) cotangents.push_back(placeholder(y.dtype(), y.shape()));
  const auto any = [](const ir::Definition&) { return true; };
  std::vector<Expr> saved;
  for (const ir::Definition& tensor : saved_on(device, {ys, ys, vjp(ys, xs, cotangents), cotangents}, any).saved)
    saved.push_back(kernels::to_expr(tensor));
  return saved;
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

std::vector<Expr> replaced(const std::vector<Expr>& tensors, const std::vector<std::pair<Expr, Expr>>& replacements) {
  ir::NodeMap<ir::Definition, ir::Definition> now;
  for (const auto& [old, value] : replacements) now.emplace(kernels::to_definition(old), kernels::to_definition(value));
  const auto redirect = [&](const ir::Scalar& node) {
    if (!ir::is_read(node)) return node;
    const ir::Definition& tensor = now.at(node.tensor());
    return node.op() == ir::Op::load ? ir::load(tensor, node.subscripts()) : ir::gather(tensor, node.operands());
  };
  const std::vector<ir::Definition> roots = definitions_behind(tensors);
  for (const ir::Definition& old : ir::definitions_of(roots)) {
    if (now.contains(old)) continue;
    now.emplace(old,
                old.kind() == ir::Definition::Kind::input ? old : old.with_body(ir::rewrite(old.body(), redirect)));
  }
  std::vector<Expr> results;
  for (const ir::Definition& root : roots) results.push_back(kernels::to_expr(now.at(root)));
  return results;
}

SavingChoice choose_saved(const JointProgram& joint, const std::vector<Expr>& candidates, std::string_view device) {
  const std::vector<ir::Definition> offered = definitions_behind(candidates);
  const ir::NodeSet<ir::Definition> can_be_saved(offered.begin(), offered.end());
  const compiler::Saving saving =
      saved_on(device, joint, [&](const ir::Definition& tensor) { return can_be_saved.contains(tensor); });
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

}  // namespace tensorc::internal
