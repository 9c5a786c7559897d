#include "compiler/rewrite/split.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/seams.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/parts.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/columns.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;

constexpr std::int64_t widest_band = 64;

/// A reduction of up to this many terms in all is not worth a second kernel.
constexpr std::int64_t fewest_terms = 16384;

std::int64_t usual_count(std::int64_t most) { return most >= long_extent ? most : most >= few_parts ? few_parts : 1; }

VariableSet reduced_set(const Definition& reduction) {
  return first_variables(reduction.domain().size()) & ~first_variables(reduction.rank());
}

bool has_room_for_parts(const Definition& reduction, int more_variables = 0) {
  return reduction.rank() + 2 * (std::ssize(reduction.reduced()) + more_variables) <= max_rank;
}

bool can_have_parts(const Definition& definition) {
  return !definition.reduced().empty() && has_room_for_parts(definition, definition.carries_tuple() ? 1 : 0);
}

/// sum[k](where(|k - i| <= 1, f(k), 0)) is sum[d < 3](f(i + d - 1)), where that is inside the box.
Definition across_band(const Definition& reduction) {
  const ir::Zone zone = working_zone(reduction);
  const Sizes domain = reduction.domain();
  for (int variable = reduction.rank(); variable < zone.rank() && !zone.empty(); ++variable) {
    for (int axis = 0; axis < reduction.rank(); ++axis) {
      const ir::Interval band = zone.difference(variable, axis);
      if (band.size().is_symbolic() || band.size() > widest_band || likely(2 * band.size() > domain[variable]))
        continue;
      std::vector<Index> values = ir::axes_of(domain);
      values[variable] = values[axis] + band.lo + Index::axis(variable, band.size());
      Sizes reduced = reduction.reduced();
      reduced[variable - reduction.rank()] = band.size();
      const std::array limits{values[variable], domain[variable] - 1 - values[variable]};
      const Scalar term = term_where(all_hold(limits), ir::substitute(reduction.body(), values), reduction);
      return simplify(reduction.with_domain(reduction.shape(), reduced, term));
    }
  }
  return reduction;
}

class Splitter {
 public:
  Splitter(const Layouts& layouts, const Target& target) : layouts_(layouts), target_(target) {}

  /// Cuts the reduced variables at the seams of the main load.
  Definition unfolded(const Definition& reduction) const {
    const Sizes domain = reduction.domain();
    const std::optional<Seam> seam = find_seam(main_offset(reduction), domain, reduced_set(reduction));
    const bool is_ordered = reduction.carries_tuple() && !reduction.tuple_combiner().commutes;
    if (!seam || is_ordered || !has_room_for_parts(reduction, 1)) return reduction;
    const Sizes cut = seam->cut(domain);
    return unfolded(reduction.with_domain(reduction.shape(), Sizes(cut.begin() + reduction.rank(), cut.end()),
                                          ir::substitute(reduction.body(), seam->values(domain))));
  }

  /// Makes one variable of two reduced ones that follow each other in all loads, so that parts are long runs.
  Definition flattened(const Definition& reduction) const {
    const Sizes domain = reduction.domain();
    const std::vector<int> order = by_stride(members_of(reduced_set(reduction)), main_offset(reduction));
    if (order.size() < 2 || reduction.carries_tuple() || upper_bound(domain[order.back()]) < 2 ||
        domain[order[order.size() - 2]] < 2)
      return reduction;
    const int outer = order[order.size() - 2];
    const int inner = order.back();
    const auto tells_apart = [&](const Scalar& node) {
      if (!node.operands().empty() || (!node.uses(outer) && !node.uses(inner))) return false;
      if (node.op() != ir::Op::load) return true;
      const Index offset = layouts_.offset_of(node);
      return !offset.is_linear() || offset.coefficient(outer) != offset.coefficient(inner) * domain[inner] ||
             ir::element_count(node.tensor().shape()) > 2 * ir::element_count(domain);
    };
    if ((main_offset(reduction).coefficient(inner) == 1 && likely(domain[inner] >= 16 * part_alignment)) ||
        std::ranges::any_of(ir::nodes_of(reduction.body()), tells_apart))
      return reduction;
    Sizes flat = domain;
    flat[inner] *= std::exchange(flat[outer], 1);
    std::vector<Index> values = ir::axes_of(flat);
    values[outer] = floor_div(values[inner], domain[inner]);
    values[inner] = floor_mod(values[inner], domain[inner]);
    return flattened(
        simplify(reduction.with_domain(reduction.shape(), Sizes(flat.begin() + reduction.rank(), flat.end()),
                                       ir::substitute(reduction.body(), values))));
  }

