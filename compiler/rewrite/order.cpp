#include "compiler/rewrite/order.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <limits>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/unions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/occupancy.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// A set of variables, or in the same way one of factors.
using Set = VariableSet;

/// Each subset of the factors has its own zones to count, so a longer chain is ordered by its hulls.
constexpr std::size_t most_factors_with_unions = 4;

class Orderer {
 public:
  Orderer(const Contraction& contraction, const CostModel& cost, const CompressionOf& compression)
      : whole_(contraction),
        cost_(cost),
        mask_(split_guard(contraction.body(), false).condition),
        zone_(contraction.zone()) {
    // Constants go on a factor at the end, where the library takes them as alpha.
    for (const Scalar& factor : whole_.factors) (factor.op() == Op::constant ? constants_ : factors_).push_back(factor);
    for (const Scalar& factor : factors_) compressions_.push_back(compression ? compression(factor) : Compression{});
    all_ = first_variables(factors_.size());
    if (may_be_union(mask_)) drop_implied_conditions();
    has_unions_ = factors_.size() <= most_factors_with_unions && may_be_union(mask_);
    if (has_unions_) union_ = thin_union(mask_, zone_);
    for (std::size_t n = 0; cost.occupancy() != nullptr && n < factors_.size(); ++n)
      unsummed_.push_back(cost.occupancy()->of(factors_[n]));
  }

  std::vector<Definition> run() && {
    if (factors_.size() < 2 || !std::ranges::all_of(factors_, [&](const Scalar& f) { return stands_alone(f); }))
      return {};
    std::vector<Set> groups;
    for (const int factor : members_of(all_)) groups.push_back(Set{1} << factor);
    while (groups.size() > most_ordered_factors) join_cheapest_pair(groups);
    join_in_best_order(groups);
    if (best_.at(all_).seconds == std::numeric_limits<double>::infinity()) return {};
    build(all_);
    return std::move(definitions_);
  }

 private:
  struct Choice {
    double seconds;
    Set left = 0;
  };

  Scalar guard_over(Set variables) const { return implied_of(variables, whole_.conditions, zone_); }

  /// The support of a product that has been opened up would tie its axes together in every order.
  void drop_implied_conditions() {
    for (Scalar& condition : whole_.conditions) {
      const auto has_all = [&](const Scalar& factor) { return (condition.variables() & ~factor.variables()) == 0; };
      if (std::ranges::any_of(factors_, has_all)) continue;
      const Scalar candidate = std::exchange(condition, truth(true));
      if (!implies(split_guard(whole_.body(), false).condition, candidate, whole_.extents)) condition = candidate;
    }
  }

  /// The union outside which the product of several factors does not count. So that of two block-diagonal matrices
  /// is read as one.
  Scalar union_of(Set factors) {
    if (!union_ || std::has_single_bit(factors)) return truth(true);
    const std::vector<int> variables = members_of(axes_of(factors));
    const ChosenAxes axes(variables, whole_.extents);
    const Scalar image = image_of(mask_, whole_.extents, axes.subscripts, axes.shape);
    return thin_union(image, projection(zone_, variables)) ? ir::substitute(image, axes.subscripts) : truth(true);
  }

  /// Whether the conditions on a factor's own variables keep its reads inside their tensors.
  bool stands_alone(const Scalar& factor) const {
    return whole_.conditions.empty() ||
           reads_stay_inside(masked(guard_over(factor.variables()), factor), whole_.extents);
  }

  Set variables_of(Set factors) const {
    Set variables = 0;
    for (const int factor : members_of(factors)) variables |= factors_[factor].variables();
    return variables;
  }

  /// The axes of the product of these factors: their variables that something else still needs.
  Set axes_of(Set factors) {
    if (factors == all_) return first_variables(whole_.rank);
    const auto [known, is_new] = axes_.try_emplace(factors);
    if (!is_new) return known->second;
    const Set own = variables_of(factors);
    Set needed = first_variables(whole_.rank) | variables_of(all_ & ~factors);
    for (const Scalar& condition : whole_.conditions) {
      if ((condition.variables() & ~own) != 0) needed |= condition.variables();
    }
    return known->second = own & needed;
  }

  /// The variables of the step that joins two parts. The last takes those that no factor has.
  Set domain_of(Set left, Set right) {
    const Set rest = (left | right) == all_ ? first_variables(whole_.extents.size()) & ~variables_of(all_) : 0;
    return axes_of(left) | axes_of(right) | rest;
  }

  double volume_of(Set variables) {
    const auto [known, is_new] = volumes_.try_emplace(variables);
    if (!is_new) return known->second;
    const Zone around = projection(zone_, members_of(variables));
    if (union_) return known->second = std::min(around.volume(), union_->volume_over(variables));
    // All masks together may have too many zones, and those of one step few.
    const std::optional<Union> own =
        has_unions_ ? thin_union(ir::substitute(guard_over(variables),
                                                ChosenAxes(members_of(variables), whole_.extents).renaming),
                                 around)
                    : std::nullopt;
    return known->second = own ? own->volume_over() : around.volume();
  }

  /// A product has the entries of any compressed factor whose variables it keeps.
  Compression compression_of(Set factors) {
    Compression least;
    for (const int factor : members_of(factors)) {
      if (compressions_[factor].share < least.share && (factors_[factor].variables() & ~axes_of(factors)) == 0)
        least = compressions_[factor];
    }
    return least;
  }

