#include "compiler/plan/split.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/plan/route.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;

/// Parts start at multiples of this, so that they are as aligned as the whole.
constexpr std::int64_t part_alignment = 1024;

constexpr std::int64_t widest_band = 64;

/// Each extent below this would make a kernel of its own, so of those only `few_parts` is used.
constexpr std::int64_t long_extent = Indexer::largest_fixed + 1;
constexpr std::int64_t few_parts = 16;
/// A reduction of up to this many terms in all is not worth a second kernel.
constexpr std::int64_t fewest_terms = 16384;

std::int64_t usual_count(std::int64_t most) { return most >= long_extent ? most : most >= few_parts ? few_parts : 1; }

/// `order` lists the reduced variables from the outermost, of which the first become axes until there are `parts`.
Definition split(const Definition& reduction, const std::vector<int>& order, std::int64_t parts) {
  const Shape domain = reduction.domain();
  Shape counts;
  Shape lengths;
  std::int64_t results = ir::element_count(reduction.shape());
  std::int64_t row = ir::element_count(reduction.reduced());
  for (const int variable : order) {
    row /= domain[variable];
    // Long rows are parts as they stand. Otherwise the last part is never full, so that the kernel is the same whether
    // or not the parts divide the extent.
    const bool takes_rows = parts > 1 && row >= long_extent && results * domain[variable] <= fewest_terms;
    std::int64_t length = takes_rows ? 1 : domain[variable] / parts + 1;
    if (length >= long_extent) length = ir::round_up(length, length >= part_alignment ? part_alignment : 32);
    lengths.push_back(parts == 1 ? domain[variable] : length);
    counts.push_back(length == 1 ? domain[variable] : parts);
    results *= counts.back();
    parts = length == 1 && parts > 2 * domain[variable] ? usual_count(parts / domain[variable]) : 1;
  }

  const int cut = static_cast<int>(order.size());
  std::vector<Index> values = ir::axes_of(reduction.shape(), cut);
  values.resize(domain.size());
  std::vector<Index> limits;
  for (int n = 0; n < cut; ++n) {
    values[order[n]] = Index::axis(n, counts[n]) * lengths[n] + Index::axis(cut + reduction.rank() + n, lengths[n]);
    limits.push_back(domain[order[n]] - 1 - values[order[n]]);
  }
  const DType dtype = ir::compute_type(reduction.dtype());
  const Scalar term = ir::select(all_hold(limits), ir::cast(ir::substitute(reduction.body(), values), dtype),
                                 ir::constant(ir::identity_of(reduction.combiner(), dtype), dtype));
  Shape shape = counts;
  shape.insert(shape.end(), reduction.shape().begin(), reduction.shape().end());
  const Definition partial = simplify(Definition::reduce(reduction.name(), shape, reduction.combiner(), lengths, term));

  std::vector<Index> subscripts = ir::axes_of(counts, reduction.rank());
  const std::vector<Index> axes = ir::axes_of(reduction.shape());
  subscripts.insert(subscripts.end(), axes.begin(), axes.end());
  Definition total = simplify(Definition::reduce(reduction.name(), reduction.shape(), reduction.combiner(), counts,
                                                 ir::load(partial, subscripts)));
  if (dtype == reduction.dtype()) return total;
  return Definition::map(reduction.name(), reduction.shape(), ir::cast(ir::load(total, axes), reduction.dtype()));
}

/// sum[k](where(|k - i| <= 1, f(k), 0)) is sum[d < 3](f(i + d - 1)), where that is inside the box.
Definition across_band(const Definition& reduction) {
  const ir::Zone zone = working_zone(reduction);
  const Shape domain = reduction.domain();
  for (int variable = reduction.rank(); variable < zone.rank() && !zone.empty(); ++variable) {
    for (int axis = 0; axis < reduction.rank(); ++axis) {
      const ir::Interval band = zone.difference(variable, axis);
      if (band.size() > widest_band || 2 * band.size() > domain[variable]) continue;
      std::vector<Index> values = ir::axes_of(domain);
      values[variable] = values[axis] + band.lo + Index::axis(variable, band.size());
      Shape reduced = reduction.reduced();
      reduced[variable - reduction.rank()] = band.size();
      const Scalar nothing = ir::constant(ir::identity_of(reduction.combiner(), reduction.dtype()), reduction.dtype());
      const std::array limits{values[variable], domain[variable] - 1 - values[variable]};
      const Scalar term = ir::select(all_hold(limits), ir::substitute(reduction.body(), values), nothing);
      return simplify(Definition::reduce(reduction.name(), reduction.shape(), reduction.combiner(), reduced, term));
    }
  }
  return reduction;
}

}  // namespace

