#include "compiler/emit/c_lanes.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "ir/types.hpp"

namespace tensorc::compiler::c {
namespace {

using namespace ir::loop;

/// The scalar that stands for each lane of a value.
using Lanes = std::vector<ValueId>;

class Splitter {
 public:
  Splitter(const Kernel& source, int pack_bytes)
      : source_(source), pack_bytes_(pack_bytes), lanes_(source.values.size()) {}

  Kernel run() && {
    result_.buffers = source_.buffers;
    result_.sizes = source_.sizes;
    result_.threads = source_.threads;
    for (const Type type : source_.variables) {
      first_variable_.push_back(static_cast<VariableId>(result_.variables.size()));
      result_.variables.insert(result_.variables.end(), type.lanes, Type{type.element});
    }
    result_.body = split(source_.body);
    result_.tensor_maps = source_.tensor_maps;
    for (TensorMap& map : result_.tensor_maps) translate(references_of(map));
    return std::move(result_);
  }

 private:
  Statements split(const Statements& statements) {
    Statements outer = std::exchange(current_, {});
    for (const Statement& statement : statements) std::visit([this](const auto& node) { add(node); }, statement.node);
    return std::exchange(current_, std::move(outer));
  }

  void add(const Define& statement) { lanes_[statement.value] = lanes_of(source_.values[statement.value]); }

  void add(const Assign& assign) {
    VariableId variable = first_variable_[assign.variable];
    for (const ValueId lane : lanes_[assign.value]) current_.push_back({Assign{variable++, lane, assign.declares}});
  }

  void add(const Store& store) {
    const Type type = source_.values[store.value].type;
    const int width = pack_width(store.access, type);
    for (int first = 0; first < type.lanes; first += width) {
      const auto lanes = lanes_[store.value].begin() + first;
      const ValueId value = width == 1 ? *lanes : stored_pack(type.element, {lanes, lanes + width});
      const Access access = part_of(store.access, first, width * size_of(type.element));
      current_.push_back({Store{access, value, store.streaming, store.atomic}});
    }
  }

  void add(const Loop& loop) {
    const ValueId counter = create(source_.values[loop.counter]);
    lanes_[loop.counter] = {counter};
    Statements body = split(loop.body);
    current_.push_back({Loop{counter, lane(loop.begin, 0), lane(loop.end, 0), lane(loop.next, 0), std::move(body)}});
  }

  void add(const If& branch) {
    If result{lane(branch.condition, 0), split(branch.then), split(branch.otherwise)};
    current_.push_back({std::move(result)});
  }

  void add(const AsyncCopy& copy) {
    current_.push_back({AsyncCopy{undivided(copy.to), undivided(copy.from), copy.elements}});
  }

  void add(PipelineStatement statement) {
    translate(references_of(statement));
    current_.push_back({std::move(statement)});
  }

  void translate(const References& references) const {
    for (ValueId* value : values_in(references)) *value = lane(*value, 0);
    for (std::vector<VariableId>* variables : references.variables) {
      for (const VariableId variable : std::exchange(*variables, {})) {
        for (int n = 0; n < source_.variables[variable].lanes; ++n) variables->push_back(first_variable_[variable] + n);
      }
    }
  }

  void add(const Synchronization auto& node) { current_.push_back({node}); }

  Lanes lanes_of(const Value& value) {
    switch (value.opcode) {
      case Opcode::load: return loaded(value);
      case Opcode::shuffle: return shuffled(value);
      case Opcode::load_matrices:
      case Opcode::load_matrices_transposed:
        return unpacked(define({.opcode = value.opcode, .type = value.type, .access = undivided(value.access)}));
      case Opcode::bitcast: return reinterpreted(value);
      case Opcode::any: return {any_of(lanes_[value.operands[0]])};
      default: return is_matrix(value.opcode) ? on_packs(value) : lane_by_lane(value);
    }
  }

