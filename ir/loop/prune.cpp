#include "ir/loop/prune.hpp"

#include <utility>

#include "ir/overloaded.hpp"

namespace tensorc::ir::loop {
namespace {

class Pruner {
 public:
  explicit Pruner(const SizedKernel& built)
      : built_(built), needed_(built.kernel.values.size()), renumbered_(built.kernel.values.size(), no_value) {}

  SizedKernel run() && {
    pruned_.kernel.tensor_maps = built_.kernel.tensor_maps;
    for (TensorMap& map : pruned_.kernel.tensor_maps) mark(references_of(map));
    mark(built_.kernel.body);
    pruned_.kernel.buffers = built_.kernel.buffers;
    pruned_.kernel.variables = built_.kernel.variables;
    pruned_.kernel.threads = built_.kernel.threads;
    pruned_.kernel.body = copy(built_.kernel.body);
    for (TensorMap& map : pruned_.kernel.tensor_maps) renumber(references_of(map));
    return std::move(pruned_);
  }

 private:
  void mark(std::initializer_list<ValueId> values) {
    for (const ValueId value : values) {
      if (value != no_value) needed_[value] = true;
    }
  }

  void mark(const References& references) {
    for (const ValueId* value : values_in(references)) mark({*value});
  }

  void renumber(const References& references) const {
    for (ValueId* value : values_in(references)) *value = id(*value);
  }

  // Going backwards, every use of a value is seen before its definition.
  void mark(const Statements& statements) {
    for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
      std::visit(
          Overloaded{[&](const Define& define) {
                       if (!needed_[define.value]) return;
                       const Value& value = built_.kernel.values[define.value];
                       for (const ValueId operand : value.operands) mark({operand});
                       mark({value.access.offset, value.access.mask});
                     },
                     [&](const Assign& assign) { mark({assign.value}); },
                     [&](const Store& store) { mark({store.value, store.access.offset, store.access.mask}); },
                     [&](const Loop& loop) {
                       mark({loop.begin, loop.end, loop.next});
                       mark(loop.body);
                     },
                     [&](const If& branch) {
                       mark({branch.condition});
                       mark(branch.then);
                       mark(branch.otherwise);
                     },
                     [&](const AsyncCopy& async) {
                       mark({async.to.offset, async.to.mask, async.from.offset, async.from.mask});
                     },
                     [&](PipelineStatement node) { mark(references_of(node)); }, [](const Synchronization auto&) {}},
          statement->node);
    }
  }

  ValueId id(ValueId old) const { return old == no_value ? no_value : renumbered_[old]; }
  Access copy(const Access& access) const {
    return {access.buffer, id(access.offset), id(access.mask), access.alignment, access.prefetch};
  }

  ValueId keep(ValueId old) {
    Value value = built_.kernel.values[old];
    for (ValueId& operand : value.operands) operand = id(operand);
    value.access = copy(value.access);
    if (value.opcode == Opcode::size) {
      pruned_.sizes.push_back(built_.sizes[value.target]);
      pruned_.kernel.sizes.push_back(value.type.element);
      value.target = static_cast<int>(pruned_.sizes.size()) - 1;
    }
    renumbered_[old] = static_cast<ValueId>(pruned_.kernel.values.size());
    pruned_.kernel.values.push_back(std::move(value));
    return renumbered_[old];
  }

  Statements copy(const Statements& statements) {
    Statements kept;
    for (const Statement& statement : statements) {
      std::visit(
          Overloaded{[&](const Define& define) {
                       if (needed_[define.value]) kept.push_back({Define{keep(define.value)}});
                     },
                     [&](const Assign& assign) {
                       kept.push_back({Assign{assign.variable, id(assign.value), assign.declares}});
                     },
                     [&](const Store& store) {
                       kept.push_back({Store{copy(store.access), id(store.value), store.streaming, store.atomic}});
                     },
                     [&](const Loop& loop) {
                       const ValueId counter = keep(loop.counter);
                       Statements body = copy(loop.body);
                       kept.push_back({Loop{counter, id(loop.begin), id(loop.end), id(loop.next), std::move(body)}});
                     },
                     [&](const If& branch) {
                       kept.push_back({If{id(branch.condition), copy(branch.then), copy(branch.otherwise)}});
                     },
                     [&](const AsyncCopy& async) {
                       kept.push_back({AsyncCopy{copy(async.to), copy(async.from), async.elements}});
                     },
                     [&](PipelineStatement node) {
                       renumber(references_of(node));
                       kept.push_back({std::move(node)});
                     },
                     [&](const Synchronization auto& node) { kept.push_back({node}); }},
          statement.node);
    }
    return kept;
  }

  const SizedKernel& built_;
  std::vector<bool> needed_;
  std::vector<ValueId> renumbered_;
  SizedKernel pruned_;
};

}  // namespace

SizedKernel prune(const SizedKernel& built) { return Pruner(built).run(); }

}  // namespace tensorc::ir::loop
