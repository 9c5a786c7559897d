#include "ir/tensor/combiner.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {

Combiner Combiner::of(std::vector<Scalar> identity, bool commutes, const Function& function) {
  Combiner combiner{std::move(identity), {}, commutes};
  std::vector<Scalar> parameters;
  for (int n = 0; n < 2 * combiner.size(); ++n) parameters.push_back(combiner.parameter(n));
  combiner.combined =
      function(std::span(parameters).first(combiner.size()), std::span(parameters).last(combiner.size()));
  return combiner;
}

// A parameter is an input of rank 0. No program can have its position, which is negative.
Scalar Combiner::parameter(int n) const {
  const std::string name = fmt::format("{}{}", n < size() ? "left" : "right", n % size());
  return load(Definition::input(name, -1 - n, identity[n % size()].dtype(), {}), {});
}

std::optional<int> parameter_number(const Scalar& node) {
  if (node.op() != Op::load || node.tensor().kind() != Definition::Kind::input || node.tensor().position() >= 0)
    return std::nullopt;
  return -1 - node.tensor().position();
}

std::vector<Scalar> Combiner::operator()(std::span<const Scalar> left, std::span<const Scalar> right) const {
  const Scalar result = rewrite(tuple(combined), [&](const Scalar& node) {
    const std::optional<int> n = parameter_number(node);
    return !n ? node : *n < size() ? left[*n] : right[*n - size()];
  });
  return result.operands();
}

bool is_well_formed(const Combiner& combiner) {
  const auto is_identity = [](const Scalar& value) { return value.op() == Op::constant && !is_half(value.dtype()); };
  const auto is_allowed = [&](const Scalar& node) {
    if (const std::optional<int> n = parameter_number(node))
      return *n < 2 * combiner.size() && node == combiner.parameter(*n);
    return !is_read(node) && node.op() != Op::index && node.op() != Op::inequality;
  };
  return combiner.size() > 0 && std::ranges::all_of(combiner.identity, is_identity) &&
         std::ranges::equal(combiner.identity, combiner.combined, {}, &Scalar::dtype, &Scalar::dtype) &&
         std::ranges::all_of(nodes_of(tuple(combiner.combined)), is_allowed);
}

std::vector<Scalar> components_of(const Scalar& body) {
  if (body.op() == Op::tuple) return body.operands();
  if (body.op() != Op::select) bug("'{}' stands where a tuple must", name_of(body.op()));
  std::vector<Scalar> components = components_of(body.operand(1));
  const std::vector<Scalar> others = components_of(body.operand(2));
  for (std::size_t n = 0; n < components.size(); ++n)
    components[n] = select(body.operand(0), components[n], others.at(n));
  return components;
}

Scalar identity_term(const Definition& definition) {
  if (definition.carries_tuple()) return tuple(definition.tuple_combiner().identity);
  return constant(identity_of(definition.combiner(), definition.dtype()), definition.dtype());
}

}  // namespace tensorc::ir
