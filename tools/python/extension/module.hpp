#pragma once

// The parts of the extension module `tensorc._core`, which tensorc/_core.pyi describes.

#include <complex>
#include <cstdint>
#include <variant>
#include <vector>

#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// `tensorc.Error`.
nb::handle error_type();
/// What a trace raises if it needs more than the types and shapes of the arguments.
nb::handle incomplete_trace_type();

using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// The value of a bool, an int, a float or a complex.
Number number_from(nb::handle number);

/// It runs with the GIL held, and `callable` must outlive it.
Function::Body body_from(nb::handle callable);
/// Row-major, for a sequence of what begins with a `DType` and a shape.
std::vector<Descriptor> descriptors_from(nb::handle types);

void define_blocks(nb::module_& module);
void define_sizes(nb::module_& module);
void define_saving(nb::module_& module);
void define_trees(nb::module_& module);
void define_tracing(nb::module_& module);
void define_transforms(nb::module_& module);
void define_xla(nb::module_& module);
void define_codegen(nb::module_& module);
void define_dispatcher(nb::module_& module);

}  // namespace tensorc::python
