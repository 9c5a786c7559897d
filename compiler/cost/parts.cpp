#include "compiler/cost/parts.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;
using ir::Index;
using ir::Scalar;

namespace {

bool survives_cast(DType from, DType to) {
  const int digits = size_of(ir::real_type(to));
  if (!ir::is_inexact(from)) return from == to || digits > size_of(from);
  return ir::is_inexact(to) && (ir::is_complex(to) || !ir::is_complex(from)) && digits >= size_of(ir::real_type(from));
}

/// A type of the target that holds each component exactly.
std::optional<DType> type_of_all(const ir::Combiner& combiner, const Target& target) {
  for (const DType dtype : {combiner.identity.front().dtype(), DType::i32, DType::i64, DType::f64, DType::c128}) {
    const auto survives = [&](const Scalar& component) { return survives_cast(component.dtype(), dtype); };
    if (target.types.has(dtype) && std::ranges::all_of(combiner.identity, survives)) return dtype;
  }
  return std::nullopt;
}

/// Which components of a scan's total so far have any effect on its later results.
std::vector<bool> components_carried(const Definition& scan) {
  const ir::Combiner& combiner = scan.tuple_combiner();
  std::vector<bool> carried(combiner.size());
  for (std::vector<int> open{scan.component()}; !open.empty();) {
    const int component = open.back();
    open.pop_back();
    carried[component] = true;
    for (const Scalar& node : ir::nodes_of(combiner.combined[component])) {
      const std::optional<int> n = ir::parameter_number(node);
      if (n && *n < combiner.size() && !carried[*n]) open.push_back(*n);
    }
  }
  return carried;
}

/// `term`, after the element of the scan `running` at `earlier` where `follows` holds.
Scalar after_earlier(const Scalar& term, const Scalar& follows, const Definition& running,
                     const std::vector<Index>& earlier) {
  if (!running.carries_tuple()) return ir::binary(ir::Op::add, term, masked(follows, ir::load(running, earlier)));
  const ir::Combiner& combiner = running.tuple_combiner();
  const std::vector<bool> carried = components_carried(running);
  std::vector<Scalar> total = combiner.identity;
  for (int n = 0; n < combiner.size(); ++n) {
    if (carried[n]) total[n] = ir::load(running.with_component(n), earlier);
  }
  return ir::select(follows, ir::tuple(combiner(total, ir::components_of(term))), term);
}

}  // namespace

Scalar total_of_part(const Definition& parts, const std::vector<Index>& subscripts, const Target& target) {
  if (!parts.carries_tuple()) return ir::load(simplify(parts), subscripts);
  const ir::Combiner& combiner = parts.tuple_combiner();
  const auto component = [&](int n) { return simplify(parts.with_component(n)); };
  const std::optional<DType> dtype = type_of_all(combiner, target);
  std::vector<Scalar> total;
  if (!dtype || combiner.size() == 1) {
    for (int n = 0; n < combiner.size(); ++n) total.push_back(ir::load(component(n), subscripts));
    return ir::tuple(total);
  }

  Sizes shape = parts.shape();
  shape.insert(shape.begin(), combiner.size());
  const auto element = [&](int n) { return ir::cast(ir::load(component(n), ir::axes_of(parts.shape(), 1)), *dtype); };
  Scalar chosen = element(0);
  for (int n = 1; n < combiner.size(); ++n)
    chosen = ir::select(ir::at_most(n, Index::axis(0, combiner.size())), element(n), chosen);
  const Definition together = Definition::map(parts.name(), shape, chosen);
  std::vector<Index> place = subscripts;
  place.insert(place.begin(), 0);
  for (int n = 0; n < combiner.size(); ++n) {
    place.front() = n;
    total.push_back(ir::cast(ir::load(together, place), combiner.identity[n].dtype()));
  }
  return ir::tuple(total);
}

std::optional<SplitScan> split_scan(const Definition& scan, const Target& target) {
  const int axis = scan.scan_axis();
  const Sizes& whole = scan.shape();
  const std::int64_t rows = typical(ir::element_count(whole) / whole[axis]);
  const bool is_contiguous = ir::row_major_strides(whole)[axis] == 1;
  // Across rows there are no teams, so a GPU needs a row for every lane of every thread.
  const std::int64_t wanted = rows_wanted(is_contiguous, target) * (target.is_gpu() && !is_contiguous ? 16 : 1);
  const std::int64_t shortest = std::max<std::int64_t>(is_contiguous ? 16384 : 64, 65536 / rows);
  const std::int64_t parts = std::min(ir::ceil_div(4 * wanted, rows), typical(whole[axis]) / shortest);
  // Splitting reads everything twice, which two threads cannot make up for.
  if (2 * rows >= wanted || parts < 4 || target.processors <= 2 ||
      scan.rank() + (scan.carries_tuple() ? 2 : 1) >= max_rank)
    return std::nullopt;

  // Parts that are left empty cost a GPU less than too few would.
  Sizes totals_shape = whole;
  totals_shape[axis] = target.is_gpu() || parts >= long_extent ? std::max(parts, long_extent) : few_parts;
  const Size length =
      ir::round_up(max_of(whole[axis] / totals_shape[axis] + 1, long_extent), is_contiguous ? part_alignment : 8);
  const DType dtype = ir::compute_type(scan.body().dtype());
  const auto term_at = [&](std::vector<Index> point, const Index& within) {
    point[axis] = point[axis] * length + within;
    return Guarded{all_hold(std::array{whole[axis] - 1 - point[axis]}),
                   ir::cast(ir::substitute(scan.body(), point), dtype)};
  };
  const std::vector<Index> axes = ir::axes_of(totals_shape);
  const Guarded summed = term_at(axes, Index::axis(scan.rank(), length));
  const Scalar part = is_true(summed.condition) ? summed.value : term_where(summed.condition, summed.value, scan);
  const Definition totals = scan.carries_tuple()
                                ? Definition::fold(scan.name(), totals_shape, scan.tuple_combiner(), {length}, part)
                                : Definition::reduce(scan.name(), totals_shape, ir::Op::add, {length}, part);
  const Definition running = scan.with_domain(totals_shape, {}, total_of_part(totals, axes, target));

  Sizes shape = totals_shape;
  shape.insert(shape.begin() + axis + 1, length);
  std::vector<Index> point = ir::axes_of(shape);
  const Index within = point[axis + 1];
  point.erase(point.begin() + axis + 1);
  const Guarded term = term_at(point, within);
  const std::optional<Scalar> end =
      ir::is_inexact(dtype) && !scan.carries_tuple() ? std::optional(ir::load(running, point)) : std::nullopt;
  point[axis] = point[axis] - 1;
  const Scalar follows = all_hold(std::array{point[axis], -within});
  return SplitScan{shape, after_earlier(term.value, follows, running, point), term.condition, end};
}

std::int64_t rows_wanted(bool are_contiguous, const Target& target) {
  if (target.is_gpu()) return std::int64_t{target.processors} * (are_contiguous ? 4 : 48);
  return target.processors == 1 ? 1 : std::int64_t{target.processors} * (are_contiguous ? 4 : 64);
}

}  // namespace tensorc::compiler
