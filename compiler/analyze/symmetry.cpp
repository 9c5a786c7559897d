#include "compiler/analyze/symmetry.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/normal_form.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using Order = std::vector<int>;

/// Definitions further back than this from the one asked about count as not symmetric.
constexpr int deepest = 64;
/// All orders of this many summed variables are tried.
constexpr int most_permuted = 4;
/// Maps are looked into for so many rounds, or until a value has so many nodes.
constexpr int most_inlining_rounds = 8;
constexpr std::size_t most_inlined_nodes = 128;
/// A symmetry is looked for among so many permutations, each of which swaps up to so many pairs.
constexpr std::size_t most_candidates = 128;
constexpr int most_swaps = 3;
/// Two values with masks are compared in up to this many cases.
constexpr int most_cases = 512;

/// The permutations that swap pairs of variables from `first` up to `end`, those with the fewest pairs first.
std::vector<Order> swaps_among(int first, int end, const std::function<bool(int, int)>& are_alike) {
  struct Candidate {
    Order order;
    int next;  ///< The least variable with which a further pair may start.
    int swaps;
  };
  std::vector<Candidate> found{{axes_from(0, end), first, 0}};
  std::vector<Order> orders;
  for (std::size_t n = 0; n < found.size() && found[n].swaps < most_swaps; ++n) {
    for (int a = found[n].next; a < end; ++a) {
      for (int b = a + 1; b < end && orders.size() < most_candidates; ++b) {
        if (found[n].order[a] != a || found[n].order[b] != b || !are_alike(a, b)) continue;
        orders.push_back(found[n].order);
        std::swap(orders.back()[a], orders.back()[b]);
        found.push_back({orders.back(), a + 1, found[n].swaps + 1});
      }
    }
  }
  return orders;
}

/// Whether two variables might be swapped. This leaves no guard; one follows if a symmetry is found.
using Likeness = std::function<bool(int, int)>;

Likeness likeness_of(const Sizes& domain, std::vector<Lineage> lineages) {
  return [domain, lineages = std::move(lineages)](int a, int b) {
    return a == b ||
           (domain[a].example() == domain[b].example() && domain[a].example() > 1 && lineages[a] == lineages[b]);
  };
}

/// The factors, of 1 and -1, by which one value may be another.
struct Ratios {
  bool plus = true;
  bool minus = true;

  bool any() const { return plus || minus; }
};

/// Tries permutations on one spelling of a body.
class Prover {
 public:
  Prover(Scalar body, Sizes domain, bool regroups, GroupOf group_of, Lineages& lineages)
      : body_(std::move(body)),
        domain_(std::move(domain)),
        regroups_(regroups),
        group_of_(std::move(group_of)),
        are_alike_(likeness_of(domain_, lineages.in(body_, domain_.size()))) {}

  /// Adds the symmetries that move the variables from `first` up to `end`. Later ones may take any order.
  void extend(SymmetryGroup& group, int first, int end, bool is_linear) {
    for (const Order& order : swaps_among(first, end, are_alike_)) {
      if (group.has(order)) continue;
      if (const std::optional<Symmetry> found = symmetry_by(order, is_linear)) group.add(*found);
    }
  }

 private:
  std::optional<Symmetry> symmetry_by(const Order& order, bool is_linear) {
    const std::vector<Index> axes = ir::axes_of(domain_);
    const Order identity = axes_from(0, static_cast<int>(domain_.size()));
    Order all = identity;
    const auto summed = std::ranges::copy(order, all.begin()).out;
    do {
      if (!std::ranges::equal(all, identity, are_alike_)) continue;
      std::vector<Index> moved;
      for (const int variable : all) moved.push_back(axes[variable]);
      const Scalar image = ir::substitute(body_, moved);
      for (const bool conjugates : {false, true}) {
        if (conjugates && !(is_linear && ir::is_complex(body_.dtype()))) break;
        cases_left_ = most_cases;
        const Ratios ratios = ratios_of(image, conjugates ? conjugated(body_) : body_, ir::Facts(ir::Zone(domain_)),
                                        {.minus = is_linear && regroups_});
        if (ratios.any() && std::ranges::equal(all, domain_, {}, [&](int variable) { return domain_[variable]; }))
          return Symmetry{order, !ratios.plus, conjugates};
      }
    } while (all.end() - summed <= most_permuted && std::next_permutation(summed, all.end()));
    return std::nullopt;
  }

