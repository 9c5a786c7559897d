#include "compiler/symmetry/packed_product.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <tuple>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/symmetry/simplex.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// A factor's maps are looked into for so many rounds, or until it has so many nodes.
constexpr int most_rounds = 16;
constexpr std::size_t most_nodes = 200;

/// A variable of a packed product, which runs over `count` tuples of the product's own variables.
struct Axis {
  std::vector<int> variables;
  Simplex simplex;
  Size first;
  Size count;
  std::vector<int> sources;  ///< The axes of the result's wedge that the variables stand for.
  bool is_shared = false;    ///< Whether other slabs take the same tuples.

  bool is_packed() const { return variables.size() > 1; }
  VariableSet set() const {
    VariableSet all = 0;
    for (const int variable : variables) all |= VariableSet{1} << variable;
    return all;
  }
};

Axis whole_axis(const std::vector<int>& variables, const Simplex& simplex) {
  return {variables, simplex, 0, simplex.size(), variables};
}

/// The tuples whose leading index is from `start` up to `end`.
Axis part_of(Axis axis, const Size& start, const Size& end) {
  axis.first = axis.simplex.count_below(start);
  axis.count = axis.simplex.count_below(end) - axis.first;
  return axis;
}

class Packer {
 public:
  Packer(const Product& product, const Packing& packing)
      : product_(product),
        sum_(product.definition),
        domain_(sum_.domain()),
        packing_(packing),
        made_{product.definition} {}

  std::optional<Replacement> run() && {
    VariableSet rest = first_variables(domain_.size());
    std::vector<Axis> common;
    for (const std::vector<Wedge>* wedges : {&packing_.results, &packing_.terms}) {
      for (const Wedge& wedge : *wedges) {
        const bool is_cut = packing_.slabs > 0 && &wedge == packing_.results.data();
        if (!simplex_of(wedge, wedge.axes.size()).is_workable()) return std::nullopt;
        common.push_back(whole_axis(wedge.axes, simplex_of(wedge, wedge.axes.size())));
        rest &= ~common.back().set();
        if (is_cut) common.pop_back();
      }
    }
    for (const int variable : members_of(rest)) common.push_back(whole_axis({variable}, {1, domain_[variable]}));

    for (int n = 0; n < std::max(packing_.slabs, 1); ++n) {
      Piece piece{common, 0, sum_};
      if (packing_.slabs > 0) add_slab(piece, n);
      if (std::ranges::any_of(piece.axes, [](const Axis& axis) { return bool(axis.count == 0); })) continue;
      std::ranges::sort(piece.axes, {}, [&](const Axis& axis) {
        const int first = std::ranges::min(axis.variables);
        return std::tuple(first >= sum_.rank(), std::ranges::count(packing_.last_axes, first), first);
      });
      const std::optional<Definition> sum = product_over(piece.axes);
      if (!sum) return std::nullopt;
      made_.parts.insert(piece.sum = *sum);
      pieces_.push_back(std::move(piece));
    }
    if (pieces_.empty()) return std::nullopt;
    const Scalar element = from_wedges(sum_.shape(), packing_.results, std::bind_front(&Packer::element_at, this));
    made_.result = simplify(Definition::map(sum_.name(), sum_.shape(), element));
    return std::move(made_);
  }

 private:
  struct Piece {
    std::vector<Axis> axes;
    Size end;  ///< Of its slab.
    Definition sum;
  };

  Simplex simplex_of(const Wedge& wedge, std::size_t rank, bool last_leads = false) const {
    return {static_cast<int>(rank), domain_[wedge.axes[0]], wedge.is_strict, last_leads};
  }

  bool is_row(int variable) const { return std::ranges::count(product_.rows, variable) > 0; }

  /// The axes of the cut wedge that are on the side of its first. The slabs lie along the last of them.
  std::vector<int> major_side() const {
    const std::vector<int>& axes = packing_.results[0].axes;
    return {axes.begin(), std::ranges::find(axes, !is_row(axes[0]), std::bind_front(&Packer::is_row, this))};
  }

