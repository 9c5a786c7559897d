#pragma once

// Takes a term apart into factors that each depend on only one of two things. A sum over one of them can then be taken
// before the other is known. Streaming (fuse/factor) separates the column from what is known only after the sweep, and
// chunking (analyze/decay) separates the column from the row.
//
//     where(m(j), t(j) * exp((a(j) - u) / 8) / v, 0)
//  -> the mask m(j), the factors t(j) and 1 / v, and an exponential with the addends a(j) / 8 and -u / 8
//
// An exponential is left for the caller to split, since its two halves may overflow where the whole does not.

#include <functional>
#include <optional>
#include <vector>

#include "compiler/analyze/literals.hpp"

namespace tensorc::compiler {

/// Which of the two things a value depends on.
struct Dependence {
  bool on_first;
  bool on_second;

  bool on_both() const { return on_first && on_second; }
  bool on_neither() const { return !on_first && !on_second; }
};

/// The parts keep their own types. A part depends on both things only if no rule takes it further apart.
struct Separated {
  struct Factor {
    ir::Scalar value;
    bool divides;
    Literals hidden_by;  ///< The masks around it, which hide even an inf or a NaN in it.

    /// The value, or its reciprocal if it divides.
    ir::Scalar multiplier() const;
  };

  /// scale * weights * value
  struct Addend {
    ir::Scalar value;
    double scale;
    std::vector<ir::Scalar> weights;  ///< They depend on neither thing.
  };

  /// base ** (the sum of the addends)
  struct Power {
    std::optional<ir::Scalar> base;  ///< It depends on neither thing. Without one, this is an exponential.
    std::vector<Addend> addends;
    /// The sum with zeros for the addends that depend on the first thing. It rounds as the written sum does.
    ir::Scalar without_first;
    Literals hidden_by;  ///< The masks around all that depends on the second thing.
  };

  Literals masks{};  ///< The term is 0 unless they all hold.
  std::vector<Factor> factors{};
  std::vector<Power> powers{};
};

Separated separate(const ir::Scalar& term, const std::function<Dependence(const ir::Scalar&)>& dependence_of);

/// What is taken off exponents whose greatest is `peak`. It has to be finite. While the peak is -inf, all the
/// exponentials are 0, and any base will do.
ir::Scalar base_for(const ir::Scalar& peak);

struct ConstantMultiple {
  double factor;
  ir::Scalar rest;
};

/// A negation, or a product or quotient with a real constant.
std::optional<ConstantMultiple> as_multiple(const ir::Scalar& value);

/// Goes through the rounding to f16 or bf16 of what is then computed on as f32.
ir::Scalar unrounded(const ir::Scalar& value);

}  // namespace tensorc::compiler
