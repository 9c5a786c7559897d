#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// A gather's subscripts, each as an index plus any number of computed terms.
struct SplitSubscripts {
  std::vector<ir::Index> affine;
  std::vector<std::pair<int, ir::Scalar>> computed;  ///< With their axes.
};

SplitSubscripts split_subscripts(const ir::Scalar& gather);

/// The variables in one subscript of a load or gather. Bit n stands for variable n.
std::uint64_t variables_along(const ir::Scalar& read, int axis);

/// The load or gather in `value` that reaches the most elements over a box of these extents.
std::optional<ir::Scalar> widest_read(const ir::Scalar& value, const Sizes& extents);

/// A zone that holds all that a load or gather reads at the points `zone`.
ir::Zone reach_of(const ir::Scalar& read, const ir::Zone& zone);

/// A load or gather as a gather that needs no guard: each subscript that may leave its axis is clamped.
ir::Scalar kept_inside(const ir::Scalar& read);

/// Whether a load or gather has that form, or needs no clamping.
bool is_kept_inside(const ir::Scalar& read);

/// A definition's body with variable n replaced by `values[n]`, which must lie in its domain. Conditions on computed
/// values guard nothing, so all its reads become gathers that stay inside their tensors.
ir::Scalar at_subscripts(const ir::Scalar& body, std::span<const ir::Scalar> values);

/// What a gather gives, without its tensor, if that only moves, masks or scales an input.
///
///     T[i, j] = where(j <= i, A[i, j], 0);  T[p[i], j]  ->  where(j <= p[i], A[p[i], j], 0)
std::optional<ir::Scalar> through_view(const ir::Scalar& gather);

}  // namespace tensorc::compiler
