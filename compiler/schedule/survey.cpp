#include "compiler/schedule/survey.hpp"

#include <algorithm>
#include <utility>

#include "compiler/analyze/segment.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/sweep.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;

bool is_short_segment(const ir::Definition& reduction) {
  return Indexer::is_fixed(ir::element_count(reduction.reduced())) && segment_length(reduction);
}

class Surveyor {
 public:
  Surveyor(const Nest& nest, const Target& target, const Sizes& extents, double rows)
      : nest_(nest), target_(target), rows_(rows), survey_{extents, static_cast<int>(extents.size())} {}

  void touch(const View& view, std::span<const Index> subscripts, double count, bool is_store, bool in_row) {
    const Argument& argument = nest_.arguments[view.argument];
    const Index offset = view.offset_of(subscripts);
    double footprint = size_of(argument.dtype);
    for (int variable = 0; variable < std::ssize(survey_.extents); ++variable) {
      if (offset.uses(variable)) footprint *= estimate(survey_.extents[variable]);
    }
    const bool is_aligned = argument.alignment >= std::min(target_.vector_bytes, 16);
    survey_.touches.push_back(
        {view.argument, offset, size_of(argument.dtype), footprint, count, is_store, in_row, is_aligned});
  }

  /// `along` are the variables of `point` that the innermost loop around `value` runs over.
  void visit(const ir::Scalar& value, std::span<const Index> point, double count, std::uint64_t along) {
    const std::vector<ir::Scalar> nodes = ir::nodes_of(value);
    // The place that a tuple carries is computed in the type that it is carried in.
    const bool has_tuple = std::ranges::count(nodes, Op::tuple, &ir::Scalar::op) > 0 && value != nest_.values();
    for (const ir::Scalar& node : nodes) {
      if (!has_tuple || node.op() != Op::index) tally(node, count);
      if (node.op() == Op::index || node.op() == Op::inequality)
        survey_.indices.push_back(node.index().substitute(point));
      if (node.op() != Op::load) continue;

      std::vector<Index> subscripts;
      for (const Index& subscript : node.subscripts()) subscripts.push_back(subscript.substitute(point));
      if (const auto stored = nest_.stored.find(node.tensor()); stored != nest_.stored.end()) {
        touch(stored->second, subscripts, count, false, along != 0);
      } else if (node.tensor().kind() == ir::Definition::Kind::scan) {
        visit_scan(node.tensor(), std::move(subscripts));
      } else {
        visit_reduction(node.tensor().with_component(0), std::move(subscripts), (node.variables() & along) == 0, count);
      }
    }
  }

  void visit_combiner(const ir::Combiner& combiner, double count, bool once_a_row) {
    for (const ir::Scalar& node : ir::nodes_of(ir::tuple(combiner.combined))) {
      if (!node.operands().empty()) tally(node, count);
    }
    if (!once_a_row) return;
    survey_.components += combiner.size() - 1;
    survey_.is_ordered = survey_.is_ordered || !combiner.commutes;
  }

  void store(const ByProduct& result, std::span<const Index> point, double count, bool in_row) {
    std::vector<Index> subscripts;
    for (const Index& subscript : result.subscripts) subscripts.push_back(subscript.substitute(point));
    touch(result.view, subscripts, count, true, in_row);
  }

  /// The terms of a reduction, and what is stored at them.
  void visit_terms(const ir::Definition& reduction, std::span<const Index> point, double count, std::uint64_t along) {
    if (reduction != nest_.carrier) return visit(reduction.body(), point, count, along);
    const auto [condition, terms] = nest_.terms_of(reduction);
    visit(condition, point, count, along);
    visit(terms, point, count, along);
    for (const ByProduct& result : nest_.at_terms) store(result, point, count, true);
  }

  void add_row_loop(std::vector<int> variables) { survey_.row_loops.push_back(std::move(variables)); }
  Survey finish() && { return std::move(survey_); }

 private:
  void tally(const ir::Scalar& node, double count) {
    survey_.operations += count;
    survey_.nodes += copies_ * (ir::is_complex(node.dtype()) ? 4 : 1);
    if (node.op() != Op::constant) survey_.widest = std::max(survey_.widest, size_of(ir::compute_type(node.dtype())));
  }

  void visit_scan(const ir::Definition& scan, std::vector<Index> point) {
    if (!seen_.insert(scan.digest()).second) return;
    const int axis = scan.scan_axis();
    const auto variable = static_cast<int>(survey_.extents.size());
    const double count = rows_ * estimate(scan.shape()[axis]);
    survey_.extents.push_back(scan.shape()[axis]);
    add_row_loop({variable});
    point[axis] = Index::axis(variable, scan.shape()[axis]);
    const int copies = std::exchange(copies_, 1);
    visit(scan.body(), point, count, std::uint64_t{1} << axis);
    if (scan.carries_tuple()) visit_combiner(scan.tuple_combiner(), count, true);
    copies_ = copies;
    point[axis] = 0;
    survey_.scans.push_back({scan, std::move(point)});
  }

