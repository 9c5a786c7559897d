#pragma once

// A sort is defined by counting, which takes quadratic time. The compiler knows this definition, and has quicker ways.

#include <cstdint>
#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::kernels {

/// For integer keys: the places along their last axis in the order of rising keys. Equal keys keep their order.
ir::Definition sorting_places(const ir::Definition& keys);

/// The keys, if `definition` is their `sorting_places`.
std::optional<ir::Definition> sorted_by(const ir::Definition& definition);

struct SortedRows {
  ir::Definition rows;
  bool descending = false;
};

/// What `definition` puts in order along the last axis, if it is the gather that `sort` makes.
std::optional<SortedRows> rows_sorted_by(const ir::Definition& definition);

/// What equals `sorting_places` from `first` to `last` along the last axis, and takes one pass over each row. Nothing
/// unless those are a few places near one of its ends.
std::optional<ir::Definition> few_sorting_places(const ir::Definition& keys, std::int64_t first, std::int64_t last);

}  // namespace tensorc::kernels
