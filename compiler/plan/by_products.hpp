#pragma once

// A kernel that normalises rows has their statistics at hand. If those have to be stored too, as for a backward pass,
// it writes them as by-products, and no other kernel goes over the rows.

#include <optional>

#include "compiler/plan/nesting.hpp"
#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// The reduction that a tensor is, or of which it is a map element by element.
std::optional<ir::Definition> statistic_in(const ir::Definition& tensor);

/// The load that gives each row of a kernel its own element of a tensor, if all the uses are that.
std::optional<ir::Scalar> load_for_each_row(const ir::Definition& tensor, const Host& host, std::span<const Use> uses);

/// A value of a job, with the bodies of its by-products in place of their loads, but for reductions.
ir::Scalar without_nested_maps(const ir::Scalar& value, const KernelJob& job);

}  // namespace tensorc::compiler
