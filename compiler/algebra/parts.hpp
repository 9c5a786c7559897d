#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler::algebra {

/// Where only a few rows or columns of a solve are read, picks them by products with parts of the identity. Those
/// then join its chain, so that the rest is never solved for.
///
///     inv(A)[:, :3]  ->  inv(A) @ eye(n, 3)
ir::Program with_read_parts_picked(const ir::Program& program);

}  // namespace tensorc::compiler::algebra
