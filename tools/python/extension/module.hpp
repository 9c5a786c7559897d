#pragma once

// The parts of the extension module `tensorc._core`, which tensorc/_core.pyi describes.

#include <complex>
#include <cstdint>
#include <variant>

#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// `tensorc.Error`.
nb::handle error_type();

using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

/// The value of a bool, an int, a float or a complex.
Number number_from(nb::handle number);

void define_blocks(nb::module_& module);
void define_saving(nb::module_& module);
void define_tracing(nb::module_& module);
void define_codegen(nb::module_& module);
void define_dispatcher(nb::module_& module);

}  // namespace tensorc::python
