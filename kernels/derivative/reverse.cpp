#include "kernels/derivative/reverse.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/derivative/marks.hpp"
#include "kernels/derivative/scaling.hpp"
#include "kernels/derivative/shifts.hpp"
#include "kernels/derivative/tensor_rules.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// One definition adds up at most this many cotangents, and one guard has at most this many nodes and conditions. A
/// tensor with thousands of readers, or a long chain of masks, then still gives short bodies.
constexpr std::size_t most_summands = 16;
constexpr std::size_t most_guard_nodes = 64;
constexpr std::size_t most_conditions = 8;

Definition zeros_like(const Definition& tensor) {
  return Definition::map(cotangent_name(tensor), tensor.shape(), ir::zero(tensor.dtype()));
}

Guard shortened(const Guard& guard, const Sizes& shape) {
  const Scalar truth = truth_of(guard);
  if (guard.size() <= most_conditions && ir::nodes_of(truth).size() <= most_guard_nodes) return guard;
  return {{outlined("reached", truth, shape), std::ranges::any_of(guard, &Condition::hides)}};
}

Cotangent total_of(const Definition& tensor, std::span<const Cotangent> parts) {
  std::vector<Cotangent> sums;
  if (parts.size() > most_summands) {
    for (std::size_t start = 0; start < parts.size(); start += most_summands)
      sums.push_back(total_of(tensor, parts.subspan(start, std::min(most_summands, parts.size() - start))));
    return total_of(tensor, sums);
  }
  std::vector<Guard> guards;
  for (const Cotangent& part : parts) guards.push_back(part.guard);
  Scalar sum = ir::whole_load(parts.front().tensor);
  for (const Cotangent& part : parts.subspan(1)) sum = sum + ir::whole_load(part.tensor);
  return {stored(cotangent_name(tensor), tensor.shape(), sum),
          shortened(either(guards, tensor.shape()), tensor.shape())};
}

/// The parts of a sum's term that are functions of fewer variables, such as `exp(S[i, j] - m[i])` beside `V[j, l]`. The
/// adjoint of each is summed once, for all that it reads. A product that would make a larger tensor is not such a part.
ir::NodeSet<Scalar> shared_parts(const Definition& sum) {
  ir::NodeSet<Scalar> parts;
  if (sum.kind() != Definition::Kind::reduce || sum.combiner() != Op::add) return parts;
  const auto is_part = [](const Scalar& value) {
    const std::vector<Scalar> nodes = ir::nodes_of(value);
    const auto is_as_wide = [&](const Scalar& node) {
      return ir::is_read(node) && node.variables() == value.variables();
    };
    const auto only_moves = [](const Scalar& node) { return ir::is_read(node) || node.op() == Op::cast; };
    return !std::ranges::all_of(nodes, only_moves) &&
           (value.op() != Op::mul || std::ranges::any_of(nodes, is_as_wide)) && ir::reads_only_inside(value);
  };
  for (const Scalar& node : ir::nodes_of(sum.body())) {
    if (node.op() != Op::mul || node.variables() != sum.body().variables()) continue;
    for (const Scalar& operand : node.operands()) {
      if (operand.variables() != node.variables() && is_part(operand)) parts.insert(operand);
    }
  }
  return parts;
}

class ReverseSweep {
 public:
  ReverseSweep(std::span<const Definition> ys, std::span<const Definition> xs) : wanted_(xs.begin(), xs.end()) {
    const std::vector<Definition> definitions = ir::definitions_of(ys);
    for (const Definition& shift : harmless_shifts(definitions, ys)) active_.emplace(shift, wanted_.contains(shift));
    for (const Definition& tensor : definitions) is_active(tensor);
  }

  void add(const Definition& tensor, const Cotangent& cotangent, std::optional<Use> use = std::nullopt) {
    if (!is_active(tensor)) return;
    auto [entry, is_new] = pending_.try_emplace(tensor);
    entry->second.push_back(cotangent);
    if (is_new) queue_.emplace(tensor.depth(), tensor);
    uses_.insert_or_assign(tensor, uses_.contains(tensor) ? std::nullopt : std::move(use));
  }

