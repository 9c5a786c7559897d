#pragma once

// A row sum is a scatter with a span, whose variables are its axes and then the entry:
//
//     Y[i, k] += values[e] * X[indices[e], k]    for e from indptr[i] to indptr[i + 1] - 1

#include <string>

#include "compiler/target.hpp"
#include "ir/tensor/scatter.hpp"

namespace tensorc::compiler {

/// The element of such a tensor at its own axes. The span depends on one of them, and its begin never falls.
///
/// On a GPU no team may take a long row alone. The entries are cut into chunks, each of which first sums its part of
/// the long row that it starts in. A row then takes its entries up to the first chunk, and the sums of its chunks.
ir::Scalar sum_of_rows(const std::string& name, const Sizes& shape, const Size& count, const ir::Scalar& term,
                       const ir::Scatter::Span& span, const Target& target);

bool is_row_sum(const ir::Definition& tensor);
/// The variable that a span depends on.
int row_axis_of(const ir::Definition& scatter);
/// The terms of a scatter whose spans share out its entries.
double terms_in_spans(const ir::Definition& scatter);
/// Those of one term and its addition, without the arithmetic on subscripts.
double flops_of_term(const ir::Definition& scatter);

/// The tensor that `holds_rows`, as a running count of the rows that have begun, in which a long row takes no longer
/// than short ones.
ir::Definition rows_by_counting(const ir::Definition& rows);

}  // namespace tensorc::compiler
