#include "ir/index.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "ir/fail.hpp"
#include "ir/wide.hpp"

namespace tensorc::ir {
namespace {

using Atom = Index::Atom;
using Kind = Atom::Kind;

Size checked(Size value) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  if (value.example() == most || value.example() <= -most) fail("index arithmetic overflows 64 bits");
  return value;
}

Index term_of(Kind kind, int id, const Index& dividend, const Size& divisor, const Interval& range) {
  const Digest digest = (Hasher() << kind << id << dividend.digest() << divisor << range).digest();
  return Index({1, std::make_shared<const Atom>(Atom{kind, id, dividend, divisor, range, digest})});
}

bool precedes(const Atom& a, const Atom& b) {
  return std::tie(a.kind, a.id, a.digest) < std::tie(b.kind, b.id, b.digest);
}

/// `index` as `factor * multiple + rest`, where `rest` has the terms that `factor` does not divide.
struct Split {
  Index multiple;
  Index rest;
};

/// The split in which the least value of `rest` is from 0 to `factor - 1`.
Split split(const Index& index, const Size& factor) {
  Split parts{0, index.constant()};
  for (const auto& [coefficient, atom] : index.terms()) {
    if (divides(factor, coefficient)) {
      parts.multiple = parts.multiple + Index({coefficient / factor, atom});
    } else {
      parts.rest = parts.rest + Index({coefficient, atom});
    }
  }
  const Size carry = floor_div(parts.rest.bounds().lo, factor);
  return {parts.multiple + carry, parts.rest - Index(carry) * factor};
}

/// The atom, if `index` is one atom of that kind plus a constant.
const Atom* lone_atom(const Index& index, Kind kind) {
  if (index.terms().size() != 1 || !surely(index.terms()[0].coefficient == 1)) return nullptr;
  return index.terms()[0].atom->kind == kind ? index.terms()[0].atom.get() : nullptr;
}

}  // namespace

Index::Index(const Term& term) {
  if (!is_zero(term.coefficient)) terms_.push_back(term);
}

Index Index::variable(int id, const Interval& range) {
  return surely(range.hi <= range.lo) ? Index(range.lo) : term_of(Kind::variable, id, 0, 0, range);
}

int Index::as_variable() const {
  const Atom* atom = lone_atom(*this, Kind::variable);
  return atom != nullptr && is_zero(constant_) ? atom->id : -1;
}

Size Index::coefficient(int id) const {
  for (const Term& term : terms_) {
    if (term.atom->kind == Kind::variable && term.atom->id == id) return term.coefficient;
  }
  return 0;
}

bool Index::uses(int id) const { return !is_zero(coefficient(id)) || !is_linear_in(id); }

bool Index::is_linear_in(int id) const {
  return std::ranges::none_of(terms_, [&](const Term& term) { return term.atom->dividend.uses(id); });
}

bool Index::is_linear() const { return terms_.empty() || terms_.back().atom->kind == Kind::variable; }

std::int64_t Index::common_factor() const {
  std::int64_t factor = constant_divisor(constant_);
  for (const Term& term : terms_) factor = std::gcd(factor, constant_divisor(term.coefficient));
  return factor;
}

Interval Index::bounds() const {
  Interval sum{constant_, constant_};
  for (const auto& [coefficient, atom] : terms_) {
    const bool rises = coefficient >= 0;
    sum.lo = checked(sum.lo + checked(coefficient * (rises ? atom->range.lo : atom->range.hi)));
    sum.hi = checked(sum.hi + checked(coefficient * (rises ? atom->range.hi : atom->range.lo)));
  }
  return sum;
}

Digest Index::digest() const {
  Hasher hasher;
  hasher << constant_;
  for (const Term& term : terms_) hasher << term.coefficient << term.atom->digest;
  return hasher.digest();
}

