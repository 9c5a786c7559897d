#pragma once

#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The operands of a call, as simplified maps of their own shapes.
std::vector<ir::Definition> arguments_of(const ir::Definition& call);

/// The result that is made in the memory of the last operand. All results of a call have the same one.
ir::Definition in_place_result(const ir::Definition& call);

/// Whether a definition calls a routine for bands.
bool is_band(const ir::Definition& tensor);

/// For all of its results and items.
double flops_of_call(const ir::Definition& call);

}  // namespace tensorc::compiler