  Lanes on_packs(Value value) {
    for (ValueId& operand : value.operands) operand = pack(source_.values[operand].type.element, lanes_[operand]);
    return unpacked(define(std::move(value)));
  }

  Lanes reinterpreted(const Value& bitcast) {
    const Type from = source_.values[bitcast.operands[0]].type;
    if (from.lanes == bitcast.type.lanes) return lane_by_lane(bitcast);
    const Lanes& source = lanes_[bitcast.operands[0]];
    Lanes lanes;
    for (int n = 0; n < bitcast.type.lanes; ++n) {
      const ValueId bits = from.lanes > bitcast.type.lanes
                               ? stored_pack(from.element, {source[2 * n], source[2 * n + 1]})
                               : half_of(source[n / 2], n % 2);
      lanes.push_back(define({.opcode = Opcode::bitcast, .type = {bitcast.type.element}, .operands = {bits}}));
      if (from.lanes < bitcast.type.lanes) halves_.emplace(lanes.back(), std::pair(source[n / 2], n % 2));
    }
    return lanes;
  }

  /// The low or the high bits of a u32, as a u16.
  ValueId half_of(ValueId word, int half) {
    const ValueId shift =
        define({.opcode = Opcode::constant, .type = {DType::u32}, .constant = std::int64_t{16} * half});
    const ValueId shifted = define({.opcode = Opcode::shift_right, .type = {DType::u32}, .operands = {word, shift}});
    return define({.opcode = Opcode::cast, .type = {DType::u16}, .operands = {shifted}});
  }

  /// A lane that would repeat the one before it shares its scalar, so that a uniform mask is seen to be one.
  Lanes lane_by_lane(const Value& value) {
    Lanes lanes;
    for (int n = 0; n < value.type.lanes; ++n) {
      Value scalar = value;
      scalar.type.lanes = 1;
      for (ValueId& operand : scalar.operands) operand = lane(operand, n);
      if (value.opcode == Opcode::read) scalar.target = first_variable_[value.target] + n;
      const Value* previous = n > 0 ? &result_.values[lanes.back()] : nullptr;
      const bool repeats = previous && previous->operands == scalar.operands && previous->target == scalar.target;
      lanes.push_back(repeats ? lanes.back() : define(std::move(scalar)));
    }
    return lanes;
  }

  Lanes shuffled(const Value& shuffle) const {
    const int width = source_.values[shuffle.operands[0]].type.lanes;
    Lanes lanes;
    for (const int pick : shuffle.picks) lanes.push_back(lane(shuffle.operands[pick / width], pick % width));
    return lanes;
  }

  ValueId any_of(const Lanes& lanes) {
    return std::accumulate(lanes.begin() + 1, lanes.end(), lanes.front(), [this](ValueId a, ValueId b) {
      return define({.opcode = Opcode::bit_or, .type = {DType::boolean}, .operands = {a, b}});
    });
  }

  Lanes loaded(const Value& load) {
    const DType element = load.type.element;
    const int width = pack_width(load.access, load.type);
    Lanes lanes;
    for (int first = 0; first < load.type.lanes; first += width) {
      const Access access = part_of(load.access, first, width * size_of(element));
      const Lanes part = unpacked(define({.opcode = Opcode::load, .type = {element, width}, .access = access}));
      lanes.insert(lanes.end(), part.begin(), part.end());
    }
    return lanes;
  }

  /// The words that these lanes were cut from, if they are all halves of such and in order.
  Lanes words_of(const Lanes& lanes) const {
    Lanes words;
    for (int n = 0; n < std::ssize(lanes); ++n) {
      const auto half = halves_.find(lanes[n]);
      if (half != halves_.end() && n % 2 == 0) words.push_back(half->second.first);
      if (half == halves_.end() || half->second != std::pair(words.back(), n % 2)) return {};
    }
    return words;
  }

