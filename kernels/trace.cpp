#include "kernels/trace.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "ir/fail.hpp"
#include "ir/tensor/interpret.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/derivative/marks.hpp"
#include "kernels/node.hpp"

namespace tensorc::kernels {

namespace {

constexpr std::size_t most_definitions = 100'000;
/// One definition is at least one kernel, whose arguments and time to compile follow its nodes.
constexpr std::size_t most_nodes = 10'000;
/// Passes recurse through a body, on whatever stack the caller has.
constexpr int most_depth = 500;

thread_local Trace* open_trace = nullptr;

/// While it lives, this thread is in a new trace.
class TraceScope {
 public:
  explicit TraceScope(Trace& trace)
      : outer_number_(std::exchange(current_trace(), ++count)), outer_(std::exchange(open_trace, &trace)) {}
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope() {
    current_trace() = outer_number_;
    open_trace = outer_;
  }

 private:
  static inline std::atomic<std::uint64_t> count = 0;
  std::uint64_t outer_number_;
  Trace* outer_;
};

void check_size(const ir::Definition& definition) {
  const std::vector<ir::Scalar> nodes = ir::nodes_of(definition.body());
  ir::NodeMap<ir::Scalar, int> depths;
  for (const ir::Scalar& node : nodes) {
    int& depth = depths[node];
    for (const ir::Scalar& operand : node.operands()) depth = std::max(depth, depths.at(operand) + 1);
  }
  const int depth = depths.at(definition.body());
  if (nodes.size() > most_nodes || depth > most_depth) {
    fail(
        "an element of '{}' takes {} operations, {} of them in a row, and the limits are {} and {}; give parts of it "
        "names",
        definition.name(), nodes.size(), depth, most_nodes, most_depth);
  }
}

}  // namespace

void add_check(ir::Check check) {
  if (open_trace != nullptr) return open_trace->program.checks.push_back(std::move(check));
  ir::interpret({.inputs = {}, .outputs = {}, .checks = {std::move(check)}}, {}, {});  // It is made of constants.
}

void donate(const Expr& input) {
  const ir::Definition tensor = to_definition(input);
  if (open_trace == nullptr || tensor.kind() != ir::Definition::Kind::input) bug("only an input can be donated");
  open_trace->donated.push_back(tensor.position());
}

void assume(const ir::Scalar& condition) {
  if (open_trace != nullptr) open_trace->assumptions.push_back(condition);
}

std::vector<ir::Check> checks_made_by(const std::function<void()>& action) {
  Trace none;
  Trace* const outer = std::exchange(open_trace, open_trace != nullptr ? open_trace : &none);
  std::vector<ir::Check>& checks = open_trace->program.checks;
  std::vector<ir::Check> earlier = std::exchange(checks, {});
  const auto restore = [&] {
    open_trace = outer;
    return std::exchange(checks, std::move(earlier));
  };
  try {
    action();
  } catch (...) {
    restore();
    throw;
  }
  return restore();
}

Trace trace(const Body& body, std::span<const std::string> names, std::span<const TensorLayout> inputs) {
  if (names.size() != inputs.size()) fail("the program takes {} inputs, but got {}", names.size(), inputs.size());
  Trace trace;
  const TraceScope scope(trace);
  ir::Program& program = trace.program;
  std::vector<Expr> arguments;
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    program.inputs.push_back(
        ir::Definition::input(names[n], static_cast<int>(n), inputs[n].dtype(), inputs[n].shape()));
    arguments.push_back(to_expr(program.inputs.back()));
  }
  for (const Expr& result : body(arguments)) {
    program.outputs.push_back(to_definition(result));
    trace.in_blocks.push_back(is_in_blocks(result));
  }
  if (program.outputs.empty()) fail("the program has no result");

  const std::vector<ir::Definition> definitions = ir::definitions_of(ir::roots_of(program));
  if (definitions.size() > most_definitions)
    fail("the program has {} operations, and the limit is {}; run it in parts", definitions.size(), most_definitions);
  for (const ir::Definition& definition : definitions) {
    if (definition.kind() != ir::Definition::Kind::input) check_size(definition);
  }
  if (std::ranges::any_of(definitions, &ir::Definition::mark)) program = derivative::without_marks(program);
  return trace;
}

}  // namespace tensorc::kernels