std::optional<SplitScan> split_scan(const Definition& scan, const Target& target) {
  const int axis = scan.scan_axis();
  const Shape& whole = scan.shape();
  const std::int64_t rows = ir::element_count(whole) / whole[axis];
  const bool is_contiguous = ir::row_major_strides(whole)[axis] == 1;
  // Across rows there are no teams, so a GPU needs a row for every lane of every thread.
  const std::int64_t wanted = rows_wanted(is_contiguous, target) * (target.is_gpu() && !is_contiguous ? 16 : 1);
  const std::int64_t shortest = std::max<std::int64_t>(is_contiguous ? 16384 : 64, 65536 / rows);
  const std::int64_t parts = std::min(ir::ceil_div(4 * wanted, rows), whole[axis] / shortest);
  // Splitting reads everything twice, which two threads cannot make up for.
  if (2 * rows >= wanted || parts < 4 || target.processors <= 2 || scan.rank() + 1 >= max_rank) return std::nullopt;

  // Parts that are left empty cost a GPU less than too few would.
  Shape totals_shape = whole;
  totals_shape[axis] = target.is_gpu() || parts >= long_extent ? std::max(parts, long_extent) : few_parts;
  const std::int64_t length =
      ir::round_up(std::max(whole[axis] / totals_shape[axis] + 1, long_extent), is_contiguous ? part_alignment : 8);
  const DType dtype = ir::compute_type(scan.dtype());
  const auto term_at = [&](std::vector<Index> point, const Index& within) {
    point[axis] = point[axis] * length + within;
    return Guarded{all_hold(std::array{whole[axis] - 1 - point[axis]}),
                   ir::cast(ir::substitute(scan.body(), point), dtype)};
  };
  const std::vector<Index> axes = ir::axes_of(totals_shape);
  const Guarded summed = term_at(axes, Index::axis(scan.rank(), length));
  const Definition totals = simplify(
      Definition::reduce(scan.name(), totals_shape, ir::Op::add, {length}, masked(summed.condition, summed.value)));
  const Definition running = Definition::scan(scan.name(), totals_shape, axis, ir::load(totals, axes));

  Shape shape = totals_shape;
  shape.insert(shape.begin() + axis + 1, length);
  std::vector<Index> point = ir::axes_of(shape);
  const Index within = point[axis + 1];
  point.erase(point.begin() + axis + 1);
  const Guarded term = term_at(point, within);
  point[axis] = point[axis] - 1;
  const Scalar earlier = masked(all_hold(std::array{point[axis], -within}), ir::load(running, point));
  return SplitScan{shape, ir::binary(ir::Op::add, term.value, earlier), term.condition};
}

std::int64_t rows_wanted(bool are_contiguous, const Target& target) {
  if (target.is_gpu()) return std::int64_t{target.processors} * (are_contiguous ? 4 : 48);
  return target.processors == 1 ? 1 : std::int64_t{target.processors} * (are_contiguous ? 4 : 64);
}

ir::Program split_reductions(const ir::Program& program, const Layouts& layouts, const CostModel& cost) {
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const bool has_room = current.rank() + 2 * current.reduced().size() <= max_rank;
    if (current.kind() != Definition::Kind::reduce || !has_room) return current;

    if (const Definition banded = across_band(current); banded != current && !library_route(current, cost))
      return banded;

    const Index offset = layouts.leading_offset(original.body(), original.domain());
    std::vector<int> order(current.reduced().size());
    std::iota(order.begin(), order.end(), current.rank());
    std::ranges::stable_sort(order, std::greater(),
                             [&](int variable) { return std::abs(offset.coefficient(variable)); });
    const bool is_contiguous = std::abs(offset.coefficient(order.back())) <= 1;

    const std::int64_t results = ir::element_count(current.shape());
    const std::int64_t wanted = rows_wanted(is_contiguous, cost.target());
    const std::int64_t shortest = std::max<std::int64_t>(is_contiguous ? 4096 : 128, fewest_terms / results);
    const std::int64_t parts = usual_count(
        std::min(std::max<std::int64_t>(4 * wanted / results, 16), ir::element_count(current.reduced()) / shortest));
    if (results >= wanted || parts < 2 || library_route(current, cost)) return current;
    return split(current, order, parts);
  });
}

}  // namespace tensorc::compiler
