#include "compiler/emit/c_usage.hpp"

#include <algorithm>
#include <utility>

namespace tensorc::compiler::c {
namespace {

using namespace ir::loop;

/// A value, or a variable numbered after all values.
using Node = int;
using Graph = std::vector<std::vector<Node>>;
constexpr Node no_node = -1;

std::vector<bool> reachable(const Graph& graph, std::vector<Node> pending) {
  std::vector<bool> reached(graph.size());
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    pending.insert(pending.end(), graph[node].begin(), graph[node].end());
  }
  return reached;
}

/// Where a statement stands. Both numbers count in the order of the text.
struct Place {
  int position = 0;
  int list = 0;  ///< The position of the first statement of its list.
};

/// The head of a loop, which runs each time round, and so belongs to no list.
constexpr Place loop_head{.position = 0, .list = -1};

struct Use {
  Node user;  ///< None for a store or the flow of control.
  Place place;
};

class Analysis {
 public:
  explicit Analysis(const Kernel& kernel)
      : kernel_(kernel),
        needs_(kernel.values.size() + kernel.variables.size()),
        made_from_(needs_.size()),
        goes_into_(needs_.size()),
        uses_(needs_.size()),
        definitions_(kernel.values.size()),
        printed_by_(kernel.values.size()),
        assignments_(kernel.variables.size()),
        is_coordinate_(kernel.values.size()),
        values_(kernel.values.size()) {}

  Usage run() && {
    scan(kernel_.body);
    const std::vector<bool> live = reachable(needs_, roots_);
    const std::vector<bool> from_data = reachable(goes_into_, origins_);
    const std::vector<bool> to_memory = reachable(made_from_, stored_);
    // Users come after their operands, so they are settled first.
    for (ValueId id = static_cast<ValueId>(values_.size()) - 1; id >= 0; --id) {
      std::erase_if(uses_[id], [&](const Use& use) { return use.user != no_node && !live[use.user]; });
      values_[id].live = live[id];
      values_[id].is_data = from_data[id] || to_memory[id];
      values_[id].inlinable = live[id] && is_inlinable(id);
      printed_by_[id] = values_[id].inlinable ? last_use(id) : definitions_[id].position;
    }
    return {std::move(values_), {live.begin() + node_of(0), live.end()}};
  }

 private:
  void scan(const Statements& statements) {
    const int list = position_;
    for (const Statement& statement : statements) {
      std::visit([this, list](const auto& node) { scan(node, Place{position_++, list}); }, statement.node);
    }
  }

  void scan(const Define& define, Place place) {
    const Value& value = kernel_.values[define.value];
    definitions_[define.value] = place;
    is_coordinate_[define.value] = is_coordinate(value);
    const bool tests_position = is_comparison(value.opcode) && has_only_coordinates(value);
    for (const ValueId operand : value.operands) {
      if (tests_position) {
        need(operand, {define.value, place});
      } else {
        flow(operand, {define.value, place});
      }
    }
    if (value.opcode == Opcode::read) flow(node_of(value.target), {define.value, place});
    if (value.opcode == Opcode::load) need(value.access, {define.value, place});
    if (is_matrix_load(value.opcode)) need(split_displacement(kernel_, value.access).access, {define.value, place});
    if (may_start_data(value)) origins_.push_back(define.value);
  }

  void scan(const Assign& assign, Place place) {
    assignments_[assign.variable].push_back(place.position);
    flow(assign.value, {node_of(assign.variable), place});
  }

  void scan(const Store& store, Place place) {
    stored_.push_back(store.value);
    need(store.value, {no_node, place});
    need(store.access, {no_node, place});
  }

  void scan(const Loop& loop, Place place) {
    definitions_[loop.counter] = place;
    is_coordinate_[loop.counter] = is_coordinate(kernel_.values[loop.counter]);
    need(loop.begin, {no_node, place});
    need(loop.end, {no_node, loop_head});
    scan(loop.body);
    const ValueId step = values_[loop.counter].step = step_of(loop);
    need(step == no_value ? loop.next : step, {no_node, loop_head});
  }

  void scan(const If& branch, Place place) {
    need(branch.condition, {no_node, place});
    scan(branch.then);
    scan(branch.otherwise);
  }

  void scan(const AsyncCopy& copy, Place place) {
    need(split_displacement(kernel_, copy.to).access, {no_node, place});
    need(copy.from, {no_node, place});
  }

  void scan(PipelineStatement statement, Place place) {
    const References references = references_of(statement);
    for (const ValueId* value : references.values) need(*value, {no_node, place});
    for (const Access* access : references.accesses)
      need(split_displacement(kernel_, *access).access, {no_node, place});
    for (const std::vector<VariableId>* variables : references.variables) {
      for (const VariableId variable : *variables) {
        assignments_[variable].push_back(place.position);
        need(node_of(variable), {no_node, place});
      }
    }
  }

