#include "compiler/plan/nesting.hpp"

#include <algorithm>

#include "compiler/analyze/variables.hpp"
#include "compiler/cost/parts.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

/// A kernel with no more points than this is not worth sharing out.
constexpr std::int64_t largest_serial = 1 << 15;

constexpr double large_map = 1 << 22;
constexpr double small_share = 1.0 / 64;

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
    evaluations += points_in(use.extents, !in_loop ? row_identity : in_reduction ? row_identity | ~axes : axes);
  }
  if (evaluations > 1.25 * estimate(ir::element_count(reduction.shape()))) return false;
  host.row_identity = row_identity;
  return true;
}

}  // namespace tensorc::compiler
