#include "compiler/plan/nesting.hpp"

#include <algorithm>

#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "compiler/cost/parts.hpp"
#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/scan_lines.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

/// A kernel with no more points than this is not worth sharing out.
constexpr std::int64_t largest_serial = 1 << 15;

constexpr double large_map = 1 << 22;
constexpr double small_share = 1.0 / 64;

/// What a kernel computes of a nested tensor may be this many times its size.
constexpr double most_repeats = 1.25;
/// A shorter scan is better done with lanes across its rows.
constexpr std::int64_t shortest_nested_scan = 16;

VariableSet variables_of(const Use& use) {
  VariableSet set = 0;
  for (int variable = 0; variable < std::ssize(use.extents); ++variable) {
    const auto uses = [&](const ir::Index& subscript) { return subscript.uses(variable); };
    if (std::ranges::any_of(use.subscripts, uses)) set |= VariableSet{1} << variable;
  }
  return set;
}

/// The axes that have more than one point.
VariableSet axes_of(const Sizes& shape) { return variables_of({shape, ir::axes_of(shape)}); }

bool is_in_loop(const Use& use, VariableSet row_identity) {
  return use.in_loop || (variables_of(use) & ~row_identity) != 0;
}

/// Whether a GPU is through so many evaluations of a short reduction of stored tensors before it has launched a kernel.
bool is_quicker_than_launch(const ir::Definition& reduction, double evaluations, const Target& target) {
  constexpr double load_operations = 8;
  constexpr double share_of_launch = 0.1;
  const auto is_computed = [](const ir::Definition& operand) { return !operand.reduced().empty(); };
  const double terms = points_in(reduction.reduced());
  const double operations = evaluations * terms * (operations_of(reduction.body()) + load_operations);
  return target.is_gpu() && terms <= longest_unrolled &&
         std::ranges::none_of(ir::operands_of(reduction), is_computed) &&
         CostModel(target, {}).computing(operations, reduction.dtype()) < share_of_launch * target.launch_seconds;
}

/// The last axis of a host that sums small vectors, if a use in its terms does not depend on it. A GPU's thread takes
/// the whole vector (`Scheduler::summed_vector`), and so computes the use once for it.
VariableSet components_sharing(const Use& use, const Host& host, const Target& target) {
  const int last = static_cast<int>(host.shape.size()) - 1;
  const bool is_shared = target.is_gpu() && last > 0 && is_small_vector(host.shape[last]) && host.row_axes().empty() &&
                         (variables_of(use) >> last & 1U) == 0 &&
                         points_in(use.extents, ~first_variables(host.shape.size())) >= shortest_sum_of_vectors;
  return is_shared ? VariableSet{1} << last : 0;
}

}  // namespace

bool has_enough_rows(const Sizes& shape, VariableSet row_identity, const Target& target) {
  const VariableSet along = axes_of(shape) & ~row_identity;
  if (along == 0 || likely(ir::element_count(shape) <= largest_serial)) return true;
  // One team is through such a row before a second kernel would have started.
  if (target.is_gpu() && along > row_identity && points_in(shape, along) * 2 <= largest_serial) return true;
  return points_in(shape, row_identity) >= static_cast<double>(rows_wanted(along > row_identity, target));
}

std::vector<int> Host::row_axes() const {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (row_identity && upper_bound(shape[axis]) > 1 && (*row_identity >> axis & 1U) == 0) axes.push_back(axis);
  }
  return axes;
}

Use Use::inside(const ir::Definition& reduction, const ir::Scalar& load, const Host& host) const {
  Use inner{extents, {}, is_in_loop(*this, host.row_identity.value_or(axes_of(host.shape)))};
  std::vector<ir::Index> point = subscripts;
  for (const Size& extent : reduction.reduced()) {
    point.push_back(ir::Index::axis(static_cast<int>(inner.extents.size()), extent));
    inner.extents.push_back(extent);
  }
  for (const ir::Index& subscript : load.subscripts()) inner.subscripts.push_back(subscript.substitute(point));
  return inner;
}

