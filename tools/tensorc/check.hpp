#pragma once

#include <string>

#include "tensorc/options.hpp"
#include "tensorc/tensor.hpp"

namespace tensorc::cli {

struct Verdict {
  bool agrees;
  std::string summary;  ///< One line, which names the worst element.
};

/// Compares a result with the reference interpreter's. Both are row-major, on the host.
///
/// Integers, inf and NaN must match exactly. Any other error is taken relative to the element's size plus the typical
/// element's, since a sum that cancels is no more accurate than its neighbours. The tolerance is that of the least
/// precise type among the result and the inputs.
Verdict check(const Tensor& result, const Tensor& reference, Tensors inputs, const Options& options);

}  // namespace tensorc::cli
