#include "compiler/scatter/updates.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/scatter/fixed_point.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Collisions;
using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// No sum of up to this many terms is compensated.
constexpr std::int64_t longest_plain_sum = Indexer::largest_fixed;
/// A CPU's threads get this many shares, however many they are, so that the order of a sum does not depend on them.
constexpr std::int64_t owners_wanted = 16;
constexpr std::int64_t fewest_owned_terms = 1 << 15;
/// The elements over which a GPU's updates are spread.
constexpr std::int64_t elements_wanted = 1 << 17;
/// A copy of the result is worth clearing and reading if each element gets this many terms.
constexpr std::int64_t fewest_terms_in_copy = 4;
/// The time to find the range of the terms, and to skip the pass that this makes needless.
constexpr int launches_for_range = 4;
/// The time for which a GPU's thread waits for each update in order, in launches.
constexpr double wait_in_launches = 0.25;

/// How one scatter goes.
struct UpdateRoute {
  bool is_atomic = false;
  std::int64_t copies = 1;
  bool has_leaders = false;
  bool tries_common_unit = false;
  double seconds = std::numeric_limits<double>::infinity();
};

std::int64_t copies_for(const Entries& entries, bool is_atomic) {
  const std::int64_t owners =
      typical(ir::element_count(Sizes(entries.domain.begin(), entries.domain.begin() + entries.axis)));
  const std::int64_t count = typical(entries.count());
  const std::int64_t wanted =
      is_atomic ? elements_wanted / typical(ir::element_count(entries.shape()))
                : std::min(owners_wanted, typical(ir::element_count(entries.domain)) / fewest_owned_terms) / owners;
  const std::int64_t most =
      std::min({wanted, count / typical(entries.places) / fewest_terms_in_copy, count / (longest_plain_sum + 1)});
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(most, 1)));
}

/// The bytes in which an element's sum is kept.
double sum_bytes(DType dtype, std::int64_t count, bool is_atomic, bool tries_common_unit) {
  const DType real = ir::real_type(ir::compute_type(dtype));
  const int parts = ir::is_complex(dtype) ? 2 : 1;
  if (!ir::is_inexact(dtype)) return is_atomic ? std::max(size_of(dtype), 4) : size_of(dtype);
  if (is_atomic) return parts * (size_of(real) + 8 * fixed_point_words(real, count, tries_common_unit));
  return parts * size_of(real) * (count > longest_plain_sum ? 2 : 1);
}

UpdateRoute estimated(const Entries& entries, bool is_atomic, bool has_leaders, const CostModel& cost) {
  const Target& target = cost.target();
  const ScatterRates& rates = target.rates.scatters;
  const DType dtype = entries.term.dtype();
  const std::int64_t copies = target.is_gpu() && !is_atomic ? 1 : copies_for(entries, is_atomic);
  const double terms = points_in(entries.domain);
  const double results = points_in(entries.shape());
  const double rows = points_in(entries.domain, entries.place.variables() & ~(VariableSet{1} << entries.axis));
  const double slices = rows * estimate(entries.count());
  const bool tries_common_unit = terms * rates.update_seconds >= launches_for_range * cost.launch();
  const double each =
      sum_bytes(dtype, upper_bound(ir::ceil_div(entries.count(), copies)), is_atomic, tries_common_unit);
  const double kept = each * (has_leaders ? terms : results * static_cast<double>(copies));

  const int passes = is_atomic && ir::is_inexact(dtype) ? 2 : 1;
  double launches = 1 + 2 * passes;
  const int updating_passes = tries_common_unit ? 1 : passes;
  launches += launches_for_range * (passes - updating_passes);
  double updates = updating_passes * std::max(slices, terms * each / passes / rates.update_bytes);
  double bytes = passes * terms * size_of(dtype) + 2 * kept + results * size_of(dtype);
  if (kept > rates.cached_bytes * static_cast<double>(copies)) bytes += terms * each;
  if (target.is_gpu() && !is_atomic) launches += wait_in_launches * estimate(entries.count());
  if (has_leaders) {
    launches += 2;
    updates += 2 * slices;
    bytes += 2 * rows * estimate(entries.places) * size_of(counting_type(entries.count()));
  }
  return {is_atomic, copies, has_leaders, tries_common_unit,
          launches * cost.launch() + updates * rates.update_seconds + cost.moving(bytes)};
}

UpdateRoute cheapest_updates(const Entries& entries, const CostModel& cost) {
  const Target& target = cost.target();
  UpdateRoute best;
  for (const bool is_atomic : {false, true}) {
    if (is_atomic ? !target.has_atomics : target.is_gpu() && upper_bound(entries.count()) > longest_plain_sum) continue;
    for (const bool has_leaders : {false, true}) {
      const UpdateRoute route = estimated(entries, is_atomic, has_leaders, cost);
      if (route.seconds < best.seconds) best = route;
    }
  }
  return best;
}

Scalar scattered(const Entries& entries, Collisions collisions) {
  return ir::whole_load(entries.as_scatter().defined(entries.name, collisions));
}

Scalar compensated_sum(const Entries& entries) {
  ir::Scatter pairs = entries.as_scatter();
  pairs.shape.push_back(2);
  pairs.subscripts.push_back(ir::index_value(0));
  const Definition sums = pairs.defined(entries.name, Collisions::compensated);
  std::vector<Index> point = ir::axes_of(pairs.shape);
  point.back() = 0;
  const Scalar sum = ir::load(sums, point);
  point.back() = 1;
  // Once the sum is inf, the error is NaN.
  const Scalar error = ir::load(sums, point);
  return ir::select(ir::unary(Op::isnan, error), sum, ir::binary(Op::add, sum, error));
}

