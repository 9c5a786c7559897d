#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/sparse/stores.hpp"

namespace tensorc::compiler::sparse {

/// result[axes] = body, or the combination of the body over the reduced variables.
struct Formula {
  ir::Scalar body;
  std::vector<Source> sources;  ///< For each read of the body.
  Store result;
  std::vector<int> axes;       ///< The variable of each axis of the result.
  std::vector<int> reduced{};  ///< None for a map.
  ir::Op combiner = ir::Op::add;
};

/// The boxes of its domain in which a formula is to be computed, each of which stays inside one block of each tensor.
class Boxes {
 public:
  explicit Boxes(Formula formula);

  /// `ranges` are those of the axes, and then of the reduced variables. A source's block is -1 if it is absent.
  void add(std::span<const ir::Interval> ranges, std::int64_t result_block, std::span<const std::int64_t> blocks);

  void launch(Draft& draft, const std::string& name, const std::string& reason, double flops) &&;

  /// How many sources a kernel has room for.
  static int most_sources(const Target& target);

 private:
  using Column = std::vector<std::int64_t>;

  Formula formula_;
  std::vector<Column> origins_;  ///< For each variable, in the order of the ranges.
  std::vector<Column> extents_;
  std::vector<Column> blocks_;  ///< For the result, and then each source.
  double elements_ = 0;
  double points_ = 0;
};

}  // namespace tensorc::compiler::sparse
