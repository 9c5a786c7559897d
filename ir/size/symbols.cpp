#include "ir/size/symbols.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "ir/fail.hpp"
#include "ir/wide.hpp"
namespace tensorc::ir {
namespace {

constexpr std::int64_t unbounded = std::numeric_limits<std::int64_t>::max();
/// The most polynomials that one proof looks at.
constexpr int proof_budget = 48;

template <typename ValueOf>
std::int64_t value_of(const Polynomial& polynomial, const ValueOf& unknown) {
  Wide sum = polynomial.constant();
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    std::int64_t product = coefficient;
    for (const int factor : factors) product = saturate(Wide{product} * unknown(factor));
    sum += product;
  }
  return saturate(sum);
}

Bounds product_of(Bounds a, Bounds b) {
  const auto [least, most] =
      std::minmax({Wide{a.least} * b.least, Wide{a.least} * b.most, Wide{a.most} * b.least, Wide{a.most} * b.most});
  return {saturate(least), saturate(most)};
}

/// A polynomial that is not constant is `scale * key + constant`, with a key as `Symbols::limits_` has them.
std::pair<Polynomial, std::int64_t> key_and_scale(const Polynomial& polynomial) {
  const std::int64_t scale = polynomial.content() * (polynomial.terms().back().coefficient < 0 ? -1 : 1);
  return {(polynomial - polynomial.constant()).divided_by(scale).quotient, scale};
}

}  // namespace

Size Symbols::add(const Symbol& symbol) {
  const Polynomial unknown = Polynomial::unknown(count());
  names_.push_back(symbol.name);
  unknowns_.push_back(
      {.kind = Unknown::Kind::symbol, .example = symbol.example, .estimate = symbol.estimate, .bounds = symbol.bounds});
  limits_.emplace(unknown, symbol.bounds);
  return size_of(unknown);
}

Size Symbols::size_of(Polynomial polynomial) {
  if (polynomial.is_constant()) return polynomial.constant();
  const std::int64_t value = example(polynomial);
  return {value, Size::Form{shared_from_this(), std::move(polynomial)}};
}

std::int64_t Symbols::example(const Polynomial& polynomial) const {
  return value_of(polynomial, [&](int number) { return unknowns_[number].example; });
}

std::int64_t Symbols::estimate(const Polynomial& polynomial) const {
  return value_of(polynomial, [&](int number) { return unknowns_[number].estimate; });
}

Polynomial Symbols::intern(Unknown unknown) {
  if (unknown.bounds.least == unknown.bounds.most) return unknown.bounds.least;
  const auto [known, is_new] =
      numbers_.try_emplace({unknown.kind, unknown.operand, unknown.divisor}, static_cast<int>(unknowns_.size()));
  if (is_new) unknowns_.push_back(std::move(unknown));
  return Polynomial::unknown(known->second);
}

Polynomial Symbols::quotient(const Polynomial& dividend, const Polynomial& divisor) {
  auto [whole, rest] = dividend.divided_by(divisor);
  if (divisor.is_constant()) {
    const std::int64_t d = divisor.constant();
    whole = whole + floor_div(rest.constant(), d);
    const std::int64_t constant = floor_mod(rest.constant(), d);
    const Polynomial terms = rest - rest.constant();
    if (terms == 0) return whole;
    if (const std::int64_t g = std::gcd(terms.content(), d); g > 1)
      return whole + quotient(terms.divided_by(g).quotient + constant / g, d / g);
    if (const int inner = terms.lone_unknown(); inner >= 0 && unknowns_[inner].kind == Unknown::Kind::quotient) {
      const Unknown nested = unknowns_[inner];
      return whole + quotient(nested.operand + nested.divisor * constant, nested.divisor * d);
    }
    rest = terms + constant;
  } else if (proves(rest) && proves(divisor - rest - 1)) {
    return whole;
  } else if (proves(-rest - 1) && proves(divisor + rest)) {
    return whole - 1;
  }
  const Bounds above = bounds(rest);
  const Bounds below{std::max<std::int64_t>(bounds(divisor).least, 1), bounds(divisor).most};
  return whole + intern({.kind = Unknown::Kind::quotient,
                         .operand = rest,
                         .divisor = divisor,
                         .example = floor_div(example(rest), example(divisor)),
                         .estimate = floor_div(estimate(rest), std::max<std::int64_t>(estimate(divisor), 1)),
                         .bounds = {floor_div(above.least, above.least < 0 ? below.least : below.most),
                                    floor_div(above.most, above.most < 0 ? below.most : below.least)}});
}