  void add_slab(Piece& piece, int n) const {
    const Wedge& wedge = packing_.results[0];
    const std::vector<int> major = major_side();
    const std::vector<int> minor(wedge.axes.begin() + std::ssize(major), wedge.axes.end());
    const Size extent = domain_[major[0]];
    const Size start = ir::floor_div(extent * n, packing_.slabs);
    piece.end = ir::floor_div(extent * (n + 1), packing_.slabs);

    const auto sides = [&](bool major_is_greater) {
      std::array both{part_of(whole_axis(major, simplex_of(wedge, major.size(), major_is_greater)), start, piece.end),
                      part_of(whole_axis(minor, simplex_of(wedge, minor.size(), !major_is_greater)),
                              major_is_greater ? 0 : start, major_is_greater ? piece.end : extent)};
      both[1].is_shared = true;
      if (major_is_greater) return both;
      both[0].sources.assign(wedge.axes.end() - std::ssize(major), wedge.axes.end());
      both[1].sources.assign(wedge.axes.begin(), wedge.axes.end() - std::ssize(major));
      return both;
    };
    // Rotating an odd number of axes changes no sign, and leaves the middle one on the major side.
    const bool may_rotate = major.size() == minor.size() + 1 && !wedge.moves_other_axes();
    const bool rotates = may_rotate && 2 * n + 1 < packing_.slabs;
    std::ranges::copy(sides(!rotates), std::back_inserter(piece.axes));
  }

  Scalar element_at(std::span<const Scalar> point) const {
    std::optional<Scalar> value;
    for (const Piece& piece : pieces_ | std::views::reverse) {
      std::vector<Scalar> subscripts;
      for (const Axis& axis : std::span(piece.axes).first(piece.sum.rank())) {
        std::vector<Scalar> tuple;
        for (const int source : axis.sources) tuple.push_back(point[source]);
        const bool is_plain = tuple.size() == 1 && surely(axis.count == axis.simplex.extent);
        subscripts.push_back(is_plain ? ir::cast(tuple[0], DType::i64)
                                      : axis.simplex.place_of(tuple, axis.first, axis.count));
      }
      const Scalar read = ir::gather(piece.sum, std::move(subscripts));
      value = value
                  ? ir::select(ir::binary(Op::less, point[major_side().back()], ir::size_value(piece.end, DType::i32)),
                               read, *value)
                  : read;
    }
    return scaled_up(value.value(), packing_.terms);
  }

  std::optional<Definition> product_over(const std::vector<Axis>& axes) {
    Sizes shape;
    Sizes reduced;
    std::vector<Index> plain(domain_.size());
    VariableSet packed = 0;
    ir::Facts facts((ir::Zone(domain_)));
    for (int n = 0; n < std::ssize(axes); ++n) {
      const Axis& axis = axes[n];
      (axis.variables[0] < sum_.rank() ? shape : reduced).push_back(axis.count);
      plain[axis.variables[0]] = Index::axis(n, axis.count) + axis.first;
      if (axis.is_packed()) packed |= axis.set();
      for (const Scalar& edge : conjuncts_of(in_wedge(axis.variables, axis.simplex.is_strict, domain_)))
        facts.assume(edge.index());
    }
    const auto [given, term] = split_guard(sum_.body(), false);
    const Scalar guard = simplify(given, facts);
    if ((guard.variables() & packed) != 0) return std::nullopt;

    std::vector<Scalar> factors = term.operands();
    const auto points_of = [&](const Scalar& factor) { return points_in(domain_, factor.variables()); };
    const int smaller = points_of(factors[0]) < points_of(factors[1]) ? 0 : 1;
    for (int n = 0; n < 2; ++n) {
      Scalar factor = opened(factors[n], axes, facts);
      for (const Wedge& wedge : packing_.terms) {
        if (n == smaller) factor = weighted(factor, wedge, domain_);
      }
      factors[n] = (factor.variables() & packed) != 0 ? operand(factor, axes) : ir::substitute(factor, plain);
    }
    return simplify(
        sum_.with_domain(shape, reduced, masked(ir::substitute(guard, plain), ir::with_operands(term, factors))));
  }

