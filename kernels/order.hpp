#pragma once

// A sort is defined by counting, which takes quadratic time. The compiler knows this definition, and has quicker ways.

#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::kernels {

/// For integer keys: the places along their last axis in the order of rising keys. Equal keys keep their order.
ir::Definition sorting_places(const ir::Definition& keys);

/// The keys, if `definition` is their `sorting_places`.
std::optional<ir::Definition> sorted_by(const ir::Definition& definition);

}  // namespace tensorc::kernels
