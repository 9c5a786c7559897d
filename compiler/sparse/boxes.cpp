#include "compiler/sparse/boxes.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Interval;
using Ranges = std::span<Interval>;

/// Finds the block of each source in a cell.
class SourceLocator {
 public:
  SourceLocator(const Formula& formula, const Relation& cells, const Mesh& mesh) : blocks_(formula.sources.size()) {
    for (const Source& source : formula.sources) locators_.emplace_back(source, cells, mesh);
  }

  std::span<const std::int64_t> operator()(Row cell) {
    for (std::size_t n = 0; n < blocks_.size(); ++n) blocks_[n] = locators_[n](cell);
    return blocks_;
  }

 private:
  std::vector<Locator> locators_;
  std::vector<std::int64_t> blocks_;
};

Locator result_locator(const Formula& formula, const Relation& boxes, const Mesh& mesh) {
  return {{stand_in(formula.result.dtype(), formula.axes), formula.result}, boxes, mesh};
}

Formula constant_in(const Formula& formula, const ir::Number& value) {
  return {ir::constant(value, formula.result.dtype()), {}, formula.result, formula.axes};
}

/// The points of some cells at which a condition on indices holds.
double points_where(const ir::Scalar& condition, const Relation& cells, const Mesh& mesh) {
  const ir::Zone zone = zone_of(condition, extents_of(mesh));
  const std::vector<ir::Index> constraints = zone.constraints();
  std::map<Shape, double> shares;  // Of the cells along an edge, most are cut alike.
  double points = 0;
  for (std::int64_t n = 0; n < cells.count; ++n) {
    const std::vector<Interval> box = box_of(cells, n, mesh);
    Shape cut;
    for (const ir::Index& constraint : constraints)
      cut.push_back(std::min<std::int64_t>(-greatest_in(-constraint, cells, cells.row(n), mesh), 0));
    if (std::ranges::count(cut, 0) == std::ssize(cut)) {
      points += static_cast<double>(volume_of(box));
      continue;
    }
    for (const Interval& range : box) cut.push_back(range.size());
    const auto [known, is_new] = shares.try_emplace(cut);
    if (is_new) {
      ir::Zone inside = zone;
      for (int variable = 0; variable < zone.rank(); ++variable) {
        const int column = cells.column_of(variable);
        if (column >= 0) inside.restrict(variable, box[column]);
      }
      known->second = std::min(projection(inside, cells.variables).volume(), static_cast<double>(volume_of(box)));
    }
    points += known->second;
  }
  return points;
}

/// Halves a box until its pieces have at most `most` points.
template <typename Visit>
void for_each_piece(Ranges box, std::int64_t most, const Visit& visit) {
  if (volume_of(box) <= most) return visit();
  // The last range is cut only if it must be, and to whole vectors.
  const auto is_long = [](const Interval& range) { return bool(range.size() > 1); };
  Interval& range = *std::find_if(box.begin(), box.end() - 1, is_long);
  const Interval whole = range;
  const std::int64_t middle =
      whole.lo + ir::round_up(whole.size() / 2, &range == &box.back() ? ir::loop::subgroup_size : 1);
  for (const Interval& half : {Interval{whole.lo, middle - 1}, Interval{middle, whole.hi}}) {
    range = half;
    for_each_piece(box, most, visit);
  }
  range = whole;
}

/// A reduction is taken over each cell, or over each piece of one. Unless a box has just one of those, they go into a
/// block of partial results, whose first axis counts them, and a second kernel combines that.
class Reduction {
 public:
  Reduction(const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
            const Target& target)
      : formula_(formula),
        partial_type_(ir::compute_type(formula.body.dtype())),
        part_(static_cast<int>(mesh.size())),
        boxes_(boxes),
        cells_(cells),
        mesh_(mesh),
        most_terms_(terms_in_piece(target)) {
    for (const int variable : formula.reduced) all_terms_ *= static_cast<double>(mesh[variable].back());
  }

  void add_to(Draft& draft, const std::string& name) && {
    const std::vector<std::int64_t> counts = count_parts();
    const bool is_direct = std::ranges::all_of(counts, [](std::int64_t count) { return count <= 1; });
    Formula first = formula_;
    if (!is_direct) {
      first.axes.insert(first.axes.begin(), part_);
      first.result = partial_store(draft, counts);
    }
    const ir::Scalar partial = stand_in(partial_type_, first.axes);
    Boxes parts(first);
    Boxes zero_parts(constant_in(first, false));
    Boxes totals({partial, {{partial, first.result}}, formula_.result, formula_.axes, {part_}, formula_.combiner});
    Boxes empty(
        constant_in(formula_, all_terms_ > 0 ? false : ir::identity_of(formula_.combiner, formula_.result.dtype())));

    SourceLocator sources(formula_, cells_, mesh_);
    Locator result = result_locator(formula_, boxes_, mesh_);
    std::int64_t cell = 0;
    for (std::int64_t n = 0; n < boxes_.count; ++n) {
      const std::int64_t block = result(boxes_.row(n));
      std::vector<Interval> box = box_of(boxes_, n, mesh_);
      if (counts[n] == 0) empty.add(box, block, {});
      std::int64_t part = 0;
      const auto in_next_part = [&](std::vector<Interval> ranges) {
        if (!is_direct) ranges.insert(ranges.begin(), {part, part});
        ++part;
        return ranges;
      };
      for_each_part(n, cell, [&](std::int64_t own, const std::vector<Interval>& ranges) {
        parts.add(in_next_part(ranges), is_direct ? block : n, sources(cells_.row(own)));
      });
      if (is_direct || counts[n] == 0) continue;
      if (part < counts[n]) zero_parts.add(in_next_part(box), n, {});
      box.push_back({0, counts[n] - 1});
      totals.add(box, block, {&n, 1});
    }

    // As in any reduction, each term counts once for being combined, however the terms are grouped.
    const ir::Definition whole = ir::Definition::reduce("", {}, formula_.combiner, extents_of(mesh_), formula_.body);
    const double flops = points_where(split_term(whole).condition, cells_, mesh_) * flops_per_point(whole);
    std::move(parts).launch(
        draft, name, fmt::format("a reduction over {} blocks{}", cells_.count, is_direct ? "" : ", in parts"), flops);
    std::move(zero_parts).launch(draft, name, "absent blocks count as a part that is 0", 0);
    std::move(totals).launch(draft, name, fmt::format("the parts of {} blocks, combined", boxes_.count), 0);
    std::move(empty).launch(draft, name, "some blocks have no terms", 0);
  }

