#include "compiler/sparse/boxes.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/element.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Interval;
using Ranges = std::span<Interval>;

/// The points that are worth a task on a CPU, or a subgroup on a GPU.
std::int64_t task_points(const Target& target) { return target.is_gpu() ? 1 << 11 : 1 << 15; }

/// Halves a box until its pieces have at most `most` points. The range `fast` is cut last, and to whole vectors.
template <typename Visit>
void for_each_piece(Ranges box, std::int64_t most, std::ptrdiff_t fast, const Visit& visit) {
  if (volume_of(box) <= most) return visit();
  std::ptrdiff_t axis = 0;
  while (axis < std::ssize(box) && (axis == fast || box[axis].size() == 1)) ++axis;
  const bool is_fast = axis == std::ssize(box);
  Interval& range = box[is_fast ? fast : axis];
  const Interval whole = range;
  const std::int64_t middle = whole.lo + ir::round_up(whole.size() / 2, is_fast ? ir::loop::subgroup_size : 1);
  if (middle > whole.hi) return visit();
  for (const Interval& half : {Interval{whole.lo, middle - 1}, Interval{middle, whole.hi}}) {
    range = half;
    for_each_piece(box, most, fast, visit);
  }
  range = whole;
}

/// The two tables of a box kernel.
class BoxTables {
 public:
  BoxTables(const Formula& formula, const Target& target)
      : formula_(formula),
        target_(target),
        fast_axis_(std::ranges::find(formula.axes, formula.fast_variable()) - formula.axes.begin()) {}

  void add_term(Ranges ranges, std::span<const std::int64_t> blocks) {
    add_ranges(terms_, ranges);
    terms_.insert(terms_.end(), blocks.begin(), blocks.end());
    ++term_count_;
    open_points_ += volume_of(ranges);
  }

  /// For each element, the points of the terms that no box has yet.
  std::int64_t open_points() const { return open_points_; }

  /// Adds a box that has those terms, in pieces of a good size.
  void add_box(std::int64_t block, Ranges box, bool has_zero) {
    const std::int64_t most = std::max<std::int64_t>(task_points(target_) / std::max<std::int64_t>(open_points_, 1), 1);
    for_each_piece(box, most, fast_axis_, [&] {
      boxes_.insert(boxes_.end(), {block, first_open_, term_count_, has_zero ? 1 : 0});
      add_ranges(boxes_, box);
    });
    elements_ += static_cast<double>(volume_of(box));
    points_ += static_cast<double>(volume_of(box)) * static_cast<double>(open_points_);
    first_open_ = term_count_;
    open_points_ = 0;
  }

  void launch(Draft& draft, const std::string& name, const std::string& reason) && {
    const std::int64_t count = std::ssize(boxes_) / (box_header_words + 2 * std::ssize(formula_.axes));
    const std::int64_t blocks = ir::ceil_div(count, boxes_per_block(formula_, target_));
    std::vector<Slot> arguments{draft.add_table(boxes_), draft.add_table(terms_), formula_.result.data,
                                formula_.result.directory};
    double bytes = elements_ * size_of(formula_.result.dtype());
    for (const auto& [read, store] : formula_.sources) {
      arguments.insert(arguments.end(), {store.data, store.directory});
      bytes += std::min(points_, static_cast<double>(store.size())) * size_of(store.dtype());
    }
    draft.launch(box_kernel(formula_, count, target_), blocks, arguments,
                 {{}, name, reason, points_ * operations(), bytes});
  }

 private:
  static void add_ranges(std::vector<std::int64_t>& table, Ranges ranges) {
    for (const Interval& range : ranges) table.insert(table.end(), {range.lo, range.hi + 1});
  }

  double operations() const {
    const auto computes = [](const ir::Scalar& node) { return node.op() > ir::Op::select && !is_on_indices(node); };
    return static_cast<double>(std::ranges::count_if(ir::nodes_of(formula_.body), computes)) +
           (formula_.reduced.empty() ? 0 : 1);
  }

  const Formula& formula_;
  const Target& target_;
  std::ptrdiff_t fast_axis_;
  std::vector<std::int64_t> boxes_;
  std::vector<std::int64_t> terms_;
  std::int64_t term_count_ = 0;
  std::int64_t first_open_ = 0;
  std::int64_t open_points_ = 0;
  double elements_ = 0;
  double points_ = 0;
};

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

/// A reduction is first taken over parts of its terms, which gives a block of partial results for each box, with a
/// first axis that counts the parts. So even a sum of everything keeps all processors busy.
class Reduction {
 public:
  Reduction(const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
            const Target& target)
      : first_(formula),
        second_(formula),
        partial_type_(ir::compute_type(formula.body.dtype())),
        boxes_(boxes),
        cells_(cells),
        mesh_(mesh),
        target_(target) {
    const int part = static_cast<int>(mesh.size());
    first_.axes.insert(first_.axes.begin(), part);
    first_.result = {{{partial_type_, Shape(first_.axes.size(), 1)}, Format::Kind::packed}, {}, {}};
    second_.body = stand_in(partial_type_, first_.axes);
    second_.sources = {{second_.body, first_.result}};
    second_.reduced = {part};
  }

