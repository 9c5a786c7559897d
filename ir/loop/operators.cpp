// The free functions of builder.hpp: each makes one value, or folds it away.

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "ir/loop/builder.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::loop {
namespace {

bool is_constant(Ref a) { return a.builder->value(a).opcode == Opcode::constant; }
Number constant_of(Ref a) { return a.builder->value(a).constant; }

/// Floats are left alone, for the sake of NaN and signed zeros.
bool is_exactly(Ref a, double number) {
  return is_constant(a) && !is_float(a.element()) && as_complex(constant_of(a)) == number;
}

/// Whether `a op b` is `a`.
bool is_neutral(Opcode opcode, Ref b) {
  switch (opcode) {
    case Opcode::add:
    case Opcode::sub:
    case Opcode::bit_or:
    case Opcode::shift_right: return is_exactly(b, 0);
    case Opcode::mul:
    case Opcode::div: return is_exactly(b, 1);
    case Opcode::bit_and: return b.element() == DType::boolean && is_exactly(b, 1);
    default: return false;
  }
}

Ref lanewise(Opcode opcode, DType element, std::initializer_list<Ref> operands) {
  Value value{opcode, {element, 1}};
  for (const Ref operand : operands) value.type.lanes = std::max(value.type.lanes, operand.lanes());
  for (const Ref operand : operands) value.operands.push_back(broadcast(operand, value.type.lanes).id);
  return operands.begin()->builder->pure(std::move(value));
}

}  // namespace

Ref apply(Opcode opcode, Ref a) { return lanewise(opcode, a.element(), {a}); }

Ref apply(Opcode opcode, Ref a, Ref b) {
  if (is_neutral(opcode, b)) return broadcast(a, std::max(a.lanes(), b.lanes()));
  const bool commutes = opcode != Opcode::sub && opcode != Opcode::div && opcode != Opcode::shift_right;
  if (commutes && is_neutral(opcode, a)) return broadcast(b, std::max(a.lanes(), b.lanes()));
  return lanewise(opcode, is_comparison(opcode) ? DType::boolean : a.element(), {a, b});
}

Ref mul_add(Ref a, Ref b, Ref c) { return lanewise(Opcode::mul_add, a.element(), {a, b, c}); }

Ref dot_bf16(Ref a, Ref b, Ref sum) { return lanewise(Opcode::dot_bf16, DType::f32, {a, b, sum}); }

Ref select(Ref condition, Ref chosen, Ref otherwise) {
  if (!condition || chosen.id == otherwise.id) return chosen;
  if (is_constant(condition)) return is_exactly(condition, 1) ? chosen : otherwise;
  return lanewise(Opcode::select, chosen.element(), {condition, chosen, otherwise});
}

Ref cast(Ref a, DType element) {
  if (a.element() == element) return a;
  if (is_constant(a)) return a.builder->constant(constant_of(a), element, a.lanes());
  return lanewise(Opcode::cast, element, {a});
}

Ref bitcast(Ref a, DType element) {
  if (a.element() == element) return a;
  return a.builder->pure({Opcode::bitcast, {element, a.lanes() * size_of(a.element()) / size_of(element)}, {a.id}});
}

Ref any(Ref mask) {
  return !mask || mask.lanes() == 1 ? mask : mask.builder->pure({Opcode::any, {DType::boolean, 1}, {mask.id}});
}

Ref both(Ref a, Ref b) {
  if (!a || !b || a.id == b.id) return a ? a : b;
  return a & b;
}

Ref shuffle(std::span<const Ref> operands, std::vector<int> picks) {
  const Ref first = operands.front();
  const int lanes = static_cast<int>(picks.size());
  if (operands.size() == 1 && is_constant(first))
    return first.builder->constant(constant_of(first), first.element(), lanes);
  if (lanes == first.lanes() && picks[0] % lanes == 0) {
    std::vector<int> in_order(lanes);
    std::iota(in_order.begin(), in_order.end(), picks[0]);
    if (picks == in_order) return operands[picks[0] / lanes];
  }
  Value value{.opcode = Opcode::shuffle, .type = {first.element(), lanes}, .picks = std::move(picks)};
  for (const Ref operand : operands) value.operands.push_back(operand.id);
  return first.builder->pure(std::move(value));
}

Ref shuffle(std::span<const Ref> operands, int lanes, const std::function<int(int)>& pick) {
  std::vector<int> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = pick(lane);
  return shuffle(operands, std::move(picks));
}

Ref broadcast(Ref a, int lanes) { return a.lanes() == lanes ? a : shuffle(std::array{a}, std::vector<int>(lanes)); }

Ref slice(Ref a, int first, int lanes) {
  return shuffle(std::array{a}, lanes, [&](int lane) { return first + lane; });
}

Ref concat(std::span<const Ref> parts) {
  if (parts.size() > 2 && parts.front().lanes() > 1) {
    const std::size_t half = parts.size() / 2;
    return concat(std::array{concat(parts.first(half)), concat(parts.last(half))});
  }
  return shuffle(parts, parts.front().lanes() * static_cast<int>(parts.size()), [](int lane) { return lane; });
}

}  // namespace tensorc::ir::loop
