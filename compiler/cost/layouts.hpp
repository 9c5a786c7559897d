#pragma once

#include <span>

#include "ir/layout.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// How each tensor of a program lies in memory if it is stored: inputs and outputs as given, and the rest dense. Those
/// are row-major, but for some that the library solves for or reads, and for images that come from ones with channels
/// last.
class Layouts {
 public:
  Layouts(const ir::Program& program, std::span<const TensorLayout> inputs, std::span<const TensorLayout> outputs);

  TensorLayout of(const ir::Definition& tensor) const;
  static TensorLayout temporary(const ir::Definition& tensor);

  /// The offset of the element that a load reads.
  ir::Index offset_of(const ir::Scalar& load) const {
    return ir::offset_of(load.subscripts(), of(load.tensor()).strides());
  }

  /// That of the load in `value` that reaches the most memory over a box of these extents.
  ir::Index leading_offset(const ir::Scalar& value, const Sizes& extents) const;
  /// Whether a variable runs along the memory that `value` reads most of, be it by a gather.
  bool lies_along(const ir::Scalar& value, const Sizes& extents, int variable) const;

 private:
  bool reads_channels_last(const ir::Definition& tensor) const;

  ir::NodeMap<ir::Definition, TensorLayout> given_;
};

/// The element that `load` gives, from a copy of its tensor in which `axis` has changed places with the last one.
ir::Scalar from_transposed_copy(const ir::Scalar& load, int axis);

}  // namespace tensorc::compiler
