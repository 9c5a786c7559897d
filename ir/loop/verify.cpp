#include "ir/loop/verify.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/fail.hpp"
#include "ir/loop/print.hpp"
#include "ir/overloaded.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::loop {
namespace {

constexpr Type bool_scalar{DType::boolean};
constexpr Type i32_scalar{DType::i32};

bool is_power_of_two(int n) { return n > 0 && std::has_single_bit(static_cast<unsigned>(n)); }
bool is_offset(DType t) { return t == DType::i32 || t == DType::i64; }

bool is_valid(Type type) { return !is_complex(type.element) && is_power_of_two(type.lanes); }

template <typename Element>
bool has(const std::vector<Element>& list, int position) {
  return position >= 0 && std::cmp_less(position, list.size());
}

/// Whether an arithmetic opcode takes operands of this type.
bool accepts(Opcode opcode, DType t) {
  const bool is_real = t == DType::f32 || t == DType::f64;
  const auto among = [&](Opcode first, Opcode last) { return opcode >= first && opcode <= last; };
  if (opcode == Opcode::bit_not || among(Opcode::bit_and, Opcode::bit_xor)) return t == DType::boolean || is_integer(t);
  if (among(Opcode::shift_left, Opcode::shift_right)) return is_integer(t);
  if (name_of(opcode).ends_with("_approximate")) return t == DType::f32;
  if (opcode == Opcode::mul_high) return t == DType::u32 || t == DType::u64;
  if (opcode == Opcode::neg || among(Opcode::add, Opcode::max) || is_comparison(opcode))
    return is_real || is_integer(t);
  return is_real;
}

std::size_t operand_count(Opcode opcode) {
  if (opcode <= Opcode::read || is_load(opcode)) return 0;
  if (opcode == Opcode::select || opcode == Opcode::mul_add || opcode == Opcode::dot_bf16 || is_matrix(opcode))
    return 3;
  return opcode == Opcode::exchange || is_binary(opcode) ? 2 : 1;
}

/// Tracks which of some numbered things are in scope. Each may enter only once.
class Scope {
 public:
  explicit Scope(std::size_t count) : states_(count, State::unborn) {}

  bool contains(int id) const { return has(states_, id) && states_[id] == State::live; }
  std::size_t depth() const { return live_.size(); }

  bool enter(int id) {
    if (!has(states_, id) || states_[id] != State::unborn) return false;
    states_[id] = State::live;
    live_.push_back(id);
    return true;
  }

  void leave_to(std::size_t depth) {
    for (; live_.size() > depth; live_.pop_back()) states_[live_.back()] = State::dead;
  }

 private:
  enum class State : std::uint8_t { unborn, live, dead };

