#include "compiler/plan/stages.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;
using Action = Stage::Action;

class Stager {
 public:
  Stager(const Sizes& batch, std::vector<Definition> results, const Layouts& layouts, bool is_roomy)
      : group_{{batch, {}}, std::move(results)}, layouts_(layouts), is_roomy_(is_roomy) {}

  Group run(std::span<const Definition> members) && {
    ir::NodeSet<Definition> read;
    for (const Definition& member : members) {
      for (const Definition& operand : ir::operands_of(member)) {
        if (read.insert(operand).second && std::ranges::count(members, operand) == 0)
          group_.operands.push_back(operand);
      }
    }
    for (const Definition& member : members) {
      const bool is_result = std::ranges::count(group_.results, member) > 0;
      if (is_result && member.kind() == Definition::Kind::map && !read.contains(member)) {
        add(Action::write, member, with_copies(member));
        continue;
      }
      compute(member);
      if (is_result) add(Action::write, member, ir::whole_load(member));
    }
    narrow_demands();
    return std::move(group_);
  }

 private:
  int rank() const { return group_.batch.rank(); }

  void add(Action action, const Definition& tensor, const Scalar& value) {
    group_.batch.stages.push_back({action, tensor, value, Zone(tensor.shape())});
    if (group_.batch.stages.back().starts_tensor()) local_.insert(tensor);
  }

  void compute(const Definition& tensor) {
    if (local_.contains(tensor)) return;
    if (tensor.calls(ir::Routine::solve_triangular)) {
      const std::vector<Definition> system = arguments_of(tensor);
      const Definition matrix = lower_matrix(system[0], tensor.call().triangle);
      add(Action::fill, tensor, with_copies(system[1]));
      return add(Action::substitute, tensor, ir::whole_load(matrix));
    }
    add(tensor.kind() == Definition::Kind::reduce ? Action::reduce : Action::fill, tensor,
        with_copies(tensor.is_call() ? arguments_of(tensor)[0] : tensor));
    if (tensor.calls(ir::Routine::cholesky)) add(Action::factor, tensor, ir::zero(tensor.dtype()));
  }

  /// A local tensor whose lower triangle is the matrix, with both axes reversed if that is an upper one.
  Definition lower_matrix(const Definition& matrix, ir::Triangle triangle) {
    std::vector<Index> axes = ir::axes_of(matrix.shape());
    ir::Facts is_read{Zone(matrix.shape())};
    is_read.assume(axes[rank()] - axes[rank() + 1] - (triangle.unit ? 1 : 0));
    for (Index& axis : std::span(axes).last(triangle.lower ? 0 : 2)) axis = matrix.shape().back() - 1 - axis;
    Definition lower = matrix.with_body(ir::substitute(matrix.body(), axes));
    const Scalar value = with_copies(lower);

    // A solution's rows may be stored backward.
    const Scalar inside = simplify(value, is_read);
    if (inside.op() == Op::load && local_.contains(inside.tensor()) && inside == ir::whole_load(inside.tensor()) &&
        inside.tensor().shape() == matrix.shape() && !inside.tensor().calls(ir::Routine::solve_triangular))
      return inside.tensor();
    if (!local_.contains(lower)) add(Action::fill, lower, value);
    return lower;
  }

  Scalar with_copies(const Definition& reader) {
    const ir::NodeMap<Scalar, Scalar> guards = guards_of_reads(reader.body());
    return ir::rewrite(reader.body(), [&](const Scalar& node) {
      if (node.op() != Op::load || local_.contains(node.tensor())) return node;
      const bool varies_with_item = std::countr_zero(node.variables()) < rank();
      const bool is_masked = is_roomy_ && varies_with_item && !is_true(guards.at(node));
      return is_masked || reader.kind() == Definition::Kind::reduce ? through_copy(node, reader.domain()) : node;
    });
  }

  /// The copy has an axis for each variable of the load, in the order of memory, so that T[i, k] and T[j, k] share it.
  Scalar through_copy(const Scalar& load, const Sizes& domain) {
    std::vector<int> variables = members_of(first_variables(rank()));
    std::ranges::copy(by_stride(members_of(load.variables() & ~first_variables(rank())), layouts_.offset_of(load)),
                      std::back_inserter(variables));
    const ChosenAxes axes(variables, domain);
    const Scalar renamed = ir::substitute(load, axes.renaming);
    const Definition copy = Definition::map(load.tensor().name(), axes.shape, masked(within_bounds(renamed), renamed));
    if (!local_.contains(copy)) add(Action::fill, copy, copy.body());
    return ir::load(copy, axes.subscripts);
  }

  void narrow_demands() {
    ir::NodeMap<Definition, Zone> demands;
    for (const Definition& tensor : local_) demands.emplace(tensor, Zone::nothing(tensor.shape()));
    for (Stage& stage : std::views::reverse(group_.batch.stages)) {
      if (stage.starts_tensor() && !stage.tensor.is_call()) stage.demand = demands.at(stage.tensor);
      const Zone points = stage.action == Action::reduce       ? domain_over(stage.tensor, stage.demand)
                          : stage.action == Action::substitute ? Zone(stage.value.tensor().shape())
                                                               : stage.demand;
      ir::for_each_read(stage.value, ir::Facts(points), [&](const Scalar& read, const ir::Facts& facts) {
        const auto demand = demands.find(read.tensor());
        if (demand != demands.end()) demand->second = hull(demand->second, reach_of(read, facts.zone()));
      });
      count_work(stage, points);
    }
  }

  void count_work(const Stage& stage, const Zone& points) {
    const Definition& tensor = stage.tensor;
    if (stage.action == Action::factor || stage.action == Action::substitute) {
      group_.flops += flops_of_call(tensor);
    } else if (stage.action == Action::reduce) {
      group_.flops += intersect(points, working_zone(tensor)).volume() * flops_per_point(tensor.with_body(stage.value));
    } else {
      group_.flops += points.volume() * flops_of(stage.value);
    }
    if (stage.action == Action::write) group_.bytes += points.volume() * size_of(tensor.dtype());
    for (const Scalar& node : ir::nodes_of(stage.value)) {
      if (ir::is_read(node) && !local_.contains(node.tensor())) group_.bytes += bytes_read(node, points.extents());
    }
  }

  Group group_;
  const Layouts& layouts_;
  bool is_roomy_;
  ir::NodeSet<Definition> local_;
};

}  // namespace

Group stage(const Sizes& batch, std::span<const Definition> members, std::vector<Definition> results,
            const Layouts& layouts, bool is_roomy) {
  return Stager(batch, std::move(results), layouts, is_roomy).run(members);
}

}  // namespace tensorc::compiler
