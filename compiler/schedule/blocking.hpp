#pragma once

// How a GPU's block takes a product whose tensors have their axes in any order. It covers a box of the result, chosen
// so that each tensor is reached in long runs, and goes along the sum a slice at a time. The factors' parts of a slice
// are staged in shared memory, where they lie as the threads' tiles want them.

#include <array>
#include <optional>
#include <vector>

#include "compiler/schedule/sweep.hpp"

namespace tensorc::compiler {

/// One side of the product, in the nest's axes and then the variables of the sum.
struct StagedFactor {
  ir::Scalar value;
  Touch load;  ///< The one that reaches the most memory.

  bool uses(const Dimension& dimension) const;
};

struct Blocking {
  ir::Scalar product;  ///< The load of it in the nest's value.
  std::array<StagedFactor, 2> factors;
  Sizes extents;  ///< Of all variables.
  Sweep grid{};   ///< A block is one step of it.
  Sweep sum{};    ///< A slice is one step of it.
  /// Whether a large tensor runs through memory along an axis that is not the result's innermost row or column.
  bool is_permuted = false;
  bool is_thin = false;  ///< Whether it has too few rows or columns for threads to share much.

  int threads() const;
  /// The dimensions of the grid, and then those of the sum.
  std::vector<Dimension> sides() const;
};

/// With dimensions that are yet to be cut. None unless the nest is made of one product, with no masks and a short sum.
std::optional<Blocking> product_in(const Nest& nest, const Survey& survey);

/// The same, if it can gain from staging.
std::optional<Blocking> stageable_product(const Nest& nest, const Survey& survey, const Target& target);

/// Whether some box and slice fit the target and take less than this.
bool can_take_less(const Blocking& blocking, const Survey& survey, const Target& target, double seconds);

/// Chooses the fastest box and slice. Fails if none fits the target.
bool cut_into_boxes(Blocking& blocking, const Survey& survey, const Target& target);

/// The most lanes, up to `most`, with which a touch's vectors along a dimension are all aligned.
int aligned_lanes(const Dimension& dimension, const Touch& touch, int most);

}  // namespace tensorc::compiler