  std::vector<State> states_;
  std::vector<int> live_;
};

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel)
      : kernel_(kernel), values_(kernel.values.size()), variables_(kernel.variables.size()) {}

  void run() {
    require(kernel_.threads >= 1, "has no threads");
    require(std::ranges::all_of(kernel_.sizes, is_offset), "has a size that is neither i32 nor i64");
    require(std::ranges::all_of(kernel_.variables, is_valid), "has a variable of an invalid type");
    for (const Buffer& buffer : kernel_.buffers) {
      subject_ = "buffer " + buffer.name;
      require(!is_complex(buffer.element) && buffer.element != DType::boolean, "holds a type that is never in memory");
      require(buffer.space == Buffer::Space::argument || buffer.size > 0, "has no elements");
    }
    for (const TensorMap& map : kernel_.tensor_maps) check(map);
    check(kernel_.body);
  }

 private:
  void require(bool holds, std::string_view complaint) const {
    if (!holds) bug("{} {}", subject_, complaint);
  }

  Type type_of(ValueId id) const {
    if (!values_.contains(id)) bug("{} uses v{}, which is not in scope", subject_, id);
    return kernel_.values[id].type;
  }

  void expect(ValueId id, Type type) const {
    if (type_of(id) != type) bug("{} needs {}, but v{} is {}", subject_, to_string(type), id, to_string(type_of(id)));
  }

  void check(const Statements& statements) {
    const std::size_t values = values_.depth();
    const std::size_t variables = variables_.depth();
    for (const Statement& statement : statements) std::visit([this](const auto& node) { check(node); }, statement.node);
    values_.leave_to(values);
    variables_.leave_to(variables);
  }

  void check(const Define& define) {
    if (!has(kernel_.values, define.value)) bug("v{} is defined, but does not exist", define.value);
    const Value& value = kernel_.values[define.value];
    subject_ = fmt::format("v{} ({} {})", define.value, to_string(value.type), name_of(value.opcode));
    require(is_valid(value.type), "has an invalid type");
    require(value.opcode == Opcode::shuffle ? !value.operands.empty()
                                            : value.operands.size() == operand_count(value.opcode),
            "has the wrong number of operands");
    check(value);
    require(values_.enter(define.value), "is defined twice");
  }

  void check(const Value& value) const {
    const Type type = value.type;
    switch (value.opcode) {
      case Opcode::constant: break;
      case Opcode::size:
        require(has(kernel_.sizes, value.target) && type == Type{kernel_.sizes[value.target]},
                "matches no launch parameter");
        break;
      case Opcode::block:
      case Opcode::thread: require(type == i32_scalar, "must be an i32 scalar"); break;
      case Opcode::counter: require(false, "must be defined by its loop"); break;
      case Opcode::read:
        require(variables_.contains(value.target), "reads a variable that is not in scope");
        require(type == kernel_.variables[value.target], "differs in type from its variable");
        break;
      case Opcode::load: check(value.access, type); break;
      case Opcode::load_matrices:
      case Opcode::load_matrices_transposed: check_matrix_load(value); break;
      case Opcode::shuffle: check_shuffle(value); break;
      case Opcode::any:
        require(type == bool_scalar && type_of(value.operands[0]).element == DType::boolean,
                "must go from bools to a bool");
        break;
      case Opcode::exchange:
        require(kernel_.threads % subgroup_size == 0, "needs whole subgroups");
        expect(value.operands[0], type);
        expect(value.operands[1], i32_scalar);
        break;
      case Opcode::matrix_f16:
      case Opcode::matrix_bf16: check_matrix_product(value, DType::u32, DType::f32); break;
      case Opcode::matrix_f64: check_matrix_product(value, DType::f64, DType::f64); break;
      case Opcode::dot_bf16:
        require(type.element == DType::f32, "must give f32");
        expect(value.operands[0], {DType::u32, type.lanes});
        expect(value.operands[1], {DType::u32, type.lanes});
        expect(value.operands[2], type);
        break;
      case Opcode::cast: check_cast(value); break;
      case Opcode::bitcast: check_bitcast(type_of(value.operands[0]), type); break;
      case Opcode::select:
        expect(value.operands[0], {DType::boolean, type.lanes});
        expect(value.operands[1], type);
        expect(value.operands[2], type);
        break;
      default: check_arithmetic(value);
    }
  }

  void check_matrix_product(const Value& value, DType word, DType sum) const {
    require(kernel_.threads % subgroup_size == 0, "needs whole subgroups");
    require(value.type == Type{sum, 4}, "has the wrong type");
    expect(value.operands[0], {word, 4});
    expect(value.operands[1], {word, 2});
    expect(value.operands[2], value.type);
  }

  void check_matrix_load(const Value& value) const {
    require(kernel_.threads % subgroup_size == 0, "needs whole subgroups");
    require(value.type.element == DType::u32 && value.type.lanes <= 4, "must give 1, 2 or 4 lanes of u32");
    const DType element = check_scalar_access(value.access, Buffer::Space::shared);
    require(is_half(element), "must read f16 or bf16");
    require(value.access.mask == no_value, "takes no mask");
  }

  void check_shuffle(const Value& value) const {
    const Type source{value.type.element, type_of(value.operands[0]).lanes};
    for (const ValueId operand : value.operands) expect(operand, source);
    require(std::cmp_equal(value.picks.size(), value.type.lanes), "needs one pick for each lane");
    const auto exists = [&](int pick) { return pick >= 0 && has(value.operands, pick / source.lanes); };
    require(std::ranges::all_of(value.picks, exists), "picks a lane that does not exist");
  }

  void check_cast(const Value& value) const {
    const DType from = type_of(value.operands[0]).element;
    const DType to = value.type.element;
    expect(value.operands[0], {from, value.type.lanes});
    if (is_half(from) || is_half(to)) require(from == DType::f32 || to == DType::f32, "must go through f32");
  }

  void check_bitcast(Type from, Type to) const {
    const auto bytes = [](Type type) { return type.lanes * size_of(type.element); };
    require(bytes(from) == bytes(to) && from.element != DType::boolean && to.element != DType::boolean,
            "must keep the number of bits");
    const auto is_paired = [](Type words, Type halves) {
      return words.element == DType::u32 && size_of(halves.element) == 2;
    };
    require(from.lanes == to.lanes || is_paired(from, to) || is_paired(to, from),
            "may regroup only 16-bit lanes, in a u32");
  }

  void check_arithmetic(const Value& value) const {
    const Type operands = is_comparison(value.opcode) ? type_of(value.operands[0]) : value.type;
    for (const ValueId operand : value.operands) expect(operand, operands);
    if (!accepts(value.opcode, operands.element)) bug("{} does not take {}", subject_, name_of(operands.element));
    if (is_comparison(value.opcode))
      require(value.type == Type{DType::boolean, operands.lanes}, "must give a bool a lane");
  }

  void check(const Access& access, Type type) const {
    require(has(kernel_.buffers, access.buffer), "names no buffer");
    require(kernel_.buffers[access.buffer].element == type.element, "differs in type from its buffer");
    require(is_power_of_two(access.alignment), "has an alignment that is no power of two");
    const auto fits = [&](Type other) { return other.lanes == 1 || other.lanes == type.lanes; };
    const Type offset = type_of(access.offset);
    require(is_offset(offset.element) && fits(offset), "needs one i32 or i64 offset, or one for each lane");
    if (access.mask == no_value) return;
    const Type mask = type_of(access.mask);
    require(mask.element == DType::boolean && fits(mask), "needs one bool as its mask, or one for each lane");
  }

  /// Returns the type of the buffer's elements.
  DType check_scalar_access(const Access& access, Buffer::Space space) const {
    require(has(kernel_.buffers, access.buffer), "names no buffer");
    const Buffer& buffer = kernel_.buffers[access.buffer];
    require(buffer.space == space, space == Buffer::Space::shared ? "needs a shared buffer" : "needs an argument");
    check(access, {buffer.element});
    return buffer.element;
  }

  void check(const Assign& assign) {
    subject_ = fmt::format("the assignment of v{} to x{}", assign.value, assign.variable);
    if (assign.declares) require(variables_.enter(assign.variable), "declares it twice, or it does not exist");
    require(variables_.contains(assign.variable), "is outside the variable's scope");
    expect(assign.value, kernel_.variables[assign.variable]);
  }

  void check(const Store& store) {
    subject_ = fmt::format("the store of v{}", store.value);
    check(store.access, type_of(store.value));
    const Buffer& buffer = kernel_.buffers[store.access.buffer];
    require(buffer.written || buffer.space != Buffer::Space::argument,
            "goes to an argument that is not marked as written");
    if (!store.atomic) return;
    const Type type = type_of(store.value);
    require((store.atomic == Opcode::add || store.atomic == Opcode::max) && buffer.space == Buffer::Space::argument &&
                (type == Type{DType::u32} || type == Type{DType::u64}),
            "is atomic, but is no sum or maximum of one u32 or u64 in an argument");
  }

  void check(const Loop& loop) {
    subject_ = fmt::format("the loop over v{}", loop.counter);
    const Type type = type_of(loop.begin);
    require(is_integer(type.element) && type.lanes == 1, "needs integer scalars as bounds");
    expect(loop.end, type);
    const std::size_t depth = values_.depth();
    require(values_.enter(loop.counter) && kernel_.values[loop.counter].opcode == Opcode::counter,
            "needs a counter of its own");
    expect(loop.counter, type);
    const auto defines_next = [&](const Statement& statement) {
      const auto* define = std::get_if<Define>(&statement.node);
      return define != nullptr && define->value == loop.next;
    };
    require(has(kernel_.values, loop.next) && std::ranges::any_of(loop.body, defines_next),
            "must define its next count in its body");
    require(kernel_.values[loop.next].type == type, "has a next count of another type");
    check(loop.body);
    values_.leave_to(depth);
  }

  void check(const If& branch) {
    subject_ = fmt::format("the branch on v{}", branch.condition);
    expect(branch.condition, bool_scalar);
    check(branch.then);
    check(branch.otherwise);
  }

  void check(const AsyncCopy& copy) {
    subject_ = "an asynchronous copy";
    const DType element = check_scalar_access(copy.to, Buffer::Space::shared);
    require(check_scalar_access(copy.from, Buffer::Space::argument) == element, "joins buffers of different types");
    const int bytes = copy.elements * size_of(element);
    require(bytes == 4 || bytes == 8 || bytes == 16, "must move 4, 8 or 16 bytes");
  }

  void check(const WaitCopies& wait) {
    subject_ = "a wait for copies";
    require(wait.pending_groups >= 0, "leaves a negative number of groups");
  }

  void check(TensorMap map) {
    subject_ = "a tensor map";
    require(has(kernel_.buffers, map.buffer) && kernel_.buffers[map.buffer].space == Buffer::Space::argument,
            "needs an argument");
    require(map.extents.size() == map.strides.size() + 1 && map.extents.size() >= 2 && map.extents.size() <= 5,
            "needs 2 to 5 axes");
    require(is_box(map.line, map.lines, size_of(kernel_.buffers[map.buffer].element)), "has a box of the wrong size");
    for (const ValueId* id : references_of(map).values)
      require(has(kernel_.values, *id) && kernel_.values[*id].opcode <= Opcode::size, "needs constants or sizes");
  }

  void check(PipelineStatement statement) {
    subject_ = "a statement of a pipeline";
    require(kernel_.threads % group_size == 0, "needs whole groups");
    const References references = references_of(statement);
    for (const ValueId* id : references.values) expect(*id, i32_scalar);
    for (const Access* access : references.accesses) check_scalar_access(*access, Buffer::Space::shared);
    for (const std::vector<VariableId>* variables : references.variables) {
      for (const VariableId variable : *variables)
        require(variables_.contains(variable), "has a variable that is not in scope");
    }
    std::visit([this](const auto& node) { check_pipelined(node); }, statement);
  }

  template <typename Node>
  void check_pipelined(const Node& node) const {
    if constexpr (requires { node.barrier; })
      require(kernel_.buffers[node.barrier.buffer].arrivals > 0, "needs a phase barrier");
    if constexpr (std::same_as<Node, BoxCopy>) {
      require(has(kernel_.tensor_maps, node.map) && kernel_.tensor_maps[node.map].extents.size() == node.corner.size(),
              "needs a coordinate for each axis of a tensor map");
    }
  }

  void check_pipelined(const SetRegisters& set) const {
    require(set.count % 8 == 0 && set.count >= 24 && set.count <= 256,
            "asks for a number of registers that there cannot be");
  }

  void check_pipelined(const StartProducts& start) const {
    const auto lanes_in = [&](const std::vector<VariableId>& variables, DType element) {
      int lanes = 0;
      for (const VariableId variable : variables) {
        require(kernel_.variables[variable].element == element, "has a variable of the wrong type");
        lanes += kernel_.variables[variable].lanes;
      }
      return lanes;
    };
    for (const GroupProduct& product : start.products) {
      const int sums = lanes_in(product.sums, DType::f32);
      require(sums > 0 && sums % 4 == 0 && sums <= 128, "needs from 8 to 256 columns, in eights");
      const DType factors = kernel_.buffers[product.right.start.buffer].element;
      const auto check_panel = [&](const PanelOperand& panel) {
        require(is_half(factors) && kernel_.buffers[panel.start.buffer].element == factors,
                "needs f16 or bf16 throughout");
        require(is_panel_line(panel.line_bytes), "has lines of the wrong length");
      };
      check_panel(product.right);
      std::visit(Overloaded{check_panel,
                            [&](const std::vector<VariableId>& left) {
                              require(lanes_in(left, DType::u32) == 4, "needs four words as its left factor");
                            }},
                 product.left);
    }
  }

  void check(const Barrier& /*barrier*/) const {}
  void check(const CommitCopies& /*commit*/) const {}

  const Kernel& kernel_;
  Scope values_;
  Scope variables_;
  std::string subject_ = "the kernel";  ///< What is being checked, for messages.
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).run(); }

}  // namespace tensorc::ir::loop
