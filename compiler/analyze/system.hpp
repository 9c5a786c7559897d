#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The two sides of a solve's [T | B], as simplified maps.
struct System {
  ir::Definition matrix;      ///< [batch..., n, n], and zero outside what is read.
  ir::Definition right_side;  ///< [batch..., n, m]
};

System system_of(const ir::Definition& solve);

/// The arithmetic of a factorization or solve itself, without that of its body.
double flops_of_solver(const ir::Definition& solver);

}  // namespace tensorc::compiler
