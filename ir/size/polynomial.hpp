#pragma once

#include <compare>
#include <cstdint>
#include <utility>
#include <vector>

namespace tensorc::ir {

/// A polynomial with integer coefficients, in unknowns that are known by their numbers. Equal ones have equal terms.
/// Arithmetic that would pass 64 bits throws.
class Polynomial {
 public:
  struct Term {
    std::vector<int> factors;  ///< Falling, and never empty.
    std::int64_t coefficient;

    friend auto operator<=>(const Term&, const Term&) = default;
  };
  struct Division;

  Polynomial(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(*-explicit-*)
  static Polynomial unknown(int number) { return Polynomial({{number}, 1}); }

  std::int64_t constant() const { return constant_; }
  /// In the order of their factors, so that the last has the highest unknown.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  /// The number of the unknown, if this is one unknown plus a constant; otherwise -1.
  int lone_unknown() const;
  /// The greatest common divisor of the terms' coefficients.
  std::int64_t content() const;

  /// The remainder has no term that the divisor's last one divides. The divisor must not be 0.
  Division divided_by(const Polynomial& divisor) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a) { return a * -1; }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + -b; }
  friend auto operator<=>(const Polynomial&, const Polynomial&) = default;

 private:
  /// The term may have no factors.
  explicit Polynomial(Term term);
  void add(Term term);

  std::vector<Term> terms_;
  std::int64_t constant_ = 0;
};

struct Polynomial::Division {
  Polynomial quotient;
  Polynomial remainder;
};

}  // namespace tensorc::ir
