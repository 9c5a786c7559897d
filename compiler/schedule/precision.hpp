#pragma once

#include <span>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A value that a kernel computes, and whether small errors are lost in what becomes of it: in rounding to 16 bits,
/// or in a sum.
struct Outcome {
  ir::Scalar value;
  bool absorbs_errors;
};

/// The divisions, exponentials and error functions that a GPU's quick instructions may compute. They work on data of 16
/// bits, and go only into outcomes that absorb errors, by no way on which a small error could become a large one.
ir::NodeSet<ir::Scalar> approximable_nodes(std::span<const Outcome> outcomes);

}  // namespace tensorc::compiler