Polynomial Symbols::positive_part(const Polynomial& polynomial) {
  if (proves(polynomial)) return polynomial;
  if (proves(-polynomial)) return 0;
  if (polynomial.terms().back().coefficient < 0) return polynomial + positive_part(-polynomial);
  if (const std::int64_t g = std::gcd(polynomial.content(), polynomial.constant()); g > 1)
    return positive_part(polynomial.divided_by(g).quotient) * g;
  return intern({.kind = Unknown::Kind::positive_part,
                 .operand = polynomial,
                 .example = std::max<std::int64_t>(example(polynomial), 0),
                 .estimate = std::max<std::int64_t>(estimate(polynomial), 0),
                 .bounds = {0, bounds(polynomial).most}});
}

Bounds Symbols::bounds(const Polynomial& polynomial) const {
  Wide least = polynomial.constant();
  Wide most = least;
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    Bounds term{coefficient, coefficient};
    for (const int factor : factors) term = product_of(term, unknowns_[factor].bounds);
    // A term that has saturated must outweigh all others.
    least += term.least == -unbounded ? Wide{term.least} << 32 : term.least;
    most += term.most == unbounded ? Wide{term.most} << 32 : term.most;
  }
  return {saturate(least), saturate(most)};
}

bool Symbols::proves(const Polynomial& polynomial) const {
  int budget = proof_budget;
  return proves(polynomial, budget);
}

// Replaces the outermost unknown by what bounds it.
bool Symbols::proves(const Polynomial& polynomial, int& budget) const {
  if (bounds(polynomial).least >= 0) return true;
  if (example(polynomial) < 0 || --budget < 0) return false;
  const auto [key, scale] = key_and_scale(polynomial);
  if (const auto limit = limits_.find(key); limit != limits_.end()) {
    const std::int64_t worst = scale > 0 ? limit->second.least : limit->second.most;
    if (Wide{scale} * worst + polynomial.constant() >= 0) return true;
  }
  // Then replacing an unknown by its bounds could overflow.
  if (const Bounds all = bounds(polynomial);
      std::max({all.most, -all.least, std::abs(polynomial.constant())}) > unbounded >> 16)
    return false;

  const int number = polynomial.terms().back().factors.front();
  const Unknown& unknown = unknowns_[number];
  const Polynomial::Division parts = polynomial.divided_by(Polynomial::unknown(number));
  const auto holds_at = [&](const Polynomial& value, std::int64_t denominator = 1) {
    return proves(parts.quotient * value + parts.remainder * denominator + (denominator - 1), budget);
  };
  const bool rises = bounds(parts.quotient).least >= 0;
  const bool falls = bounds(parts.quotient).most <= 0;
  if (unknown.kind == Unknown::Kind::positive_part)
    return rises ? holds_at(unknown.operand) || holds_at(0) : holds_at(unknown.operand) && holds_at(0);
  if (unknown.kind == Unknown::Kind::quotient && unknown.divisor.is_constant() && (rises || falls)) {
    const std::int64_t d = unknown.divisor.constant();
    if (d < 1 << 15 && holds_at(rises ? unknown.operand - (d - 1) : unknown.operand, d)) return true;
  }
  return (falls || holds_at(unknown.bounds.least)) && (rises || holds_at(unknown.bounds.most));
}

void Symbols::guard(const Polynomial& polynomial) {
  if (proves(polynomial)) return;
  const auto [key, scale] = key_and_scale(polynomial);
  Bounds& limit = limits_.try_emplace(key, Bounds{-unbounded, unbounded}).first->second;
  if (scale > 0) {
    limit.least = std::max(limit.least, ceil_div(-polynomial.constant(), scale));
  } else {
    limit.most = std::min(limit.most, floor_div(polynomial.constant(), -scale));
  }
  if (const int number = key.lone_unknown(); number >= 0) {
    Bounds& known = unknowns_[number].bounds;
    known = {std::max(known.least, limit.least), std::min(known.most, limit.most)};
  }
}

void Symbols::guard_nonzero(const Polynomial& polynomial) {
  if (polynomial.constant() % polynomial.content() != 0 || proves(polynomial - 1) || proves(-polynomial - 1)) return;
  if (proves(polynomial)) return guard(polynomial - 1);
  if (proves(-polynomial)) return guard(-polynomial - 1);
  nonzero_.insert(polynomial);
}

