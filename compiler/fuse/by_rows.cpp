#include "compiler/fuse/by_rows.hpp"

#include <algorithm>

#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/members.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;

Definition row_by_row(const Definition& reduction) {
  Shape rows = reduction.domain();
  rows.pop_back();
  const Definition each =
      simplify(reduction.with_domain(rows, {reduction.reduced().back()}, as_computed(reduction.body())));
  const Shape others(rows.begin() + reduction.rank(), rows.end());
  Definition all = simplify(reduction.with_domain(reduction.shape(), others, ir::whole_load(each)));
  if (all.dtype() == reduction.dtype()) return all;
  return Definition::map(reduction.name(), reduction.shape(), ir::cast(ir::whole_load(all), reduction.dtype()));
}

/// Whether it has several axes, and reads a computed tensor as large as its domain.
bool may_gain(const Definition& reduction) {
  if (reduction.kind() != Definition::Kind::reduce || reduction.reduced().size() < 2 ||
      reduction.reduced().back() < fewest_swept || reduction.domain().size() > max_rank)
    return false;
  const double points = points_in(reduction.domain());
  return points > 0 && std::ranges::any_of(ir::operands_of(reduction), [&](const Definition& operand) {
           return operand.kind() != Definition::Kind::input && 2 * points_in(operand.shape()) >= points;
         });
}

double elements_spared(std::span<const Region> regions) {
  ir::NodeSet<Definition> products;
  double elements = 0;
  for (const Region& region : regions) {
    for (const Definition& tensor : region.spared) {
      if (tensor.kind() == Definition::Kind::reduce && products.insert(tensor).second)
        elements += points_in(tensor.shape());
    }
  }
  return elements;
}

}  // namespace

ir::Program reduce_by_rows(const ir::Program& program, RegionFinder& finder) {
  const ir::Program cut = ir::rewrite(program, [](const Definition& /*original*/, const Definition& current) {
    return may_gain(current) ? row_by_row(current) : current;
  });
  if (cut.outputs == program.outputs) return program;
  return elements_spared(finder.regions_of(cut)) > elements_spared(finder.regions_of(program)) ? cut : program;
}

}  // namespace tensorc::compiler
