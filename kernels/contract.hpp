#pragma once

#include <string_view>
#include <vector>

#include "tensorc/expr.hpp"

namespace tensorc::kernels {

/// Names for axes, one each. Axes with the same label run together.
using Labels = std::vector<int>;

struct Factor {
  Expr tensor;
  Labels labels;
};

/// The product of all factors, summed over every label that is not in `output`. The axes that share a label must have
/// one extent, or the extent 1, which broadcasts.
///
/// It is one reduction wherever the IR has variables enough: ordering the work is the planner's job.
Expr contract(std::string_view op, std::vector<Factor> factors, const Labels& output);

}  // namespace tensorc::kernels
