#pragma once

// The adjoint of a read: the adjoints of all points that read one element are summed.

#include <optional>
#include <vector>

#include "kernels/derivative/guard.hpp"

namespace tensorc::kernels::derivative {

/// The derivative of the result by each element of a tensor. It is 0 wherever the guard, on its axes, does not hold.
struct Cotangent {
  Definition tensor;
  Guard guard{};
};

/// What is to be summed, over a domain that is not empty.
struct Terms {
  Sizes domain;
  Guarded term;
  /// The reader's own cotangent, as the term reads it: a value that is 0 wherever its guard does not hold.
  Guarded seed;
};

/// A tensor like the one that `read` loads or gathers from, with the sum of the terms at which it reads each element.
Cotangent accumulated(const Scalar& read, const Terms& terms);

/// The reads that a value is the product of, with constants, if it is no more than that.
std::optional<std::vector<Scalar>> factors_of(const Scalar& value);

/// Those that a gather's computed subscripts use.
std::uint64_t deciding_variables(const Scalar& gather);

/// `T[i] = body(i)`, or the tensor that this would only copy.
Definition stored(const std::string& name, const Sizes& shape, const Scalar& body);

/// A load of a new tensor that holds `value`, with an axis for each variable that it uses.
Scalar outlined(const std::string& name, const Scalar& value, const Sizes& domain);

/// What a tensor's cotangent is called in dumps.
std::string cotangent_name(const Definition& tensor);

}  // namespace tensorc::kernels::derivative
