#include "compiler/plan/shared_sweeps.hpp"

#include <algorithm>
#include <map>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

bool share_a_large_load(const Definition& a, const Definition& b) {
  const Sizes domain = a.domain();
  const std::vector<Scalar> others = ir::nodes_of(b.body());
  return std::ranges::any_of(ir::nodes_of(a.body()), [&](const Scalar& node) {
    return node.op() == ir::Op::load && points_in(domain, node.variables()) == points_in(domain) &&
           std::ranges::count(others, node) > 0;
  });
}

bool gain_from_one_sweep(const Definition& a, const Definition& b, const Target& target) {
  if (!can_share_sweep(a) || !can_share_sweep(b) || a.reduced() != b.reduced() ||
      split_term(a).condition != split_term(b).condition)
    return false;
  // A GPU's thread then waits for the loads of both at once.
  return share_a_large_load(a, b) || (target.is_gpu() && !as_product(a) && !as_product(b));
}

Definition fold_of(std::span<const Definition> reductions) {
  std::vector<Scalar> identity;
  std::vector<Scalar> terms;
  for (const Definition& reduction : reductions) {
    const DType dtype = ir::compute_type(reduction.dtype());
    identity.push_back(ir::constant(ir::identity_of(reduction.combiner(), dtype), dtype));
    terms.push_back(ir::cast(split_term(reduction).value, dtype));
  }
  const auto each_by_its_own = [&](std::span<const Scalar> left, std::span<const Scalar> right) {
    std::vector<Scalar> combined;
    for (std::size_t n = 0; n < reductions.size(); ++n)
      combined.push_back(ir::binary(reductions[n].combiner(), left[n], right[n]));
    return combined;
  };
  const Definition& first = reductions.front();
  const Scalar condition = split_term(first).condition;
  const Scalar body =
      is_true(condition) ? ir::tuple(terms) : ir::select(condition, ir::tuple(terms), ir::tuple(identity));
  return Definition::fold(first.name(), first.shape(), ir::Combiner::of(identity, true, each_by_its_own),
                          first.reduced(), body);
}

}  // namespace

bool can_share_sweep(const Definition& reduction) {
  return reduction.kind() == Definition::Kind::reduce && ir::is_float(reduction.dtype());
}

void share_sweeps(KernelJob& job, std::span<const Definition> reductions, const Target& target) {
  // A reduction's round is one more than that of any that it reads.
  ir::NodeMap<Definition, int> rounds;
  std::map<int, std::vector<std::vector<Definition>>> sweeps;
  for (const Definition& reduction : reductions) {
    int round = 0;
    for (const Definition& operand : ir::operands_of(reduction)) {
      if (const auto found = rounds.find(operand); found != rounds.end()) round = std::max(round, found->second + 1);
    }
    rounds.emplace(reduction, round);
    auto& of_round = sweeps[round];
    const auto shared = std::ranges::find_if(of_round, [&](const std::vector<Definition>& sweep) {
      return std::ranges::any_of(
          sweep, [&](const Definition& other) { return gain_from_one_sweep(other, reduction, target); });
    });
    (shared == of_round.end() ? of_round.emplace_back() : *shared).push_back(reduction);
  }

  ir::NodeMap<Definition, Definition> replaced;
  const auto updated = [&](const Scalar& value) {
    return ir::rewrite(value, [&](const Scalar& node) {
      const auto found = node.op() == ir::Op::load ? replaced.find(node.tensor()) : replaced.end();
      return found == replaced.end() ? node : ir::load(found->second, node.subscripts());
    });
  };
  for (const auto& [round, of_round] : sweeps) {
    for (const std::vector<Definition>& sweep : of_round) {
      std::vector<Definition> now;
      for (const Definition& reduction : sweep) now.push_back(reduction.with_body(updated(reduction.body())));
      if (sweep.size() > 1 || sweep.front() == job.carrier) {
        const Definition fold = fold_of(now);
        for (int n = 0; n < std::ssize(now); ++n) now[n] = fold.with_component(n, now[n].dtype());
      }
      for (std::size_t n = 0; n < now.size(); ++n) replaced.emplace(sweep[n], now[n]);
    }
  }
  job.value = updated(job.value);
  for (auto* results : {&job.companions, &job.by_products, &job.at_terms, &job.column_sums}) {
    for (FurtherResult& result : *results) result.value = updated(result.value);
  }
  if (job.carrier) job.carrier = replaced.at(*job.carrier).with_component(0);
}

}  // namespace tensorc::compiler
