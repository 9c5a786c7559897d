#pragma once

#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// Of these pairs of a structure and an object, the first object whose structure `tree` has, and its leaves; or None.
nb::object first_match(const nb::tuple& known, nb::handle tree);

}  // namespace tensorc::python