  double seconds_to_join(Set left, Set right) {
    const Set result = axes_of(left | right);
    if (points_in(whole_.extents, result) > 0x1p50) return std::numeric_limits<double>::infinity();
    const double sampled = share_sampled(left | right);
    const Compression sparser =
        std::ranges::min({compression_of(left), compression_of(right)}, {}, &Compression::share);
    const double terms =
        volume_of(domain_of(left, right)) * density_of(left).meeting(density_of(right)).share * sampled * sparser.share;
    double elements = elements_of(left) + elements_of(right) + elements_of(left | right);
    // The term of an entry gathers an element, or at several times the cost updates one.
    if (sparser.share < 1) elements += terms * (sparser.row >= 0 && (result >> sparser.row & 1U) == 0 ? 4 : 1);
    return cost_.kernel(terms, elements * size_of(whole_.dtype), whole_.dtype);
  }

  /// Of the product of these factors, if some are block-sparse.
  const Density& density_of(Set factors) {
    static const Density full;
    if (unsummed_.empty()) return full;
    const auto [known, is_new] = densities_.try_emplace(factors);
    if (!is_new) return known->second;
    Density all;
    for (const int factor : members_of(factors)) all = all.meeting(unsummed_[factor]);
    return known->second = all.keeping(axes_of(factors));
  }

  /// A product is computed only at the blocks of another factor that has no other variables.
  double share_sampled(Set factors) {
    double share = 1;
    for (const int other : members_of(unsummed_.empty() || std::has_single_bit(factors) ? 0 : all_ & ~factors)) {
      if ((factors_[other].variables() & ~axes_of(factors)) == 0) share = std::min(share, unsummed_[other].share);
    }
    return share;
  }

  double elements_of(Set factors) {
    // An intermediate is stored all over its hull.
    const bool has_gaps = has_unions_ && !std::has_single_bit(factors);
    const double stored =
        has_gaps ? projection(zone_, members_of(axes_of(factors))).volume() : volume_of(axes_of(factors));
    return stored * std::min(density_of(factors).share, share_sampled(factors)) * compression_of(factors).share;
  }

  double seconds_of(Set factors) const { return std::has_single_bit(factors) ? 0 : best_.at(factors).seconds; }

  void consider(Set left, Set right) {
    const double seconds = seconds_of(left) + seconds_of(right) + seconds_to_join(left, right);
    const auto [known, is_new] = best_.try_emplace(left | right, Choice{seconds, left});
    if (seconds < known->second.seconds) known->second = {seconds, left};
  }

  void join_cheapest_pair(std::vector<Set>& groups) {
    std::tuple cheapest{true, std::numeric_limits<double>::infinity(), std::size_t{1}, std::size_t{0}};
    for (std::size_t a = 0; a < groups.size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        const bool is_outer = (axes_of(groups[a]) & axes_of(groups[b])) == 0;
        cheapest = std::min(cheapest, {is_outer, seconds_to_join(groups[a], groups[b]), a, b});
      }
    }
    const auto [is_outer, seconds, a, b] = cheapest;
    consider(groups[b], groups[a]);
    groups[b] |= groups[a];
    groups.erase(groups.begin() + static_cast<std::ptrdiff_t>(a));
  }

  void join_in_best_order(const std::vector<Set>& groups) {
    std::vector<Set> factors(Set{1} << groups.size());
    for (Set chosen = 1; chosen < factors.size(); ++chosen) {
      factors[chosen] = factors[chosen & (chosen - 1)] | groups[std::countr_zero(chosen)];
      for (Set part = (chosen - 1) & chosen; part > (chosen ^ part); part = (part - 1) & chosen) {
        consider(factors[chosen ^ part], factors[part]);
      }
    }
  }

  /// Defines the sum of `value` over those of `domain` that are not `axes`, and returns its load.
  Scalar define(const Scalar& value, Set domain, Set axes) {
    std::vector<int> variables = members_of(axes);
    const ChosenAxes result(variables, whole_.extents);
    std::ranges::copy(members_of(domain & ~axes), std::back_inserter(variables));
    const ChosenAxes all(variables, whole_.extents);
    const Scalar term = ir::substitute(masked(guard_over(domain), value), all.renaming);
    const Contraction step{whole_.name, whole_.dtype, std::popcount(axes), all.shape, {term}};
    definitions_.push_back(step.definition());
    return ir::load(definitions_.back(), result.subscripts);
  }

  Scalar build(Set factors) {
    if (std::has_single_bit(factors)) {
      const Scalar& factor = factors_[std::countr_zero(factors)];
      return axes_of(factors) == factor.variables() ? factor : define(factor, factor.variables(), axes_of(factors));
    }
    const Set part = best_.at(factors).left;
    Scalar left = build(part);
    const Scalar right = build(factors & ~part);
    if (factors == all_) {
      for (const Scalar& constant : constants_) left = ir::binary(Op::mul, left, constant);
    }
    const Scalar counts = conjoin(union_of(part), union_of(factors & ~part));
    return define(masked(counts, ir::binary(Op::mul, left, right)), domain_of(part, factors & ~part), axes_of(factors));
  }

  Contraction whole_;
  const CostModel& cost_;
  Scalar mask_;
  bool has_unions_ = false;
  Zone zone_;
  std::optional<Union> union_;
  std::vector<Scalar> factors_;
  std::vector<Compression> compressions_;
  std::vector<Scalar> constants_;
  std::vector<Density> unsummed_;  ///< For each factor, if the program has block-sparse tensors.
  Set all_ = 0;
  std::unordered_map<Set, Set> axes_;
  std::unordered_map<Set, double> volumes_;
  std::unordered_map<Set, Density> densities_;
  std::unordered_map<Set, Choice> best_;
  std::vector<Definition> definitions_;
};

}  // namespace

std::vector<Definition> order_products(const Contraction& contraction, const CostModel& cost,
                                       const CompressionOf& compression) {
  return Orderer(contraction, cost, compression).run();
}

}  // namespace tensorc::compiler
