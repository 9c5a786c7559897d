#include "ir/size/size.hpp"

#include <algorithm>
#include <numeric>

#include "ir/fail.hpp"
#include "ir/size/symbols.hpp"

namespace tensorc {
namespace {

using ir::Polynomial;
using Relation = Comparison::Relation;

/// One of the two must be symbolic.
ir::Symbols& symbols_of(const Size& a, const Size& b = 0) {
  if (a.is_symbolic() && b.is_symbolic() && a.form()->symbols != b.form()->symbols)
    fail("this uses a size of another trace; take it from an argument instead");
  return *(a.is_symbolic() ? a : b).form()->symbols;
}

Polynomial polynomial_of(const Size& size) { return size.is_symbolic() ? size.form()->polynomial : size.example(); }

bool is_always_zero(const ir::Symbols& symbols, const Polynomial& polynomial) {
  return symbols.proves(polynomial) && symbols.proves(-polynomial);
}

}  // namespace

Size::Size(std::int64_t example, Form form) : example_(example), form_(new Form(std::move(form))) {}

void Size::retain(Form* form) noexcept { ++std::atomic_ref(form->owners); }

void Size::release(Form* form) noexcept {
  if (--std::atomic_ref(form->owners) == 0) delete form;
}

Size& Size::add(const Size& b, int sign) {
  if (!form_ && !b.form_) return *this = ir::saturate(example_ + ir::Wide{sign} * b.example_);
  if (is_zero(b)) return *this;
  return *this = symbols_of(*this, b).size_of(polynomial_of(*this) + (sign > 0 ? polynomial_of(b) : -polynomial_of(b)));
}

Size& Size::multiply(const Size& b) {
  if (!form_ && !b.form_) return *this = ir::saturate(ir::Wide{example_} * b.example_);
  if (!b.form_ && b.example_ == 1) return *this;
  if (!form_ && example_ == 1) return *this = b;
  return *this = symbols_of(*this, b).size_of(polynomial_of(*this) * polynomial_of(b));
}

Size& Size::operator/=(const Size& b) {
  if (!form_ && !b.form_) return *this = ir::saturate(ir::Wide{example_} / b.example_);
  if (b < 0) return *this = -*this / -b;
  return *this = divides(b, *this) || *this >= 0 ? ir::floor_div(*this, b) : -ir::floor_div(-*this, b);
}

Size& Size::operator%=(const Size& b) { return *this -= *this / b * b; }

void Size::guard_value() const {
  form_->symbols->guard(form_->polynomial - example_);
  form_->symbols->guard(example_ - form_->polynomial);
}

bool Comparison::guarded() const {
  ir::Symbols& symbols = symbols_of(difference_);
  const Polynomial& polynomial = difference_.form()->polynomial;
  const bool holds = holds_for(difference_.example());
  if (relation_ == Relation::at_least) {
    symbols.guard(holds ? polynomial : -polynomial - 1);
  } else if (!symbols.is_tracing() && !is_with_zero_) {
    return is_always_zero(symbols, polynomial) == (relation_ == Relation::equal);
  } else if (difference_.example() == 0) {
    symbols.guard(polynomial);
    symbols.guard(-polynomial);
  } else {
    symbols.guard_nonzero(polynomial);
  }
  return holds;
}

bool ir::is_proved(const Comparison& comparison) {
  const Symbols& symbols = symbols_of(comparison.difference());
  const Polynomial& polynomial = comparison.difference().form()->polynomial;
  if (comparison.relation() == Relation::at_least) return symbols.proves(polynomial);
  if (comparison.relation() == Relation::equal) return is_always_zero(symbols, polynomial);
  return symbols.proves(polynomial - 1) || symbols.proves(-polynomial - 1);
}

std::int64_t ir::estimated(const Size& size) { return symbols_of(size).estimate(size.form()->polynomial); }

Size ir::symbolic_floor_div(const Size& a, const Size& b) {
  if (b <= 0) bug("a size is divided by {}", b);
  Symbols& symbols = symbols_of(a, b);
  return symbols.size_of(symbols.quotient(polynomial_of(a), polynomial_of(b)));
}

Size ir::positive_part(const Size& size) {
  if (!size.is_symbolic()) return std::max<std::int64_t>(size.example(), 0);
  Symbols& symbols = symbols_of(size);
  return symbols.size_of(symbols.positive_part(size.form()->polynomial));
}

Shape typical(const Sizes& sizes) {
  Shape values;
  for (const Size& size : sizes) values.push_back(typical(size));
  return values;
}

std::int64_t upper_bound(const Size& size) {
  return size.is_symbolic() ? symbols_of(size).bounds(size.form()->polynomial).most : size.example();
}

bool divides(const Size& divisor, const Size& size) {
  if (!size.is_symbolic() && !divisor.is_symbolic()) return size.example() % divisor.example() == 0;
  return polynomial_of(size).divided_by(polynomial_of(divisor)).remainder == 0;
}

std::int64_t constant_divisor(const Size& size) {
  if (!size.is_symbolic()) return std::abs(size.example());
  return std::gcd(size.form()->polynomial.content(), size.form()->polynomial.constant());
}

std::int64_t constant_term(const Size& size) {
  return size.is_symbolic() ? size.form()->polynomial.constant() : size.example();
}

Size common_divisor(const Size& a, const Size& b) {
  const std::int64_t constant = std::gcd(constant_divisor(a), constant_divisor(b));
  for (const auto& [some, other] : {std::tie(a, b), std::tie(b, a)}) {
    if (!some.is_symbolic()) continue;
    const Size part = some / constant_divisor(some);
    if (!divides(part, other)) continue;
    if (surely(part > 0)) return part * constant;
    if (surely(part < 0)) return -part * constant;
  }
  return constant;
}

Sizes divisors_of(const Size& size, std::int64_t most) {
  const std::int64_t constant = constant_divisor(size);
  Sizes factors{size / constant};
  if (size.is_symbolic() && size.form()->polynomial.constant() == 0 && size.form()->polynomial.terms().size() == 1) {
    factors.clear();
    for (const int number : size.form()->polynomial.terms().front().factors)
      factors.push_back(symbols_of(size).size_of(Polynomial::unknown(number)));
  }
  Sizes found;
  for (std::int64_t divisor = 1; divisor <= std::min(constant, most); ++divisor) {
    if (constant % divisor == 0) found.emplace_back(divisor);
  }
  for (const Size& factor : size.is_symbolic() ? factors : Sizes()) {
    for (const Size& earlier : Sizes(found)) found.push_back(earlier * factor);
  }
  std::ranges::stable_sort(found, {}, [](const Size& each) { return typical(each); });
  return found;
}

std::string to_string(const Size& size) {
  return size.is_symbolic() ? symbols_of(size).to_string(size.form()->polynomial) : std::to_string(size.example());
}

ir::Hasher& ir::operator<<(Hasher& hasher, const Size& size) {
  if (!size.is_symbolic()) return hasher << size.example();
  const Polynomial& polynomial = size.form()->polynomial;
  hasher << Digest{~std::uint64_t{0}, polynomial.terms().size()} << polynomial.constant();
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    hasher << coefficient << factors.size();
    for (const int factor : factors) hasher << factor;
  }
  return hasher;
}

}  // namespace tensorc
