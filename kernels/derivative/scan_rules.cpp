// For totals h[t] = combine(h[t - 1], x[t]), the adjoint of h[t] is a linear recurrence from the end,
//
//     d[t] = g[t] + (the derivative of combine by its left side, at t + 1) * d[t + 1],
//
// and the adjoint of x[t] follows from d[t] alone. Any combiner is differentiated in this way.

#include "kernels/derivative/scan_rules.hpp"

#include <algorithm>
#include <map>

#include "ir/tensor/standard_combiners.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc::kernels::derivative {
namespace {

using Scalars = std::vector<Scalar>;

/// A value over a scan's axes, at another place along it.
Scalar at_time(const Definition& scan, const Scalar& value, const Index& time) {
  Indices i = ir::axes_of(scan.shape());
  i[scan.scan_axis()] = time;
  return ir::substitute(value, i);
}

Index time_of(const Definition& scan) { return ir::axes_of(scan.shape())[scan.scan_axis()]; }
Index last_time(const Definition& scan) { return scan.shape()[scan.scan_axis()] - 1; }

Scalar backwards(const Definition& scan, const Scalar& value) {
  return at_time(scan, value, last_time(scan) - time_of(scan));
}

Scalar sum_from_the_end(const Definition& scan, const Scalar& term) {
  const Definition sums = Definition::scan(cotangent_name(scan), scan.shape(), scan.scan_axis(), backwards(scan, term));
  return backwards(scan, ir::whole_load(sums));
}

/// Where a term goes into a total that has an effect.
Guard reaching(const Definition& scan, const Guard& guard) {
  Guard lasting = conditions_that(guard, [&](const Condition& each) { return !each.holds.uses(scan.scan_axis()); });
  const Guard changing = conditions_that(guard, [&](const Condition& each) {
    const Scalar at_the_end = at_time(scan, each.holds, last_time(scan));
    const bool holds_at_the_end = ir::cases_where(at_the_end, false, ir::Facts(ir::Zone(scan.shape()))).empty();
    return each.hides && each.holds.uses(scan.scan_axis()) && !holds_at_the_end;
  });
  if (changing.empty()) return lasting;
  const Scalar readers = sum_from_the_end(scan, ir::cast(truth_of(changing), DType::i32));
  lasting.push_back({negation(equals(readers, ir::zero(DType::i32)))});
  return lasting;
}

/// One number of the recurrence. A complex component is two real ones, unless the combiner is holomorphic.
struct Coordinate {
  int component;
  enum class Part : std::uint8_t { whole, real, imaginary } part;

  Scalar taken_from(const Scalar& value) const {
    return part == Part::whole ? value : ir::unary(part == Part::real ? Op::real : Op::imag, value);
  }
  Scalar placed(const Scalar& value, DType dtype) const {
    const Scalar whole = converted(value, dtype);
    return part == Part::imaginary ? whole * imaginary_unit(dtype) : whole;
  }
};

bool is_holomorphic(const ir::Combiner& combiner) {
  return std::ranges::all_of(ir::nodes_of(ir::tuple(combiner.combined)), [](const Scalar& node) {
    const bool is_mixed = ir::is_float(node.dtype()) || node.op() == Op::conj || node.op() == Op::sign;
    return !is_mixed;
  });
}

/// Composes the maps d -> M d + g of `size` numbers. A tuple is g, and then M row by row.
ir::Combiner linear_maps(int size, DType dtype) {
  Scalars identity(size, ir::zero(dtype));
  for (int n = 0; n < size * size; ++n) identity.push_back(ir::constant(n % (size + 1) == 0, dtype));
  return ir::Combiner::of(identity, false, [&](std::span<const Scalar> first, std::span<const Scalar> then) {
    const auto row_times = [&](int row, int start, int stride) {
      Scalar sum = then[size + row * size] * first[start];
      for (int k = 1; k < size; ++k) sum = sum + then[size + row * size + k] * first[start + k * stride];
      return sum;
    };
    Scalars composed;
    for (int row = 0; row < size; ++row) composed.push_back(row_times(row, 0, 1) + then[row]);
    for (int n = 0; n < size * size; ++n) composed.push_back(row_times(n / size, size + n % size, size));
    return composed;
  });
}

class TupleScan {
 public:
  explicit TupleScan(const Definition& given)
      : scan_(ir::without_scaling(given)), combiner_(scan_.tuple_combiner()), terms_(ir::components_of(scan_.body())) {
    for (int n = 0; n < combiner_.size(); ++n) {
      const DType dtype = combiner_.identity[n].dtype();
      const Definition totals = (n == given.component() ? given : scan_).with_component(n);
      step_.push_back(at_time(scan_, ir::cast(ir::whole_load(totals), dtype), time_of(scan_) - 1));
    }
    step_.insert(step_.end(), terms_.begin(), terms_.end());
    find_coordinates();
  }

