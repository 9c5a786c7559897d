#include "compiler/plan/by_products.hpp"

#include <algorithm>

#include "compiler/analyze/product.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

bool is_statistic(const Definition& tensor) {
  const bool reduces = tensor.kind() == Definition::Kind::reduce || tensor.kind() == Definition::Kind::fold;
  const std::optional<Product> product = as_product(tensor);
  return reduces && (!product || (product->rows.empty() && product->columns.empty()));
}

}  // namespace

std::optional<Definition> statistic_in(const Definition& tensor) {
  // A check on the data looks at integers, and has to come before any result is written.
  if (!ir::is_inexact(tensor.dtype())) return std::nullopt;
  if (tensor.kind() != Definition::Kind::map) return is_statistic(tensor) ? std::optional(tensor) : std::nullopt;
  const std::vector<Definition> operands = ir::operands_of(tensor);
  const auto found = std::ranges::find_if(operands, [&](const Definition& operand) {
    return is_statistic(operand) && ir::element_count(operand.shape()) == ir::element_count(tensor.shape());
  });
  return found == operands.end() ? std::nullopt : std::optional(*found);
}

std::optional<Scalar> load_for_each_row(const Definition& tensor, const Host& host, std::span<const Use> uses) {
  const std::vector<int> along = host.row_axes();
  Sizes rows = host.shape;
  for (const int axis : along) rows[axis] = 1;
  const ir::Index row = ir::offset_of(ir::axes_of(rows), ir::row_major_strides(rows));
  const auto is_own = [&](const Use& use) {
    return use.subscripts == uses.front().subscripts &&
           ir::offset_of(use.subscripts, ir::row_major_strides(tensor.shape())) == row;
  };
  if (ir::element_count(rows) != ir::element_count(tensor.shape()) || !std::ranges::all_of(uses, is_own))
    return std::nullopt;
  const Scalar load = ir::load(tensor, uses.front().subscripts);
  return ir::reads_only_inside(load) ? std::optional(load) : std::nullopt;
}

Scalar without_nested_maps(const Scalar& value, const KernelJob& job) {
  if (job.by_products.empty()) return value;
  return ir::rewrite(value, [&](const Scalar& node) {
    if (node.op() != ir::Op::load || job.reads.contains(node.tensor()) ||
        (job.overlay && job.overlay->first == node.tensor()))
      return node;
    const Scalar body = without_nested_maps(node.tensor().body(), job);
    const bool is_map = node.tensor().kind() == Definition::Kind::map;
    return is_map ? ir::substitute(body, node.subscripts())
                  : ir::load(node.tensor().with_body(body), node.subscripts());
  });
}

}  // namespace tensorc::compiler
