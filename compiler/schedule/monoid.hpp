#pragma once

#include <functional>
#include <vector>

#include "compiler/schedule/element.hpp"
#include "ir/tensor/combiner.hpp"

namespace tensorc::compiler {

/// What a reduction or scan carries, as loop values. A plain one has a single component.
using Carried = std::vector<Element>;

/// Applies `transform` to each part of each component.
Carried map_parts(const Carried& value, const std::function<Ref(Ref)>& transform);
Carried select(Ref condition, const Carried& chosen, const Carried& otherwise);

/// An associative function, as the code that it emits.
struct Monoid {
  static Monoid of(ir::Op combiner);
  static Monoid of(ir::loop::Builder& builder, const ir::Combiner& combiner);

  std::function<Carried(const Carried& earlier, const Carried& later)> combine;
  /// With the types and lanes of `model`.
  std::function<Carried(const Carried& model)> identity_like;
  bool commutes = true;
};

/// Computes expressions of a combiner's parameters.
Carried evaluate_combined(ir::loop::Builder& builder, const std::vector<ir::Scalar>& values, const Carried& left,
                          const Carried& right);

}  // namespace tensorc::compiler
