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

/// Whether a product needs a copy of a factor. Merged axes are no reason if the source has to be stored as it is.
bool is_copied(const Scalar& factor, const Scalar& source, bool is_stored) {
  return !is_scaling(factor) || (!is_stored && !std::ranges::all_of(source.subscripts(), &ir::Index::is_linear));
}

class Outliner {
 public:
  /// It is given the original of a tensor that a factor reads.
  using Filter = std::function<bool(const Definition& source)>;

  Outliner(const ir::Program& program, const Filter& may_outline)
      : outputs_(program.outputs.begin(), program.outputs.end()) {
    program_ = ir::rewrite(program, [&](const Definition& original, const Definition& current) {
      Definition reader = is_of_matrices(current) ? outlined(current, may_outline) : current;
      originals_.emplace(reader, original);
      return reader;
    });
  }

  const ir::Program& program() const { return program_; }
  /// For each new definition, the original of the tensor that it was made for.
  const ir::NodeMap<Definition, Definition>& sources() const { return sources_; }

 private:
  Definition outlined(const Definition& product, const Filter& may_outline) {
    if (product.body().op() != ir::Op::mul) return product;
    std::vector<Scalar> factors = product.body().operands();
    for (Scalar& factor : factors) {
      const std::vector<Scalar> nodes = ir::nodes_of(factor);
      const auto source = std::ranges::find_if(nodes, [&](const Scalar& node) {
        return node.op() == ir::Op::load && node.variables() == factor.variables() &&
               originals_.contains(node.tensor()) && may_outline(originals_.at(node.tensor()));
      });
      if (source == nodes.end()) continue;
      const ir::Index offset = ir::offset_of(source->subscripts(), ir::row_major_strides(source->tensor().shape()));
      if (!is_copied(factor, *source, offset.is_linear() && outputs_.contains(originals_.at(source->tensor()))))
        continue;
      const std::vector<int> variables = members_of(factor.variables());
      const ChosenAxes axes(offset.is_linear() ? by_stride(variables, offset) : variables, product.domain());
      if (axes.shape.size() > max_rank) continue;
      const Definition map = simplify(Definition::map("factor", axes.shape, ir::substitute(factor, axes.renaming)));
      sources_.emplace(map, originals_.at(source->tensor()));
      factor = ir::load(map, axes.subscripts);
    }
    return factors == product.body().operands()
               ? product
               : simplify(product.with_body(ir::with_operands(product.body(), factors)));
  }

  ir::NodeSet<Definition> outputs_;
  ir::Program program_;
  ir::NodeMap<Definition, Definition> originals_;
  ir::NodeMap<Definition, Definition> sources_;
};

}  // namespace

ir::Program outline_factors(const ir::Program& program, RegionFinder& finder) {
  ir::NodeSet<Definition> members;
  ir::NodeSet<Definition> spared;
  for (const Region& region : finder.regions_of(program)) {
    members.insert(region.members.begin(), region.members.end());
    spared.insert(region.spared.begin(), region.spared.end());
  }
  const Outliner all(program, [&](const Definition& source) {
    return !spared.contains(source) && (members.contains(source) || is_of_matrices(source));
  });
  if (all.sources().empty()) return program;

  ir::NodeSet<Definition> chosen;
  for (const Region& region : finder.regions_of(all.program())) {
    for (const Definition& member : region.members) {
      const bool is_stored = std::ranges::count(region.spared, member) == 0;
      if (all.sources().contains(member) && is_stored && !region.spared.empty())
        chosen.insert(all.sources().at(member));
    }
  }
  return Outliner(program, [&](const Definition& source) { return chosen.contains(source); }).program();
}

}  // namespace tensorc::compiler
