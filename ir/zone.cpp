#include "ir/zone.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "ir/wide.hpp"

namespace tensorc::ir {
namespace {

using Kind = Index::Atom::Kind;

/// Counts the points over `axes` whose first coordinates are `chosen`, sampling all axes but the last. A closed zone
/// lets every choice within the limits be completed, so even a thin band is measured well.
double count_points(const Zone& zone, const std::vector<int>& axes, Shape& chosen, int samples) {
  const int axis = axes[chosen.size()];
  std::int64_t first = typical(zone.range(axis).lo);
  std::int64_t last = typical(zone.range(axis).hi);
  for (std::size_t n = 0; n < chosen.size(); ++n) {
    const Interval gap = zone.difference(axis, axes[n]);
    first = std::max(first, chosen[n] + typical(gap.lo));
    last = std::min(last, chosen[n] + typical(gap.hi));
  }
  const std::int64_t length = std::max<std::int64_t>(last - first + 1, 0);
  if (chosen.size() + 1 == axes.size()) return static_cast<double>(length);

  const std::int64_t taken = std::min<std::int64_t>(samples, length);
  const double step = static_cast<double>(length) / static_cast<double>(taken);
  double count = 0;
  for (std::int64_t n = 0; n < taken; ++n) {
    chosen.push_back(first + static_cast<std::int64_t>((static_cast<double>(n) + 0.5) * step));
    count += step * count_points(zone, axes, chosen, samples);
    chosen.pop_back();
  }
  return count;
}

/// Whether the zone limits `a - b` from above more than the two axes' ranges do.
bool is_tied(const Zone& zone, int a, int b) {
  return !surely(zone.difference(a, b).hi >= zone.range(a).hi - zone.range(b).lo);
}

/// Whether one limit is to replace another. Where the two may be equal, either will do, and so needs no guard.
bool is_tighter(const Size& limit, const Size& other) {
  return !surely(limit >= other) && (surely(limit <= other) || limit < other);
}

/// What `index >= 0` says of x - y, if it compares the blocks x // d and y // d.
std::optional<Index> between_dividends(const Index& index) {
  if (index.terms().size() != 2) return std::nullopt;
  const auto [falling, rising] =
      std::ranges::minmax(index.terms(), {}, [](const Index::Term& term) { return typical(term.coefficient); });
  const Size divisor = rising.atom->divisor;
  if (rising.atom->kind != Kind::quotient || falling.atom->kind != Kind::quotient || falling.atom->divisor != divisor ||
      rising.coefficient != -falling.coefficient)
    return std::nullopt;
  const Index blocks_apart = floor_div(index.constant(), rising.coefficient);
  return rising.atom->dividend - falling.atom->dividend + blocks_apart * divisor + (divisor - 1);
}

}  // namespace

Zone::Zone(const Sizes& extents)
    : extents_(extents.begin(), extents.end()),
      limits_((extents.size() + 1) * (extents.size() + 1)),
      empty_(std::ranges::find(extents, 0) != extents.end()) {
  for (int a = 1; a <= rank(); ++a) {
    for (int b = 0; b <= rank(); ++b) limit(a, b) = a == b ? 0 : extents_[a - 1] - 1;
  }
}

Zone Zone::nothing(const Sizes& extents) {
  Zone zone(extents);
  zone.empty_ = true;
  return zone;
}

bool Zone::is_whole() const { return contains(Zone(extents_)); }

void Zone::tighten(int a, int b, const Size& bound) {
  if (empty_ || !is_tighter(bound, limit(a, b))) return;
  if (bound < -limit(b, a)) {
    empty_ = true;
    return;
  }
  for (int from = 0; from <= rank(); ++from) {
    const Size to_b = limit(from, a) + bound;
    for (int to = 0; to <= rank(); ++to) {
      Size path = to_b + limit(b, to);
      if (is_tighter(path, limit(from, to))) limit(from, to) = std::move(path);
    }
  }
}

void Zone::tighten_if_sure(int a, int b, const Size& bound) {
  if (!empty_ && surely(bound <= limit(a, b)) && (surely(bound >= -limit(b, a)) || surely(bound < -limit(b, a))))
    tighten(a, b, bound);
}

void Zone::restrict(int axis, const Interval& range) {
  tighten(axis + 1, 0, range.hi);
  tighten(0, axis + 1, -range.lo);
}

bool Zone::constrain(const Index& index) {
  if (empty_) return true;
  if (surely(bounds(index).hi < 0)) empty_ = true;
  if (empty_ || surely(bounds(index).lo >= 0)) return true;

  if (const std::optional<Index> implied = between_dividends(index)) constrain(*implied);

  // What a zone can express must stay exact, at the price of a guard.
  const auto is_unit = [](const Index::Term& term) {
    return surely(term.coefficient == 1) || surely(term.coefficient == -1);
  };
  const bool is_edge = index.is_linear() && index.terms().size() <= 2 && std::ranges::all_of(index.terms(), is_unit);
  const auto narrow = [&](int a, int b, const Size& bound) {
    is_edge ? tighten(a, b, bound) : tighten_if_sure(a, b, bound);
  };

  // Bounds each term, and each difference of two, by the most that the others can make up for.
  bool exact = false;
  for (const Index::Term& term : index.terms()) {
    if (empty_) return true;
    const Size scale = magnitude(term.coefficient);
    const Index rest = index - Index(term);
    const Size slack = floor_div(bounds(rest).hi, scale);
    const Index::Atom& atom = *term.atom;
    if (atom.kind == Kind::quotient) {
      const Index reach = Index(slack) * atom.divisor;
      exact = constrain(term.coefficient > 0 ? atom.dividend + reach : reach + (atom.divisor - 1) - atom.dividend) &&
              rest.is_constant();
    }
    if (atom.kind != Kind::variable || atom.id >= rank()) continue;
    if (term.coefficient < 0) {
      narrow(atom.id + 1, 0, slack);
      continue;
    }
    narrow(0, atom.id + 1, slack);
    for (const Index::Term& other : rest.terms()) {
      if (empty_ || other.atom->kind != Kind::variable || other.atom->id >= rank()) continue;
      if (other.coefficient != -scale) continue;
      narrow(other.atom->id + 1, atom.id + 1, floor_div(bounds(rest - Index(other)).hi, scale));
    }
  }
  return exact || empty_ || (is_edge ? bool(bounds(index).lo >= 0) : surely(bounds(index).lo >= 0));
}

Interval Zone::bounds(const Index& index) const {
  Size lo = index.constant();
  Size hi = index.constant();
  const auto add = [&](const Size& coefficient, const Interval& range) {
    lo += coefficient * (coefficient > 0 ? range.lo : range.hi);
    hi += coefficient * (coefficient > 0 ? range.hi : range.lo);
  };

  std::vector<std::pair<int, Size>> linear;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom->kind == Kind::variable && atom->id < rank()) {
      linear.emplace_back(atom->id, coefficient);
    } else if (atom->kind == Kind::variable) {
      add(coefficient, atom->range);
    } else {
      const Interval x = bounds(atom->dividend);
      const Size d = atom->divisor;
      const Interval quotients{floor_div(x.lo, d), floor_div(x.hi, d)};
      const Interval remainders =
          surely(quotients.lo == quotients.hi) ? Interval{floor_mod(x.lo, d), floor_mod(x.hi, d)} : atom->range;
      add(coefficient, atom->kind == Kind::quotient ? quotients : remainders);
    }
  }
  // A rising axis and a falling one that the zone ties together are bounded as a difference.
  for (auto& [a, rising] : linear) {
    for (auto& [b, falling] : linear) {
      if (rising <= 0 || falling >= 0 || !(is_tied(*this, a, b) || is_tied(*this, b, a))) continue;
      const Size shared = std::min(rising, -falling);
      add(shared, difference(a, b));
      rising -= shared;
      falling += shared;
    }
  }
  for (const auto& [axis, coefficient] : linear) add(coefficient, range(axis));
  return {lo, hi};
}

bool Zone::contains(const Zone& other) const {
  if (other.empty_ || empty_) return other.empty_;
  return std::ranges::equal(limits_, other.limits_,
                            [](const Size& own, const Size& others) { return surely(own >= others); });
}

Zone intersect(const Zone& a, const Zone& b) {
  if (b.empty_) return b;
  Zone both = a;
  for (int from = 0; from <= a.rank(); ++from) {
    for (int to = 0; to <= a.rank(); ++to) both.tighten(from, to, b.limit(from, to));
  }
  return both;
}

Zone hull(const Zone& a, const Zone& b) {
  if (a.empty_ || b.empty_) return a.empty_ ? b : a;
  Zone either = a;
  for (std::size_t n = 0; n < a.limits_.size(); ++n) {
    if (is_tighter(a.limits_[n], b.limits_[n])) either.limits_[n] = b.limits_[n];
  }
  return either;
}

Zone Zone::image(std::span<const Index> subscripts, const Sizes& extents) const {
  if (empty_) return nothing(extents);
  Zone reached(extents);
  for (int a = 0; a < reached.rank(); ++a) {
    const Interval range = bounds(subscripts[a]);
    reached.tighten_if_sure(a + 1, 0, range.hi);
    reached.tighten_if_sure(0, a + 1, -range.lo);
    for (int b = 0; b < a; ++b) {
      const Interval gap = bounds(subscripts[a] - subscripts[b]);
      reached.tighten_if_sure(a + 1, b + 1, gap.hi);
      reached.tighten_if_sure(b + 1, a + 1, -gap.lo);
    }
  }
  return reached;
}

