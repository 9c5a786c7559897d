// The rule that makes a sum streamable. A term may read a value of its row that is known only when the sweep is over,
// such as a maximum or another sum. It can be summed all the same if that value splits off as a factor:
//
//     sum[j](t(j) * u)              =  sum[j](t(j)) * u
//     sum[j](t(j) * exp(a(j) + u))  =  sum[j](t(j) * exp(a(j) - c)) * exp(c + u)      for any c
//
// The sweep keeps c near the greatest a(j) so far, so that nothing overflows, and moves its sums to each new c by the
// same identity. Softmax, logsumexp and attention are all instances, however they are spelled. analyze/separate takes
// the term apart.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/analyze/literals.hpp"

namespace tensorc::compiler {

/// Whether a NaN in it can only be an element of a product, which a mask may hide.
bool is_from_products(const ir::Scalar& value);

/// A value as where(masks, scale * core, fill), with a positive scale, for a fill that is infinite.
struct Peeled {
  Literals masks;
  ir::Scalar core;
  double scale = 1;
  Literals implied{};  ///< More that hold wherever the value is not the fill, but that need no select.
};

Peeled peel(const ir::Scalar& value, double fill);

/// exp(rate * exponent + shift), where the rate is positive and the shift does not use the column.
struct Exponential {
  Peeled exponent;
  double rate;
  ir::Scalar shift;
  Literals hidden_by;  ///< The masks around it, which hide even an inf or a NaN in it.
};

struct MaskedFactor {
  ir::Scalar value;
  Literals hidden_by;  ///< The masks around it.
};

/// early + late, where `late` does not use the column.
struct Deviation {
  ir::Scalar early;
  MaskedFactor late;
};

/// A term as where(masks, early * exponential * late, 0) * exposed. Only the shift and `late` wait for the end of the
/// sweep, and they do not use the column.
struct Factored {
  Literals masks{};
  std::vector<ir::Scalar> early{};
  std::optional<Exponential> exponential{};
  std::vector<MaskedFactor> late{};
  /// Early factors that may hold an inf or a NaN from memory, which a mask inside another factor does not hide.
  std::vector<MaskedFactor> exposed{};
  std::optional<Deviation> deviation{};  ///< One more factor.
};

using ValueTest = std::function<bool(const ir::Scalar&)>;

/// A late term as a sum of such, or none. `is_late` says whether a value reads what is known only after the sweep. A
/// factor a + u, where u is late, makes two terms that may cancel, so it stays a deviation unless `a` `is_coarse`: if
/// the program rounds it as much as their sums will.
std::vector<Factored> factor_term(const ir::Scalar& term, const ValueTest& is_late, const ValueTest& is_coarse);

}  // namespace tensorc::compiler