  void add_to(Draft& draft, const std::string& name) && {
    BoxTables parts(first_, target_);
    BoxTables totals(second_, target_);
    SourceLocator sources(first_, cells_, mesh_);
    Locator result = result_locator(second_, boxes_, mesh_);
    std::int64_t cell = 0;
    for (std::int64_t block = 0; block < boxes_.count; ++block) {
      std::vector<Interval> box = box_of(boxes_, block, mesh_);
      box.insert(box.begin(), {0, 0});
      const std::int64_t first = cell;
      skip_cells_in(boxes_.row(block), cells_, cell);
      const bool has_zero = add_parts(parts, sources, block, box, {first, cell - 1}) < reduced_points();
      box.front() = {0, box.front().lo - 1};
      add_partial_block(box);
      totals.add_term(Ranges(box).first(1), std::span(&block, 1));
      totals.add_box(result(boxes_.row(block)), Ranges(box).subspan(1), has_zero);
    }
    Store& partial = first_.result;
    partial.format.pattern = std::make_shared<const ir::Pattern>(Mesh{{0, partial_size_}}, std::vector{0}, 1);
    partial.data = draft.allocate(Slot::Base::scratch, partial_size_ * size_of(partial_type_));
    partial.directory = draft.add_table(directory_);
    second_.sources.front().store = partial;
    std::move(parts).launch(draft, name, fmt::format("a reduction over {} blocks, in parts", cells_.count));
    std::move(totals).launch(draft, name, fmt::format("the parts of {} blocks, combined", boxes_.count));
  }

 private:
  std::int64_t reduced_points() const {
    Shape extents;
    for (const int variable : first_.reduced) extents.push_back(mesh_[variable].back());
    return ir::element_count(extents);
  }

  /// Counts the parts in the first range of `box`, and returns the points that they have for each element.
  std::int64_t add_parts(BoxTables& tables, SourceLocator& sources, std::int64_t block, Ranges box,
                         Interval cells) const {
    const std::int64_t most = first_.is_fast_along_reduction() ? task_points(target_) : 256;
    const std::ptrdiff_t fast = std::ranges::find(first_.reduced, first_.fast_variable()) - first_.reduced.begin();
    const auto close_part = [&] {
      tables.add_box(block, box, false);
      box.front() = {box.front().lo + 1, box.front().lo + 1};
    };
    std::int64_t points = 0;
    for (std::int64_t cell = cells.lo; cell <= cells.hi; ++cell) {
      std::vector<Interval> whole = box_of(cells_, cell, mesh_);
      const Ranges term = Ranges(whole).last(first_.reduced.size());
      const std::span<const std::int64_t> blocks = sources(cells_.row(cell));
      points += volume_of(term);
      for_each_piece(term, most, fast, [&] {
        tables.add_term(term, blocks);
        if (tables.open_points() >= most) close_part();
      });
    }
    if (tables.open_points() > 0) close_part();
    return points;
  }

  void add_partial_block(Ranges box) {
    Shape origin;
    Shape shape;
    for (const Interval& range : box) {
      origin.push_back(range.lo);
      shape.push_back(range.size());
    }
    add_to_directory(directory_, partial_type_, partial_size_ * parts_in(partial_type_), origin,
                     ir::row_major_strides(shape));
    partial_size_ += volume_of(box);
  }

  Formula first_;
  Formula second_;
  DType partial_type_;
  const Relation& boxes_;
  const Relation& cells_;
  const Mesh& mesh_;
  const Target& target_;
  std::vector<std::int64_t> directory_;
  std::int64_t partial_size_ = 0;
};

}  // namespace

void add_map(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
             const std::string& name) {
  BoxTables tables(formula, draft.target());
  SourceLocator sources(formula, boxes, mesh);
  Locator result = result_locator(formula, boxes, mesh);
  std::int64_t cell = 0;
  for (std::int64_t n = 0; n < boxes.count; ++n) {
    const std::int64_t first = cell;
    skip_cells_in(boxes.row(n), cells, cell);
    std::vector<Interval> box = box_of(boxes, n, mesh);
    tables.add_term({}, sources(boxes.row(n)));
    tables.add_box(result(boxes.row(n)), box, cell == first);
  }
  std::move(tables).launch(draft, name, fmt::format("a map over {} blocks", boxes.count));
}

void add_reduction(Draft& draft, const Formula& formula, const Relation& boxes, const Relation& cells, const Mesh& mesh,
                   const std::string& name) {
  Reduction(formula, boxes, cells, mesh, draft.target()).add_to(draft, name);
}

}  // namespace tensorc::compiler::sparse
