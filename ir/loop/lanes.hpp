#pragma once

// The loop IR's arithmetic on the host, for the simulator.

#include <cstdint>
#include <cstring>

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// One lane of a value: the element as it would lie in memory, in the first bytes.
using Lane = std::uint64_t;

template <typename Element>
Element from_lane(Lane lane) {
  Element element;
  std::memcpy(&element, &lane, sizeof element);
  return element;
}

template <typename Element>
Lane to_lane(Element element) {
  Lane lane = 0;
  std::memcpy(&lane, &element, sizeof element);
  return lane;
}

/// One lane of a unary, binary or ternary opcode, which ignores the operands that it lacks.
/// Throws an internal error on a division or shift that the IR leaves undefined.
using LaneFunction = Lane (*)(Opcode opcode, Lane a, Lane b, Lane c);

/// The arithmetic on operands of this type, rounded as that type is.
LaneFunction arithmetic_of(DType operand);

/// One lane of `Opcode::dot_bf16`, as x86 computes it: all that is subnormal counts as zero.
Lane dot_of_pairs(Lane a, Lane b, Lane sum);

}  // namespace tensorc::ir::loop
