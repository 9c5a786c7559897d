#pragma once

#include <string>
#include <variant>
#include <vector>

#include "tensorc/expr.hpp"

namespace tensorc::kernels {

struct None {};
struct Value;
using Tuple = std::vector<Value>;

/// An argument of an op that is called by name. Integers and bools are literal `Expr`s.
struct Value {
  std::variant<None, Expr, std::string, DType, Tuple> content;

  template <typename Alternative>
  const Alternative* get_if() const {
    return std::get_if<Alternative>(&content);
  }
};

/// As a program would spell it; a tensor as its type and shape.
std::string to_string(const Value& value);

}  // namespace tensorc::kernels
