#include "compiler/plan/epilogue.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
using Acceptor = std::function<bool(const Epilogue&)>;

/// Whether a load reads each element of its tensor at just one point of the box.
bool is_permutation(const Scalar& load, const Shape& shape) {
  std::uint64_t seen = 0;
  for (int axis = 0; axis < load.tensor().rank(); ++axis) {
    const std::int64_t extent = load.tensor().shape()[axis];
    const int variable = load.subscripts()[axis].as_variable();
    if (extent == 1 && load.subscripts()[axis] == 0) continue;
    if (variable < 0 || shape[variable] != extent || (seen >> variable & 1U) != 0) return false;
    seen |= std::uint64_t{1} << variable;
  }
  return ir::element_count(load.tensor().shape()) == ir::element_count(shape);
}

std::optional<Epilogue> find_sum(const Scalar& value, const Shape& shape, bool allows_factor, const Acceptor& accepts) {
  const auto term = [&](const Scalar& candidate, double sign,
                        const std::optional<Scalar>& addend) -> std::optional<Epilogue> {
    auto [scale, load] = split_scale(candidate);
    std::optional<Scalar> factor;
    for (int side = 0; side < 2 && allows_factor && !factor && load.op() == Op::mul; ++side) {
      if (load.operand(side).variables() != 0) continue;
      factor = load.operand(side);
      load = Scalar(load.operand(1 - side));
    }
    if (load.op() != Op::load || !is_permutation(load, shape) || (addend && reads(*addend, load.tensor())))
      return std::nullopt;
    const Epilogue found{truth(true), sign * scale, factor, load, addend, std::nullopt};
    return (!factor || !reads(*factor, load.tensor())) && accepts(found) ? std::optional(found) : std::nullopt;
  };
  if (value.op() != Op::add && value.op() != Op::sub) return term(value, 1, std::nullopt);
  const bool subtracts = value.op() == Op::sub;
  const Scalar& b = value.operand(1);
  const std::optional<Epilogue> second = term(b, subtracts ? -1 : 1, value.operand(0));
  return second ? second : term(value.operand(0), 1, subtracts ? ir::unary(Op::neg, b) : b);
}

/// Whether the part of the product that `otherwise` reads is still there while `otherwise` is being written.
bool leaves_product_intact(const Epilogue& epilogue, const Scalar& otherwise, const Shape& shape) {
  const ir::Definition& product = epilogue.product.tensor();
  if (!reads(otherwise, product)) return true;
  if (epilogue.scale != 1.0 || epilogue.factor || epilogue.addend) return false;
  bool intact = true;
  ir::for_each_read(masked(negate(epilogue.condition), otherwise), ir::Facts(ir::Zone(shape)),
                    [&](const Scalar& read, const ir::Facts& facts) {
                      if (read.tensor() != product) return;
                      std::vector<ir::Index> point(shape.size());
                      for (std::size_t axis = 0; axis < read.subscripts().size(); ++axis) {
                        const int variable = epilogue.product.subscripts()[axis].as_variable();
                        if (variable >= 0) point[variable] = read.subscripts()[axis];
                      }
                      intact = intact && read.op() == Op::load &&
                               ir::cases_where(ir::substitute(epilogue.condition, point), false, facts).empty();
                    });
  return intact;
}

}  // namespace

std::optional<Epilogue> find_epilogue(const Scalar& value, const Shape& shape, bool allows_factor,
                                      const Acceptor& accepts) {
  if (value.op() != Op::select || !is_on_indices(value.operand(0)))
    return find_sum(value, shape, allows_factor, accepts);
  for (const int side : {1, 2}) {
    std::optional<Epilogue> found = find_sum(value.operand(side), shape, allows_factor, accepts);
    if (!found) continue;
    found->condition = side == 1 ? value.operand(0) : negate(value.operand(0));
    found->otherwise = value.operand(3 - side);
    if (leaves_product_intact(*found, *found->otherwise, shape)) return found;
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler
