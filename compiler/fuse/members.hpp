// The definitions that may share a sweep, each in the variables of the tile kernel.
#pragma once

#include <optional>
#include <vector>

#include "compiler/fuse/placement.hpp"
#include "compiler/fuse/sweep.hpp"

namespace tensorc::compiler {

/// A program's definitions, each after what it reads, and who reads each.
class ReaderGraph {
 public:
  explicit ReaderGraph(const ir::Program& program);

  const std::vector<ir::Definition>& definitions() const { return definitions_; }
  std::size_t position_of(const ir::Definition& tensor) const { return nodes_.at(tensor).position; }
  const std::vector<ir::Definition>& readers_of(const ir::Definition& tensor) const {
    return nodes_.at(tensor).readers;
  }

 private:
  struct Node {
    std::size_t position;
    std::vector<ir::Definition> readers{};
  };

  std::vector<ir::Definition> definitions_;
  ir::NodeMap<ir::Definition, Node> nodes_;
};

/// The matrices that are read both before and after some product, as a residual is, and come from products no larger
/// than their own factors. To compute such a one twice would spare little, and it may stand on a long chain of others.
std::vector<ir::Definition> residuals_in(const ReaderGraph& graph);

/// With fewer columns, most of a tile would be padding.
inline constexpr std::int64_t fewest_swept = 16;

/// Whether it is a reduction or a fold that `SweepBuilder` may take.
bool can_be_swept(const ir::Definition& tensor);

/// Whether it is a sum that a sweep of items may take.
bool can_sum_items(const ir::Definition& tensor);

struct Candidate {
  Member member;
  ir::NodeSet<ir::Scalar> absorbed;  ///< The loads of the matrices that it does without.
};

/// The matrix or the reduction that `read` loads, unless its term mixes a long inner variable with the row.
std::optional<Candidate> candidate_at(const ir::Scalar& read, Expander& expander);

/// The load of `reader` at which it reads `given`, if that reaches each of its elements once. Variables that `given`
/// leaves open follow from the other loads that are `known`, and then make the inner variable of a sum.
std::optional<ir::Scalar> read_beside(const ir::Definition& reader, const ir::Scalar& given,
                                      std::span<const ir::Scalar> known, const ir::tile::Extents& extents);

}  // namespace tensorc::compiler