  /// Those of the `open` ones that hold wherever the facts do.
  Ratios ratios_of(const Scalar& given_a, const Scalar& given_b, const ir::Facts& facts, Ratios open) {
    if (facts.impossible() || !open.any()) return open;
    if (--cases_left_ < 0) return {false, false};
    const Scalar a = simplify(given_a, facts);
    const Scalar b = simplify(given_b, facts);
    const Signed x = normal_form(a, regroups_, group_of_);
    const Signed y = normal_form(b, regroups_, group_of_);
    if (x.value == y.value) {
      return x.sign == Sign::either ? open : Ratios{open.plus && x.sign == y.sign, open.minus && x.sign != y.sign};
    }

    const std::vector<Scalar> nodes = ir::nodes_of(ir::tuple({a, b}));
    const auto mask = std::ranges::find(nodes, Op::inequality, &Scalar::op);
    if (mask == nodes.end()) return {false, false};
    const auto given = [&](std::initializer_list<Index> constraints) {
      ir::Facts more = facts;
      for (const Index& constraint : constraints) more.assume(constraint);
      return more;
    };
    // On a diagonal, one variable takes the place of the other.
    std::vector<Index> axes = ir::axes_of(domain_);
    const std::vector<int> pair = members_of(mask->variables());
    const Index gap = pair.size() == 2 ? axes[pair[0]] - axes[pair[1]] : Index(1);
    const bool has_diagonal = !facts.proves(gap - 1) && !facts.proves(-gap - 1);
    const Index above = has_diagonal ? gap - 1 : mask->index();
    open = ratios_of(a, b, given({above}), open);
    open = ratios_of(a, b, given({has_diagonal ? -gap - 1 : -above - 1}), open);
    if (!has_diagonal || !open.any()) return open;
    axes[pair[1]] = axes[pair[0]];
    return ratios_of(ir::substitute(a, axes), ir::substitute(b, axes), given({gap, -gap}), open);
  }

  Scalar body_;
  Sizes domain_;
  bool regroups_;
  GroupOf group_of_;
  Likeness are_alike_;
  int cases_left_ = 0;
};

bool is_finite_constant(const Scalar& value) {
  return value.op() == Op::constant && std::isfinite(std::abs(ir::as_complex(value.value())));
}

}  // namespace

const SymmetryGroup& Symmetries::of(const Definition& definition) {
  if (const auto known = known_.find(definition); known != known_.end()) return known->second;
  ++depth_;
  SymmetryGroup group = depth_ > deepest ? SymmetryGroup(definition.rank()) : find(definition);
  --depth_;
  return known_.emplace(definition, std::move(group)).first->second;
}

SymmetryGroup Symmetries::of_terms(const Definition& reduction) {
  const Sizes domain = reduction.domain();
  const auto count = static_cast<int>(domain.size());
  SymmetryGroup group(count);
  if (reduction.kind() == Definition::Kind::reduce && reduction.reduced().size() > 1) {
    Prover(reduction.body(), domain, regroups_, std::bind_front(&Symmetries::of, this), lineages_)
        .extend(group, reduction.rank(), count, true);
  }
  return group;
}

std::optional<Mirror> Symmetries::mirror_of(const Definition& definition) {
  const SymmetryGroup& group = of(definition);
  if (group.is_trivial()) return std::nullopt;
  if (const auto product = as_product(definition);
      product && product->rows.size() == 1 && product->columns.size() == 1) {
    const auto [row, column] = std::minmax(product->rows[0], product->columns[0]);
    return group.mirror(row, column);
  }
  for (int column = definition.rank() - 1; column > 0; --column) {
    for (int row = column - 1; row >= 0; --row) {
      if (const std::optional<Mirror> mirror = group.mirror(row, column)) return mirror;
    }
  }
  return std::nullopt;
}

Scalar Symmetries::with_maps_inlined(Scalar value, bool with_symmetric) {
  const auto is_inlined = [&](const Definition& tensor) {
    return tensor.kind() == Definition::Kind::map && tensor.rank() >= 2 &&
           (of(tensor).is_trivial() || (with_symmetric && !has_mask(tensor.body())));
  };
  for (int round = 0; round < most_inlining_rounds && ir::nodes_of(value).size() <= most_inlined_nodes; ++round) {
    const Scalar before = std::exchange(value, ir::rewrite(value, [&](const Scalar& node) {
                                          return node.op() == Op::load && is_inlined(node.tensor())
                                                     ? ir::substitute(node.tensor().body(), node.subscripts())
                                                     : node;
                                        }));
    if (value == before) break;
  }
  return value;
}

