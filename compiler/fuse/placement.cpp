#include "compiler/fuse/placement.hpp"

#include <algorithm>
#include <deque>
#include <iterator>
#include <optional>
#include <ranges>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/expand.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;
using Factors = std::vector<Scalar>;

/// Rows of a multiple of this length fill every tile, and gain nothing from another axis.
constexpr std::int64_t tallest_tile = 128;
/// These bound the time to plan.
constexpr std::size_t most_loads_followed = 48;
constexpr std::int64_t longest_cut_axis = 1024;

/// subscript // unit % extent, on one axis.
struct AxisDigit {
  int axis;
  Size unit;
  Size extent;
};
using AxisDigits = std::vector<AxisDigit>;

AxisDigit whole_axis(const Definition& tensor, int axis) { return {axis, 1, tensor.shape()[axis]}; }

AxisDigit longest_of(const AxisDigits& digits) {
  return *std::ranges::max_element(std::views::reverse(digits), {},
                                   [](const AxisDigit& digit) { return typical(digit.extent); });
}

/// Spreads a variable over some digits of the subscripts, and returns its extent.
Size spread(int variable, const AxisDigits& digits, std::vector<Index>& subscripts) {
  Sizes extents;
  std::ranges::transform(digits, std::back_inserter(extents), &AxisDigit::extent);
  const Size count = ir::element_count(extents);
  const std::vector<Index> values = ir::unflatten(Index::axis(variable, count), extents);
  for (std::size_t n = 0; n < digits.size(); ++n)
    subscripts[digits[n].axis] = subscripts[digits[n].axis] + values[n] * digits[n].unit;
  return count;
}

/// The digits `across` are the inner variable of a reduction, or else the column. All that is left is the batch. No two
/// digits are of the same axis, and each is at one end of its own.
Placement placed_as(const Definition& tensor, const AxisDigits& rows, const AxisDigits& across, int variable) {
  AxisDigits batch;
  for (int axis = 0; axis < tensor.rank(); ++axis) batch.push_back(whole_axis(tensor, axis));
  for (const AxisDigits* taken : {&rows, &across}) {
    for (const auto& [axis, unit, extent] : *taken)
      batch[axis] = {axis, unit == 1 ? extent : Size(1), batch[axis].extent / extent};
  }
  std::vector<Index> subscripts(tensor.rank());
  ir::tile::Extents extents{spread(ir::tile::batch, batch, subscripts), spread(ir::tile::row, rows, subscripts),
                            spread(variable, across, subscripts)};
  if (variable == ir::tile::inner) extents.columns = tensor.reduced()[0];
  return {extents, ir::load(tensor, subscripts)};
}

bool any_uses(const Factors& factors, int variable) {
  return std::ranges::any_of(factors, [&](const Scalar& factor) { return factor.uses(variable); });
}

/// Whether the factors read no matrix over two variables, though they use both.
bool is_of_vectors(const Factors& factors, int row, int column) {
  const auto has_both = [&](const Scalar& node) { return node.uses(row) && node.uses(column); };
  return std::ranges::any_of(factors, has_both) && std::ranges::none_of(factors, [&](const Scalar& factor) {
           return std::ranges::any_of(ir::nodes_of(factor),
                                      [&](const Scalar& node) { return ir::is_read(node) && has_both(node); });
         });
}

bool is_divided(const Scalar& value, int variable) {
  return std::ranges::any_of(ir::nodes_of(value), [&](const Scalar& node) {
    return node.op() == ir::Op::load &&
           std::ranges::any_of(node.subscripts(), [&](const Index& index) { return !index.is_linear_in(variable); });
  });
}

/// Finds the products in a value over a definition's domain, through the maps that need not be stored.
class ProductSearch {
 public:
  ProductSearch(const Definition& root, const ir::NodeSet<Definition>& kept)
      : root_(root), domain_(root.domain()), kept_(kept) {}

