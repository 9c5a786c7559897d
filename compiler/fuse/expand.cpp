#include "compiler/fuse/expand.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

/// A kernel repeats its terms for every vector of a tile, so they have to be small.
constexpr std::size_t most_visited = 600;
constexpr int most_nested = 16;
/// A product this short is cheaper term by term, and any other reduction is written out up to the second length.
constexpr std::int64_t longest_plain_product = 4;
constexpr std::int64_t longest_unrolled = 32;

/// Puts around each side all that a condition on terms says of it, and returns what it says of the results. None if
/// those three masks do not make up the condition, or do not keep the sides inside their tensors.
std::optional<Scalar> mask_factors(DotSides& sides, const Scalar& condition, const Sizes& domain) {
  const std::vector<Scalar> conditions = conjuncts_of(condition);
  const ir::Zone zone = zone_of(condition, domain);
  const auto ties_all = [](const Scalar& one) {
    return one.uses(tile::row) && one.uses(tile::column) && one.uses(tile::inner);
  };
  if (zone.empty() || std::ranges::any_of(conditions, ties_all)) return std::nullopt;
  const auto without = [&](int variable) {
    const VariableSet others = first_variables(domain.size()) & ~(VariableSet{1} << variable);
    return simplify(implied_of(others, conditions, zone), ir::Facts(ir::Zone(domain)));
  };
  sides.left = masked(without(tile::column), sides.left);
  sides.right = masked(without(tile::row), sides.right);
  const bool are_inside = reads_stay_inside(sides.left, domain) && reads_stay_inside(sides.right, domain);
  return are_inside ? std::optional(without(tile::inner)) : std::nullopt;
}

/// Masks a factor where it would read outside a tensor, unless that cannot be told.
bool keep_inside(Scalar& factor, const Sizes& domain) {
  Scalar is_inside = truth(true);
  for (const Scalar& node : ir::nodes_of(factor)) {
    if (node.op() == Op::load) is_inside = conjoin(is_inside, within_bounds(node));
  }
  factor = masked(is_inside, factor);
  return !is_inside.uses(tile::inner) && reads_stay_inside(factor, domain);
}

}  // namespace

std::vector<Scalar> factors_in(const Scalar& value) {
  std::vector<Scalar> factors;
  std::vector<Scalar> waiting{value};
  while (!waiting.empty()) {
    const Scalar next = waiting.back();
    waiting.pop_back();
    // Repeated squaring would have exponentially many.
    if (next.op() == Op::mul && factors.size() + waiting.size() < longest_unrolled) {
      waiting.insert(waiting.end(), {next.operand(1), next.operand(0)});
    } else if (next.op() == Op::neg && ir::is_float(next.dtype()) && next.operand(0).op() == Op::mul) {
      waiting.insert(waiting.end(), {ir::constant(-1.0, next.dtype()), next.operand(0)});
    } else {
      factors.push_back(next);
    }
  }
  return factors;
}

Scalar product_of(std::span<const Scalar> factors, DType dtype) {
  if (factors.empty()) return ir::constant(1.0, dtype);
  Scalar product = factors.front();
  for (const Scalar& factor : factors.subspan(1)) product = ir::binary(Op::mul, product, factor);
  return product;
}

Scalar times_constant(const Scalar& value, double factor) {
  return factor == 1 ? value : ir::binary(Op::mul, value, ir::constant(factor, value.dtype()));
}

Scalar term_at(const Scalar& load, const Scalar& body, const Index& term) {
  std::vector<Index> values = load.subscripts();
  std::ranges::copy(ir::unflatten(term, load.tensor().reduced()), std::back_inserter(values));
  return ir::substitute(body, values);
}

bool is_matrix_read(const Scalar& node) {
  return ir::is_read(node) && !tile::is_tile(node) && node.uses(tile::row) && node.uses(tile::column);
}

