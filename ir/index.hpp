#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/digest.hpp"
#include "ir/interval.hpp"

namespace tensorc::ir {

/// A quasi-affine integer: a constant plus multiples of variables, quotients and remainders.
///
/// Variables know their range, so an index is always in simplest form: with j < 4, (4 * i + j) // 4 is i, and
/// 4 * (i // 4) + i % 4 is i. Arithmetic that would pass 64 bits throws. Its numbers may be symbolic.
class Index {
 public:
  struct Atom;
  struct Term {
    Size coefficient;
    std::shared_ptr<const Atom> atom;
  };

  // NOLINTBEGIN(*-explicit-*): integers are indices
  Index(Size constant = 0) : constant_(std::move(constant)) {}
  Index(std::integral auto constant) : constant_(constant) {}
  // NOLINTEND(*-explicit-*)

  /// A variable with one value, or none, is the constant `range.lo`.
  static Index variable(int id, const Interval& range);
  static Index axis(int id, const Size& extent) { return variable(id, {0, extent - 1}); }
  explicit Index(const Term& term);

  const Size& constant() const { return constant_; }
  /// Variables come first, in order of id.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }

  /// The id, if this is one variable and nothing more; otherwise -1.
  int as_variable() const;
  /// The variable's coefficient, not counting where it stands in a quotient or remainder.
  Size coefficient(int id) const;
  bool uses(int id) const;
  /// Whether the variable stands in no quotient or remainder.
  bool is_linear_in(int id) const;
  /// Whether there is no quotient or remainder at all.
  bool is_linear() const;
  /// The greatest constant known to divide every value; 0 for the constant 0.
  std::int64_t common_factor() const;

  Interval bounds() const;
  Digest digest() const;

  /// Replaces each variable by what `replacement` returns for its atom.
  Index substitute(const std::function<Index(const Atom&)>& replacement) const;
  /// Replaces variable n by `values[n]`, for all variables at once.
  Index substitute(std::span<const Index> values) const;
  Index substitute(int id, const Index& value) const;
  /// Symbolic numbers count as their typical values.
  std::int64_t evaluate(std::span<const std::int64_t> values) const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const Size& factor);
  friend Index operator-(const Index& a) { return a * -1; }
  friend Index operator-(const Index& a, const Index& b) { return a + -b; }
  friend bool operator==(const Index& a, const Index& b);

  /// These round down, and need a positive divisor.
  friend Index floor_div(const Index& a, const Size& divisor);
  friend Index floor_mod(const Index& a, const Size& divisor);

 private:
  static Index divided(const Index& dividend, const Size& divisor, bool remainder);
  Index recombined() const;

  Size constant_ = 0;
  std::vector<Term> terms_;
};

struct Index::Atom {
  enum class Kind : std::uint8_t { variable, quotient, remainder };

  Kind kind;
  int id;          ///< Of a variable.
  Index dividend;  ///< Of a quotient or remainder.
  Size divisor;    ///< Likewise.
  Interval range;
  Digest digest;
};

Index floor_div(const Index& a, const Size& divisor);
Index floor_mod(const Index& a, const Size& divisor);

/// The variables `first`, `first + 1`, ... over these extents.
std::vector<Index> axes_of(const Sizes& extents, int first = 0);

/// The sum of subscripts times strides.
Index offset_of(std::span<const Index> subscripts, const Sizes& strides);

/// The subscripts of the element at row-major position `flat`.
std::vector<Index> unflatten(const Index& flat, const Sizes& extents);

/// The index in the language's notation, with `name` naming the variables.
std::string to_string(const Index& index, const std::function<std::string(int)>& name);

}  // namespace tensorc::ir
