#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "ir/tensor/program.hpp"
#include "tensorc/function.hpp"

namespace tensorc::runtime {

/// The assumptions of a trace, in a form that is quick to test before each call.
class Assumptions {
 public:
  explicit Assumptions(const std::vector<ir::Scalar>& conditions);

  /// The inputs at the positions `numbers` must be on the CPU. An assumption about any other counts as true.
  bool hold_for(Tensors inputs, std::span<const std::size_t> numbers) const;

 private:
  struct Instruction {
    ir::Scalar node;
    std::array<std::size_t, 3> operands{};
    bool is_assumed = false;
  };

  std::vector<Instruction> instructions_;  ///< Operands first.
};

}  // namespace tensorc::runtime
