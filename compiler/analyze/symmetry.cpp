#include "compiler/analyze/symmetry.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// Definitions further back than this from the one asked about count as not symmetric.
constexpr int deepest = 64;
/// All orders of this many summed variables are tried.
constexpr int most_permuted = 4;
/// Maps are looked into for so many rounds, or until a value has so many nodes.
constexpr int most_inlining_rounds = 8;
constexpr std::size_t most_inlined_nodes = 128;

/// The two axes that might mirror each other: a product's row and column, and otherwise the last two.
std::optional<std::pair<int, int>> candidate_axes(const Definition& definition) {
  std::pair axes{definition.rank() - 2, definition.rank() - 1};
  if (const auto product = as_product(definition);
      product && product->rows.size() == 1 && product->columns.size() == 1) {
    axes = std::minmax(product->rows[0], product->columns[0]);
  }
  const Sizes& shape = definition.shape();
  if (axes.first < 0 || shape[axes.first] != shape[axes.second] || shape[axes.first] < 2) return std::nullopt;
  return axes;
}

/// A sum with its terms in a fixed order. If its sign `is_free`, the first term is positive.
Scalar in_order_of_terms(const Scalar& sum, bool is_free) {
  std::vector<std::pair<Scalar, bool>> terms;
  for (std::vector<std::pair<Scalar, bool>> open{{sum, false}}; !open.empty();) {
    const auto [term, is_negative] = open.back();
    open.pop_back();
    if ((term.op() != Op::add && term.op() != Op::sub && term.op() != Op::neg) ||
        terms.size() + open.size() > most_inlined_nodes) {
      terms.emplace_back(term, is_negative);
      continue;
    }
    open.emplace_back(term.operands().back(), is_negative != (term.op() != Op::add));
    if (term.op() != Op::neg) open.emplace_back(term.operand(0), is_negative);
  }
  std::ranges::sort(terms, {}, [](const auto& term) { return std::pair(term.first.digest(), term.second); });
  const bool flips = is_free && terms.front().second;
  std::optional<Scalar> total;
  for (const auto& [term, is_negative] : terms) {
    const Scalar signed_term = is_negative != flips ? ir::unary(Op::neg, term) : term;
    total = total ? ir::binary(Op::add, *total, signed_term) : signed_term;
  }
  return total.value();
}

Scalar with_sums_in_order(const Scalar& node) {
  if (node.op() == Op::add || node.op() == Op::sub) return in_order_of_terms(node, false);
  const bool is_square = node.op() == Op::mul && node.operand(0) == node.operand(1);
  const bool is_even = is_square || node.op() == Op::abs || node.op() == Op::cos ||
                       (node.op() == Op::pow && is_constant(node.operand(1), 2));
  if (!is_even) return node;
  std::vector<Scalar> operands = node.operands();
  operands.front() = in_order_of_terms(operands.front(), true);
  if (is_square) operands.back() = operands.front();
  return ir::with_operands(node, std::move(operands));
}

}  // namespace

std::optional<Symmetry> Symmetries::of(const Definition& definition) {
  if (const auto known = known_.find(definition); known != known_.end()) return known->second;
  if (depth_ >= deepest) return std::nullopt;
  ++depth_;
  const std::optional<Symmetry> symmetry = find(definition);
  --depth_;
  return known_[definition] = symmetry;
}

Scalar Symmetries::with_maps_inlined(Scalar value) {
  for (int round = 0; round < most_inlining_rounds && ir::nodes_of(value).size() <= most_inlined_nodes; ++round) {
    const Scalar before = std::exchange(
        value, ir::rewrite(value, [&](const Scalar& node) {
          const bool is_inlined = node.op() == Op::load && node.tensor().kind() == Definition::Kind::map &&
                                  node.tensor().rank() >= 2 && !of(node.tensor());
          return is_inlined ? ir::substitute(node.tensor().body(), node.subscripts()) : node;
        }));
    if (value == before) break;
  }
  return value;
}

