#include "compiler/symmetry/wedges.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/symmetry/mirror.hpp"
#include "compiler/symmetry/packed_product.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// A rewrite must win by more than the model's error, and save so long that its kernels are worth compiling.
constexpr double gain_needed = 0.8;
constexpr double least_seconds = 1e-4;
constexpr std::array slab_counts{2, 4, 6, 8, 12, 16};
/// The share of the time that each slab must save, to be worth compiling.
constexpr double share_for_slab = 0.005;
/// A larger tensor might never have been stored, which its wedge has to be.
constexpr double most_new_bytes = 64 << 20;

std::vector<int> joined(std::vector<int> front, const std::vector<int>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// Finds the fastest way to compute one definition. Its symmetries are those of the `original`, in which the tensors
/// that it reads still show theirs.
class Chooser {
 public:
  Chooser(const Definition& original, const Definition& current, Symmetries& symmetries, const CostModel& cost)
      : original_(original), current_(current), symmetries_(symmetries), cost_(cost), best_(current) {}

  Definition run(bool is_output) && {
    if (seconds_for(current_, cost_) < least_seconds) return current_;
    const bool is_sum = current_.combiner() == Op::add && ir::is_inexact(current_.dtype());
    const SymmetryGroup terms = is_sum ? symmetries_.of_terms(original_).without_conjugation()
                                       : SymmetryGroup(static_cast<int>(current_.domain().size()));
    if (symmetries_.of(original_).is_trivial() && terms.is_trivial()) return current_;
    written_ = seconds_of(current_, original_);

    const std::vector<std::vector<int>> summed{axes_from(current_.rank(), static_cast<int>(current_.domain().size()))};
    if (std::ranges::any_of(terms.elements(), &Symmetry::negates)) {
      consider_cancelling();
    } else if (const std::optional<LibraryRoute> route = library_route(current_, cost_)) {
      consider_packing(route->product, wedges_of(terms.sets_among(summed)));
    } else {
      consider_masking(long_ones(wedges_of(terms.sets_among(summed))), is_output);
    }
    return best_;
  }

 private:
  std::vector<Wedge> wedges_of(const std::vector<Interchangeable>& sets) const {
    std::vector<Wedge> wedges;
    for (const Interchangeable& set : sets)
      wedges.push_back({set, symmetries_.is_hollow(original_, set.axes[0], set.axes[1])});
    return wedges;
  }

  /// With what the mirror will save of a product.
  double seconds_of(const Definition& definition, const Definition& analyzed) const {
    const double whole = seconds_for(definition, cost_);
    if (definition.kind() == Definition::Kind::map) {
      const double bytes = points_in(definition.shape()) * size_of(definition.dtype());
      return std::max(whole, cost_.kernel(0, bytes + bytes_read(definition.body(), definition.shape()), DType::f32));
    }
    const std::optional<Mirror> mirror =
        library_route(definition, cost_) ? symmetries_.mirror_of(analyzed) : std::nullopt;
    return mirror ? std::min(whole, mirrored_seconds(definition, *mirror, cost_)) : whole;
  }

  void consider(const Replacement& replacement, int slabs = 0) {
    double before = written_;
    for (const Definition& map : replacement.spared) before += seconds_of(map, map);
    double after = seconds_of(replacement.result, replacement.result);
    for (const Definition& part : replacement.parts) after += seconds_of(part, part);
    after *= 1 + share_for_slab * slabs;
    if (after >= gain_needed * before || before - after < least_seconds || after / before >= best_share_) return;
    best_ = replacement.result;
    best_share_ = after / before;
  }

  /// The terms give 0, or NaN if any factor is not finite. So does the sum of each factor times 0.
  void consider_cancelling() {
    const std::optional<Contraction> whole = as_contraction(current_);
    if (!whole) return;
    const Scalar guard = split_guard(current_.body(), false).condition;
    const Scalar zero = ir::zero(current_.dtype());
    Replacement replacement{current_};
    Scalar total = zero;
    for (const Scalar& factor : whole->factors) {
      const Scalar term = masked(guard, ir::binary(Op::mul, factor, zero));
      const ChosenAxes all(members_of(term.variables()), whole->extents);
      const ChosenAxes own(members_of(term.variables() & first_variables(current_.rank())), whole->extents);
      const auto rank = static_cast<int>(own.shape.size());
      const Definition probe =
          Contraction{"faults", whole->dtype, rank, all.shape, {ir::substitute(term, all.renaming)}}.definition();
      replacement.parts.insert(probe);
      total = ir::binary(Op::add, total, ir::load(probe, own.subscripts));
    }
    replacement.result = simplify(Definition::map(current_.name(), current_.shape(), total));
    consider(replacement);
  }

  void consider_packing(const Product& product, const std::vector<Wedge>& terms) {
    const SymmetryGroup& group = symmetries_.of(original_);
    const std::array kinds{product.batch, product.rows, product.columns};
    const auto consider_one = [&](const Packing& packing) {
      if (packing.results.empty() && packing.terms.empty()) return;
      if (const std::optional<Replacement> made = packed(product, packing)) consider(*made, packing.slabs);
    };

    // Packing one of several wedges may not pay.
    Packing all{wedges_of(group.sets_among(kinds)), terms};
    if (!all.results.empty()) all.last_axes = side_to_write_along(product);
    consider_one(all);
    for (const auto wedges : {&Packing::results, &Packing::terms}) {
      for (std::ptrdiff_t n = 0; n < std::ssize(all.*wedges); ++n) {
        Packing fewer = all;
        (fewer.*wedges).erase((fewer.*wedges).begin() + n);
        if (fewer.results.empty()) fewer.last_axes.clear();
        consider_one(fewer);
      }
    }

    const std::optional<Interchangeable> across = across_sides(product, group);
    if (!across) return;
    std::vector<Interchangeable> sets = group.fixing(across->axes).sets_among(kinds);
    sets.insert(sets.begin(), *across);
    const std::vector<Wedge> results = wedges_of(sets);
    for (const int slabs : slab_counts) {
      if (likely(current_.shape()[across->axes[0]] >= 2 * slabs)) consider_one({results, terms, slabs});
    }
  }

  /// A packed result may lie either way. cuBLAS fills its last wave of f64 better if it writes along the longer side,
  /// and a long sum pays for unpacking across that.
  std::vector<int> side_to_write_along(const Product& product) const {
    constexpr std::int64_t long_sum = 4096;
    if (!cost_.target().has_f64_tensor_cores || current_.dtype() != DType::f64 ||
        likely(product.extent(product.inner) < long_sum))
      return {};
    return likely(product.extent(product.rows) > product.extent(product.columns)) ? product.rows : product.columns;
  }

  /// Interchangeable rows and columns, but for a single pair, which is the mirror's to take.
  static std::optional<Interchangeable> across_sides(const Product& product, const SymmetryGroup& group) {
    for (const auto& [major, minor] : {std::tie(product.rows, product.columns), {product.columns, product.rows}}) {
      std::optional<Interchangeable> set = group.largest_among(joined(major, minor));
      if (!set || (set->axes.size() == 2 && !set->moves_other_axes())) continue;
      const auto in_major = std::ranges::count_if(set->axes, [&](int axis) { return std::ranges::count(major, axis); });
      if (in_major < std::ssize(set->axes) && 2 * in_major >= std::ssize(set->axes)) return set;
    }
    return std::nullopt;
  }

  /// A mask saves nothing within a kernel's tile, and spoils the code for a short axis.
  std::vector<Wedge> long_ones(std::vector<Wedge> wedges) const {
    std::erase_if(wedges, [&](const Wedge& wedge) {
      return estimate(current_.domain()[wedge.axes[0]]) < 2 * cost_.target().rates.kernels.edge_tile_width;
    });
    return wedges;
  }

  void consider_masking(const std::vector<Wedge>& terms, bool is_output) {
    if (!terms.empty()) consider(masked_to({}, terms));
    // Kernels mirror one pair of axes as they store.
    const SymmetryGroup& group = symmetries_.of(original_);
    const bool may_store = is_output || points_in(current_.shape()) * size_of(current_.dtype()) <= most_new_bytes;
    if (group.elements().size() <= 2 || !may_store) return;
    const std::vector<Wedge> results =
        long_ones(wedges_of(group.sets_among(std::array{axes_from(0, current_.rank())})));
    if (!results.empty()) consider(masked_to(results, terms));
  }

  Replacement masked_to(const std::vector<Wedge>& results, const std::vector<Wedge>& terms) const {
    const Sizes domain = current_.domain();
    auto [guard, term] = split_term(current_);
    for (const std::vector<Wedge>* wedges : {&results, &terms}) {
      for (const Wedge& wedge : *wedges) guard = conjoin(guard, in_wedge(wedge.axes, wedge.is_strict, domain));
    }
    for (const Wedge& wedge : terms) term = weighted(term, wedge, domain);
    const Definition part = simplify(current_.with_body(term_where(guard, term, current_)));
    const Scalar element = from_wedges(current_.shape(), results, [&](std::span<const Scalar> point) {
      std::vector<Scalar> subscripts;
      for (const Scalar& index : point) subscripts.push_back(ir::cast(index, DType::i64));
      return scaled_up(ir::gather(part, std::move(subscripts)), terms);
    });
    return {simplify(Definition::map(current_.name(), current_.shape(), element)), {part}};
  }

  const Definition& original_;
  const Definition& current_;
  Symmetries& symmetries_;
  const CostModel& cost_;
  double written_ = 0;
  Definition best_;
  double best_share_ = 1;
};

}  // namespace

ir::Program keep_to_wedges(const ir::Program& program, const CostModel& cost) {
  // Blocks cannot be gathered from.
  if (cost.occupancy() != nullptr) return program;
  Symmetries symmetries(true);
  const ir::NodeSet<Definition> outputs(program.outputs.begin(), program.outputs.end());
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const bool is_output = outputs.contains(original);
    // Any other map is computed where it is read, or in its reader's wedges.
    const bool may_gain =
        current.kind() == Definition::Kind::reduce || (current.kind() == Definition::Kind::map && is_output);
    return may_gain ? Chooser(original, current, symmetries, cost).run(is_output) : current;
  });
}

}  // namespace tensorc::compiler
