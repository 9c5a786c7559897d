#pragma once

#include <span>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// A tensor in host memory. `data` is the address of element (0, ..., 0).
struct HostView {
  Descriptor descriptor;
  void* data;
};

/// The reference for what a program means. It computes integers exactly and floats in double precision, rounding only
/// at casts and into the outputs, and shares no code with the lowering. All inputs are read before any output is
/// written, and a check that fails throws before that.
void interpret(const Program& program, std::span<const HostView> inputs, std::span<const HostView> outputs);

}  // namespace tensorc::ir
