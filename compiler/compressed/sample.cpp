#include "compiler/compressed/sample.hpp"

#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/duplicates.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

/// How many times slower an element is when it is computed from gathers.
constexpr double cost_of_gathering = 8;

class Sampler {
 public:
  explicit Sampler(const Sizes& extents) : extents_(extents) {}

  Scalar of(const Scalar& value) {
    return ir::rewrite(simplify(value, ir::Facts(ir::Zone(extents_))), [&](const Scalar& node) {
      if (node.op() != ir::Op::gather ||
          cost_of_gathering * points_in(extents_, node.variables()) > points_in(node.tensor().shape()))
        return node;
      if (!known_.contains(node)) known_.emplace(node, computed(node));
      return known_.at(node);
    });
  }

 private:
  Scalar computed(const Scalar& gather) {
    const Definition& tensor = gather.tensor();
    if (tensor.kind() == Definition::Kind::map) return of(at_subscripts(tensor.body(), gather.operands()));
    if (const std::optional<Compressed> matrix = Compressed::of(tensor)) return looked_up(*matrix, gather.operands());
    if (tensor.kind() != Definition::Kind::reduce && tensor.kind() != Definition::Kind::fold) return gather;

    const ChosenAxes axes(members_of(gather.variables()), extents_);
    std::vector<Scalar> point;
    for (const Scalar& subscript : gather.operands()) point.push_back(ir::substitute(subscript, axes.renaming));
    Sizes domain = axes.shape;
    for (const Size& extent : tensor.reduced()) {
      point.push_back(ir::index_value(ir::Index::axis(static_cast<int>(domain.size()), extent)));
      domain.push_back(extent);
    }
    const Scalar term = sampled(at_subscripts(tensor.body(), point), domain);
    return ir::load(tensor.with_domain(axes.shape, tensor.reduced(), term), axes.subscripts);
  }

  const Sizes& extents_;
  ir::NodeMap<Scalar, Scalar> known_;
};

}  // namespace

Scalar sampled(const Scalar& value, const Sizes& extents) { return Sampler(extents).of(value); }

}  // namespace tensorc::compiler
