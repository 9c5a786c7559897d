#include "compiler/schedule/monoid.hpp"

#include <algorithm>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

Carried map_parts(const Carried& value, const std::function<Ref(Ref)>& transform) {
  Carried mapped;
  for (const Element& component : value) mapped.push_back(component.map(transform));
  return mapped;
}

Carried select(Ref condition, const Carried& chosen, const Carried& otherwise) {
  Carried selected;
  for (std::size_t n = 0; n < chosen.size(); ++n) selected.push_back(select(condition, chosen[n], otherwise[n]));
  return selected;
}

Monoid Monoid::of(ir::Op combiner) {
  return {[combiner](const Carried& a, const Carried& b) { return Carried{apply(combiner, a.front(), b.front())}; },
          [combiner](const Carried& model) {
            return map_parts(model, [&](Ref part) {
              return broadcast(part.like(ir::identity_of(combiner, part.element())), part.lanes());
            });
          }};
}

Monoid Monoid::of(ir::loop::Builder& builder, const ir::Combiner& combiner) {
  return {[&builder, combiner](const Carried& a, const Carried& b) {
            return evaluate_combined(builder, combiner.combined, a, b);
          },
          [&builder, combiner](const Carried& model) {
            return map_parts(evaluate_combined(builder, combiner.identity, {}, {}),
                             [&](Ref part) { return broadcast(part, model.front().real.lanes()); });
          },
          combiner.commutes};
}

Carried evaluate_combined(ir::loop::Builder& builder, const std::vector<ir::Scalar>& values, const Carried& left,
                          const Carried& right) {
  ir::NodeMap<ir::Scalar, Element> known;
  for (const ir::Scalar& node : ir::nodes_of(ir::tuple(values))) {
    if (const std::optional<int> n = ir::parameter_number(node)) {
      known.emplace(node, *n < std::ssize(left) ? left[*n] : right[*n - left.size()]);
    } else if (node.op() == ir::Op::constant) {
      known.emplace(node, constant_element(builder, node.value(), node.dtype()));
    } else if (node.op() != ir::Op::tuple) {
      known.emplace(node, apply(node, [&](const ir::Scalar& operand) { return known.at(operand); }));
    }
  }
  // A component that depends on no parameter would otherwise have fewer lanes than the others.
  int lanes = 1;
  for (const Carried* side : {&left, &right})
    lanes = side->empty() ? lanes : std::max(lanes, side->front().real.lanes());
  Carried results;
  for (const ir::Scalar& value : values) results.push_back(known.at(value));
  return map_parts(results, [&](Ref part) { return broadcast(part, lanes); });
}

}  // namespace tensorc::compiler
