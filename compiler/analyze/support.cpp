#include "compiler/analyze/support.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "compiler/analyze/absorb.hpp"
#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/seams.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/unions.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// `terms`, with all the places that come after one of them along `axis`, or before.
Zone carried_along(const Zone& terms, int axis, bool forward) {
  Sizes extents = terms.extents();
  std::vector<Index> axes = ir::axes_of(extents);
  extents.push_back(extents[axis]);
  Zone carried(extents);
  for (const Index& constraint : terms.constraints()) carried.constrain(constraint);
  const Index reached = Index::axis(terms.rank(), extents.back());
  carried.constrain((reached - std::exchange(axes[axis], reached)) * (forward ? 1 : -1));
  return carried.image(axes, terms.extents());
}

Zone support_of_call(const Definition& call) {
  const std::vector<Index> axes = ir::axes_of(call.shape());
  const int row = call.rank() - 2;
  if (call.calls(ir::Routine::cholesky)) return zone_of(ir::at_most(axes.back(), axes[row]), call.shape());
  if (call.calls(ir::Routine::qr) && call.component() == 1)
    return zone_of(ir::at_most(axes[row], axes.back()), call.shape());
  if (!call.calls(ir::Routine::solve_triangular)) return Zone(call.shape());
  const Zone given = unfilled_zone(arguments_of(call).back().body(), Filler::zero, call.shape());
  return carried_along(given, row, call.call().triangle.lower);
}

/// Where a definition can be other than a fill.
Zone support_of(const Definition& definition, Filler fill) {
  const auto terms_of = [&](const Definition& tensor) { return unfilled_zone(tensor.body(), fill, tensor.domain()); };
  if (definition.carries_tuple() || definition.is_scatter()) return Zone(definition.shape());
  const bool is_map = definition.kind() == Definition::Kind::map;
  if (fill != Filler::zero && !is_map && definition.combiner() != Op::maximum) return Zone(definition.shape());
  switch (definition.kind()) {
    case Definition::Kind::scan: return carried_along(terms_of(definition), definition.scan_axis(), true);
    case Definition::Kind::call: return support_of_call(definition);
    default: return results_of(definition, terms_of(definition));
  }
}

/// A thin union outside which a map or a sum is zero, or else true. Its body is zero outside `within`.
Scalar union_of(const Definition& definition, const Scalar& within) {
  constexpr std::size_t most_nodes = 16 * most_zones;
  const bool is_map = definition.kind() == Definition::Kind::map;
  if (!is_map && (definition.kind() != Definition::Kind::reduce || definition.combiner() != Op::add))
    return truth(true);
  const Scalar mask = split_term(definition).condition;
  Scalar support = conjoin(mask, within);
  if (!may_be_union(support)) return truth(true);
  const Sizes& shape = definition.shape();
  if (!is_map || ir::nodes_of(support).size() > most_nodes)
    support = image_of(support, definition.domain(), ir::axes_of(shape), shape);
  return thin_union(support, results_of(definition, zone_of(mask, definition.domain()))) ? support : truth(true);
}

/// Carries the hidden NaNs of a sum's terms, or of a maximum's, over to its results.
class NanReducer {
 public:
  explicit NanReducer(const Definition& reduction)
      : reduction_(reduction),
        domain_(reduction.domain()),
        everywhere_(Zone(domain_)),
        axes_(first_variables(reduction.rank())),
        is_product_(is_sum_of_products(reduction)) {}

  /// Fails if looking for them would be as much work as the exact reduction.
  std::optional<std::vector<HiddenNan>> run(const std::vector<HiddenNan>& nans) const {
    std::vector<HiddenNan> reduced;
    std::map<VariableSet, Scalar> sought;  // One pass looks for all that have the same variables.
    for (const HiddenNan& nan : nans) {
      if (is_product_ && spoils_its_results_anyway(nan)) continue;
      if (const auto [when, fewer] = without_repeats(nan.when); fewer != domain_ && is_true(widest_condition(nan))) {
        reduced.push_back({truth(true), in_any_term(when, fewer), truth(false)});
        continue;
      }
      // Where `when` has all the variables, the exceptions are read just where they are.
      const Scalar where = (nan.where.variables() & ~nan.when.variables()) == 0 ? nan.where : widest_condition(nan);
      const Scalar found = masked(where, nan.when);
      if ((found.variables() & ~axes_) == 0) {
        reduced.push_back({where, nan.when, truth(false)});
      } else if (points_in(domain_, found.variables()) < points_in(domain_)) {
        Scalar& any = sought.try_emplace(found.variables(), found).first->second;
        any = disjoin(any, found);
      } else {
        return std::nullopt;
      }
    }
    for (const auto& [variables, found] : sought)
      reduced.push_back({truth(true), in_any_term(found, domain_), truth(false)});
    return reduced;
  }

