#include "compiler/fuse/members.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/fuse/match.hpp"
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

/// Gives the open variables the values that make `load` one of the `known` ones, if the others agree.
void extend(PartialPoint& point, const Scalar& load, std::span<const Scalar> known) {
  for (const Scalar& other : known) {
    if (other.tensor() != load.tensor()) continue;
    const std::optional<PartialPoint> more = match(load.subscripts(), other.subscripts(), point.size());
    const auto agree = [](const auto& a, const auto& b) { return !a || !b || *a == *b; };
    if (!more || !std::ranges::equal(point, *more, agree)) continue;
    for (std::size_t n = 0; n < point.size(); ++n) point[n] = point[n] ? point[n] : (*more)[n];
    return;
  }
}

/// The load of a tensor at a point of its domain, with the open axes as the inner variable.
Scalar load_at(const Definition& tensor, const PartialPoint& point) {
  Sizes open;
  for (int axis = 0; axis < tensor.rank(); ++axis) open.push_back(point[axis] ? 1 : tensor.shape()[axis]);
  std::vector<Index> subscripts = ir::unflatten(Index::axis(tile::inner, ir::element_count(open)), open);
  for (int axis = 0; axis < tensor.rank(); ++axis) subscripts[axis] = point[axis].value_or(subscripts[axis]);
  return ir::load(tensor, subscripts);
}

/// A few sums of the same weights, each of which is a fold of its own.
std::optional<Candidate> with_components(const Scalar& read, const Scalar& weights, const Scalar& vector,
                                         Expander& expander) {
  const tile::Extents& extents = expander.extents();
  const Size width = tile::width_of(read);
  if (width > most_components || !weights.uses(tile::row) || !weights.uses(tile::column)) return std::nullopt;
  std::optional<Expander::Expansion> term = expander.expand(weights);
  if (!term) return std::nullopt;
  Candidate candidate{{read, term->value}, std::move(term->absorbed)};
  for (std::int64_t n = 0; n < width; ++n) {
    const std::optional<Expander::Expansion> component =
        expander.expand(ir::substitute(vector, std::array{extents.item(), extents.row(), extents.column(), Index(n)}));
    if (!component) return std::nullopt;
    candidate.member.components.push_back(component->value);
    candidate.absorbed.insert(component->absorbed.begin(), component->absorbed.end());
  }
  return candidate;
}

}  // namespace

ReaderGraph::ReaderGraph(const ir::Program& program) : definitions_(ir::definitions_of(program.outputs)) {
  for (const Definition& definition : definitions_) {
    nodes_.emplace(definition, Node{nodes_.size()});
    for (const Definition& operand : ir::operands_of(definition)) nodes_.at(operand).readers.push_back(definition);
  }
}

std::vector<Definition> residuals_in(const ReaderGraph& graph) {
  struct Origin {
    int products_before = 0;  ///< On the longest path to its operands.
    bool is_product = false;
    bool is_narrow = false;
  };
  ir::NodeMap<Definition, Origin> origins;
  for (const Definition& tensor : graph.definitions()) {
    Origin origin;
    for (const Definition& operand : ir::operands_of(tensor)) {
      const Origin& earlier = origins.at(operand);
      origin.products_before = std::max(origin.products_before, earlier.products_before + (earlier.is_product ? 1 : 0));
      origin.is_narrow = origin.is_narrow || (earlier.is_narrow && tensor.kind() == Definition::Kind::map);
    }
    if (const std::optional<Product> product = as_product(tensor)) {
      const std::int64_t shorter =
          std::min(typical(product->extent(product->rows)), typical(product->extent(product->columns)));
      origin.is_product = shorter > 1;
      origin.is_narrow = origin.is_product && likely(product->extent(product->inner) >= shorter);
    }
    origins.emplace(tensor, origin);
  }
  const auto differ = [&](const Definition& a, const Definition& b) {
    return origins.at(a).products_before != origins.at(b).products_before;
  };
  std::vector<Definition> residuals;
  std::ranges::copy_if(graph.definitions(), std::back_inserter(residuals), [&](const Definition& tensor) {
    const std::vector<Definition>& readers = graph.readers_of(tensor);
    return origins.at(tensor).is_narrow && std::ranges::adjacent_find(readers, differ) != readers.end();
  });
  return residuals;
}

