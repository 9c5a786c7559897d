#pragma once

// A library multiplies whole matrices, so a product over a zone becomes products over boxes that cover it.
// For tril(A) @ B, seen along (i, k), the boxes of one size are one batched call:
//
//     3 . . . . . . .
//     2 3 . . . . . .
//     1 1 3 . . . . .
//     1 1 2 3 . . . .
//     0 0 0 0 3 . . .
//     0 0 0 0 2 3 . .
//     0 0 0 0 1 1 3 .
//     0 0 0 0 1 1 2 3

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/cost/cost.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// A point or size along (i, j, k).
using Triple = std::array<Size, 3>;

/// `count` equal boxes, each `shift` from the one before. Their parts of the result do not overlap.
struct BoxRun {
  Triple first;
  Triple size;
  std::int64_t count = 1;
  Triple shift{};
  bool accumulates = false;  ///< Whether earlier boxes have written this part of the result.

  /// If set, the library skips the half of the box that is further along the second of these axes than the first.
  std::optional<std::pair<int, int>> triangle{};

  /// The least zone of the box `extents` that holds all the boxes.
  ir::Zone hull_in(const Sizes& extents) const;
};

struct Cover {
  std::vector<BoxRun> runs{};
  bool starts_from_zero = false;  ///< Whether the result must be cleared first.
  double seconds = 0;
};

/// The cheapest boxes found that hold every point of a zone over (i, j, k) once, for `batch` such products.
/// `is_gram` says that the factors are one matrix, and so lets the library skip a triangle of the result.
/// A zone with symbolic sizes gets one box.
Cover cover(const ir::Zone& zone, double batch, bool is_gram, DType dtype, const CostModel& cost);

}  // namespace tensorc::compiler