  /// The factors along the sum of each product whose load has all these variables, the nearest first.
  std::vector<Factors> run(const Scalar& value, VariableSet variables) const {
    std::vector<Factors> products;
    std::deque<Scalar> loads;
    const auto add_loads = [&](const Scalar& reader) {
      for (const Scalar& node : ir::nodes_of(reader)) {
        if (node.op() == ir::Op::load && (node.variables() & variables) == variables &&
            (node.tensor() == root_ || !kept_.contains(node.tensor())) && std::ranges::count(loads, node) == 0)
          loads.push_back(node);
      }
    };
    add_loads(value);
    for (std::size_t n = 0; n < std::min(loads.size(), most_loads_followed); ++n) {
      const Scalar& load = loads[n];
      const Definition& tensor = load.tensor();
      if (tensor.kind() == Definition::Kind::map && !has_intricate_index(load))
        add_loads(ir::substitute(tensor.body(), load.subscripts()));
      if (tensor.kind() != Definition::Kind::reduce || tensor.combiner() != ir::Op::add) continue;
      const Index term = Index::axis(summed(), ir::element_count(tensor.reduced()));
      Factors factors = factors_in(term_at(load, split_term(tensor).value, term));
      std::erase_if(factors, [&](const Scalar& factor) { return !factor.uses(summed()); });
      if (factors.size() > 1) products.push_back(std::move(factors));
    }
    return products;
  }

  /// Of each axis, the longest digit on which none of the factors depends.
  AxisDigits digits_unused_by(const Factors& factors) const {
    AxisDigits digits;
    for (int axis = 0; axis < root_.rank(); ++axis) {
      const std::optional<AxisDigit> digit =
          any_uses(factors, axis) ? unused_part(factors, axis) : whole_axis(root_, axis);
      if (digit && upper_bound(digit->extent) > 1) digits.push_back(*digit);
    }
    return digits;
  }

 private:
  int summed() const { return static_cast<int>(domain_.size()); }

  std::optional<AxisDigit> unused_part(const Factors& factors, int axis) const {
    const Size length = domain_[axis];
    const auto cuts = [&](const Scalar& factor) { return is_divided(factor, axis); };
    if (constant_divisor(length) > longest_cut_axis || std::ranges::none_of(factors, cuts)) return std::nullopt;
    const int tried = summed() + 1;
    std::vector<Index> point = ir::axes_of(domain_);
    point.push_back(Index::axis(summed(), 2));
    const auto is_unused = [&](const Index& subscript) {
      point[axis] = subscript;
      return std::ranges::none_of(factors,
                                  [&](const Scalar& factor) { return ir::substitute(factor, point).uses(tried); });
    };
    const Sizes extents = divisors_of(length, longest_cut_axis);
    for (const Size& extent : std::views::reverse(extents)) {
      if (extent == length || surely(extent == 1)) continue;
      const Size others = length / extent;
      if (is_unused(Index::axis(axis, others) * extent + Index::axis(tried, extent))) return AxisDigit{axis, 1, extent};
      if (is_unused(Index::axis(tried, extent) * others + Index::axis(axis, others)))
        return AxisDigit{axis, others, extent};
    }
    return std::nullopt;
  }

  const Definition& root_;
  Sizes domain_;
  const ir::NodeSet<Definition>& kept_;
};

/// The longest digit as the rows, and all of them if that may waste less of a tile.
Alternatives with_rows_among(const Definition& tensor, const AxisDigits& rows, const AxisDigits& across, int variable) {
  if (rows.empty()) return {};
  const AxisDigit longest = longest_of(rows);
  Alternatives alternatives{placed_as(tensor, {longest}, across, variable)};
  if (rows.size() > 1 && !divides(tallest_tile, longest.extent))
    alternatives.push_back(placed_as(tensor, rows, across, variable));
  return alternatives;
}