Scalar sum_of_reals(Entries entries, const UpdateRoute& route) {
  const DType dtype = entries.term.dtype();
  if (route.is_atomic) {
    if (ir::is_float(dtype)) return sum_in_fixed_point(entries, route.tries_common_unit);
    if (size_of(dtype) < size_of(DType::i32)) entries.term = ir::cast(entries.term, DType::i32);
    return scattered(entries, Collisions::atomic);
  }
  if (ir::is_float(dtype) && upper_bound(entries.count()) > longest_plain_sum) {
    if (dtype == DType::f64) return compensated_sum(entries);
    entries.term = ir::cast(entries.term, DType::f64);
  }
  return scattered(entries, Collisions::in_order);
}

/// A product with 1j would spread an imaginary part that is inf or NaN to the real one.
Scalar complex_of(const Scalar& real, const Scalar& imag, DType dtype) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  const auto imaginary = [&](double value) { return ir::constant(std::complex(0.0, value), dtype); };
  Scalar part = ir::binary(Op::mul, ir::cast(imag, dtype), imaginary(1));
  for (const double limit : {inf, -inf}) part = ir::select(with_number(Op::equal, imag, limit), imaginary(limit), part);
  part = ir::select(ir::unary(Op::isnan, imag), imaginary(std::numeric_limits<double>::quiet_NaN()), part);
  return ir::binary(Op::add, ir::cast(real, dtype), part);
}

Scalar sum_in_one_copy(Entries entries, const UpdateRoute& route) {
  const DType dtype = ir::compute_type(entries.term.dtype());
  entries.term = ir::cast(entries.term, dtype);
  if (!ir::is_complex(dtype)) return sum_of_reals(entries, route);

  const auto rank = static_cast<int>(entries.domain.size());
  Entries parts = entries.with_variable(rank, 2);
  parts.term = ir::select(ir::at_most(Index::axis(rank, 2), 0), ir::unary(Op::real, parts.term),
                          ir::unary(Op::imag, parts.term));
  const Scalar sums = sum_of_reals(parts, route);
  std::vector<Index> point = ir::axes_of(parts.shape());
  const auto part = [&](int n) {
    point.back() = n;
    return ir::cast(ir::substitute(sums, point), ir::real_type(dtype));
  };
  const Scalar real = part(0);
  return complex_of(real, part(1), dtype);
}

/// A CPU's copy takes a run of the entries. A GPU's take them by turns, and lie side by side.
Scalar sum_in_copies(const Entries& entries, const UpdateRoute& route) {
  const std::int64_t copies = route.copies;
  if (copies == 1) return sum_in_one_copy(entries, route);
  const int position = route.is_atomic ? entries.axis + 1 : 0;
  Entries shares = entries.with_variable(position, copies);
  const Size length = ir::ceil_div(entries.count(), copies);
  shares.domain[shares.axis] = length;
  std::vector<Index> values = ir::axes_of(shares.domain);
  Index& entry = values[shares.axis];
  entry = route.is_atomic ? entry * copies + values[position] : values[position] * length + entry;
  const Scalar exists = ir::at_most(entry, entries.count() - 1);
  shares.place = masked(exists, ir::substitute(shares.place, values));
  shares.term = masked(exists, ir::substitute(shares.term, values));

  std::vector<Index> point = ir::axes_of(entries.shape());
  point.insert(point.begin() + position, Index::axis(static_cast<int>(point.size()), copies));
  return ir::whole_load(Definition::reduce(entries.name, entries.shape(), Op::add, {copies},
                                           ir::substitute(sum_in_one_copy(shares, route), point)));
}

Scalar sum_at_leaders(const Entries& entries, const UpdateRoute& route) {
  // A leader is counted from 1, and is the same all along a slice.
  Entries numbers = entries;
  for (int variable = 0; variable < std::ssize(entries.domain); ++variable) {
    if (variable != entries.axis && !entries.place.uses(variable)) numbers.domain[variable] = 1;
  }
  numbers.term =
      ir::cast(ir::index_value(Index::axis(entries.axis, entries.count()) + 1), counting_type(entries.count()));
  const Definition leaders = numbers.as_scatter().defined(
      "last entries", route.is_atomic ? Collisions::atomic : Collisions::in_order, Op::maximum);

  std::vector<Scalar> destination = variable_values(numbers.domain);
  destination[entries.axis] = ir::clamped(entries.place, entries.places);
  Entries gathered = entries;
  gathered.places = entries.count();
  gathered.place =
      ir::cast(with_number(Op::sub, masked(entries.is_kept(), ir::gather(leaders, destination)), true), DType::i64);
  const Definition sums =
      Definition::map(entries.name, gathered.shape(), ir::cast(sum_in_one_copy(gathered, route), entries.term.dtype()));

  const Scalar leader = ir::whole_load(leaders);
  std::vector<Scalar> source = variable_values(entries.shape());
  source[entries.axis] = with_number(Op::maximum, with_number(Op::sub, leader, true), false);
  return masked(with_number(Op::not_equal, leader, false), element_at(sums, source));
}

}  // namespace

Scalar sum_by_updates(const Entries& entries, const CostModel& cost) {
  const UpdateRoute route = cheapest_updates(entries, cost);
  return route.has_leaders ? sum_at_leaders(entries, route) : sum_in_copies(entries, route);
}

double seconds_by_updates(const Entries& entries, const CostModel& cost) {
  return cheapest_updates(entries, cost).seconds;
}

}  // namespace tensorc::compiler