  void visit_reduction(const ir::Definition& reduction, std::vector<Index> point, bool once_a_row, double count) {
    ir::Hasher place;
    place << reduction.digest();
    for (const Index& subscript : point) place << subscript.digest();
    if (!seen_.insert(place.digest()).second) return;

    std::vector<int> variables;
    count = once_a_row ? rows_ : count;
    const bool is_segment = is_short_segment(reduction);
    survey_.sums_segments = survey_.sums_segments || (is_segment && once_a_row);
    for (const Size& extent : reduction.reduced()) {
      variables.push_back(static_cast<int>(survey_.extents.size()));
      point.push_back(Index::axis(variables.back(), extent));
      survey_.extents.push_back(extent);
      if (!is_segment) count *= estimate(extent);
    }
    if (once_a_row) {
      survey_.reductions.push_back(reduction);
      add_row_loop(std::move(variables));
    }
    survey_.has_inner_reductions = survey_.has_inner_reductions || !once_a_row;
    const int copies = copies_;
    if (!once_a_row) copies_ = std::min(copies * serial_sweep(reduction).points(), 1 << 10);
    visit_terms(reduction, point, count, once_a_row ? ~std::uint64_t{0} << reduction.rank() : ~std::uint64_t{0});
    if (reduction.carries_tuple()) visit_combiner(reduction.tuple_combiner(), count, once_a_row);
    copies_ = copies;
  }

  const Nest& nest_;
  const Target& target_;
  double rows_;
  Survey survey_;
  ir::NodeSet<ir::Digest> seen_;
  int copies_ = 1;  ///< Of the code that is being visited.
};

}  // namespace

Size Touch::step(int variable) const {
  if (offset.is_linear_in(variable)) return offset.coefficient(variable);
  const auto at = [&](int value) {
    return offset.substitute([&](const Index::Atom& atom) { return Index(atom.id == variable ? value : 0); })
        .constant();
  };
  return at(1) - at(0);
}

bool Touch::moves_with(const std::vector<int>& variables) const {
  return std::ranges::any_of(variables, [&](int variable) { return offset.uses(variable); });
}

bool Survey::is_scattered(const Touch& touch) const {
  constexpr int nearby_bytes = 64;
  for (int variable = 0; variable < std::ssize(extents); ++variable) {
    if (touch.offset.uses(variable) && std::abs(typical(touch.step(variable))) * touch.bytes < nearby_bytes)
      return false;
  }
  return is_heavy(touch) && !touch.offset.is_constant();
}

std::int64_t Survey::extent_of(const std::vector<int>& variables) const {
  Size extent = 1;
  for (const int variable : variables) extent *= extents[variable];
  return Indexer::usual(extent);
}

bool Survey::is_hoisted(const Touch& touch) const {
  const auto moves_it = [&](const std::vector<int>& loop) { return touch.moves_with(loop); };
  return touch.in_row && !row_loops.empty() && !sums_segments && std::ranges::none_of(row_loops, moves_it) &&
         !is_heavy(touch);
}

bool Survey::is_heavy(const Touch& touch) const {
  return std::ranges::all_of(touches, [&](const Touch& other) { return touch.footprint * 8 >= other.footprint; });
}

Survey survey_kernel(const Nest& nest, const Target& target) {
  const std::vector<Index> axes = ir::axes_of(nest.shape);
  const double count = points_in(nest.shape);
  std::uint64_t along = 0;
  double rows = count;
  for (const int axis : nest.row_axes) {
    along |= std::uint64_t{1} << axis;
    rows /= estimate(nest.shape[axis]);
  }
  Surveyor surveyor(nest, target, nest.shape, rows);
  if (along != 0) surveyor.add_row_loop(nest.row_axes);
  surveyor.touch(nest.result, axes, count, true, along != 0);
  if (nest.mirror) {
    std::vector<Index> swapped = axes;
    std::swap(swapped[nest.mirror->row], swapped[nest.mirror->column]);
    surveyor.touch(nest.result, swapped, count, true, false);
  }
  for (const ByProduct& companion : nest.companions) surveyor.store(companion, axes, count, along != 0);
  surveyor.visit(nest.values(), axes, count, along);
  for (const ByProduct& extra : nest.by_products) {
    surveyor.store(extra, axes, rows, false);
    surveyor.visit(extra.value, axes, rows, 0);
  }
  if (nest.scan && nest.scan->combiner) surveyor.visit_combiner(*nest.scan->combiner, count, true);
  for (const ir::Scalar& node : ir::nodes_of(nest.active)) {
    if (node.op() == Op::inequality) surveyor.visit(node, axes, count, along);
  }
  return std::move(surveyor).finish();
}

Survey survey_reduction(const ir::Definition& reduction, const Nest& nest, const Target& target) {
  const Sizes domain = reduction.domain();
  VariableSet along = 0;
  for (const int variable : reduced_variables(reduction)) along |= VariableSet{1} << variable;
  Surveyor surveyor(nest, target, domain, points_in(domain, ~along));
  surveyor.visit_terms(reduction, ir::axes_of(domain), points_in(domain), along);
  if (reduction.carries_tuple()) surveyor.visit_combiner(reduction.tuple_combiner(), points_in(domain), true);
  return std::move(surveyor).finish();
}

}  // namespace tensorc::compiler
