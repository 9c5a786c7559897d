#pragma once

#include <functional>
#include <vector>

#include "compiler/analyze/contraction.hpp"
#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// What is known of a factor that is made of compressed matrices. The default is for a dense one.
struct Compression {
  double share = 1;  ///< Of its elements, those that are not zero.
  int row = -1;      ///< The variable of its compressed rows. To sum across those is slower than along them.
};
using CompressionOf = std::function<Compression(const ir::Scalar& factor)>;

/// The contraction as products of two, in the order that is estimated to be cheapest: new definitions, each after
/// those that it reads. Every one is masked to the part of it that reaches the result, so a triangle or band counts
/// for what it is in each grouping. Empty if the factors cannot safely be taken apart.
std::vector<ir::Definition> order_products(const Contraction& contraction, const CostModel& cost,
                                           const CompressionOf& compression = {});

/// All orders of this many factors are compared. Beyond that, the cheapest pairs are joined first.
inline constexpr std::size_t most_ordered_factors = 7;

}  // namespace tensorc::compiler
