#include "compiler/plan/epilogue.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/unions.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
using Acceptor = std::function<bool(const Epilogue&)>;

/// A subscript as one digit of a variable: the variable itself, or its quotient or remainder.
struct Digit {
  int variable;
  Size weight;
};

std::optional<Digit> as_digit(const ir::Index& subscript) {
  if (subscript.terms().size() != 1 || subscript.terms()[0].coefficient != 1) return std::nullopt;
  const ir::Index::Atom& atom = *subscript.terms()[0].atom;
  const int variable = atom.kind == ir::Index::Atom::Kind::variable ? atom.id : atom.dividend.as_variable();
  if (variable < 0) return std::nullopt;
  return Digit{variable, atom.kind == ir::Index::Atom::Kind::quotient ? atom.divisor : 1};
}

std::optional<Epilogue> find_sum(const Scalar& value, const Sizes& shape, bool allows_factor, const Acceptor& accepts) {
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
bool leaves_product_intact(const Epilogue& epilogue, const Scalar& otherwise, const Sizes& shape) {
  const ir::Definition& product = epilogue.product.tensor();
  if (!reads(otherwise, product)) return true;
  if (epilogue.scale != 1.0 || epilogue.factor || epilogue.addend) return false;
  bool intact = true;
  ir::for_each_read(masked(negate(epilogue.condition), otherwise), ir::Facts(ir::Zone(shape)),
                    [&](const Scalar& read, const ir::Facts& facts) {
                      if (read.tensor() != product) return;
                      std::vector<ir::Index> point(shape.size());
                      for (std::size_t axis = 0; axis < read.subscripts().size(); ++axis) {
                        if (const std::optional<Digit> digit = as_digit(epilogue.product.subscripts()[axis]))
                          point[digit->variable] = point[digit->variable] + read.subscripts()[axis] * digit->weight;
                      }
                      intact = intact && read.op() == Op::load &&
                               ir::cases_where(ir::substitute(epilogue.condition, point), false, facts).empty();
                    });
  return intact;
}

using InsetTaker = std::function<bool(const Epilogue&, const Sizes&)>;

bool is_taken_as_inset(const Scalar& value, const Scalar& reached, const Sizes& shape, const InsetTaker& takes) {
  if (value.op() == Op::add || value.op() == Op::sub || value.depth() == 0) return false;
  const ir::Zone zone = zone_of(reached, shape);
  if (zone.empty()) return false;
  ir::Zone box(shape);
  Sizes corner;
  Sizes extents;
  std::vector<ir::Index> shifted;
  for (int axis = 0; axis < zone.rank(); ++axis) {
    box.restrict(axis, zone.range(axis));
    corner.push_back(zone.range(axis).lo);
    extents.push_back(zone.range(axis).size());
    shifted.push_back(ir::Index::axis(axis, extents.back()) + corner.back());
  }
  const auto accepts = [&](const Epilogue& found) {
    return ir::cases_where(reached, false, ir::Facts(box)).empty() && takes(found, corner);
  };
  return find_sum(ir::substitute(value, shifted), extents, false, accepts).has_value();
}

/// For the part of a map where `reached` holds. The condition is `reached` itself if there is no inset.
AroundInsets without_insets(const Scalar& value, const Scalar& reached, const Sizes& shape, const InsetTaker& takes,
                            int& selects_left) {
  if (value.op() != Op::select || !is_on_indices(value.operand(0)) || --selects_left < 0) {
    return is_taken_as_inset(value, reached, shape, takes) ? AroundInsets{truth(false), ir::zero(value.dtype())}
                                                           : AroundInsets{reached, value};
  }
  const Scalar& condition = value.operand(0);
  const auto side = [&](int n, const Scalar& chosen) {
    return without_insets(value.operand(n), conjoin(reached, chosen), shape, takes, selects_left);
  };
  const AroundInsets first = side(1, condition);
  const AroundInsets second = side(2, negate(condition));
  if (is_false(first.condition) || is_false(second.condition)) return is_false(first.condition) ? second : first;
  const Scalar rest = ir::select(condition, first.value, second.value);
  return {rest == value ? reached : disjoin(first.condition, second.condition), rest};
}

}  // namespace

AroundInsets offer_insets(const Scalar& value, const Sizes& shape, const InsetTaker& takes) {
  int selects_left = 2 * most_zones;
  return without_insets(value, truth(true), shape, takes, selects_left);
}

bool is_permutation(const Scalar& load, const Sizes& shape) {
  std::vector<ir::Index> rebuilt(shape.size());
  for (const ir::Index& subscript : load.subscripts()) {
    if (subscript == 0) continue;
    const std::optional<Digit> digit = as_digit(subscript);
    if (!digit) return false;
    rebuilt[digit->variable] = rebuilt[digit->variable] + subscript * digit->weight;
  }
  return rebuilt == ir::axes_of(shape) && is_true(within_bounds(load)) &&
         ir::element_count(load.tensor().shape()) == ir::element_count(shape);
}

TensorLayout layout_through(const TensorLayout& layout, const Scalar& load) {
  Sizes strides;
  for (const ir::Index& subscript : load.subscripts()) {
    const std::optional<Digit> digit = as_digit(subscript);
    strides.push_back(digit ? layout.strides()[digit->variable] * digit->weight : 0);
  }
  return {layout.dtype(), load.tensor().shape(), strides, layout.alignment()};
}

std::optional<Epilogue> find_epilogue(const Scalar& value, const Sizes& shape, bool allows_factor,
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