 private:
  bool is_empty(const Scalar& condition) const { return ir::cases_where(condition, true, everywhere_).empty(); }

  /// Holds for all values of `variables` with which `condition` can.
  Scalar projected(const Scalar& condition, VariableSet variables) const {
    const std::vector<int> members = members_of(variables);
    const ChosenAxes axes(members, domain_);
    Scalar any = truth(false);
    for (const ir::Facts& facts : ir::cases_where(condition, true, everywhere_))
      any = disjoin(any, lies_in(projection(facts.zone(), members), axes.subscripts));
    return any;
  }

  /// Whether it is a union of zones, so that `projected` holds only where it can.
  bool projects_exactly(const Scalar& condition) const {
    return std::ranges::all_of(ir::cases_where(condition, true, everywhere_), [&](const ir::Facts& facts) {
      return is_empty(conjoin(lies_in(facts.zone(), ir::axes_of(domain_)), negate(condition)));
    });
  }

  /// A product need not tell inf from NaN.
  bool spoils_its_results_anyway(const HiddenNan& nan) const {
    const Scalar in_zone = lies_in(zone_of(nan.shown, domain_), ir::axes_of(domain_));
    return (nan.when.variables() & ~axes_) == 0 && is_empty(conjoin(in_zone, negate(nan.shown))) &&
           is_empty(conjoin(nan.where, negate(projected(nan.shown, axes_))));
  }

  /// The condition without the variables that `when` lacks, as far as that spoils no result that was finite.
  Scalar widest_condition(const HiddenNan& nan) const {
    for (const VariableSet kept : {VariableSet{0}, nan.when.variables(), nan.when.variables() | axes_}) {
      if ((nan.where.variables() & ~kept) == 0) break;
      const Scalar wider = projected(nan.where, kept);
      const bool is_exact =
          (nan.where.variables() & (axes_ | nan.when.variables()) & ~kept) == 0 && projects_exactly(nan.where);
      const bool adds_only_shown =
          nan.where == negate(nan.shown) || is_empty(conjoin(wider, negate(disjoin(nan.where, nan.shown))));
      if ((is_exact || adds_only_shown) && reads_stay_inside(masked(wider, nan.when), domain_)) return wider;
    }
    return nan.where;
  }

  /// A condition that repeats along reduced variables, as one on a factor of `kron` does, over a domain without those
  /// repeats.
  std::pair<Scalar, Sizes> without_repeats(Scalar when) const {
    Sizes domain = domain_;
    for (const Scalar& node : ir::nodes_of(when)) {
      for (const Index& subscript : node.op() == Op::load ? node.subscripts() : std::vector<Index>()) {
        const std::optional<Seam> seam = find_seam(subscript, domain_, first_variables(domain.size()) & ~axes_);
        if (!seam || domain[seam->variable] != domain_[seam->variable]) continue;
        const int slow = seam->variable;
        const Scalar cut = ir::substitute(when, seam->values(domain));
        if (cut.uses(slow) && cut.uses(slow + 1)) continue;
        domain[slow] = seam->cut(domain)[cut.uses(slow) ? slow : slow + 1];
        std::vector<Index> values = ir::axes_of(domain);
        if (cut.uses(slow)) values[slow] = values[slow] * seam->inner;
        when = ir::substitute(when, values);
      }
    }
    return {when, domain};
  }

  /// Whether `found` holds for any value of the reduced variables.
  Scalar in_any_term(const Scalar& found, const Sizes& domain) const {
    const ChosenAxes results(members_of(found.variables() & axes_), domain);
    const ChosenAxes all(members_of(found.variables()), domain);
    const Sizes reduced(all.shape.begin() + std::ssize(results.shape), all.shape.end());
    const Definition any = Definition::reduce("NaN in " + reduction_.name(), results.shape, Op::maximum, reduced,
                                              ir::substitute(found, all.renaming));
    return ir::load(simplify(any), results.subscripts);
  }

