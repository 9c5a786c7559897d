#include <array>
#include <utility>

#include "ir/layout.hpp"
#include "kernels/node.hpp"

namespace tensorc {

Expr::Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Expr Expr::literal(const ir::Number& value) {
  constexpr std::array widest{DType::boolean, DType::i64, DType::u64, DType::f64, DType::c128};
  const auto* natural = std::get_if<std::uint64_t>(&value);
  const DType dtype = natural && std::in_range<std::int64_t>(*natural) ? DType::i64 : widest[value.index()];
  return kernels::to_expr({.scalar = ir::constant(value, dtype), .weak = true});
}

DType Expr::dtype() const {
  const auto* element = kernels::as_element(*this);
  return element ? element->scalar.dtype() : std::get<ir::Definition>(node_->content).dtype();
}

const Shape& Expr::shape() const {
  static const Shape no_axes;
  return kernels::as_element(*this) ? no_axes : std::get<ir::Definition>(node_->content).shape();
}

namespace kernels {

Expr to_expr(ir::Definition definition) { return Expr(Expr::Node{std::move(definition)}); }
Expr to_expr(Element element) { return Expr(Expr::Node{std::move(element)}); }

bool is_in_blocks(const Expr& expr) { return expr.node().in_blocks; }

const Element* as_element(const Expr& expr) { return std::get_if<Element>(&expr.node().content); }

bool is_weak(const Expr& expr) {
  const auto* element = as_element(expr);
  return element && element->weak;
}

std::optional<ir::Number> as_literal(const Expr& expr) {
  const auto* element = as_element(expr);
  if (!element || !element->weak || element->scalar.op() != ir::Op::constant) return std::nullopt;
  return element->scalar.value();
}

ir::Definition to_definition(const Expr& expr) {
  if (const auto* element = as_element(expr)) return ir::Definition::map("scalar", {}, element->scalar);
  return std::get<ir::Definition>(expr.node().content);
}

Element element_at(const Expr& expr, std::vector<ir::Index> subscripts) {
  if (const auto* element = as_element(expr)) return *element;
  return {ir::load(to_definition(expr), std::move(subscripts))};
}

std::string describe(const Expr& expr) { return ir::to_string(expr.dtype(), expr.shape()); }

}  // namespace kernels
}  // namespace tensorc
