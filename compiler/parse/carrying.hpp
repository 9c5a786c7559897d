#pragma once

// The language's `fold` and `scan`, which are how a definition that carries a tuple is written.

#include <cstddef>
#include <vector>

#include "ir/tensor/combiner.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler {

struct CarryingCall {
  /// What stands for each of the combiner's parameters. Throws if the call is malformed.
  std::vector<Expr> arguments() const;
  /// The tensor, given what the combiner makes of its `arguments`.
  Expr result(const std::vector<Expr>& combined) const;

  bool scans;
  std::size_t parameters;
  std::vector<Expr> terms;
  std::vector<Expr> identity;
  Axes axis;
  int component;
  bool commutes;

 private:
  const char* name() const { return scans ? "scan" : "fold"; }
  ir::Combiner combiner_without_function() const;
};

}  // namespace tensorc::compiler