  /// A reader is deeper than what it reads, so each tensor has all of its cotangent when its turn comes.
  ir::NodeMap<Definition, Definition> run() {
    ir::NodeMap<Definition, Definition> gradients;
    while (!queue_.empty()) {
      const Definition tensor = queue_.extract(queue_.begin()).mapped();
      const Cotangent cotangent = total_of(tensor, pending_.extract(tensor).mapped());
      if (wanted_.contains(tensor)) gradients.emplace(tensor, cotangent.tensor);
      if (reads_active(tensor) && ir::element_count(tensor.shape()) > 0 && ir::element_count(tensor.domain()) > 0)
        pull_back_through(tensor, cotangent);
    }
    return gradients;
  }

 private:
  bool reads_active(const Definition& tensor) {
    return !is_stopped(tensor) &&
           std::ranges::any_of(ir::operands_of(tensor), [&](const Definition& operand) { return is_active(operand); });
  }

  /// Whether a tensor may change with what the derivative is taken by.
  bool is_active(const Definition& tensor) {
    if (const auto found = active_.find(tensor); found != active_.end()) return found->second;
    const bool active = wanted_.contains(tensor) || (ir::is_inexact(tensor.dtype()) && reads_active(tensor));
    return active_[tensor] = active;
  }

  void pull_back_through(const Definition& tensor, const Cotangent& cotangent) {
    if (const std::optional<Definition> other = restated(tensor)) return pull_back_through(*other, cotangent);
    const auto [guard, parts] = body_adjoints(tensor, cotangent);
    const ir::NodeSet<Scalar> shared = shared_parts(tensor);
    const auto is_leaf = [&](const Scalar& node) {
      return ir::is_read(node) ? is_active(node.tensor()) : shared.contains(node);
    };
    ScalarProblem problem{{}, tensor.domain(), is_leaf};
    for (const auto& [part, seed] : parts) problem.roots.push_back({part, {seed, guard}});
    if (tensor.kind() == Definition::Kind::map) problem.stored = ir::whole_load(tensor);

    for (const auto& [leaf, adjoint] : pull_back(problem)) {
      const Scalar read = ir::is_read(leaf) ? leaf : as_read(leaf, tensor);
      if (!is_active(read.tensor()) || ir::element_count(read.tensor().shape()) == 0) continue;
      const Use use{tensor, cotangent, leaf, read};
      const Cotangent direct = accumulated(read, {problem.domain, adjoint, problem.roots.front().adjoint});
      const bool is_wanted = wanted_.contains(read.tensor());
      add(read.tensor(), is_wanted ? direct : through_later_tensor(use, direct, uses_).value_or(direct), use);
    }
  }

  static Scalar as_read(const Scalar& part, const Definition& sum) {
    const Scalar read = outlined(sum.name(), part, sum.domain());
    return ir::load(auxiliary(read.tensor()), read.subscripts());
  }

  ir::NodeSet<Definition> wanted_;
  ir::NodeMap<Definition, bool> active_;
  ir::NodeMap<Definition, std::vector<Cotangent>> pending_;
  std::multimap<int, Definition, std::greater<>> queue_;
  SoleUses uses_;
};

}  // namespace

std::vector<Definition> reverse_mode(std::span<const Definition> ys, std::span<const Definition> xs,
                                     std::span<const Definition> cotangents) {
  ReverseSweep sweep(ys, xs);
  for (std::size_t n = 0; n < ys.size(); ++n) sweep.add(ys[n], {cotangents[n]});
  const ir::NodeMap<Definition, Definition> found = sweep.run();
  std::vector<Definition> gradients;
  for (const Definition& x : xs) gradients.push_back(found.contains(x) ? found.at(x) : zeros_like(x));
  return gradients;
}

// Gradients are linear in the cotangents, so their own derivative by those is the transpose: the Jacobian itself.
std::vector<Definition> forward_mode(std::span<const Definition> ys, std::span<const Definition> xs,
                                     std::span<const Definition> tangents) {
  std::vector<Definition> cotangents;
  for (const Definition& y : ys) cotangents.push_back(distinct(zeros_like(y)).renamed(y.name()));
  return reverse_mode(reverse_mode(ys, xs, cotangents), cotangents, tangents);
}

}  // namespace tensorc::kernels::derivative
