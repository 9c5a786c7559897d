#pragma once

// What an Expr holds, and the ways between it and the tensor IR.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "ir/tensor/program.hpp"
#include "tensorc/expr.hpp"

namespace tensorc::kernels {

/// One number: a literal, or in index notation a function of the indices.
struct Element {
  ir::Scalar scalar;
  /// Whether it is made of literals and indices alone, and so takes the type of what it meets. Until then it has the
  /// widest type of its kind.
  bool weak = false;
};

Expr to_expr(ir::Definition definition);
Expr to_expr(Element element);

/// Null if `expr` is a whole tensor.
const Element* as_element(const Expr& expr);
bool is_weak(const Expr& expr);
/// The same values, which take the type of what they meet, as those of a weakly typed array of JAX do.
Expr weakened(const Expr& expr);
/// The value, if `expr` is a weak constant.
std::optional<ir::Number> as_literal(const Expr& expr);

/// The value, if `expr` is a symbolic size.
std::optional<Size> as_size(const Expr& expr);

/// An element, which must use no index, becomes a tensor of rank 0. Throws if `expr` comes from the inputs of a trace
/// that is not the current one.
ir::Definition to_definition(const Expr& expr);

bool is_in_blocks(const Expr& expr);

/// One element of `expr`.
Element element_at(const Expr& expr, std::vector<ir::Index> subscripts);

/// The type and shape, for messages: "f32[2,3]".
std::string describe(const Expr& expr);

/// The number of the trace that this thread is in, or 0. The IR cannot tell the inputs of two traces apart.
std::uint64_t& current_trace();

}  // namespace tensorc::kernels

struct tensorc::Expr::Node {
  std::variant<ir::Definition, kernels::Element> content;
  bool in_blocks = false;  ///< Whether, as a result, it is to be block-sparse.
  bool weak = false;       ///< As `Element::weak`, for a whole tensor.
  std::uint64_t trace = kernels::current_trace();
  Shape example{};  ///< Its shape in the call that is being planned.
};
