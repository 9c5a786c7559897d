#include "compiler/schedule/unfold.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "compiler/analyze/seams.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/schedule/survey.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

std::optional<Seam> next_seam(const Nest& nest, const Target& target) {
  if (nest.mirror || !nest.column_sums.empty() || std::ssize(nest.shape) >= max_rank) return std::nullopt;
  VariableSet allowed = first_variables(nest.shape.size());
  if (nest.scan && !nest.row_axes.empty()) allowed &= ~(VariableSet{1} << nest.row_axes.front());
  const Survey survey = survey_kernel(nest, target);
  for (const Touch& touch : survey.touches) {
    if (!survey.is_heavy(touch)) continue;
    if (const std::optional<Seam> seam = find_seam(touch.offset, survey.extents, allowed)) return seam;
  }
  return std::nullopt;
}

void cut_at(const Seam& seam, Nest& nest) {
  const std::vector<ir::Index> values = seam.values(nest.shape);
  nest.shape = seam.cut(nest.shape);
  nest.value = ir::substitute(nest.value, values);
  if (nest.scan && nest.scan->end) nest.scan->end = ir::substitute(*nest.scan->end, values);
  for (auto* results : {&nest.by_products, &nest.companions}) {
    for (ByProduct& extra : *results) {
      extra.value = ir::substitute(extra.value, values);
      for (ir::Index& subscript : extra.subscripts) subscript = subscript.substitute(values);
    }
  }
  nest.active = simplify(ir::substitute(nest.active, values), ir::Facts(ir::Zone(nest.shape)));
  Sizes& strides = nest.result.strides;
  strides.insert(strides.begin() + seam.variable, strides[seam.variable] * seam.inner);
  for (const int axis : std::exchange(nest.row_axes, {})) {
    if (axis <= seam.variable) nest.row_axes.push_back(axis);
    if (axis >= seam.variable) nest.row_axes.push_back(axis + 1);
  }
}

}  // namespace

Nest unfold_axes(Nest nest, const Target& target) {
  while (const std::optional<Seam> seam = next_seam(nest, target)) cut_at(*seam, nest);
  return nest;
}

}  // namespace tensorc::compiler
