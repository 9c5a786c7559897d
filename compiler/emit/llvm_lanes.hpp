#pragma once

// Moving lanes: within registers, to and from memory, and through scalar code.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/emit/llvm_writer.hpp"

namespace tensorc::compiler::llvm_text {

/// Lane n is lane `picks[n]` of the operands laid end to end.
Operand shuffle(std::span<const Operand> operands, std::span<const int> picks);

/// Applies scalar code to each lane of operands of one type. It is a loop, so it compiles quickly at any width.
Operand map_lanes(const std::vector<Operand>& operands,
                  const std::function<Operand(const std::vector<Operand>&)>& scalar_code);

/// An `ir::loop::Access` whose values have been emitted.
struct Place {
  std::string base;
  Operand offset;
  std::optional<Operand> mask;
  int alignment = 1;
};

Operand load(const Place& place, Type type);
void store(const Place& place, const Operand& value);

/// Whether `value` can go to `place` past the caches.
bool can_stream(const Place& place, const Operand& value);
/// Such a store. Other threads may not see it until `fence_streams`.
void stream(const Place& place, const Operand& value);
void fence_streams(Writer& writer);

}  // namespace tensorc::compiler::llvm_text