std::optional<Polynomial> Symbols::solution(int symbol) const {
  const Polynomial unknown = Polynomial::unknown(symbol);
  for (const auto& [key, limit] : limits_) {
    if (limit.least != limit.most) continue;
    // A factor that is never 0 says nothing about a product that is.
    Polynomial equation = key - limit.least;
    for (int other = 0; other < count(); ++other) {
      const auto [others, left] = equation.divided_by(Polynomial::unknown(other));
      if (left == 0 && unknowns_[other].bounds.least > 0) equation = others;
    }
    const auto [coefficient, rest] = equation.divided_by(unknown);
    const bool has_symbols_alone = key.terms().back().factors.front() < count();
    if (has_symbols_alone && (coefficient == 1 || coefficient == -1)) return -rest * coefficient;
  }
  return std::nullopt;
}

Symbols::Valuation::Valuation(const Symbols& symbols, std::span<const std::int64_t> values)
    : symbols_(symbols), values_(values.begin(), values.end()) {
  values_.resize(symbols.unknowns_.size());
}

std::int64_t Symbols::Valuation::of(const Polynomial& polynomial) {
  return value_of(polynomial, [&](int number) {
    if (const std::optional<std::int64_t> known = values_[number]) return *known;
    const Unknown& unknown = symbols_.unknowns_[number];
    const std::int64_t operand = of(unknown.operand);
    // A divisor below 1 has failed a guard of its own.
    return values_[number].emplace(unknown.kind == Unknown::Kind::quotient
                                       ? floor_div(operand, std::max<std::int64_t>(of(unknown.divisor), 1))
                                       : std::max<std::int64_t>(operand, 0));
  });
}

std::string Symbols::Valuation::filled_in(const std::string& text) const {
  std::vector<std::string> equations;
  for (int n = 0; n < symbols_.count(); ++n) {
    if (text.find(symbols_.name(n)) != std::string::npos)
      equations.push_back(fmt::format("{} = {}", symbols_.name(n), values_[n].value()));
  }
  return equations.empty() ? text : fmt::format("{} (where {})", text, fmt::join(equations, ", "));
}

bool Symbols::Valuation::passes_guards() {
  const auto is_within = [&](const auto& limit) {
    const std::int64_t value = of(limit.first);
    return limit.second.least <= value && value <= limit.second.most;
  };
  return std::ranges::all_of(symbols_.limits_, is_within) &&
         std::ranges::all_of(symbols_.nonzero_, [&](const Polynomial& guard) { return of(guard) != 0; });
}

std::string Symbols::to_string(const Polynomial& polynomial) const {
  const auto text_of = [&](int number) {
    const Unknown& unknown = unknowns_[number];
    if (unknown.kind == Unknown::Kind::symbol) return names_[number];
    if (unknown.kind == Unknown::Kind::positive_part) return fmt::format("max({}, 0)", to_string(unknown.operand));
    const auto bracketed = [&](const Polynomial& part) {
      const bool is_simple = part.is_constant() || (part.lone_unknown() >= 0 && part.constant() == 0);
      return is_simple ? to_string(part) : "(" + to_string(part) + ")";
    };
    return fmt::format("({} // {})", bracketed(unknown.operand), bracketed(unknown.divisor));
  };
  std::string text;
  const auto append = [&](std::int64_t coefficient, std::span<const int> factors) {
    std::vector<std::string> parts;
    if (std::abs(coefficient) != 1 || factors.empty()) parts.push_back(std::to_string(std::abs(coefficient)));
    for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor) parts.push_back(text_of(*factor));
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    text += fmt::format("{}{}", text.empty() && coefficient < 0 ? "-" : "", fmt::join(parts, " * "));
  };
  for (const auto& [factors, coefficient] : polynomial.terms()) append(coefficient, factors);
  if (polynomial.constant() != 0 || text.empty()) append(polynomial.constant(), {});
  return text;
}

std::vector<std::string> Symbols::guards() const {
  std::vector<std::string> texts;
  for (const auto& [key, limit] : limits_) {
    if (limit.least == 0 && limit.most == unbounded && key.lone_unknown() >= 0 && key.lone_unknown() < count())
      continue;
    const auto add = [&](std::string_view relation, std::int64_t value) {
      if (std::abs(value) != unbounded) texts.push_back(fmt::format("{} {} {}", to_string(key), relation, value));
    };
    add(limit.least == limit.most ? "==" : ">=", limit.least);
    if (limit.least != limit.most) add("<=", limit.most);
  }
  for (const Polynomial& guard : nonzero_) texts.push_back(to_string(guard) + " != 0");
  return texts;
}

}  // namespace tensorc::ir