SymmetryGroup Symmetries::find(const Definition& definition) {
  const int rank = definition.rank();
  SymmetryGroup group(rank);
  if (definition.calls(ir::Routine::posdef)) {
    Order order = axes_from(0, rank);
    std::swap(order[rank - 2], order.back());
    group.add({order, false, ir::is_complex(definition.dtype())});
  }
  if (!is_map_or_reduction(definition)) return group;
  const std::vector<Order> candidates = swaps_among(0, rank, likeness_of(definition.shape(), lineages_.of(definition)));

  // Says whether there is more to find.
  ir::NodeSet<Scalar> tried;
  const auto search = [&](const Scalar& body, const Sizes& domain) {
    if (tried.insert(body).second) {
      Prover(body, domain, regroups_, std::bind_front(&Symmetries::of, this), lineages_)
          .extend(group, 0, rank, definition.combiner() == Op::add);
    }
    return !std::ranges::all_of(candidates, [&](const Order& order) { return group.has(order); });
  };
  if (candidates.empty() || !search(definition.body(), definition.domain()) || !regroups_) return group;

  // What has a symmetry is taken apart last, since its parts may hide that.
  std::optional<Contraction> whole = as_contraction(definition);
  for (const bool with_symmetric : {false, true}) {
    if (!search(with_maps_inlined(definition.body(), with_symmetric), definition.domain())) return group;
    for (std::size_t factor = 0; whole && factor < whole->factors.size();) {
      const std::optional<Definition> tensor = whole->tensor_of(factor);
      const bool has_room =
          tensor && std::ssize(whole->extents) + std::ssize(tensor->reduced()) <= most_permuted + rank;
      if (!has_room || !(with_symmetric || of(*tensor).is_trivial()) || !whole->expand(factor)) {
        ++factor;
      } else if (!search(whole->body(), whole->extents)) {
        return group;
      }
    }
  }
  return group;
}

bool Symmetries::is_hollow(const Definition& definition, int a, int b) {
  if (!is_map_or_reduction(definition) || definition.combiner() != Op::add || depth_ >= deepest) return false;
  const auto [known, is_new] = hollow_.try_emplace({definition.digest(), a, b}, false);
  if (!is_new) return known->second;

  std::vector<Index> diagonal = ir::axes_of(definition.domain());
  diagonal[b] = diagonal[a];
  const Scalar body = simplify(ir::substitute(definition.body(), diagonal), ir::Facts(ir::Zone(definition.domain())));
  ir::NodeSet<Scalar> zeros;
  const auto is_zero = [&](const Scalar& node) {
    const auto operand_is_zero = [&](int n) { return zeros.contains(node.operand(n)); };
    // Only a product skips NaN.
    const auto hides = [&](int n) {
      return operand_is_zero(n) &&
             (definition.kind() == Definition::Kind::reduce || is_finite_constant(node.operand(1 - n)));
    };
    switch (node.op()) {
      case Op::constant: return is_constant(node, 0);
      case Op::cast:
      case Op::conj:
      case Op::neg: return operand_is_zero(0);
      case Op::add:
      case Op::sub: return operand_is_zero(0) && operand_is_zero(1);
      case Op::select: return operand_is_zero(1) && operand_is_zero(2);
      case Op::mul: return hides(0) || hides(1);
      case Op::div: return operand_is_zero(0) && is_finite_constant(node.operand(1)) && !operand_is_zero(1);
      case Op::load: break;
      default: return false;
    }
    const std::vector<Index>& subscripts = node.subscripts();
    for (int column = 1; column < std::ssize(subscripts); ++column) {
      for (int row = 0; row < column; ++row) {
        if (subscripts[row] == diagonal[a] && subscripts[column] == diagonal[a] &&
            is_hollow(node.tensor(), row, column))
          return true;
      }
    }
    return false;
  };
  ++depth_;
  for (const Scalar& node : ir::nodes_of(body)) {
    if (is_zero(node)) zeros.insert(node);
  }
  --depth_;
  return known->second = zeros.contains(body);
}

}  // namespace tensorc::compiler
