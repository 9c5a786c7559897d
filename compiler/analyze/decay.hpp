#pragma once

// A sum over j that has been taken for one row p serves for another row i, if a correction turns each of its terms
// into that of i:
//
//     f(i, j) = step(i, p) * f(p, j)
//
// In a decay, such as exp(s[i] - s[j]), g ** (i - j) or c[i] / c[j], the step is the decay itself, so it overflows only
// where the written term does. Any other exponential of a sum splits as it does in streaming (fuse/factor.hpp):
//
//     exp(a(i) + b(j)) = exp(a(i) + c) * exp(b(j) - c)        where c is the greatest b(j) so far

#include <cstdint>
#include <functional>
#include <optional>

#include "compiler/analyze/contraction.hpp"

namespace tensorc::compiler {

/// The mask `sign * (term - result - offset) <= 0`, between an axis of a sum and a variable that it runs over.
struct Slope {
  int result;
  int term;
  int sign;  ///< 1 for a lower triangle, and -1 for an upper one.
  Size offset;

  bool ties(const ir::Scalar& value) const { return value.uses(result) && value.uses(term); }
};

/// The first pair of variables, both with at least this extent, whose difference a sum's mask bounds on just one side.
std::optional<Slope> find_slope(const Contraction& sum, Size shortest);

/// The factor value(i, j) * exp(of_term(i, j) + of_result(i)). In a step, the term's variable stands for the row p.
/// None of these is f16 or bf16.
struct Decay {
  struct Exponent {
    ir::Scalar of_term;
    ir::Scalar of_result;
    ir::Scalar step;  ///< of_term(i, j) - of_term(p, j)
  };

  ir::Scalar value;
  ir::Scalar step;                   ///< value(i, j) / value(p, j)
  std::optional<Exponent> exponent;  ///< If it has addends that are part of no decay.

  /// Whether it is just 1.
  bool is_trivial() const;
  ir::Scalar whole() const;
};

/// A sum whose result and term are tied by nothing but its slope, and the decay by which all its terms are multiplied.
struct DecayedSum {
  Contraction sum;  ///< Its type may be wider than the written one.
  Decay decay;
  ir::Scalar has_terms;  ///< Where it is false, masks on data leave a result no terms, and hide all its NaNs.
};

/// Writes out what ties the two variables: all maps, and the sums that `may_expand` accepts.
std::optional<DecayedSum> as_decayed_sum(Contraction sum, const Slope& slope,
                                         const std::function<bool(const ir::Definition&)>& may_expand);

}  // namespace tensorc::compiler
