#include "compiler/fuse/outline.hpp"

#include <algorithm>
#include <functional>
#include <optional>

#include "compiler/analyze/product.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/estimate.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

bool is_of_matrices(const Definition& tensor) {
  const std::optional<Product> product = as_product(tensor);
  return product && !product->rows.empty() && !product->columns.empty();
}

class Outliner {
 public:
  /// It is given the original of the earlier product in a factor.
  using Filter = std::function<bool(const Definition& source)>;

  Outliner(const ir::Program& program, const Filter& may_outline) {
    program_ = ir::rewrite(program, [&](const Definition& original, const Definition& current) {
      Definition reader = is_of_matrices(current) ? outlined(current, may_outline) : current;
      originals_.emplace(reader, original);
      return reader;
    });
  }

  const ir::Program& program() const { return program_; }
  /// For each new definition, the original of the product that it reads.
  const ir::NodeMap<Definition, Definition>& sources() const { return sources_; }

 private:
  Definition outlined(const Definition& product, const Filter& may_outline) {
    if (product.body().op() != ir::Op::mul) return product;
    std::vector<Scalar> factors = product.body().operands();
    for (Scalar& factor : factors) {
      const std::vector<Scalar> nodes = ir::nodes_of(factor);
      const auto source = std::ranges::find_if(nodes, [&](const Scalar& node) {
        return node.op() == ir::Op::load && node.variables() == factor.variables() && is_of_matrices(node.tensor()) &&
               may_outline(originals_.at(node.tensor()));
      });
      if (source == nodes.end() || is_scaling(factor)) continue;
      const ir::Index offset = ir::offset_of(source->subscripts(), ir::row_major_strides(source->tensor().shape()));
      const ChosenAxes axes(by_stride(members_of(factor.variables()), offset), product.domain());
      if (axes.shape.size() > max_rank) continue;
      const Definition map = simplify(Definition::map("factor", axes.shape, ir::substitute(factor, axes.renaming)));
      sources_.emplace(map, originals_.at(source->tensor()));
      factor = ir::load(map, axes.subscripts);
    }
    return factors == product.body().operands()
               ? product
               : simplify(product.with_body(ir::with_operands(product.body(), factors)));
  }

  ir::Program program_;
  ir::NodeMap<Definition, Definition> originals_;
  ir::NodeMap<Definition, Definition> sources_;
};

}  // namespace

ir::Program outline_factors(const ir::Program& program, RegionFinder& finder) {
  ir::NodeSet<Definition> spared;
  for (const Region& region : finder.regions_of(program)) spared.insert(region.spared.begin(), region.spared.end());
  const Outliner all(program, [&](const Definition& source) { return !spared.contains(source); });
  if (all.sources().empty()) return program;

  ir::NodeSet<Definition> chosen;
  for (const Region& region : finder.regions_of(all.program())) {
    for (const Definition& result : ir::tile::results_of(region.nest.kernel)) {
      if (all.sources().contains(result) && !region.spared.empty()) chosen.insert(all.sources().at(result));
    }
  }
  return Outliner(program, [&](const Definition& source) { return chosen.contains(source); }).program();
}

}  // namespace tensorc::compiler
