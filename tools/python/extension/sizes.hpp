#pragma once

#include <optional>

#include <nanobind/nanobind.h>

#include "tensorc/size.hpp"

namespace tensorc::python {

nanobind::object to_python(const Size& size);
/// Nothing unless it is a `Size`, or an int of 64 bits.
std::optional<Size> size_from(nanobind::handle object);

}  // namespace tensorc::python
