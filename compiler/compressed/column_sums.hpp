#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/compressed/matrix.hpp"

namespace tensorc::compiler {

/// Gives the term of an entry in a row, for the result at these subscripts. That of the column is not used.
using TermOfEntry =
    std::function<ir::Scalar(std::vector<ir::Index> axes, const ir::Index& row, const ir::Index& entry)>;

/// The element at its own axes of a tensor whose `axis` has a sum for each column. A CPU's thread walks the rows, and
/// adds each term where it belongs. Several share out the rows, each with a copy of the result, if that is small
/// enough. The terms are real, and floats are added in f64.
ir::Scalar sum_of_columns(const std::string& name, const Sizes& shape, int axis, const Compressed& matrix,
                          const TermOfEntry& term_of);

}  // namespace tensorc::compiler
