#pragma once

#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The n of sum[k](where(k < n, x, 0)), if that is data on which k has no effect, and x gathers: the sum of a segment.
/// Its loop ends at n, and reads nothing beyond.
std::optional<ir::Scalar> segment_length(const ir::Definition& reduction);

}  // namespace tensorc::compiler
