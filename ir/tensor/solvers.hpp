#pragma once

// The meaning of the solvers, on one row-major matrix at a time, in double precision.

#include <cstdint>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

using Numbers = std::vector<Number>;

/// The Cholesky factor of an n x n matrix.
Numbers factor_of(const Numbers& matrix, std::int64_t n, DType dtype);

/// The solution of [T | B], which has n rows.
Numbers solution_of(const Numbers& system, std::int64_t n, Triangle triangle, DType dtype);

/// One matrix of a solver, from that of its body.
Numbers result_of_solver(const Definition& solver, const Numbers& body);

}  // namespace tensorc::ir
