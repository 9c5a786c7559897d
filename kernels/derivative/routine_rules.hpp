#pragma once

#include <vector>

#include "kernels/node.hpp"

namespace tensorc::kernels::derivative {

/// The adjoint of each operand of a call, from the cotangent of the one result that `call` is.
std::vector<Expr> operand_adjoints(const ir::Definition& call, const Expr& cotangent);

}  // namespace tensorc::kernels::derivative
