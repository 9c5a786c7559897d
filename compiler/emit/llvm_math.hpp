#pragma once

// Elementary functions of f32 and f64 as vector code, since LLVM would call the C library once a lane.
// A lane's result depends on neither its neighbours nor the vector's width.

#include <string_view>
#include <vector>

#include "compiler/emit/llvm_writer.hpp"

namespace tensorc::compiler::llvm_text {

Operand exp(const Operand& x);
/// For f32 alone. It is exact at integers, and never subnormal: results below 2^-125.5 are zero.
Operand exp2_approximate(const Operand& x);
Operand expm1(const Operand& x);
Operand log(const Operand& x);
Operand log1p(const Operand& x);
Operand sin(const Operand& x);
Operand cos(const Operand& x);
Operand tanh(const Operand& x);
Operand erf(const Operand& x);
Operand atan2(const Operand& y, const Operand& x);
Operand hypot(const Operand& x, const Operand& y);
/// In f32 it gets the digits that it needs from f64. In f64 it calls the C library.
Operand pow(const Operand& x, const Operand& y);

/// Calls a function of C's math library on each lane. `name` is that of its f64 form.
Operand call_libm(std::string_view name, const std::vector<Operand>& arguments);

}  // namespace tensorc::compiler::llvm_text
