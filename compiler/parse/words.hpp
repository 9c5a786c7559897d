#pragma once

// The names that have a meaning of their own.

#include <optional>
#include <string_view>

#include "compiler/parse/syntax.hpp"
#include "ir/tensor/op.hpp"
#include "kernels/value.hpp"

namespace tensorc::compiler {

/// The value of `True`, `None`, `inf`, `f32` and the like.
std::optional<kernels::Value> constant_named(std::string_view name);

/// How `sum[k](...)` and its kin combine their terms.
std::optional<ir::Op> reducer_named(std::string_view name);

/// What `A.shape` and its kin give.
std::optional<syntax::Property::Kind> property_named(std::string_view name);

/// Whether the name is kept from variables and indices.
bool is_reserved(std::string_view name);

}  // namespace tensorc::compiler
