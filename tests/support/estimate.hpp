#pragma once

// Running error analysis: with each number goes a bound on how far from it a correct implementation may land, whatever
// way it groups sums and products and wherever it rounds to the type.

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "ir/tensor/combiner.hpp"
#include "tensorc/options.hpp"

namespace tensorc::testing {

/// The error of a number about which the language promises nothing, such as the floor of nearly 2.
inline constexpr double unbounded = std::numeric_limits<double>::infinity();

/// While `size / grain` fits a type's significand, the sums and products that made the value round nowhere.
struct Estimate {
  ir::Number value;
  double error = 0;
  double size = 0;   ///< What the value would be if none of its terms cancelled.
  double grain = 1;  ///< A power of two that divides each of its terms.
};

Estimate exactly(const ir::Number& value);
Estimate estimate_cast(const Estimate& operand, DType to);
Estimate estimate_op(ir::Op op, DType operand, std::span<const Estimate> operands, const Options& options);

Estimate estimate_select(const Estimate& condition, const Estimate& chosen);

/// A reduction whose terms may be combined in any order.
class ReductionEstimate {
 public:
  ReductionEstimate(ir::Op combiner, DType dtype, const Options& options);

  void include(const Estimate& term);
  Estimate total() const;

 private:
  ir::Op combiner_;
  DType dtype_;
  Options options_;
  Estimate running_;
  double terms_ = 0;
  double greatest_product_ = 1;  ///< Of any of the terms.
};

/// A fold or scan that carries a tuple. Its bounds come from taking the terms one by one, which is the deepest
/// grouping.
class TupleEstimate {
 public:
  TupleEstimate(const ir::Definition& tensor, const Options& options);

  void include(std::span<const Estimate> term);
  Estimate total() const;

 private:
  ir::Definition tensor_;
  Options options_;
  std::vector<ir::Scalar> nodes_;  ///< Of the combiner, operands first.
  std::vector<Estimate> running_;
};

}  // namespace tensorc::testing