Scalar in_some_row(const Scalar& condition, const tile::Extents& extents) {
  const Scalar widened = ir::rewrite(condition, [](const Scalar& node) {
    if (node.op() != Op::inequality) return node;
    const Index in_first_row = node.index().substitute(tile::row, 0);
    return ir::inequality(in_first_row + (node.index() - in_first_row).bounds().hi);
  });
  const Sizes domain = extents.domain(1);
  const ir::Zone zone = zone_of(condition, domain);
  if (zone.empty()) return truth(false);
  const ir::Interval reached = zone.range(tile::column);
  const Scalar is_reached = all_hold(std::array{extents.column() - reached.lo, reached.hi - extents.column()});
  return simplify(conjoin(is_reached, widened), ir::Facts(ir::Zone(domain)));
}

Scalar as_computed(const Scalar& value) { return ir::cast(value, ir::compute_type(value.dtype())); }

std::optional<Expander::Expansion> Expander::expand(const Scalar& value) {
  visited_.clear();
  absorbed_.clear();
  const Scalar expanded = visit(value);
  if (visited_.size() > most_visited) return std::nullopt;
  return Expansion{simplify(expanded, ir::Facts(ir::Zone(extents_.domain(tile::width_of(expanded))))), absorbed_};
}

Scalar Expander::visit(const Scalar& node) {
  if (const auto known = visited_.find(node); known != visited_.end()) return known->second;
  if (visited_.size() > most_visited) return as_computed(node);
  // Counted on the way in, which bounds the depth too.
  visited_.emplace(node, node);
  const Scalar value = node.op() == Op::load ? visit_load(node) : visit_operation(node);
  visited_.insert_or_assign(node, value);
  return value;
}

Scalar Expander::visit_operation(const Scalar& node) {
  if (node.op() == Op::constant) return ir::constant(node.value(), ir::compute_type(node.dtype()));
  if (node.operands().empty()) return node;
  std::vector<Scalar> operands;
  for (const Scalar& operand : node.operands()) {
    operands.push_back(visit(operand));
    // The other side may have been stored, and so rounded.
    if (ir::is_comparison(node.op())) operands.back() = as_computed(ir::cast(operands.back(), operand.dtype()));
  }
  // Of places with the same value the first wins, so it matters whether that was stored in 16 bits.
  if (node.op() == Op::tuple && ir::is_integer(operands.back().dtype()))
    operands[0] = ir::cast(ir::cast(operands[0], unwidened(node.operand(0)).dtype()), operands[0].dtype());
  if (node.op() == Op::cast) return as_computed(ir::cast(operands[0], node.dtype()));
  // The last bit of a long sum is arbitrary anyway, and a division takes as long as an exponential.
  if (node.op() == Op::div && ir::is_float(node.dtype()) && operands[1].op() == Op::constant &&
      tile::reads_tiles(operands[0])) {
    const double reciprocal = 1 / std::get<double>(operands[1].value());
    if (std::isnormal(static_cast<float>(reciprocal)))
      return ir::binary(Op::mul, operands[0], ir::constant(reciprocal, operands[0].dtype()));
  }
  return as_computed(ir::with_operands(node, std::move(operands)));
}

Scalar Expander::visit_load(const Scalar& load) {
  const Definition& tensor = load.tensor();
  const bool is_map = tensor.kind() == Definition::Kind::map;
  const bool is_operand = visited_.size() > 1;
  // Each reshape in a chain can double the size of the subscripts.
  if (is_map && has_intricate_index(load)) return as_computed(load);
  if (!load.uses(tile::row) || load.uses(tile::inner)) return as_computed(load);
  if (!load.uses(tile::column))
    return is_map && may_be_folded(tensor) ? visit(ir::substitute(tensor.body(), load.subscripts()))
                                           : as_computed(load);
  if ((kept_.contains(tensor) && !computed_.contains(load)) || ir::is_complex(tensor.dtype())) return as_computed(load);

  std::optional<Scalar> value;
  if (is_map && nested_ < most_nested) {
    ++nested_;
    value = visit(ir::substitute(tensor.body(), load.subscripts()));
    --nested_;
  }
  // A tile kernel is made for the very length of the sums inside it.
  if (tensor.kind() == Definition::Kind::reduce && !ir::element_count(tensor.reduced()).is_symbolic()) {
    const std::int64_t terms = ir::element_count(tensor.reduced());
    if (terms > longest_plain_product) value = as_dot(load);
    if (!value && terms > 0 && terms <= longest_unrolled) value = unrolled(load);
  }
  if (value) absorbed_.insert(load);
  // Other kernels read a kept matrix as it is stored, so what this one makes of it has to agree with that.
  if (value && is_operand && kept_.contains(tensor) && ir::is_half(tensor.dtype()))
    value = as_computed(ir::cast(*value, tensor.dtype()));
  return value.value_or(as_computed(load));
}

