#pragma once

#include <string>

#include "tensorc/tensor.hpp"

namespace tensorc::cli {

/// What `print` shows for a NumPy array of the same elements. The tensor is row-major, on the host.
std::string to_numpy_text(const Tensor& tensor);

}  // namespace tensorc::cli