std::optional<Symmetry> Symmetries::find(const Definition& definition) {
  if (definition.calls(ir::Routine::posdef))
    return Symmetry{definition.rank() - 2, definition.rank() - 1, ir::is_complex(definition.dtype())};

  if (definition.kind() != Definition::Kind::map && definition.kind() != Definition::Kind::reduce) return std::nullopt;
  const auto axes = candidate_axes(definition);
  if (!axes) return std::nullopt;

  const auto test = [&](const Scalar& body, const Sizes& domain) -> std::optional<Symmetry> {
    for (const bool conjugates : {false, true}) {
      const Symmetry symmetry{axes->first, axes->second, conjugates};
      const bool applies = !conjugates || (ir::is_complex(body.dtype()) && definition.combiner() == Op::add);
      if (applies && holds(symmetry, body, domain, definition.rank())) return symmetry;
    }
    return std::nullopt;
  };
  if (const auto direct = test(definition.body(), definition.domain())) return direct;
  if (const auto inlined =
          is_thorough_ ? test(with_maps_inlined(definition.body()), definition.domain()) : std::nullopt)
    return inlined;

  std::optional<Contraction> whole = regroups_ ? as_contraction(definition) : std::nullopt;
  for (std::size_t factor = 0; whole && factor < whole->factors.size();) {
    const std::optional<Definition> tensor = whole->tensor_of(factor);
    const bool has_room =
        tensor && whole->extents.size() + tensor->reduced().size() <= std::size_t{most_permuted} + whole->rank;
    if (!has_room || of(*tensor) || !whole->expand(factor)) {
      ++factor;
    } else if (const auto expanded = test(whole->body(), whole->extents)) {
      return expanded;
    }
  }
  return std::nullopt;
}

Scalar Symmetries::in_fixed_order(const Scalar& value) {
  return ir::rewrite(value, [&](const Scalar& given) {
    Scalar node = is_thorough_ && ir::is_inexact(given.dtype()) ? with_sums_in_order(given) : given;
    if (node.op() == Op::conj) return conjugated(node.operand(0));
    if (node.op() == Op::mul && regroups_) {
      Contraction product{"", node.dtype(), 0, {}};
      product.multiply(node);
      std::ranges::sort(product.factors, {}, &Scalar::digest);
      return product.body();
    }
    const std::optional<Symmetry> symmetry = node.op() == Op::load ? of(node.tensor()) : std::nullopt;
    if (!symmetry) return node;
    std::vector<Index> subscripts = node.subscripts();
    if (subscripts[symmetry->row].digest() <= subscripts[symmetry->column].digest()) return node;
    std::swap(subscripts[symmetry->row], subscripts[symmetry->column]);
    const Scalar mirrored = ir::load(node.tensor(), std::move(subscripts));
    return symmetry->conjugates ? conjugated(mirrored) : mirrored;
  });
}

bool Symmetries::holds(const Symmetry& symmetry, const Scalar& body, const Sizes& domain, int rank) {
  const std::vector<Index> axes = ir::axes_of(domain);
  // Off the diagonal the pieces of a definition can be told apart. On it, only a conjugate can differ.
  ir::Facts below{ir::Zone(domain)};
  below.assume(axes[symmetry.row] - axes[symmetry.column] - (symmetry.conjugates ? 0 : 1));
  const auto normal = [&](const Scalar& value) { return simplify(in_fixed_order(simplify(value, below)), below); };
  const Scalar expected = normal(symmetry.conjugates ? conjugated(body) : body);

  std::vector<int> order(domain.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[symmetry.row], order[symmetry.column]);
  do {
    if (!std::ranges::equal(order, domain, {}, [&](int variable) { return domain[variable]; })) continue;
    std::vector<Index> swapped;
    for (const int variable : order) swapped.push_back(axes[variable]);
    if (normal(ir::substitute(body, swapped)) == expected) return true;
  } while (std::ssize(domain) - rank <= most_permuted && std::next_permutation(order.begin() + rank, order.end()));
  return false;
}

}  // namespace tensorc::compiler
