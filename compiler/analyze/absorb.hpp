#pragma once

// Lifts masks out of a body. A fill of 0 absorbs a factor, and one of -inf a term, unless that is inf or NaN:
//
//     where(c, a, 0) * b  is  where(c, a * b, 0),  but NaN where !c and isnan(0 * b)
//
// So each value is known in two forms. One is exact. The other has the mask outside, with the exceptions listed apart.

#include <functional>
#include <optional>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/hidden_products.hpp"

namespace tensorc::compiler {

/// Points at which a value is NaN, though a mask has absorbed the cause.
struct HiddenNan {
  ir::Scalar where;  ///< A condition on indices, which also guards the reads of `when`.
  ir::Scalar when;   ///< A condition on data.
  ir::Scalar shown;  ///< A condition on indices. Where it holds, `when` leaves the absorbed value inf or NaN anyway.

  friend bool operator==(const HiddenNan&, const HiddenNan&) = default;
};

struct Absorbed {
  ir::Scalar exact;
  ir::Scalar masked;  ///< The same but for `nans`, and the signs of zeros.
  std::vector<HiddenNan> nans{};
  /// A condition on indices, outside which `masked` is zero although its mask does not say so. A union is costly to
  /// test, and so becomes a mask only where it absorbs a factor or spares a sum its terms.
  ir::Scalar within = truth(true);

  /// `masked` inside the mask `within`, if that leaves out a good part of its zone in the box `domain`.
  std::optional<ir::Scalar> thinly_masked(const Sizes& domain) const;

  static Absorbed plain(const ir::Scalar& value) { return {value, value}; }
  /// With an exact form that is made from the other two.
  static Absorbed from(const ir::Scalar& masked, std::vector<HiddenNan> nans);
};

/// The fills that absorb.
enum class Filler : std::uint8_t { zero, minus_infinity };

/// A zone outside which `value` is a mask's fill.
ir::Zone unfilled_zone(const ir::Scalar& value, Filler fill, const Sizes& domain);
/// `value` where `subscripts` lie in `zone`, and elsewhere the fill.
ir::Scalar filled_outside(const ir::Zone& zone, std::span<const ir::Index> subscripts, const ir::Scalar& value,
                          Filler fill);

/// Whether a definition is a sum of products. A factor that is zero by structure makes such a term 0, without
/// exception.
bool is_sum_of_products(const ir::Definition& definition);

/// The body of a definition, given each of its loads.
Absorbed absorb(const ir::Definition& definition, const std::function<Absorbed(const ir::Scalar& load)>& read,
                const HiddenProducts& products);

}  // namespace tensorc::compiler