  /// Floats are narrowed after they are packed, since one instruction can narrow two.
  ValueId stored_pack(DType element, Lanes lanes) {
    if (const Lanes words = words_of(lanes); words.size() > 1) {
      const Type type{element, static_cast<int>(lanes.size())};
      return define({.opcode = Opcode::bitcast, .type = type, .operands = {pack(DType::u32, words)}});
    }
    const auto is_narrowed = [&](ValueId lane) { return result_.values[lane].opcode == Opcode::cast; };
    const bool is_uniform = std::ranges::count(lanes, lanes.front()) == std::ssize(lanes);
    if (!ir::is_half(element) || is_uniform || !std::ranges::all_of(lanes, is_narrowed)) return pack(element, lanes);
    for (ValueId& lane : lanes) lane = result_.values[lane].operands[0];
    const Type type{element, static_cast<int>(lanes.size())};
    return define({.opcode = Opcode::cast, .type = type, .operands = {pack(DType::f32, lanes)}});
  }

  ValueId pack(DType element, const Lanes& lanes) {
    std::vector<int> picks(lanes.size());
    std::iota(picks.begin(), picks.end(), 0);
    const Type type{element, static_cast<int>(lanes.size())};
    return define({.opcode = Opcode::shuffle, .type = type, .operands = lanes, .picks = std::move(picks)});
  }

  Lanes unpacked(ValueId packed) {
    const Type type = result_.values[packed].type;
    if (type.lanes == 1) return {packed};
    Lanes lanes;
    for (int n = 0; n < type.lanes; ++n) {
      lanes.push_back(define({.opcode = Opcode::shuffle, .type = {type.element}, .operands = {packed}, .picks = {n}}));
    }
    return lanes;
  }

  /// The most lanes that can move together: they must be consecutive, aligned, and under one mask.
  int pack_width(const Access& access, Type type) const {
    if (lanes_[access.offset].size() > 1) return 1;
    int width = std::clamp(std::min(access.alignment, pack_bytes_) / size_of(type.element), 1, type.lanes);
    if (access.mask == no_value) return width;
    for (int n = 1; n < type.lanes; ++n) {
      if (lane(access.mask, n) != lane(access.mask, n - 1)) width = std::gcd(width, n);
    }
    return width;
  }

  /// The access to the `bytes` that start at lane `first`.
  Access part_of(const Access& whole, int first, int bytes) {
    const bool consecutive = lanes_[whole.offset].size() == 1;
    return {.buffer = whole.buffer,
            .offset = consecutive ? advanced(lane(whole.offset, 0), first) : lane(whole.offset, first),
            .mask = whole.mask == no_value ? no_value : lane(whole.mask, first),
            .alignment = std::min(whole.alignment, bytes),
            .prefetch = whole.prefetch};
  }

  Access undivided(const Access& access) { return part_of(access, 0, access.alignment); }

  ValueId advanced(ValueId offset, std::int64_t distance) {
    if (distance == 0) return offset;
    const Type type = result_.values[offset].type;
    const ValueId step = define({.opcode = Opcode::constant, .type = type, .constant = distance});
    return define({.opcode = Opcode::add, .type = type, .operands = {offset, step}});
  }

  /// Lane `n` of a source value. A scalar stands for all lanes.
  ValueId lane(ValueId value, int n) const { return lanes_[value][lanes_[value].size() == 1 ? 0 : n]; }

  ValueId create(Value value) {
    result_.values.push_back(std::move(value));
    return static_cast<ValueId>(result_.values.size()) - 1;
  }

  ValueId define(Value value) {
    const ValueId id = create(std::move(value));
    current_.push_back({Define{id}});
    return id;
  }

  const Kernel& source_;
  int pack_bytes_;
  std::vector<Lanes> lanes_;
  std::vector<VariableId> first_variable_;
  std::map<ValueId, std::pair<ValueId, int>> halves_;  ///< The word that a scalar was cut from, and which half it is.
  Kernel result_;
  Statements current_;
};

}  // namespace

Kernel split_lanes(const Kernel& kernel, int pack_bytes) { return Splitter(kernel, pack_bytes).run(); }

}  // namespace tensorc::compiler::c
