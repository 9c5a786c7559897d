#include "kernels/derivative/preimage.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/layout.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::kernels::derivative {
namespace {

using ir::Index;
using AtomKind = Index::Atom::Kind;

/// While it solves, the element's axes are numbered from here, clear of all unknowns.
constexpr int first_known = 1 << 20;

/// That a subscript equals an axis, or that several merged ones do.
struct Equation {
  Index subscript;
  Index axis;
  Size extent;
};

int divisions_in(const Index& index) {
  int count = 0;
  for (const Index::Term& term : index.terms()) {
    if (term.atom->kind != AtomKind::variable) count += 1 + divisions_in(term.atom->dividend);
  }
  return count;
}

Equation joined(const Equation& high, const Equation& low) {
  return {high.subscript * low.extent + low.subscript, high.axis * low.extent + low.axis, high.extent * low.extent};
}

/// Whether each subscript is that digit of `whole`, whether the digits were taken from the last or from the first.
bool are_digits_of(const Index& whole, std::span<const Equation> digits, const Sizes& extents) {
  const std::vector<Index> from_last = ir::unflatten(whole, extents);
  const Sizes strides = ir::row_major_strides(extents);
  Index rest = whole;
  for (std::size_t n = 0; n < digits.size(); ++n) {
    if (digits[n].subscript != from_last[n] && digits[n].subscript != floor_div(rest, strides[n])) return false;
    rest = floor_mod(rest, strides[n]);
  }
  return true;
}

/// One equation for all of these, if they are the digits of a linear index. Their weighted sum may be simplified past
/// showing that, so the index is guessed from its slopes at the origin, and then checked.
std::optional<Equation> linear_whole(std::span<const Equation> digits, const Sizes& domain) {
  Equation run{0, 0, 1};
  Sizes extents;
  for (const Equation& digit : digits) {
    run = joined(run, digit);
    extents.push_back(digit.extent);
  }
  if (std::ranges::all_of(digits, &Index::is_linear, &Equation::subscript)) return std::nullopt;
  std::vector<Index> point(domain.size());
  const Size origin = run.subscript.substitute(point).constant();
  Index whole = origin;
  for (int variable = 0; variable < std::ssize(domain); ++variable) {
    point[variable] = domain[variable] > 1 ? 1 : 0;
    whole = whole + Index::axis(variable, domain[variable]) * (run.subscript.substitute(point).constant() - origin);
    point[variable] = 0;
  }
  run.subscript = whole;
  return are_digits_of(whole, digits, extents) ? std::optional(run) : std::nullopt;
}

/// Joins neighbours that are digits of one number, as a reshape's are: `x[i // 4, i % 4]` gives `i == 4 * a + b`.
std::vector<Equation> with_digits_joined(std::vector<Equation> equations, const Sizes& domain) {
  // The axes that `vmap` has put before a reshape's have no part in it.
  for (std::size_t first = 0; first < equations.size(); ++first) {
    if (const std::optional<Equation> whole = linear_whole(std::span(equations).subspan(first), domain)) {
      equations.resize(first + 1);
      equations.back() = *whole;
      break;
    }
  }
  for (std::size_t last = equations.size(); last-- > 1;) {
    Equation run = equations[last];
    int apart = divisions_in(run.subscript);
    for (std::size_t first = last; first-- > 0;) {
      const ir::Interval digit = equations[first + 1].subscript.bounds();
      if (!ir::Interval{0, equations[first + 1].extent - 1}.contains(digit)) break;
      const Equation& high = equations[first];
      run = joined(high, run);
      apart += divisions_in(high.subscript);
      if (divisions_in(run.subscript) >= apart) continue;
      const auto begin = equations.begin() + static_cast<std::ptrdiff_t>(first);
      equations.erase(begin + 1, begin + static_cast<std::ptrdiff_t>(last - first) + 1);
      *begin = run;
      return with_digits_joined(std::move(equations), domain);
    }
  }
  return equations;
}

bool has_unknown(const Index::Term& term) {
  if (term.atom->kind == AtomKind::variable) return term.atom->id < first_known;
  return std::ranges::any_of(term.atom->dividend.terms(), has_unknown);
}

/// Solves equations `index == 0` for as many unknowns as they determine.
class Elimination {
 public:
  Elimination(const Sizes& domain, std::uint64_t preferred)
      : extents_(domain), point_(ir::axes_of(domain)), preferred_(preferred) {}

  /// A quotient and a remainder become two more unknowns, so that all equations are linear in those.
  void add(const Index& index) {
    Index linear = index.constant();
    for (const Index::Term& term : index.terms()) {
      const bool divides = term.atom->kind != AtomKind::variable && has_unknown(term);
      linear = linear + (divides ? unknown_for(*term.atom) * term.coefficient : Index(term));
    }
    equations_.push_back(linear);
  }

  Preimage solve(const Sizes& shape) {
    const auto unknowns = [](const Index& index) { return std::ranges::count_if(index.terms(), has_unknown); };
    while (!equations_.empty()) {
      const auto simplest = std::ranges::min_element(equations_, {}, unknowns);
      const Index equation = std::move(*simplest);
      equations_.erase(simplest);
      eliminate_by(equation);
    }
    return renumbered(shape);
  }

