#include "kernels/value.hpp"

#include <fmt/format.h>

#include "kernels/node.hpp"

namespace tensorc::kernels {

std::string to_string(const Value& value) {
  if (const auto* expr = value.get_if<Expr>()) {
    const std::optional<ir::Number> literal = as_literal(*expr);
    return literal ? ir::to_string(*literal, expr->dtype()) : describe(*expr);
  }
  if (const auto* tuple = value.get_if<Tuple>()) {
    std::vector<std::string> items;
    for (const Value& item : *tuple) items.push_back(to_string(item));
    return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
  }
  if (const auto* text = value.get_if<std::string>()) return fmt::format("\"{}\"", *text);
  if (const auto* dtype = value.get_if<DType>()) return std::string(name_of(*dtype));
  return "None";
}

}  // namespace tensorc::kernels
