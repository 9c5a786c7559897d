#pragma once

// A rewrite makes intermediates that nobody wrote, and the program's own type may not be fit for them.

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

enum class Precision : std::uint8_t {
  written,  ///< That of the definition's type.
  ranged,   ///< At least f32, so that a 16-bit type's values can be regrouped without overflow or underflow.
  doubled,  ///< At least twice the digits, so that large terms can cancel: f64, or for f64 a sum of two.
};

/// For the definitions that need more than `written`.
using Precisions = ir::NodeMap<ir::Definition, Precision>;

/// Computes the sums and products in these definitions more precisely. What passes from one of them to another is not
/// rounded, and all others see the types that they did.
ir::Program widen(const ir::Program& program, const Precisions& precisions, const Target& target);

/// The definitions that would take the place of this one alone, so that they can be costed. Nothing if the target
/// cannot compute it so precisely.
std::optional<std::vector<ir::Definition>> widened(const ir::Definition& definition, Precision precision,
                                                   const Target& target);

}  // namespace tensorc::compiler