 private:
  Index new_unknown(Size extent) {
    extents_.push_back(extent);
    return Index::axis(static_cast<int>(extents_.size()) - 1, extent);
  }

  Index unknown_for(const Index::Atom& division) {
    const ir::Digest key = (ir::Hasher() << division.dividend.digest() << division.divisor).digest();
    if (!divisions_.contains(key)) {
      const ir::Interval range = floor_div(division.dividend, division.divisor).bounds();
      const Index quotient = new_unknown(range.hi - range.lo + 1) + range.lo;
      const Index remainder = new_unknown(division.divisor);
      divisions_.emplace(key, std::pair(quotient, remainder));
      add(division.dividend - quotient * division.divisor - remainder);
    }
    const auto& [quotient, remainder] = divisions_.at(key);
    return division.kind == AtomKind::quotient ? quotient : remainder;
  }

  void require_zero(const Index& index) { constraints_.insert(constraints_.end(), {index, -index}); }

  void assign(int unknown, const Index& value) {
    for (std::vector<Index>* indices : {&equations_, &point_, &constraints_}) {
      for (Index& index : *indices) index = index.substitute(unknown, value);
    }
    constraints_.insert(constraints_.end(), {value, extents_[unknown] - 1 - value});
    extents_[unknown] = 1;
  }

  void eliminate_by(const Index& equation) {
    std::vector<Index::Term> unknown;
    Index all_unknown;
    for (const Index::Term& term : equation.terms()) {
      if (!has_unknown(term)) continue;
      all_unknown = all_unknown + Index(term);
      if (term.atom->kind == AtomKind::variable && equation.is_linear_in(term.atom->id)) unknown.push_back(term);
    }
    if (unknown.empty()) return require_zero(equation);

    // As with digits, the others may be too small to make up one step of the largest. Then that is determined.
    const auto step_of = [](const Index::Term& term) { return magnitude(term.coefficient); };
    const Index::Term top =
        *std::ranges::max_element(unknown, {}, [&](const Index::Term& term) { return typical(step_of(term)); });
    const Size sign = top.coefficient < 0 ? -1 : 1;
    const Index others = (all_unknown - Index(top)) * sign;
    if (const ir::Interval reach = others.bounds(); surely(reach.hi - reach.lo < step_of(top))) {
      const Index total = (all_unknown - equation) * sign - reach.lo;
      assign(top.atom->id, floor_div(total, step_of(top)));
      equations_.push_back(others - reach.lo - floor_mod(total, step_of(top)));
      return;
    }
    // Otherwise they overlap, as in a convolution, and all but the longest stay free.
    const auto extent_of = [&](const Index::Term& term) {
      const int id = term.atom->id;
      return typical(extents_[id]) / (id < ir::max_variables && (preferred_ >> id & 1U) != 0 ? 2 : 1);
    };
    const Index::Term longest = *std::ranges::max_element(unknown, {}, extent_of);
    const Index total = (Index(longest) - equation) * (longest.coefficient < 0 ? -1 : 1);
    require_zero(floor_mod(total, step_of(longest)));
    assign(longest.atom->id, floor_div(total, step_of(longest)));
  }

  Preimage renumbered(const Sizes& shape) const {
    Preimage preimage;
    std::vector<Index> free;
    for (const Size& extent : extents_) {
      free.push_back(Index::axis(static_cast<int>(shape.size() + preimage.free.size()), extent));
      if (!surely(extent <= 1)) preimage.free.push_back(extent);
    }
    const auto numbered = [&](const Index::Atom& atom) {
      return atom.id < first_known ? free[atom.id] : Index::variable(atom.id - first_known, atom.range);
    };
    for (const Index& index : point_) preimage.point.push_back(index.substitute(numbered));
    for (const Index& index : constraints_) {
      const Index constraint = index.substitute(numbered);
      const bool is_new = std::ranges::find(preimage.constraints, constraint) == preimage.constraints.end();
      if (is_new && !surely(constraint.bounds().lo >= 0)) preimage.constraints.push_back(constraint);
    }
    return preimage;
  }

  Sizes extents_;  ///< Of each unknown, and 1 once it is solved.
  std::vector<Index> point_;
  std::uint64_t preferred_;
  std::vector<Index> equations_;
  std::vector<Index> constraints_;
  std::map<ir::Digest, std::pair<Index, Index>> divisions_;
};

}  // namespace

Preimage preimage_of(const Sizes& domain, std::span<const std::optional<Index>> subscripts, const Sizes& shape,
                     std::uint64_t preferred) {
  const std::vector<Index> axes = ir::axes_of(shape, first_known);
  std::vector<Equation> equations;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<Index>& subscript = subscripts[axis];
    if (subscript && *subscript != axes[axis]) equations.push_back({*subscript, axes[axis], shape[axis]});
  }
  Elimination elimination(domain, preferred);
  for (const Equation& equation : with_digits_joined(equations, domain))
    elimination.add(equation.subscript - equation.axis);
  return elimination.solve(shape);
}

}  // namespace tensorc::kernels::derivative