  BodyAdjoints adjoints(const Cotangent& g) const {
    const Guard guard = reaching(scan_, g.guard);
    const Scalars of_totals = adjoints_of_totals(ir::whole_load(g.tensor), guard);
    std::map<int, Scalar> seeds;
    for (std::size_t n = 0; n < coordinates_.size(); ++n) {
      const int component = coordinates_[n].component;
      const Scalar part = coordinates_[n].placed(of_totals[n], type_of(component));
      if (const auto [seed, is_new] = seeds.emplace(component, part); !is_new) seed->second = seed->second + part;
    }
    // The first total is the first term. To combine that with the identity might take inf times 0.
    BodyAdjoints result{guard, {}};
    const std::map<int, Scalar> later = through_combiner(seeds);
    for (int n = 0; n < combiner_.size(); ++n) {
      const auto of_term = later.find(combiner_.size() + n);
      if (of_term == later.end() && !seeds.contains(n)) continue;
      const Scalar zero = ir::zero(type_of(n));
      const Scalar adjoint =
          ir::select(ir::at_most(1, time_of(scan_)), of_term == later.end() ? zero : at_step(of_term->second),
                     seeds.contains(n) ? seeds.at(n) : zero);
      const Definition tensor = Definition::map(cotangent_name(scan_), scan_.shape(), masked(adjoint, guard));
      result.parts.emplace_back(terms_[n], ir::whole_load(tensor));
    }
    return result;
  }

 private:
  DType type_of(int component) const { return combiner_.identity[component].dtype(); }

  /// From the adjoints of some components of the combination, those of its parameters, both by number.
  std::map<int, Scalar> through_combiner(const std::map<int, Scalar>& seeds) const {
    ScalarProblem problem{{}, scan_.shape(), [](const Scalar& node) { return ir::parameter_number(node).has_value(); }};
    for (const auto& [component, seed] : seeds) problem.roots.push_back({combiner_.combined[component], {seed}});
    std::map<int, Scalar> adjoints;
    for (const auto& [parameter, adjoint] : pull_back(problem))
      adjoints.emplace(ir::parameter_number(parameter).value_or(0), masked(adjoint.value, adjoint.guard));
    return adjoints;
  }

  /// An expression of the parameters, at the step that makes the total of this place.
  Scalar at_step(const Scalar& value) const {
    return ir::rewrite(value, [&](const Scalar& node) {
      const std::optional<int> parameter = ir::parameter_number(node);
      return parameter ? step_[*parameter] : node;
    });
  }

  /// Those of the scan's own component, and of all whose earlier totals go into it.
  void find_coordinates() {
    using enum Coordinate::Part;
    std::vector<int> needed{scan_.component()};
    for (std::size_t n = 0; n < needed.size(); ++n) {
      const int component = needed[n];
      for (const auto& [parameter, adjoint] : through_combiner({{component, ir::constant(true, type_of(component))}})) {
        if (parameter < combiner_.size() && std::ranges::find(needed, parameter) == needed.end())
          needed.push_back(parameter);
      }
      if (ir::is_complex(type_of(component)) && !is_holomorphic(combiner_)) {
        coordinates_.insert(coordinates_.end(), {{component, real}, {component, imaginary}});
      } else {
        coordinates_.push_back({component, whole});
      }
    }
  }

  Scalars adjoints_of_totals(const Scalar& g, const Guard& guard) const {
    const auto size = static_cast<int>(coordinates_.size());
    DType dtype = DType::f32;
    for (const Coordinate& each : coordinates_)
      dtype = promote(dtype, each.taken_from(ir::zero(type_of(each.component))).dtype());

    Scalars term;
    for (const Coordinate& each : coordinates_) {
      const bool is_own = each.component == scan_.component();
      term.push_back(is_own ? ir::cast(each.taken_from(converted(g, type_of(each.component))), dtype)
                            : ir::zero(dtype));
    }
    term.resize(size + size * size, ir::zero(dtype));
    const Scalar has_next = ir::at_most(time_of(scan_) + 1, last_time(scan_));
    for (int column = 0; column < size; ++column) {
      const Coordinate& later = coordinates_[column];
      const DType type = type_of(later.component);
      const auto slopes = through_combiner({{later.component, later.placed(ir::constant(true, type), type)}});
      for (int row = 0; row < size; ++row) {
        const auto slope = slopes.find(coordinates_[row].component);
        if (slope == slopes.end()) continue;
        const Scalar here = masked(ir::cast(coordinates_[row].taken_from(at_step(slope->second)), dtype), guard);
        term[size + row * size + column] = zero_unless(has_next, at_time(scan_, here, time_of(scan_) + 1));
      }
    }

    // One number alone has a recurrence that no run of slopes takes out of range.
    const ir::Combiner maps = size == 1 ? ir::scaled_affine_maps(dtype) : linear_maps(size, dtype);
    const Scalar body = size == 1 ? ir::scaled_affine_map_term(term[1], term[0]) : ir::tuple(term);
    const Definition recurrence =
        Definition::scan(cotangent_name(scan_), scan_.shape(), maps, scan_.scan_axis(), backwards(scan_, body));
    Scalars adjoints;
    for (int n = 0; n < size; ++n) adjoints.push_back(backwards(scan_, ir::whole_load(recurrence.with_component(n))));
    return adjoints;
  }

  Definition scan_;
  ir::Combiner combiner_;
  Scalars terms_;
  Scalars step_;  ///< For each parameter: the totals before this place, and then its terms.
  std::vector<Coordinate> coordinates_;
};

}  // namespace

BodyAdjoints of_scan(const Definition& scan, const Cotangent& cotangent) {
  if (scan.carries_tuple()) return TupleScan(scan).adjoints(cotangent);
  return {reaching(scan, cotangent.guard), {{scan.body(), sum_from_the_end(scan, ir::whole_load(cotangent.tensor))}}};
}

}  // namespace tensorc::kernels::derivative
