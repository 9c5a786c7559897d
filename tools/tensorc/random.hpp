#pragma once

#include <string_view>

#include "tensorc/tensor.hpp"

namespace tensorc::cli {

/// A row-major host tensor of random numbers: standard normal floats, or integers of one digit.
/// They depend only on the arguments, not on the number of cores.
Tensor random_tensor(DType dtype, const Shape& shape, std::string_view seed);

}  // namespace tensorc::cli
