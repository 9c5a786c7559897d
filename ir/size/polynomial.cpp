#include "ir/size/polynomial.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

#include "ir/fail.hpp"
#include "ir/wide.hpp"

namespace tensorc::ir {
namespace {

std::int64_t within_64_bits(Wide value) {
  if (saturate(value) != value) fail("arithmetic on sizes overflows 64 bits");
  return static_cast<std::int64_t>(value);
}

}  // namespace

Polynomial::Polynomial(Term term) { add(std::move(term)); }

void Polynomial::add(Term term) {
  if (term.coefficient == 0) return;
  if (term.factors.empty()) {
    constant_ = within_64_bits(Wide{constant_} + term.coefficient);
    return;
  }
  const auto place = std::ranges::lower_bound(terms_, term.factors, {}, &Term::factors);
  if (place == terms_.end() || place->factors != term.factors) {
    terms_.insert(place, std::move(term));
    return;
  }
  place->coefficient = within_64_bits(Wide{place->coefficient} + term.coefficient);
  if (place->coefficient == 0) terms_.erase(place);
}

int Polynomial::lone_unknown() const {
  const bool is_lone = terms_.size() == 1 && terms_[0].coefficient == 1 && terms_[0].factors.size() == 1;
  return is_lone ? terms_[0].factors[0] : -1;
}

std::int64_t Polynomial::content() const {
  std::int64_t divisor = 0;
  for (const Term& term : terms_) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

Polynomial::Division Polynomial::divided_by(const Polynomial& divisor) const {
  const Term lead = divisor.is_constant() ? Term{{}, divisor.constant_} : divisor.terms_.back();
  Division result;
  // Each step removes the last term, and adds only earlier ones.
  for (Polynomial rest = *this; rest != 0;) {
    const Term last = rest.is_constant() ? Term{{}, rest.constant_} : rest.terms_.back();
    if (last.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(last.factors, lead.factors, std::greater())) {
      result.remainder.add(last);
      rest.add({last.factors, -last.coefficient});
      continue;
    }
    Term ratio{{}, last.coefficient / lead.coefficient};
    std::ranges::set_difference(last.factors, lead.factors, std::back_inserter(ratio.factors), std::greater());
    result.quotient.add(ratio);
    rest = rest - Polynomial(std::move(ratio)) * divisor;
  }
  return result;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  Polynomial sum = a;
  sum.add({{}, b.constant_});
  for (const Polynomial::Term& term : b.terms_) sum.add(term);
  return sum;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product = within_64_bits(Wide{a.constant_} * b.constant_);
  const auto add_scaled = [&](const Polynomial& some, std::int64_t scale) {
    if (scale == 0) return;
    for (const auto& [factors, coefficient] : some.terms_)
      product.add({factors, within_64_bits(Wide{coefficient} * scale)});
  };
  add_scaled(a, b.constant_);
  add_scaled(b, a.constant_);
  for (const Polynomial::Term& x : a.terms_) {
    for (const Polynomial::Term& y : b.terms_) {
      Polynomial::Term term{{}, within_64_bits(Wide{x.coefficient} * y.coefficient)};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), std::greater());
      product.add(std::move(term));
    }
  }
  return product;
}

}  // namespace tensorc::ir
