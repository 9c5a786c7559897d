#include "ir/loop/pipeline.hpp"

#include "ir/overloaded.hpp"

namespace tensorc::ir::loop {

References references_of(PipelineStatement& statement) {
  References found;
  const auto add_product = [&](GroupProduct& product) {
    found.variables.push_back(&product.sums);
    std::visit(Overloaded{[&](PanelOperand& left) { found.accesses.push_back(&left.start); },
                          [&](std::vector<VariableId>& left) { found.variables.push_back(&left); }},
               product.left);
    found.accesses.push_back(&product.right.start);
  };
  std::visit(Overloaded{[&](Arrive& arrive) { found.accesses = {&arrive.barrier}; },
                        [&](AwaitPhase& await) { found = {{&await.parity}, {&await.barrier}}; },
                        [&](ArriveAfterCopies& arrive) { found.accesses = {&arrive.barrier}; },
                        [&](BoxCopy& copy) {
                          for (ValueId& coordinate : copy.corner) found.values.push_back(&coordinate);
                          found.accesses = {&copy.to, &copy.barrier};
                        },
                        [&](StartProducts& start) {
                          for (GroupProduct& product : start.products) add_product(product);
                        },
                        [&](WaitProducts& wait) { found.variables = {&wait.variables}; }, [](ProxyFence&) {},
                        [](SetRegisters&) {}},
             statement);
  return found;
}

References references_of(TensorMap& map) {
  References found{{&map.offset}};
  for (std::vector<ValueId>* numbers : {&map.extents, &map.strides}) {
    for (ValueId& number : *numbers) found.values.push_back(&number);
  }
  return found;
}

std::vector<ValueId*> values_in(const References& references) {
  std::vector<ValueId*> values = references.values;
  for (Access* access : references.accesses) {
    values.push_back(&access->offset);
    if (access->mask != no_value) values.push_back(&access->mask);
  }
  return values;
}

}  // namespace tensorc::ir::loop