std::optional<Scalar> Expander::as_dot(const Scalar& load) {
  const Definition& sum = load.tensor();
  if (sum.combiner() != Op::add || !ir::is_float(sum.dtype())) return std::nullopt;
  if (working_zone(sum).empty()) return std::nullopt;
  // A sum of which only a stretch counts is that short.
  const ir::Interval counted = limits_.takes_masked_terms && sum.reduced().size() == 1
                                   ? working_zone(sum).range(sum.rank())
                                   : ir::Interval{0, ir::element_count(sum.reduced()) - 1};
  const Size width = counted.size();
  if (width.is_symbolic() || width < 2 || width > limits_.widest) return std::nullopt;
  const Index term = Index::axis(tile::inner, width) + counted.lo;
  const Guarded guarded = split_term(sum);
  Scalar condition = term_at(load, guarded.condition, term);
  if (limits_.takes_masked_terms) condition = simplify(condition, ir::Facts(ir::Zone(extents_.domain(width))));
  const Scalar product = term_at(load, guarded.value, term);
  // A dot is computed everywhere, with none of the masks around it.
  const Sizes domain = extents_.domain(width);
  const bool has_masked_terms = condition.uses(tile::inner);
  const bool overhangs = !has_masked_terms && !reads_stay_inside(is_true(guarded.condition) ? load : product, domain);
  if (has_masked_terms ? !limits_.takes_masked_terms : overhangs && !limits_.may_overhang) return std::nullopt;

  std::vector<Scalar> left;
  std::vector<Scalar> right;
  std::vector<Scalar> outside;
  for (const Scalar& factor : factors_in(product)) {
    if (factor.uses(tile::inner) && factor.uses(tile::row) && factor.uses(tile::column)) return std::nullopt;
    (!factor.uses(tile::inner) ? outside : factor.uses(tile::column) ? right : left).push_back(factor);
  }
  if (left.empty() || right.empty()) return std::nullopt;
  DotSides sides{product_of(left, sum.dtype()), product_of(right, sum.dtype()), width, sum.dtype()};
  if (unwidened(sides.left).dtype() == unwidened(sides.right).dtype()) sides.right = unwidened(sides.right);
  if (overhangs && !(keep_inside(sides.left, domain) && keep_inside(sides.right, domain))) return std::nullopt;
  if (has_masked_terms) {
    const std::optional<Scalar> outer = mask_factors(sides, condition, domain);
    if (!outer) return std::nullopt;
    condition = *outer;
  }
  sides.left = as_computed(sides.left);

  const auto known = std::ranges::find_if(
      sides_, [&](const auto& entry) { return entry.second.left == sides.left && entry.second.right == sides.right; });
  const tile::Tile made =
      known != sides_.end() ? known->first : tiles_.make("product", sides.left.dtype(), extents_.column());
  sides_.emplace(made, sides);
  return masked(condition, ir::binary(Op::mul, made, visit(product_of(outside, sum.dtype()))));
}

Scalar Expander::unrolled(const Scalar& load) {
  const Definition& reduction = load.tensor();
  const ir::Facts facts((ir::Zone(extents_.domain(1))));
  const auto term = [&](Size n) { return visit(simplify(term_at(load, reduction.body(), n), facts)); };
  Scalar value = term(0);
  for (std::int64_t n = 1; n < ir::element_count(reduction.reduced()); ++n)
    value = ir::binary(reduction.combiner(), value, term(n));
  return value;
}

bool Expander::may_be_folded(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map) return tensor.reduced() == Sizes{extents_.columns};
  if (const auto known = folded_.find(tensor); known != folded_.end()) return known->second;
  const bool is_row_sized = likely(ir::element_count(tensor.shape()) <= extents_.batch * extents_.rows);
  return folded_[tensor] = is_row_sized && std::ranges::any_of(ir::operands_of(tensor),
                                                               std::bind_front(&Expander::may_be_folded, this));
}

}  // namespace tensorc::compiler