 private:
  /// Cells are cut only if they have too few results to keep all processors busy.
  std::int64_t terms_in_piece(const Target& target) const {
    const std::int64_t results_wanted = std::int64_t{target.processors} * (target.is_gpu() ? 1024 : 256);
    const std::int64_t fewest_terms = target.is_gpu() ? 1 << 9 : 1 << 12;
    double points = 0;
    for (std::int64_t cell = 0; cell < cells_.count; ++cell)
      points += static_cast<double>(volume_of(box_of(cells_, cell, mesh_)));
    // A piece with few results needs more terms to be worth a block of threads.
    double elements = 1;
    for (std::int64_t n = 0; n < boxes_.count; ++n)
      elements = std::max(elements, static_cast<double>(volume_of(box_of(boxes_, n, mesh_))));
    constexpr double fewest_points = 1 << 14;
    return static_cast<std::int64_t>(std::max(
        {points / static_cast<double>(results_wanted), fewest_points / elements, static_cast<double>(fewest_terms)}));
  }

  /// Calls `visit` with the cell and the ranges of each part of a box, whose cells start at `cell`, and moves that on.
  template <typename Visit>
  void for_each_part(std::int64_t box, std::int64_t& cell, const Visit& visit) const {
    std::int64_t own = cell;
    for (skip_cells_in(boxes_.row(box), cells_, cell); own < cell; ++own) {
      std::vector<Interval> ranges = box_of(cells_, own, mesh_);
      for_each_piece(Ranges(ranges).last(formula_.reduced.size()), most_terms_, [&] { visit(own, ranges); });
    }
  }

  /// Where terms are missing, any combiner but a sum has one more part, which is 0.
  std::vector<std::int64_t> count_parts() const {
    std::vector<std::int64_t> counts(boxes_.count);
    std::int64_t cell = 0;
    for (std::int64_t n = 0; n < boxes_.count; ++n) {
      double terms = 0;
      for_each_part(n, cell, [&](std::int64_t /*cell*/, std::span<const Interval> ranges) {
        ++counts[n];
        terms += static_cast<double>(volume_of(ranges.last(formula_.reduced.size())));
      });
      if (counts[n] > 0 && terms < all_terms_ && formula_.combiner != ir::Op::add) ++counts[n];
    }
    return counts;
  }

  Store partial_store(Draft& draft, const std::vector<std::int64_t>& counts) const {
    std::vector<std::int64_t> directory;
    std::int64_t size = 0;
    for (std::int64_t n = 0; n < boxes_.count; ++n) {
      Shape origin{0};
      Shape shape{counts[n]};
      for (const Interval& range : box_of(boxes_, n, mesh_)) {
        origin.push_back(range.lo);
        shape.push_back(range.size());
      }
      add_to_directory(directory, size, origin, ir::row_major_strides(shape));
      size += ir::element_count(shape);
    }
    const Descriptor whole(partial_type_, Shape(1 + formula_.axes.size(), 1), {}, workspace_alignment);
    return {{whole, Format::Kind::packed, std::make_shared<const ir::Pattern>(Mesh{{0, size}}, std::vector{0}, 1)},
            draft.allocate(Slot::Base::scratch, size * size_of(partial_type_)),
            {},
            std::make_shared<const std::vector<std::int64_t>>(std::move(directory))};
  }

  const Formula& formula_;
  DType partial_type_;
  int part_;  ///< The variable that counts parts.
  const Relation& boxes_;
  const Relation& cells_;
  const Mesh& mesh_;
  std::int64_t most_terms_;
  double all_terms_ = 1;
};

}  // namespace

void add_map(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
             const std::string& name) {
  Boxes computed(formula);
  Boxes zeros(constant_in(formula, false));
  SourceLocator sources(formula, boxes, mesh);
  Locator result = result_locator(formula, boxes, mesh);
  std::int64_t cell = 0;
  for (std::int64_t n = 0; n < boxes.count; ++n) {
    const std::int64_t first = cell;
    skip_cells_in(boxes.row(n), cells, cell);
    if (cell == first) {
      zeros.add(box_of(boxes, n, mesh), result(boxes.row(n)), {});
    } else {
      computed.add(box_of(boxes, n, mesh), result(boxes.row(n)), sources(boxes.row(n)));
    }
  }
  const double each = flops_of(formula.body);
  const double flops = each > 0 ? each * points_where(split_guard(formula.body, false).condition, cells, mesh) : 0;
  std::move(computed).launch(draft, name, fmt::format("a map over {} blocks", cells.count), flops);
  std::move(zeros).launch(draft, name, fmt::format("{} blocks are 0", boxes.count - cells.count), 0);
}

void add_reduction(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
                   const std::string& name) {
  Reduction(formula, boxes, cells, mesh, draft.target()).add_to(draft, name);
}

}  // namespace tensorc::compiler::sparse