  Definition shared_out(const Definition& reduction) const {
    if (!can_have_parts(reduction)) return reduction;
    const Index offset = main_offset(reduction);
    const std::vector<int> order = by_stride(members_of(reduced_set(reduction)), offset);
    const bool is_contiguous = std::abs(typical(offset.coefficient(order.back()))) <= 1;

    const std::int64_t results = typical(ir::element_count(reduction.shape()));
    // Columns that would keep a CPU's threads busy may still be too few for wide strips.
    const bool takes_strips = !is_contiguous && !target_.is_gpu() && target_.processors > 1;
    const std::int64_t wanted = rows_wanted(is_contiguous, target_) * (takes_strips ? 8 : 1);
    // A GPU's block waits for memory at each step of a long row, which soon takes longer than a second launch.
    const std::int64_t in_part = target_.is_gpu() && is_contiguous ? 0 : fewest_terms / results;
    const std::int64_t shortest = std::max<std::int64_t>(is_contiguous ? shortest_run(reduction) : 128, in_part);
    const std::int64_t most_parts =
        std::min(std::max<std::int64_t>((target_.is_gpu() && !is_contiguous ? 8 : 4) * wanted / results, 16),
                 typical(ir::element_count(reduction.reduced())) / shortest);
    const std::int64_t parts =
        std::max(results >= wanted ? 1 : usual_count(most_parts), parts_for_interrupts(reduction));
    const bool transposes = reads_across(reduction, order);
    return parts > 1 || transposes ? split(reduction, order, parts, transposes) : reduction;
  }

  /// For a sum over one variable, parts of so many terms.
  Definition in_parts_of(const Definition& sum, std::int64_t length) const {
    const Size count = ir::ceil_div(sum.reduced().front(), length);
    return as_type_of(sum, shared_out(in_parts(sum, {sum.rank()}, {count}, {length})));
  }

 private:
  /// The least that a part takes of a contiguous row. A GPU would leave all the arithmetic of a loss to one block.
  std::int64_t shortest_run(const Definition& reduction) const {
    constexpr double few_operations = 4;
    return target_.is_gpu() && reduction.rank() == 0 && operations_of(reduction.body()) > few_operations ? 512 : 4096;
  }

  /// A call on a CPU can be stopped only between tasks, so in a long one no result may have very many terms.
  std::int64_t parts_for_interrupts(const Definition& reduction) const {
    if (target_.is_gpu() || points_in(reduction.domain()) <= 0x1p28) return 1;
    return usual_count(std::min<std::int64_t>(typical(ir::element_count(reduction.reduced())) >> 18, 1 << 24));
  }

  Index main_offset(const Definition& reduction) const {
    return layouts_.leading_offset(reduction.body(), reduction.domain());
  }

  /// Whether a load of every term runs across the long rows that are summed, as in sum(A * B.mT). Only a tile of
  /// results can transpose it, so each row must be one.
  bool reads_across(const Definition& reduction, const std::vector<int>& order) const {
    constexpr std::int64_t tile_side = 16;
    const Sizes domain = reduction.domain();
    const auto runs_across = [&](const Scalar& node) {
      if (node.op() != ir::Op::load || points_in(domain, node.variables()) < points_in(domain)) return false;
      const Index offset = layouts_.offset_of(node);
      const int innermost = by_stride(order, offset).back();
      return innermost != order.back() && std::abs(typical(offset.coefficient(innermost))) == 1 &&
             std::abs(typical(offset.coefficient(order.back()))) >= tile_side && likely(domain[innermost] >= tile_side);
    };
    return likely(domain[order.back()] >= long_extent) && points_in(domain) > fewest_terms &&
           std::ranges::any_of(ir::nodes_of(reduction.body()), runs_across);
  }

