#include "ir/loop/uniformity.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/overloaded.hpp"

namespace tensorc::ir::loop {
namespace {

class Uniformity {
 public:
  explicit Uniformity(const Kernel& kernel)
      : kernel_(kernel), values_(kernel.values.size()), variables_(kernel.variables.size()) {}

  bool run() && {
    // A loop carries what varies back to its start.
    do {
      visit(kernel_.body, false);
    } while (std::exchange(has_news_, false));
    return barriers_are_uniform_;
  }

 private:
  bool varies(ValueId id) const { return id != no_value && values_[id]; }

  bool varies(const Value& value) const {
    if (value.opcode == Opcode::thread || is_collective(value.opcode)) return true;
    if (value.opcode == Opcode::read) return variables_[value.target];
    if (value.opcode == Opcode::load)
      return kernel_.buffers[value.access.buffer].written || varies(value.access.offset) || varies(value.access.mask);
    return std::ranges::any_of(value.operands, [&](ValueId operand) { return varies(operand); });
  }

  void mark(std::vector<bool>& marks, int position, bool is_varying) {
    if (is_varying && !marks[position]) marks[position] = has_news_ = true;
  }

  void visit(const Statements& statements, bool diverges) {
    const Overloaded take{
        [&](const Define& define) { mark(values_, define.value, varies(kernel_.values[define.value])); },
        [&](const Assign& assign) { mark(variables_, assign.variable, diverges || varies(assign.value)); },
        [&](const Loop& loop) {
          mark(values_, loop.counter, varies(loop.begin) || varies(loop.next));
          visit(loop.body, diverges || varies(loop.counter) || varies(loop.end));
        },
        [&](const If& branch) {
          visit(branch.then, diverges || varies(branch.condition));
          visit(branch.otherwise, diverges || varies(branch.condition));
        },
        [&](const Barrier&) { barriers_are_uniform_ = barriers_are_uniform_ && !diverges; },
        [](const PipelineStatement&) {},
        [](const Store&) {},
        [](const AsyncCopy&) {},
        [](const CommitCopies&) {},
        [](const WaitCopies&) {}};
    for (const Statement& statement : statements) std::visit(take, statement.node);
  }

  const Kernel& kernel_;
  std::vector<bool> values_;  ///< Which may differ between threads, as may the `variables_`.
  std::vector<bool> variables_;
  bool has_news_ = false;
  bool barriers_are_uniform_ = true;
};

}  // namespace

bool has_uniform_barriers(const Kernel& kernel) { return Uniformity(kernel).run(); }

}  // namespace tensorc::ir::loop