bool can_repeat_at_points(const Host& host, const ir::Definition& reduction, std::span<const Use> uses,
                          const Target& target) {
  const auto is_at_points = [&](const Use& use) { return use.extents.size() == host.shape.size(); };
  return is_small_vector(ir::element_count(reduction.reduced())) && std::ranges::all_of(uses, is_at_points) &&
         host.shape.size() + reduction.reduced().size() <= ir::max_variables &&
         is_quicker_than_launch(reduction, points_in(host.shape) * static_cast<double>(uses.size()), target);
}

bool try_nesting(Host& host, const ir::Definition& reduction, std::span<const Use> uses, const Target& target) {
  const VariableSet axes = axes_of(host.shape);
  const VariableSet row_identity = host.row_identity.value_or(variables_of(uses.front()) & axes);
  if (!has_enough_rows(host.shape, row_identity, target)) return false;
  // A large map is quicker without rows, and a small reduction costs little apart from it.
  const bool makes_rows = !host.row_identity && (axes & ~row_identity) != 0 && !reduction.reduced().empty();
  if (makes_rows && target.is_gpu() && points_in(host.shape) > large_map &&
      points_in(reduction.domain()) < small_share * points_in(host.shape))
    return false;

  double evaluations = 0;
  ir::NodeSet<ir::Digest> places;
  for (const Use& use : uses) {
    if (use.extents.size() + reduction.reduced().size() > ir::max_variables) return false;
    const bool in_loop = is_in_loop(use, row_identity);
    if (in_loop && Indexer::usual(ir::element_count(reduction.reduced())) > longest_unrolled) return false;
    ir::Hasher place;
    for (const ir::Index& subscript : use.subscripts) place << subscript.digest();
    if (!places.insert(place.digest()).second && !in_loop) continue;
    const bool in_reduction = use.extents.size() > host.shape.size();
    // The parts of a long sum are there to keep more threads busy than its few results would.
    if (in_loop && in_reduction && target.is_gpu() && points_in(reduction.domain()) > large_map / 4 &&
        points_in(host.shape) < 2 * static_cast<double>(rows_wanted(false, target)))
      return false;
    VariableSet repeating = in_loop ? axes : row_identity;
    if (in_loop && in_reduction) {
      repeating = row_identity | ~axes;
      if (is_small_vector(ir::element_count(reduction.reduced()))) repeating &= ~components_sharing(use, host, target);
    }
    evaluations += points_in(use.extents, repeating);
  }
  if (evaluations > most_repeats * points_in(reduction.shape()) &&
      !is_quicker_than_launch(reduction, evaluations, target))
    return false;
  host.row_identity = row_identity;
  return true;
}

std::optional<Use> try_nesting_scan(Host& host, const ir::Definition& scan, std::span<const Use> uses,
                                    const Target& target) {
  const int axis = scan.scan_axis();
  const Size length = scan.shape()[axis];
  // A third leaves room for several blocks on a processor.
  const std::int64_t room = target.local_bytes / 3 - host.line_bytes;
  if (upper_bound(length) > room || bytes_of_line(scan) > room || length < shortest_nested_scan ||
      ir::is_complex(scan.dtype()) || size_of(ir::compute_type(scan.dtype())) < 4 || split_scan(scan, target) ||
      std::ssize(host.shape) >= max_rank)
    return std::nullopt;

  Use terms{host.shape, uses.front().subscripts};
  terms.subscripts[axis] = 0;
  for (Use use : uses) {
    use.subscripts[axis] = 0;
    if (use.subscripts != terms.subscripts) return std::nullopt;
  }
  const VariableSet read_by = variables_of({uses.front().extents, terms.subscripts});
  const VariableSet axes = axes_of(host.shape);
  const VariableSet row_identity = host.row_identity.value_or(read_by & axes);
  const VariableSet along = axes & ~row_identity;
  if ((read_by & ~(row_identity & axes)) != 0 || (along != 0 && (along & -along) < (row_identity & axes)) ||
      !ir::reads_only_inside(ir::load(scan, terms.subscripts)) ||
      points_in(host.shape, row_identity) * estimate(length) > most_repeats * points_in(scan.shape()) ||
      !has_enough_rows(host.shape, row_identity, target))
    return std::nullopt;

  terms.subscripts[axis] = ir::Index::axis(static_cast<int>(host.shape.size()), length);
  terms.extents.push_back(length);
  host.row_identity = row_identity;
  host.line_bytes += bytes_of_line(scan);
  return terms;
}

}  // namespace tensorc::compiler
