#include <array>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/node.hpp"

namespace tensorc {

Expr::Expr(Node node) {
  if (const auto* tensor = std::get_if<ir::Definition>(&node.content)) node.example = ir::example_of(tensor->shape());
  node_ = std::make_shared<const Node>(std::move(node));
}

Expr Expr::of_size(const Size& size) { return kernels::to_expr({.scalar = ir::size_value(size), .weak = true}); }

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

constinit const Sizes no_axes;

const Shape& Expr::shape() const {
  for (const Size& extent : extents()) static_cast<void>(static_cast<std::int64_t>(extent));
  return node_->example;
}

const Sizes& Expr::extents() const {
  return kernels::as_element(*this) ? no_axes : std::get<ir::Definition>(node_->content).shape();
}

namespace kernels {

Expr to_expr(ir::Definition definition) { return Expr(Expr::Node{std::move(definition)}); }
Expr to_expr(Element element) { return Expr(Expr::Node{std::move(element)}); }

bool is_in_blocks(const Expr& expr) { return expr.node().in_blocks; }

const Element* as_element(const Expr& expr) { return std::get_if<Element>(&expr.node().content); }

bool is_weak(const Expr& expr) {
  const auto* element = as_element(expr);
  return element ? element->weak : expr.node().weak;
}

Expr weakened(const Expr& expr) {
  if (expr.rank() == 0) return to_expr({.scalar = element_at(expr, {}).scalar, .weak = true});
  return Expr(Expr::Node{.content = to_definition(expr), .weak = true});
}

std::optional<ir::Number> as_literal(const Expr& expr) {
  const auto* element = as_element(expr);
  if (!element || !element->weak || element->scalar.op() != ir::Op::constant) return std::nullopt;
  return element->scalar.value();
}

std::optional<Size> as_size(const Expr& expr) {
  const auto* element = as_element(expr);
  if (!element || element->scalar.op() != ir::Op::index || !element->scalar.index().is_constant()) return std::nullopt;
  return element->scalar.index().constant();
}

ir::Definition to_definition(const Expr& expr) {
  if (const auto* element = as_element(expr)) return ir::Definition::map("scalar", {}, element->scalar);
  const auto& tensor = std::get<ir::Definition>(expr.node().content);
  if (expr.node().trace == current_trace()) return tensor;
  for (const ir::Definition& source : ir::definitions_of({&tensor, 1})) {
    if (source.kind() != ir::Definition::Kind::input) continue;
    fail("this uses '{}', which is an input of another trace; pass it as an argument instead", source.name());
  }
  return tensor;
}

Element element_at(const Expr& expr, std::vector<ir::Index> subscripts) {
  if (const auto* element = as_element(expr)) return *element;
  return {ir::load(to_definition(expr), std::move(subscripts))};
}

std::string describe(const Expr& expr) { return ir::to_string(expr.dtype(), expr.extents()); }

std::uint64_t& current_trace() {
  thread_local std::uint64_t number = 0;
  return number;
}

}  // namespace kernels
}  // namespace tensorc
