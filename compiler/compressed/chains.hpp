#pragma once

#include "compiler/cost/cost.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Orders the products that compressed matrices have a part in, each of which costs what its entries do.
///
///     (A.mT @ A) @ x  ->  A.mT @ (A @ x)
ir::Program order_compressed_chains(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
