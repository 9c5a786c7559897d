#pragma once

#include <string_view>
#include <vector>

#include "kernels/node.hpp"

namespace tensorc::kernels {

/// The results of a routine, on matrices of a type that it takes, whose batch axes broadcast. Of the first operand, a
/// routine gets only the triangle that it reads.
std::vector<Expr> call_routine(std::string_view name, const ir::Call& call, const std::vector<Expr>& operands);

/// Each number of a batch as a matrix of one element, which broadcasts against that item's matrices.
Expr as_matrices(const Expr& numbers);
/// Each vector of a batch as a matrix of one row, or of one column.
Expr as_rows(const Expr& vectors);
Expr as_columns(const Expr& vectors);

/// `value`, with NaN for each item whose matrix in `unread` has inf or NaN. An item of `value` has `rank` axes.
Expr nan_unless_finite(const Expr& value, int rank, const Expr& unread);

/// The identity with the order and the type of the matrices `a`.
Expr eye_like(const Expr& a);

}  // namespace tensorc::kernels
