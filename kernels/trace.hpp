#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/tensor/program.hpp"
#include "tensorc/expr.hpp"

namespace tensorc::kernels {

/// A program before its inputs' types and shapes are known: it builds the results from the inputs.
using Body = std::function<std::vector<Expr>(const std::vector<Expr>&)>;

struct Trace {
  ir::Program program;
  std::vector<bool> in_blocks;  ///< For each result, whether it is written `to_blocks(X)`.
  /// Conditions on the inputs that promote like literals. Where all hold, those also compute like literals.
  std::vector<ir::Scalar> assumptions;
  std::vector<int> donated;  ///< The positions of the inputs that a call may write over.
};

/// Makes a check part of the program that this thread is tracing.
void add_check(ir::Check check);
/// The same for an assumption.
void assume(const ir::Scalar& condition);
/// The same for the leave to write over an input.
void donate(const Expr& input);
/// The checks that `action` adds, which the program does not get.
std::vector<ir::Check> checks_made_by(const std::function<void()>& action);

/// Runs `body` on inputs with these names, types and shapes. Strides and alignment have no part in it.
Trace trace(const Body& body, std::span<const std::string> names, std::span<const TensorLayout> inputs);
inline Trace trace(const Body& body, std::span<const std::string> names, std::span<const Descriptor> inputs) {
  return trace(body, names, layouts_of(inputs));
}

}  // namespace tensorc::kernels