  /// `order` lists the reduced variables from the outermost, of which the first become axes until there are `parts`.
  /// With `by_rows`, all do but those of one long row.
  Definition split(const Definition& reduction, const std::vector<int>& order, std::int64_t parts, bool by_rows) const {
    const Sizes domain = reduction.domain();
    Sizes counts;
    Sizes lengths;
    Size results = ir::element_count(reduction.shape());
    Size row = ir::element_count(reduction.reduced());
    for (const int variable : order) {
      row /= domain[variable];
      // Long rows are parts as they stand. Otherwise the last part is never full, so that the kernel is the same
      // whether or not the parts divide the extent.
      const bool takes_rows =
          likely(row >= long_extent) && (by_rows || (parts > 1 && likely(results * domain[variable] <= fewest_terms)));
      const bool takes_each = takes_rows || likely(domain[variable] < parts);
      std::int64_t length = takes_each ? 1 : typical(domain[variable]) / parts + 1;
      if (length >= long_extent) length = ir::round_up(length, length >= part_alignment ? part_alignment : 32);
      const bool stays_whole = parts == 1 && !takes_rows;
      lengths.push_back(stays_whole ? domain[variable] : Size(length));
      // A symbolic extent has parts of one length, and as many as it needs.
      const Size count =
          domain[variable].is_symbolic() && !stays_whole ? ir::ceil_div(domain[variable], length) : Size(parts);
      counts.push_back(takes_each ? domain[variable] : count);
      results *= counts.back();
      const std::int64_t rest =
          takes_each && likely(parts > 2 * domain[variable]) ? parts / typical(domain[variable]) : 1;
      // A GPU is better off with too many parts than with too few.
      parts = target_.is_gpu() && rest > 1 ? std::max(usual_count(rest), few_parts) : usual_count(rest);
    }

    const Definition total = in_parts(reduction, order, counts, lengths);
    return as_type_of(reduction, by_rows ? shared_out(total) : total);
  }

  static Definition as_type_of(const Definition& reduction, const Definition& total) {
    if (total.dtype() == reduction.dtype()) return total;
    return Definition::map(reduction.name(), reduction.shape(), ir::cast(ir::whole_load(total), reduction.dtype()));
  }

  /// The total of the parts, in the type that it is computed in. Each variable in `order` has a count and a length.
  Definition in_parts(const Definition& reduction, const std::vector<int>& order, const Sizes& counts,
                      const Sizes& lengths) const {
    const Sizes domain = reduction.domain();
    const int cut = static_cast<int>(order.size());
    std::vector<Index> values = ir::axes_of(reduction.shape(), cut);
    values.resize(domain.size());
    std::vector<Index> limits;
    for (int n = 0; n < cut; ++n) {
      values[order[n]] = Index::axis(n, counts[n]) * lengths[n] + Index::axis(cut + reduction.rank() + n, lengths[n]);
      limits.push_back(domain[order[n]] - 1 - values[order[n]]);
    }
    const Scalar body = ir::substitute(reduction.body(), values);
    const Scalar term = term_where(all_hold(limits), ir::cast(body, ir::compute_type(body.dtype())), reduction);
    Sizes shape = counts;
    shape.insert(shape.end(), reduction.shape().begin(), reduction.shape().end());
    const Definition partial = reduction.with_domain(shape, lengths, term);

    std::vector<Index> subscripts = ir::axes_of(counts, reduction.rank());
    const std::vector<Index> axes = ir::axes_of(reduction.shape());
    subscripts.insert(subscripts.end(), axes.begin(), axes.end());
    return simplify(reduction.with_domain(reduction.shape(), counts, total_of_part(partial, subscripts, target_)));
  }

  const Layouts& layouts_;
  const Target& target_;
};

}  // namespace

ir::Program split_reductions(const ir::Program& program, const Layouts& layouts,
                             const ir::NodeSet<Definition>& left_whole, const CostModel& cost) {
  const Splitter splitter(layouts, cost.target());
  const ColumnsBesideRows columns(program, layouts, cost.target());
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    if (!can_have_parts(current) || left_whole.contains(original)) return current;
    Definition reshaped = across_band(current);
    if (reshaped == current) {
      const Definition unfolded = splitter.unfolded(current);
      const Definition flat = splitter.flattened(unfolded);
      const std::optional<std::int64_t> rows =
          flat.reduced().size() == 1 ? columns.rows_in_part(original) : std::nullopt;
      reshaped = rows ? splitter.in_parts_of(flat, *rows) : splitter.shared_out(flat);
      if (reshaped == flat) reshaped = splitter.shared_out(unfolded);
    }
    return reshaped == current || library_route(current, cost) ? current : reshaped;
  });
}

}  // namespace tensorc::compiler
