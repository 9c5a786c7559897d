#pragma once

// The one table of ops, which the parser, the bindings and `list_ops` all read.

#include <span>
#include <string_view>

#include "ir/tensor/program.hpp"
#include "kernels/signature.hpp"

namespace tensorc::kernels {

/// The ops that have names, family by family.
std::span<const Operation> named_ops();

/// The operators and attributes, such as "//" and ".mT".
std::span<const Operation> operators();

/// Null if there is none.
const Operation* find_op(std::string_view name);

/// The op behind an operator or attribute, such as "//" or ".mT", with this many operands. Null if there is none.
const Operation* find_operator(std::string_view symbol, std::size_t operands);

/// A definition has the name of the op that made it, until it is assigned to a variable.
bool is_named_by_user(const ir::Definition& tensor);

/// Whether the op also applies to the single elements of index notation.
bool is_elementwise(const Operation& op);

/// Whether the op takes a derivative by the argument in this slot.
bool is_differentiated_by(const Operation& op, std::size_t slot);

}  // namespace tensorc::kernels