  void scan(const Synchronization auto& /*node*/, Place /*place*/) {}

  void need(Node node, const Use& use) {
    uses_[node].push_back(use);
    (use.user == no_node ? roots_ : needs_[use.user]).push_back(node);
  }

  void need(const Access& access, const Use& use) {
    need(access.offset, use);
    if (access.mask != no_value) need(access.mask, use);
  }

  /// A use that passes on the node's content, as an offset, a mask or a test of position does not.
  void flow(Node node, const Use& use) {
    need(node, use);
    made_from_[use.user].push_back(node);
    goes_into_[node].push_back(use.user);
  }

  /// A program's own arithmetic, which may wrap, starts from memory, from an index as an i64, or from a condition.
  bool may_start_data(const Value& value) const {
    const bool counts_truth =
        value.opcode == Opcode::cast && kernel_.values[value.operands[0]].type.element == DType::boolean;
    return is_load(value.opcode) || value.type.element == DType::i64 || counts_truth;
  }

  /// Whether this is 32-bit arithmetic on nothing but positions, sizes and constants.
  bool is_coordinate(const Value& value) const {
    const bool is_32_bit = value.type.element == DType::i32 || value.type.element == DType::u32;
    return is_32_bit && !is_load(value.opcode) && value.opcode != Opcode::read && has_only_coordinates(value);
  }

  bool has_only_coordinates(const Value& value) const {
    return std::ranges::all_of(value.operands, [&](ValueId operand) { return is_coordinate_[operand]; });
  }

  ValueId step_of(const Loop& loop) const {
    const Value& next = kernel_.values[loop.next];
    if (next.opcode != Opcode::add || std::ranges::count(next.operands, loop.counter) != 1) return no_value;
    const ValueId step = next.operands[next.operands[0] == loop.counter ? 1 : 0];
    const bool defined_outside = definitions_[step].position < definitions_[loop.counter].position;
    return defined_outside || is_free(step) ? step : no_value;
  }

  /// Whether the value is a literal, or a name that holds throughout the kernel.
  bool is_free(ValueId id) const {
    const Opcode opcode = kernel_.values[id].opcode;
    return opcode == Opcode::constant || opcode == Opcode::size || opcode == Opcode::block || opcode == Opcode::thread;
  }

  bool is_inlinable(ValueId id) const {
    if (is_free(id)) return true;
    const std::vector<Use>& uses = uses_[id];
    const bool stays_in_list =
        std::ranges::all_of(uses, [&](const Use& use) { return use.place.list == definitions_[id].list; });
    if (is_collective(kernel_.values[id].opcode)) return false;
    switch (kernel_.values[id].opcode) {
      case Opcode::shuffle: return true;  // A lane of a named pack, or a pack just before its store.
      case Opcode::load: return false;    // Loads are issued early and in order, which hides their latency.
      case Opcode::read: return stays_in_list && !is_overwritten(id);
      default: return stays_in_list && uses.size() == 1;
    }
  }

  /// Whether the variable is assigned while a read of it is still needed.
  bool is_overwritten(ValueId read) const {
    const std::vector<int>& assignments = assignments_[kernel_.values[read].target];
    const auto next = std::ranges::upper_bound(assignments, definitions_[read].position);
    return next != assignments.end() && *next < last_use(read);
  }

  int last_use(ValueId id) const {
    int last = 0;
    for (const Use& use : uses_[id]) {
      const bool by_value = use.user != no_node && use.user < node_of(0);
      last = std::max(last, by_value ? printed_by_[use.user] : use.place.position);
    }
    return last;
  }

  Node node_of(VariableId variable) const { return static_cast<Node>(kernel_.values.size()) + variable; }

  const Kernel& kernel_;
  Graph needs_;
  Graph made_from_;
  Graph goes_into_;
  std::vector<std::vector<Use>> uses_;
  std::vector<Node> roots_;
  std::vector<Node> origins_;
  std::vector<Node> stored_;
  std::vector<Place> definitions_;
  std::vector<int> printed_by_;                ///< The last position at which each value's expression may stand.
  std::vector<std::vector<int>> assignments_;  ///< Each variable's, by position.
  std::vector<bool> is_coordinate_;
  std::vector<ValueUsage> values_;
  int position_ = 0;
};

}  // namespace

DisplacedAccess split_displacement(const Kernel& kernel, Access access) {
  const Value& offset = kernel.values[access.offset];
  if (offset.opcode != Opcode::add || kernel.values[offset.operands[1]].opcode != Opcode::constant) return {access};
  access.offset = offset.operands[0];
  return {access, std::get<std::int64_t>(kernel.values[offset.operands[1]].constant)};
}

Usage analyze_usage(const Kernel& kernel) { return Analysis(kernel).run(); }

}  // namespace tensorc::compiler::c
