#pragma once

#include <string>

#include "tensorc/function.hpp"
#include "tensorc/tensor.hpp"
#include "tools/tensorc/bench.hpp"

namespace tensorc::cli {

/// One line, whose numbers read back exactly. The tensor is row-major, on the host.
std::string to_json_line(const Tensor& tensor);

std::string to_json_line(const Speed& speed);
std::string to_json_line(const PlanInfo& plan);

}  // namespace tensorc::cli
