#pragma once

// The meaning of the routines, on one item at a time, in double precision.

#include <span>
#include <vector>

#include "ir/number.hpp"
#include "ir/tensor/routine.hpp"

namespace tensorc::ir {

/// The elements of a matrix or a vector, row by row.
using Numbers = std::vector<Number>;

/// All results of a call whose operands have `dtype`. Each eigenvector and singular vector has some sign or phase.
std::vector<Numbers> results_of(const Call& call, std::span<const Numbers> operands, DType dtype);

}  // namespace tensorc::ir
