#pragma once

// What the dialects that follow C's rules for numbers have in common.

#include <optional>
#include <string>
#include <string_view>

#include "compiler/emit/c_printer.hpp"

namespace tensorc::compiler::c {

/// Whether C computes with this type as an int.
bool is_promoted(DType type);

/// Whether C's own operator could overflow a signed type, which it leaves undefined.
bool needs_wrapping(const Operation& operation);

/// For 32 bits, or for 64 with the suffix `wide`.
Code integer_literal(const ir::Number& value, DType type, std::string_view wide);

/// In decimal. Only an f32 or f64 that is zero or normal has one.
std::optional<Code> float_literal(double value, DType type);

/// The float `x` as an integer of type `to`, which the language calls `spelling`: the nearest in range, or 0 for NaN.
std::string saturated_x(DType from, DType to, std::string_view spelling);

}  // namespace tensorc::compiler::c