Index Index::substitute(const std::function<Index(const Atom&)>& replacement) const {
  Index sum = constant_;
  for (const auto& [coefficient, atom] : terms_) {
    Index value = atom->kind == Kind::variable
                      ? replacement(*atom)
                      : divided(atom->dividend.substitute(replacement), atom->divisor, atom->kind == Kind::remainder);
    if (!is_zero(coefficient - 1)) value = value * coefficient;
    sum = sum.is_constant() && is_zero(sum.constant_) ? std::move(value) : sum + value;
  }
  return sum;
}

Index Index::substitute(std::span<const Index> values) const {
  return substitute([&](const Atom& variable) { return values[variable.id]; });
}

Index Index::substitute(int id, const Index& value) const {
  if (!uses(id)) return *this;
  return substitute([&](const Atom& atom) { return atom.id == id ? value : variable(atom.id, atom.range); });
}

std::int64_t Index::evaluate(std::span<const std::int64_t> values) const {
  std::int64_t sum = typical(constant_);
  for (const auto& [factor, atom] : terms_) {
    const std::int64_t coefficient = typical(factor);
    switch (atom->kind) {
      case Kind::variable: sum += coefficient * values[atom->id]; break;
      case Kind::quotient:
        sum += coefficient * floor_div(atom->dividend.evaluate(values), typical(atom->divisor));
        break;
      case Kind::remainder:
        sum += coefficient * floor_mod(atom->dividend.evaluate(values), typical(atom->divisor));
        break;
    }
  }
  return sum;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = checked(a.constant_ + b.constant_);
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto x = a.terms_.begin();
  auto y = b.terms_.begin();
  while (x != a.terms_.end() || y != b.terms_.end()) {
    if (y == b.terms_.end() || (x != a.terms_.end() && precedes(*x->atom, *y->atom))) {
      sum.terms_.push_back(*x++);
    } else if (x == a.terms_.end() || precedes(*y->atom, *x->atom)) {
      sum.terms_.push_back(*y++);
    } else {
      const Size coefficient = checked(x->coefficient + y->coefficient);
      if (!is_zero(coefficient)) sum.terms_.push_back({coefficient, x->atom});
      ++x;
      ++y;
    }
  }
  if (sum.is_linear()) return sum;
  return sum.recombined();
}

Index operator*(const Index& a, const Size& factor) {
  if (is_zero(factor)) return 0;
  Index product = a;
  product.constant_ = checked(a.constant_ * factor);
  for (Index::Term& term : product.terms_) term.coefficient = checked(term.coefficient * factor);
  return product;
}

bool operator==(const Index& a, const Index& b) {
  return surely(a.constant_ == b.constant_) && std::ranges::equal(a.terms_, b.terms_, [](const auto& x, const auto& y) {
           return surely(x.coefficient == y.coefficient) && x.atom->digest == y.atom->digest;
         });
}

// Joins two digits of one number: d * (x // d) + x % d is x, and d * (x // d % e) + x % d is x % (d * e).
Index Index::recombined() const {
  for (const Term& low : terms_) {
    if (low.atom->kind != Kind::remainder) continue;
    const Index& x = low.atom->dividend;
    const Size d = low.atom->divisor;
    for (const Term& high : terms_) {
      if (high.atom->kind == Kind::variable || !surely(high.coefficient == low.coefficient * d)) continue;
      const bool wraps = high.atom->kind == Kind::remainder;
      if (floor_div(x, d) != (wraps ? high.atom->dividend : Index({1, high.atom}))) continue;
      Index others = *this;
      std::erase_if(others.terms_, [&](const Term& term) { return term.atom == low.atom || term.atom == high.atom; });
      return others + (wraps ? floor_mod(x, checked(d * high.atom->divisor)) : x) * low.coefficient;
    }
  }
  return *this;
}

