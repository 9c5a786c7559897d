#pragma once

// Some of a definition's variables: as a set, as a list, or as the axes of a new tensor.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// Bit n stands for variable n, as in `Scalar::variables`.
using VariableSet = std::uint64_t;

constexpr VariableSet first_variables(std::size_t count) {
  return count < ir::max_variables ? (VariableSet{1} << count) - 1 : ~VariableSet{0};
}

/// In rising order.
std::vector<int> members_of(VariableSet variables);

/// How many values the variables take together in a box. As a double, it cannot overflow.
double points_in(const Sizes& extents, VariableSet variables = ~VariableSet{0});

/// The variables in the order of memory: from the one that moves `offset` most to the one that moves it least.
std::vector<int> by_stride(std::vector<int> variables, const ir::Index& offset);

/// The values that some variables take in a zone.
ir::Zone projection(const ir::Zone& zone, const std::vector<int>& variables);

/// The points of a definition's own box that a zone of its domain goes into.
ir::Zone results_of(const ir::Definition& definition, const ir::Zone& zone);

/// Variables, in a chosen order, as the axes of a new tensor.
struct ChosenAxes {
  Sizes shape;
  std::vector<ir::Index> subscripts;  ///< Of that tensor, in the definition's variables.
  std::vector<ir::Index> renaming;    ///< For each of the definition's variables, its axis there.

  ChosenAxes(const std::vector<int>& variables, const Sizes& domain);
};

}  // namespace tensorc::compiler
