#pragma once

// A quick test that rules out most symmetries. The **lineage** of a variable is the set of the inputs' axes along which
// it runs, through all definitions between. Variables can be swapped only if they have the same.

#include <bitset>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Axes are hashed, so two lineages may be equal by chance.
using Lineage = std::bitset<256>;

class Lineages {
 public:
  /// One for each axis. What is neither a map nor a reduction counts as an input.
  const std::vector<Lineage>& of(const ir::Definition& tensor);
  /// One for each of the first `count` variables.
  std::vector<Lineage> in(const ir::Scalar& value, std::size_t count);

 private:
  ir::NodeMap<ir::Definition, std::vector<Lineage>> known_;
};

bool is_map_or_reduction(const ir::Definition& definition);

}  // namespace tensorc::compiler
