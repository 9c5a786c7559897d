#pragma once

// What one generated kernel is to compute: the planner's request to the scheduler.

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/permutations.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Memory that a kernel gets a pointer to.
struct Argument {
  DType dtype;
  std::int64_t alignment;  ///< Of the pointer, in bytes.
  ir::Interval reach;      ///< The offsets that are inside it, in elements.
};

/// Where a tensor's elements are in an argument.
struct View {
  int argument = 0;
  Sizes strides{};
  Size offset = 0;

  ir::Index offset_of(std::span<const ir::Index> subscripts) const {
    return ir::offset_of(subscripts, strides) + offset;
  }
};

struct Scan {
  /// If the row is one part of a longer one, the sum that the next part starts from. It reads what the terms do.
  std::optional<ir::Scalar> end{};
  /// If set, the terms are tuples, and the result is one component of their running combination.
  std::optional<ir::Combiner> combiner{};
  int component = 0;

  static Scan of(const ir::Definition& scan) {
    return scan.carries_tuple() ? Scan{.combiner = scan.tuple_combiner(), .component = scan.component()} : Scan{};
  }
};

/// A tensor that a kernel computes on its way, and stores too.
struct ByProduct {
  ir::Scalar value;
  std::vector<ir::Index> subscripts;
  View view{};
};

/// result[i] = value(i) at each point i of `shape` where `active` holds.
struct Nest {
  Sizes shape;
  /// Tensors that are not `stored` are reductions, which are computed where they are read, or scans of the
  /// kernel's rows (`scan_lines.hpp`).
  ir::Scalar value;
  /// Made of inequalities alone.
  ir::Scalar active;
  /// A kernel works on one row at a time. These axes run along the row, and the reductions that do not use them are
  /// computed once for it.
  std::vector<int> row_axes{};
  /// If set, the result is instead the scan of `value` along the one row axis.
  std::optional<Scan> scan{};
  /// If set, each element below the diagonal of these axes is also stored above it.
  std::optional<Mirror> mirror{};

  std::vector<Argument> arguments{};
  View result{};
  ir::NodeMap<ir::Definition, View> stored{};

  // A kernel has these only if all its points are active.
  std::vector<ByProduct> by_products{};  ///< With an element for each row.
  std::vector<ByProduct> companions{};   ///< With one for each point.
  std::vector<ByProduct> at_terms{};     ///< With one for each term of `carrier`, in its variables.
  /// A fold that commutes, and is computed just once for each point.
  std::optional<ir::Definition> carrier{};
  /// Dense matrices of f32, with the sums of their values down the columns of each part of the rows. Only on a GPU.
  std::vector<ByProduct> column_sums{};
  std::int64_t rows_in_part = 0;  ///< A power of two, from 16 up.

  std::int64_t copies = 1;  ///< One launch takes so many nests like this one (`sparse/tile_set.hpp`).

  /// The value, or a tuple of it and those of the companions and the column sums.
  ir::Scalar values() const;
  /// As `split_term`, but the tuple of the carrier goes on with the values at its terms.
  Guarded terms_of(const ir::Definition& reduction) const;
};

}  // namespace tensorc::compiler
