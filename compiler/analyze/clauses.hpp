#pragma once

#include <functional>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The variable of a subscript that is one variable plus a constant, and otherwise -1.
int shifted_variable(const ir::Index& subscript);

/// Whether this is a load whose subscripts are all constants or shifted variables, which takes boxes to boxes.
bool keeps_boxes(const ir::Scalar& read);

/// One way for an expression not to be zero: all these loads find a block, and all these linear indices are `>= 0`.
struct Clause {
  std::vector<ir::Scalar> loads{};
  std::vector<ir::Index> constraints{};

  bool always_holds() const { return loads.empty() && constraints.empty(); }
};

/// Clauses outside all of which `value` is zero. `is_sparse` tells the loads that may find no block.
///
///     where(j <= i, A[i, j] * x[j], 0) + sin(B[j, i])  ->  A[i, j] and i - j >= 0;  B[j, i]
///
/// Unless `strict`, an absent block times or over anything counts as zero. A mask on a dense tensor does not.
std::vector<Clause> clauses_of(const ir::Scalar& value, const std::function<bool(const ir::Scalar&)>& is_sparse,
                               bool strict);

/// Whether a value with these clauses is block-sparse, as `S + eye(n)` is, and neither `S + 1` nor `eye(n)`.
bool has_blocks(const std::vector<Clause>& clauses);

/// Whether a definition is a map or a plain reduction, whose domain can be taken a box at a time.
bool can_go_by_boxes(const ir::Definition& definition);

/// Whether `reader`, which has these clauses, needs what a load reads only in some blocks, and would gain if only those
/// were computed. It does if it reads each element once, or only beside a block-sparse tensor over the same variables.
bool reads_sparingly(const ir::Definition& reader, const std::vector<Clause>& clauses, const ir::Scalar& read);

}  // namespace tensorc::compiler