bool can_be_swept(const Definition& tensor) {
  if (tensor.reduced().size() != 1 || likely(tensor.reduced()[0] < fewest_swept) ||
      upper_bound(ir::element_count(tensor.shape())) < 2)
    return false;
  if (tensor.carries_tuple()) return tile_fold_of(tensor.tuple_combiner()).has_value();
  return !ir::is_complex(tensor.dtype()) && tensor.combiner() != Op::mul;
}

bool can_sum_items(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::reduce && tensor.combiner() == Op::add && ir::is_float(tensor.dtype()) &&
         upper_bound(ir::element_count(tensor.reduced())) > 1 &&
         likely(ir::element_count(tensor.shape()) >= 2 * fewest_swept) && tensor.domain().size() <= max_rank;
}

std::optional<Candidate> candidate_at(const Scalar& read, Expander& expander) {
  const Definition& tensor = read.tensor();
  const tile::Extents& extents = expander.extents();
  Scalar term = read;
  std::optional<Scalar> right;
  if (read.uses(tile::column)) {
    expander.compute_though_kept(read);
  } else {
    term = term_at(read, tensor.body(), extents.column());
  }
  if (read.uses(tile::inner)) {
    if (tensor.combiner() != Op::add || !ir::is_float(tensor.dtype())) return std::nullopt;
    const auto [condition, product] = split_guard(term, 0.0);
    std::vector<Scalar> sides[2];
    for (const Scalar& factor : factors_in(product)) sides[factor.uses(tile::inner) ? 1 : 0].push_back(factor);
    right = product_of(sides[1], term.dtype());
    if (right->uses(tile::row) && !condition.uses(tile::inner))
      return with_components(read, masked(condition, product_of(sides[0], term.dtype())), masked(condition, *right),
                             expander);
    if (condition.uses(tile::inner) || right->uses(tile::row) || !right->uses(tile::column) ||
        !(is_true(condition) || reads_stay_inside(*right, extents.domain(tile::width_of(read)))))
      return std::nullopt;
    // Factors that were both widened can be multiplied as they were.
    std::vector<Scalar> weights = sides[0];
    std::erase_if(weights, [](const Scalar& factor) { return factor.op() == Op::constant; });
    if (weights.size() == 1 && unwidened(weights[0]).dtype() == unwidened(*right).dtype()) right = unwidened(*right);
    // A product would spread the NaN that the condition hides.
    right = masked(in_some_row(condition, extents), *right);
    term = masked(condition, product_of(sides[0], term.dtype()));
  }
  if (!term.uses(tile::row) || !term.uses(tile::column)) return std::nullopt;
  std::optional<Expander::Expansion> expansion = expander.expand(term);
  if (!expansion || (read.uses(tile::column) && expansion->absorbed.erase(read) == 0)) return std::nullopt;
  return Candidate{{read, expansion->value, right}, std::move(expansion->absorbed)};
}

std::optional<Scalar> read_beside(const Definition& reader, const Scalar& given, std::span<const Scalar> known,
                                  const tile::Extents& extents) {
  std::vector<Scalar> loads = ir::nodes_of(reader.body());
  std::erase_if(loads, [](const Scalar& node) { return node.op() != Op::load; });
  for (const Scalar& load : loads) {
    if (load.tensor() != given.tensor()) continue;
    std::optional<PartialPoint> point = match(load.subscripts(), given.subscripts(), reader.domain().size());
    if (!point) continue;
    for (const Scalar& other : loads) extend(*point, other, known);
    Scalar read = load_at(reader, *point);
    const bool fits = reader.reduced().empty() ? read.uses(tile::column) == given.uses(tile::column) &&
                                                     tile::width_of(read) == tile::width_of(given)
                                               : point->back() == extents.column() && !read.uses(tile::column);
    if (fits && point_of_element(read, extents)) return read;
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler
