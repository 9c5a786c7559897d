#pragma once

// What reading and assigning by NumPy's subscripts share.

#include <cstdint>
#include <variant>
#include <vector>

#include "tensorc/expr.hpp"

namespace tensorc::kernels {

/// The positions `start`, `start + step`, ... along one axis.
struct Run {
  Size start;
  std::int64_t step;
  Size count;
};

Run run_of(const Slice& slice, Size extent);

using Subscripts = std::vector<AdvancedSubscript>;

template <typename Kind>
bool is_a(const AdvancedSubscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

/// `subscripts` with whole slices for the ellipsis, or for the axes that are left.
Subscripts spelled_out(Subscripts subscripts, const Expr& a);

/// NumPy's rule: the axes of the tensors stand in their place if they and the integers are all neighbours, and
/// otherwise come first.
bool picks_together(const Subscripts& subscripts);

/// Throws if one is a mask.
std::vector<Expr> tensors_among(const Subscripts& subscripts);

}  // namespace tensorc::kernels
