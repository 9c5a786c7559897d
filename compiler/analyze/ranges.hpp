#pragma once

#include "ir/facts.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {

/// What is known of the elements of integer tensors.
using TensorRanges = ir::NodeMap<ir::Definition, kernels::WideRange>;

/// Bounds on an integer scalar wherever `facts` hold, by interval analysis. At worst they are those of its type.
kernels::WideRange range_of(const ir::Scalar& scalar, const ir::Facts& facts, const TensorRanges& known = {});
/// The same for the elements of a map, a reduction or a running sum.
kernels::WideRange range_of(const ir::Definition& tensor, const TensorRanges& known);

/// `range`, less the values of `scalar` that `condition` rules out by comparing it with something.
kernels::WideRange narrowed(kernels::WideRange range, const ir::Scalar& scalar, const ir::Scalar& condition, bool truth,
                            const ir::Facts& facts);

}  // namespace tensorc::compiler
