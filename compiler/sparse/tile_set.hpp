#pragma once

// One launch over many tiles of unequal sizes. The kernel comes from the ordinary lowering, for a single tile whose
// extents, strides and offsets are symbolic. What would be its launch parameters then become the words of a table that
// has a row for each tile:
//
//     out[i, j] = 2 * in[a + i * n + j]   for i < m, j < n        row:  m  n  a
//                                                                       4  2  0
//                                                                       3  7  8

#include <functional>
#include <variant>
#include <vector>

#include "compiler/schedule/nest.hpp"
#include "compiler/sparse/stores.hpp"

namespace tensorc::compiler::sparse {

/// A number that each tile has, as its position among those of the set.
using Quantity = int;

class TileSet {
 public:
  /// A value for each tile.
  using Column = std::vector<std::int64_t>;

  /// What only the kernel can know: `table[start + word]`, where the table is one of its arguments. It may have any
  /// sign, and so must go into nothing but addresses.
  struct Lookup {
    int argument;
    Quantity start;
    int word;
  };

  /// A constant is the same for any pattern.
  using Values = std::variant<std::int64_t, Column, Lookup>;

  /// If it `fits_kernel`, the kernel is made for what these very tiles have in common. Otherwise it serves any others.
  TileSet(std::int64_t count, bool fits_kernel) : count_(count), fits_kernel_(fits_kernel) {}

  Quantity add(Values values);

  /// Adds the launches of the nest that `nest_for` makes of the quantities. There is one, unless some tiles fail the
  /// guards of the others' kernel. Each gets its share of the flops and the bytes of `step`.
  void launch(Draft& draft, const std::function<Nest(const Sizes&)>& nest_for, const std::vector<Slot>& arguments,
              const Step& step) const;

  /// The arguments that a launch has beside the nest's.
  static constexpr int own_arguments = 2;

 private:
  std::int64_t count_;
  bool fits_kernel_;
  std::vector<Values> quantities_;
};

}  // namespace tensorc::compiler::sparse
