#include "compiler/plan/parts.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;
using ir::Index;
using ir::Scalar;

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
  const std::optional<Scalar> end = ir::is_inexact(dtype) ? std::optional(ir::load(running, point)) : std::nullopt;
  point[axis] = point[axis] - 1;
  const Scalar earlier = masked(all_hold(std::array{point[axis], -within}), ir::load(running, point));
  return SplitScan{shape, ir::binary(ir::Op::add, term.value, earlier), term.condition, end};
}

std::int64_t rows_wanted(bool are_contiguous, const Target& target) {
  if (target.is_gpu()) return std::int64_t{target.processors} * (are_contiguous ? 4 : 48);
  return target.processors == 1 ? 1 : std::int64_t{target.processors} * (are_contiguous ? 4 : 64);
}

}  // namespace tensorc::compiler
