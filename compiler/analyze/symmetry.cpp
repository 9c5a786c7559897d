#include "compiler/analyze/symmetry.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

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

}  // namespace

std::optional<Symmetry> Symmetries::of(const Definition& definition) {
  if (const auto known = known_.find(definition); known != known_.end()) return known->second;
  if (depth_ >= deepest) return std::nullopt;
  ++depth_;
  const std::optional<Symmetry> symmetry = find(definition);
  --depth_;
  return known_[definition] = symmetry;
}

std::optional<Symmetry> Symmetries::find(const Definition& definition) {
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
  return ir::rewrite(value, [&](const Scalar& node) {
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