/// The placements of a reduction in which this axis, or none, is the inner variable.
std::vector<Alternatives> with_inner(const Definition& reduction, std::optional<int> inner,
                                     const ProductSearch& search) {
  const int column = reduction.rank();
  Factors rights;
  Factors others;
  std::ranges::partition_copy(factors_in(split_term(reduction).value), std::back_inserter(rights),
                              std::back_inserter(others),
                              [&](const Scalar& factor) { return inner && factor.uses(*inner); });
  if (others.empty()) return {};
  const Factors own_rights = rights;
  for (const Scalar& factor : others) {
    for (const Factors& product : search.run(factor, VariableSet{1} << column)) {
      const auto is_right = [&](const Scalar& side) { return side.uses(column); };
      if (!std::ranges::all_of(product, is_right)) std::ranges::copy_if(product, std::back_inserter(rights), is_right);
    }
  }
  const AxisDigits across = inner ? AxisDigits{whole_axis(reduction, *inner)} : AxisDigits{};
  AxisDigits rows = rights.empty() ? AxisDigits{} : search.digits_unused_by(rights);
  std::erase_if(rows, [&](const AxisDigit& digit) { return digit.axis == inner; });

  std::vector<Alternatives> found;
  if (!rows.empty()) found.push_back(with_rows_among(reduction, rows, across, ir::tile::inner));
  // Items that have the same weights need only one sweep.
  AxisDigits wider;
  for (int axis = 0; inner && axis < reduction.rank(); ++axis) {
    if (upper_bound(reduction.shape()[axis]) > 1 && !any_uses(others, axis))
      wider.push_back(whole_axis(reduction, axis));
  }
  if (!rows.empty() && wider.size() > 1 && wider.back().axis == inner) {
    std::erase_if(rows, [&](const AxisDigit& digit) { return !any_uses(others, digit.axis); });
    std::ranges::move(with_rows_among(reduction, rows, wider, ir::tile::inner), std::back_inserter(found.front()));
  }
  // A product that is read from memory leaves the rows free.
  for (int axis = reduction.rank(); axis-- > 0;) {
    const bool has_components = inner && likely(reduction.shape()[*inner] <= most_components) &&
                                any_uses(others, axis) && is_of_vectors(own_rights, axis, column);
    if (axis == inner || reduction.shape()[axis] == 1 || (any_uses(own_rights, axis) && !has_components)) continue;
    Placement placement = placed_as(reduction, {whole_axis(reduction, axis)}, across, ir::tile::inner);
    if (found.empty() || found.front().front().read != placement.read) found.push_back({std::move(placement)});
  }
  return found;
}

/// Rows and columns are among the first `rank` axes.
Alternatives matrix_placements(const Definition& matrix, int rank, const ir::NodeSet<Definition>& kept) {
  const ProductSearch search(matrix, kept);
  const Scalar whole = ir::whole_load(matrix);
  const std::vector<Factors> products = search.run(whole, whole.variables());
  if (products.empty()) return {};
  // The right side is that of the last axis that is on one side only.
  Factors sides[2];
  for (int axis = rank; axis-- > 0 && (sides[0].empty() || sides[1].empty());) {
    sides[0] = sides[1] = {};
    for (const Scalar& factor : products.front()) sides[factor.uses(axis) ? 1 : 0].push_back(factor);
  }
  if (sides[0].empty() || sides[1].empty()) return {};

  AxisDigits rows = search.digits_unused_by(sides[1]);
  AxisDigits columns = search.digits_unused_by(sides[0]);
  for (AxisDigits* digits : {&rows, &columns})
    std::erase_if(*digits, [&](const AxisDigit& digit) { return digit.axis >= rank; });
  std::erase_if(columns,
                [&](const AxisDigit& digit) { return std::ranges::count(rows, digit.axis, &AxisDigit::axis); });
  if (rows.empty() || columns.empty()) return {};
  Alternatives found = with_rows_among(matrix, rows, columns, ir::tile::column);
  std::ranges::move(with_rows_among(matrix, columns, rows, ir::tile::column), std::back_inserter(found));
  return found;
}

}  // namespace

std::vector<Alternatives> placements_of_reduction(const Definition& reduction, const ir::NodeSet<Definition>& kept) {
  const ProductSearch search(reduction, kept);
  std::vector<Alternatives> found;
  const bool is_sum = reduction.combiner() == ir::Op::add;
  for (int axis = reduction.rank(); is_sum && axis-- > 0;) {
    if (upper_bound(reduction.shape()[axis]) > 1)
      std::ranges::move(with_inner(reduction, axis, search), std::back_inserter(found));
  }
  // Without an inner variable, a product would compute its left factor anew for each of its columns.
  constexpr std::int64_t most_repeated = 8;
  const std::optional<Product> product = as_product(reduction);
  if (!product ||
      std::min(typical(product->extent(product->rows)), typical(product->extent(product->columns))) <= most_repeated)
    std::ranges::move(with_inner(reduction, std::nullopt, search), std::back_inserter(found));
  std::ranges::stable_sort(found, std::greater(), [](const Alternatives& alternatives) {
    const auto rows_of = [](const Placement& placement) { return typical(placement.extents.rows); };
    return std::pair(alternatives.front().read.uses(ir::tile::inner),
                     rows_of(std::ranges::max(alternatives, {}, rows_of)));
  });
  return found;
}

Alternatives placements_of_matrix(const Definition& matrix, const ir::NodeSet<Definition>& kept) {
  return matrix_placements(matrix, matrix.rank(), kept);
}

Alternatives placements_of_terms(const Definition& sum, const ir::NodeSet<Definition>& kept) {
  return matrix_placements(Definition::map("terms", sum.domain(), sum.body()), sum.rank(), kept);
}

}  // namespace tensorc::compiler