std::vector<Index> Zone::constraints() const {
  if (empty_) return {-1};
  const std::vector<Index> axes = axes_of(extents_);
  std::vector<Index> found;
  for (int a = 0; a < rank(); ++a) {
    if (!surely(range(a).lo <= 0)) found.push_back(axes[a] - range(a).lo);
    if (!surely(range(a).hi >= extents_[a] - 1)) found.push_back(range(a).hi - axes[a]);
  }
  for (int a = 0; a < rank(); ++a) {
    for (int b = 0; b < rank(); ++b) {
      if (a != b && is_tied(*this, a, b)) found.push_back(axes[b] - axes[a] + difference(a, b).hi);
    }
  }
  for (std::size_t candidate = 0; candidate < found.size();) {
    Zone others(extents_);
    for (std::size_t n = 0; n < found.size(); ++n) {
      if (n != candidate) others.constrain(found[n]);
    }
    if (contains(others)) {
      found.erase(found.begin() + static_cast<std::ptrdiff_t>(candidate));
    } else {
      ++candidate;
    }
  }
  return found;
}

double Zone::volume() const {
  if (empty_) return 0;
  double product = 1;
  std::vector<bool> counted(extents_.size());
  for (int first = 0; first < rank(); ++first) {
    if (counted[first]) continue;
    std::vector<int> group{first};
    for (std::size_t n = 0; n < group.size(); ++n) {
      counted[first] = true;
      for (int axis = 0; axis < rank(); ++axis) {
        if (counted[axis] || !(is_tied(*this, group[n], axis) || is_tied(*this, axis, group[n]))) continue;
        counted[axis] = true;
        group.push_back(axis);
      }
    }
    constexpr double budget = 256;  // Samples in all.
    const double each = std::pow(budget, 1.0 / std::max<double>(static_cast<double>(group.size()) - 1, 1));
    Shape chosen;
    product *= count_points(*this, group, chosen, std::min(static_cast<int>(std::lround(each)), 64));
  }
  return product;
}

}  // namespace tensorc::ir
