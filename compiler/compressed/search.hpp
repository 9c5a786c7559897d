#pragma once

#include <functional>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The last of `count` places at which `holds` does, if it does at all those before, by a binary search. Otherwise it
/// is some place. Places are i64.
ir::Scalar last_place_where(const Size& count, const std::function<ir::Scalar(const ir::Scalar& place)>& holds);

}  // namespace tensorc::compiler
