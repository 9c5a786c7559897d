#pragma once

#include <string>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// The program in index notation, one definition a line. Parsing the text gives a program with the same results.
std::string to_string(const Program& program);

/// One expression, with the variables named i, j, k, ... and tensors by their own names.
std::string to_string(const Scalar& scalar);

}  // namespace tensorc::ir
