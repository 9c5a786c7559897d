#pragma once

#include "tensorc/expr.hpp"

namespace tensorc {

/// The matrix whose row i has `values[e]` in column `indices[e]`, for e from `indptr[i]` to `indptr[i + 1] - 1`.
/// Entries at one place add up. Products and sums go over the entries alone. Without `check`, bad indices raise no
/// error, so a GPU is never waited for: a column that is out of range then gives NaN, and nothing outside the tensors
/// is touched.
TENSORC_API Expr csr(const Expr& values, const Expr& indices, const Expr& indptr, Size columns, bool check = true);

}  // namespace tensorc