Index Index::divided(const Index& dividend, const Size& divisor, bool remainder) {
  if (divisor <= 0) bug("an index is divided by {}", divisor);
  const auto [multiple, rest] = split(dividend, divisor);
  const Interval range = rest.bounds();
  if (surely(range.hi < divisor)) return remainder ? rest : multiple;

  for (const auto& [coefficient, atom] : rest.terms_) {
    // With v < g, (g * u + v) // (g * e) is u // e.
    if (const Size g = common_divisor(coefficient, divisor); surely(g > 1)) {
      if (const auto [u, v] = split(rest, g); surely(v.bounds().hi < g)) {
        return remainder ? floor_mod(u, divisor / g) * g + v : multiple + floor_div(u, divisor / g);
      }
    }
    // x % (d * e) leaves the same remainder by d as x.
    if (remainder && atom->kind == Kind::remainder && divides(divisor, atom->divisor)) {
      return floor_mod(rest - Index({coefficient, atom}) + atom->dividend * coefficient, divisor);
    }
  }
  if (remainder) return term_of(Kind::remainder, 0, rest, divisor, {0, divisor - 1});

  if (const Atom* inner = lone_atom(rest, Kind::quotient)) {
    return multiple +
           floor_div(inner->dividend + Index(rest.constant_) * inner->divisor, checked(inner->divisor * divisor));
  }
  const Atom* inner = lone_atom(rest, Kind::remainder);
  if (inner != nullptr && is_zero(rest.constant_) && divides(divisor, inner->divisor)) {
    return multiple + floor_mod(floor_div(inner->dividend, divisor), inner->divisor / divisor);
  }
  return multiple + term_of(Kind::quotient, 0, rest, divisor, {0, floor_div(range.hi, divisor)});
}

Index floor_div(const Index& a, const Size& divisor) { return Index::divided(a, divisor, false); }
Index floor_mod(const Index& a, const Size& divisor) { return Index::divided(a, divisor, true); }

std::vector<Index> axes_of(const Sizes& extents, int first) {
  std::vector<Index> axes;
  axes.reserve(extents.size());
  for (const Size& extent : extents) axes.push_back(Index::axis(first++, extent));
  return axes;
}

Index offset_of(std::span<const Index> subscripts, const Sizes& strides) {
  Index offset;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) offset = offset + subscripts[axis] * strides[axis];
  return offset;
}

std::vector<Index> unflatten(const Index& flat, const Sizes& extents) {
  std::vector<Index> subscripts(extents.size());
  Index rest = flat;
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    const Size extent = max_of(extents[axis], 1);
    subscripts[axis] = axis == 0 ? rest : floor_mod(rest, extent);
    rest = floor_div(rest, extent);
  }
  return subscripts;
}

std::string to_string(const Index& index, const std::function<std::string(int)>& name) {
  const auto is_negative = [](const Size& number) { return number.example() < 0; };
  const auto text_of = [&](const Size& number) {
    const std::string digits = tensorc::to_string(is_negative(number) ? -number : number);
    return digits.find(' ') == std::string::npos ? digits : "(" + digits + ")";
  };
  std::string text;
  const auto append = [&](bool negative, const std::string& magnitude) {
    if (!text.empty()) text += negative ? " - " : " + ";
    text += (text.empty() && negative ? "-" : "") + magnitude;
  };
  const auto append_term = [&](const Index::Term& term) {
    const Atom& atom = *term.atom;
    std::string factor;
    if (atom.kind == Kind::variable) {
      factor = name(atom.id);
    } else {
      factor = to_string(atom.dividend, name);
      if (atom.dividend.as_variable() < 0) factor = "(" + factor + ")";
      factor = fmt::format("{} {} {}", factor, atom.kind == Kind::quotient ? "//" : "%", text_of(atom.divisor));
      if (!surely(term.coefficient == 1)) factor = "(" + factor + ")";
    }
    const std::string scale = text_of(term.coefficient);
    append(is_negative(term.coefficient), scale == "1" ? factor : fmt::format("{} * {}", scale, factor));
  };
  for (const Index::Term& term : index.terms()) {
    if (!is_negative(term.coefficient)) append_term(term);
  }
  const Size& constant = index.constant();
  const bool constant_leads = text.empty() && constant.example() > 0;
  if (constant_leads) text = text_of(constant);
  for (const Index::Term& term : index.terms()) {
    if (is_negative(term.coefficient)) append_term(term);
  }
  if (text.empty() || (!constant_leads && !is_zero(constant))) append(is_negative(constant), text_of(constant));
  return text;
}

}  // namespace tensorc::ir
