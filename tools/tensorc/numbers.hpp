#pragma once

// Inputs that are given as bare numbers, as in `k=1`, and so are literals of the program.

#include <map>
#include <string>
#include <vector>

#include "tensorc/function.hpp"
#include "tensorc/internal.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {

/// What a program's inputs are, by their names.
struct Bindings {
  std::map<std::string, Descriptor> tensors;
  std::map<std::string, Number> numbers;
};

/// The program as a function of its tensors alone. With no tensor to take their type from, whole numbers are floats,
/// unless the program needs integers or a float would round them; and a result that is a literal is f32 if it fits.
Function with_literals(const internal::Program& program, const Bindings& bindings, const Options& options);

/// The same for exported code, whose caller may want to give other values: a number stays an input, of type f32,
/// wherever that changes neither its digits nor the results' types.
Function with_parameters(const internal::Program& program, const Bindings& bindings, const Options& options);

}  // namespace tensorc::cli