  /// A factor with the maps that span a packed axis written out, so that they are computed only in its wedge.
  Scalar opened(Scalar factor, const std::vector<Axis>& axes, const ir::Facts& facts) {
    factor = simplify(factor, facts);
    for (int round = 0; round < most_rounds; ++round) {
      ir::NodeSet<Definition> maps;
      const auto open = [&](const Scalar& node) {
        const auto is_spanned = [&](const Axis& axis) { return std::popcount(node.variables() & axis.set()) > 1; };
        if (node.op() != Op::load || node.tensor().kind() != Definition::Kind::map ||
            std::ranges::none_of(axes, is_spanned))
          return node;
        maps.insert(node.tensor());
        return ir::substitute(node.tensor().body(), node.subscripts());
      };
      const Scalar next = simplify(ir::rewrite(factor, open), facts);
      if (maps.empty() || ir::nodes_of(next).size() > most_nodes || has_intricate_index(next)) break;
      made_.spared.merge(maps);
      factor = next;
    }
    return factor;
  }

  /// The axes that a factor uses, as the library reads them: the batch, and two runs. The last run is the one along
  /// which the factor's largest tensor lies.
  std::vector<int> layout_for(const Scalar& factor, const std::vector<Axis>& axes) const {
    const std::optional<Scalar> widest = widest_read(factor, domain_);
    const VariableSet fastest = widest ? variables_along(*widest, widest->tensor().rank() - 1) : 0;
    const bool lies_along_sum = (fastest & ~first_variables(sum_.rank())) != 0;

    std::vector<int> used = axes_from(0, static_cast<int>(axes.size()));
    std::erase_if(used, [&](int n) { return (factor.variables() & axes[n].set()) == 0; });
    std::ranges::stable_sort(used, {}, [&](int n) {
      const int variable = axes[n].variables[0];
      if (std::ranges::count(product_.batch, variable) > 0) return 0;
      return (variable >= sum_.rank()) == lies_along_sum ? 2 : 1;
    });
    return used;
  }

  /// The load of a map that holds a factor's packed elements.
  Scalar operand(const Scalar& factor, const std::vector<Axis>& axes) {
    Sizes shape;
    std::vector<Index> subscripts;
    std::vector<Scalar> point(domain_.size(), ir::index_value(0));
    for (const int n : layout_for(factor, axes)) {
      const Axis& axis = axes[n];
      const Size start = axis.is_shared ? 0 : axis.first;
      const Size count = axis.is_shared ? axis.simplex.size() : axis.count;
      const std::vector<Scalar> tuple =
          axis.simplex.tuple_at(Index::axis(static_cast<int>(shape.size()), count) + start);
      for (std::size_t place = 0; place < tuple.size(); ++place) {
        point[axis.variables[place]] = tuple[place];
        for (const Definition& table : ir::tensors_in(tuple[place])) made_.parts.insert(table);
      }
      shape.push_back(count);
      subscripts.push_back(Index::axis(n, axis.count) + (axis.first - start));
    }
    const Definition map = simplify(Definition::map("wedge", shape, at_subscripts(factor, point)));
    made_.parts.insert(map);
    return ir::load(map, subscripts);
  }

  const Product& product_;
  Definition sum_;
  Sizes domain_;
  const Packing& packing_;
  std::vector<Piece> pieces_;
  Replacement made_;
};

}  // namespace

std::optional<Replacement> packed(const Product& product, const Packing& packing) {
  return Packer(product, packing).run();
}

}  // namespace tensorc::compiler
