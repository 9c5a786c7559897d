#include "ir/loop/kernel.hpp"

#include <array>
#include <cstddef>

namespace tensorc::ir::loop {

std::string_view name_of(Opcode opcode) {
  static constexpr auto names = std::to_array<std::string_view>({"constant",
                                                                 "size",
                                                                 "block",
                                                                 "thread",
                                                                 "counter",
                                                                 "read",
                                                                 "load",
                                                                 "load_matrices",
                                                                 "load_matrices_transposed",
                                                                 "shuffle",
                                                                 "any",
                                                                 "exchange",
                                                                 "matrix_f16",
                                                                 "matrix_bf16",
                                                                 "matrix_f64",
                                                                 "dot_bf16",
                                                                 "cast",
                                                                 "bitcast",
                                                                 "select",
                                                                 "neg",
                                                                 "bit_not",
                                                                 "abs",
                                                                 "floor",
                                                                 "ceil",
                                                                 "sqrt",
                                                                 "exp",
                                                                 "exp2_approximate",
                                                                 "reciprocal_approximate",
                                                                 "expm1",
                                                                 "log",
                                                                 "log1p",
                                                                 "sin",
                                                                 "cos",
                                                                 "tanh",
                                                                 "tanh_approximate",
                                                                 "erf",
                                                                 "add",
                                                                 "sub",
                                                                 "mul",
                                                                 "div",
                                                                 "rem",
                                                                 "min",
                                                                 "max",
                                                                 "bit_and",
                                                                 "bit_or",
                                                                 "bit_xor",
                                                                 "shift_left",
                                                                 "shift_right",
                                                                 "mul_high",
                                                                 "copysign",
                                                                 "pow",
                                                                 "atan2",
                                                                 "hypot",
                                                                 "div_approximate",
                                                                 "equal",
                                                                 "not_equal",
                                                                 "less",
                                                                 "less_equal",
                                                                 "mul_add"});
  static_assert(names.size() == static_cast<std::size_t>(Opcode::mul_add) + 1);
  return names[static_cast<std::size_t>(opcode)];
}

}  // namespace tensorc::ir::loop