  const Definition& reduction_;
  Sizes domain_;
  ir::Facts everywhere_;
  VariableSet axes_;
  bool is_product_;
};

class Exposer {
 public:
  /// Returns the exact form, and remembers the other for those that read it.
  Definition expose(const Definition& definition) {
    const bool is_product = is_sum_of_products(definition);
    const bool is_map = definition.kind() == Definition::Kind::map;
    Absorbed body = absorb(definition, std::bind_front(&Exposer::read, this), products_);
    if (definition.kind() == Definition::Kind::reduce && definition.combiner() == Op::add) {
      body.masked = body.thinly_masked(definition.domain()).value_or(body.masked);
      if (body.nans.empty()) body.exact = body.masked;
    }
    const auto with_body = [&](const Scalar& value) {
      Definition changed = value == definition.body() ? definition : simplify(definition.with_body(value));
      if (changed.kind() == Definition::Kind::map) products_.add_map(changed);
      if (is_product && changed.kind() == Definition::Kind::reduce) products_.add_product(changed);
      return changed;
    };

    const std::optional<std::vector<HiddenNan>> nans = is_map ? body.nans : nans_of_results(definition, body.nans);
    Support support = support_for(with_body(nans ? body.masked : body.exact), nans.value_or(std::vector<HiddenNan>()));
    support.within = union_of(support.masked, is_map ? body.within : truth(true));
    Definition exact = support.masked;
    if (!support.nans.empty() && is_map) {
      exact = with_body(body.exact);
    } else if (!support.nans.empty()) {
      const Scalar element = Absorbed::from(support.at(ir::axes_of(exact.shape())), support.nans).exact;
      exact = simplify(Definition::map(exact.name(), exact.shape(), element));
      products_.add_map(exact);
    }
    if (!support.zone.is_whole() || !support.nans.empty() || !is_true(support.within))
      supports_.emplace(exact, std::move(support));
    return exact;
  }

 private:
  /// A tensor in the terms of `Absorbed`.
  struct Support {
    Definition masked;
    Zone zone;  ///< Outside it, `masked` is the fill.
    Filler fill;
    std::vector<HiddenNan> nans;
    Scalar within = truth(true);

    Scalar at(const std::vector<Index>& subscripts) const {
      return filled_outside(zone, subscripts, ir::load(masked, subscripts), fill);
    }
  };

  static Support support_for(const Definition& masked, std::vector<HiddenNan> nans) {
    const Zone nonzero = support_of(masked, Filler::zero);
    if (!nonzero.is_whole() || !ir::is_float(masked.dtype())) return {masked, nonzero, Filler::zero, std::move(nans)};
    return {masked, support_of(masked, Filler::minus_infinity), Filler::minus_infinity, std::move(nans)};
  }

  static std::optional<std::vector<HiddenNan>> nans_of_results(const Definition& definition,
                                                               const std::vector<HiddenNan>& nans) {
    const bool skips_terms = definition.kind() == Definition::Kind::reduce &&
                             (definition.combiner() == Op::add || definition.combiner() == Op::maximum);
    return skips_terms && !nans.empty() ? NanReducer(definition).run(nans) : std::nullopt;
  }

  Absorbed read(const Scalar& load) const {
    const auto found = supports_.find(load.tensor());
    if (found == supports_.end()) return Absorbed::plain(load);
    Absorbed value{load, found->second.at(load.subscripts()), found->second.nans,
                   ir::substitute(found->second.within, load.subscripts())};
    for (HiddenNan& nan : value.nans) {
      for (Scalar* part : {&nan.where, &nan.when, &nan.shown}) *part = ir::substitute(*part, load.subscripts());
    }
    return value;
  }

  ir::NodeMap<Definition, Support> supports_;  ///< By the exact form, for those that have more to them.
  HiddenProducts products_;
};

}  // namespace

ir::Program expose_zeros(const ir::Program& program) {
  Exposer exposer;
  return ir::rewrite(
      program, [&](const Definition& /*original*/, const Definition& current) { return exposer.expose(current); });
}

}  // namespace tensorc::compiler
