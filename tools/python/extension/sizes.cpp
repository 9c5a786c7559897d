// Symbolic sizes as Python sees them. A size that is constant is always a plain int.

#include "tools/python/extension/sizes.hpp"

#include <functional>

#include <nanobind/stl/string.h>

#include "tensorc/internal.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {
namespace {

nb::int_ fixed(const Size& size) { return nb::int_(static_cast<std::int64_t>(size)); }

nb::object result_of(const Size& size) { return to_python(size); }
nb::object result_of(const Comparison& comparison) { return nb::bool_(static_cast<bool>(comparison)); }

/// With any operand but an integer, a size acts as its value.
template <typename OnSizes>
auto binary(const char* method, OnSizes on_sizes, bool is_reflected = false) {
  return [=](const Size& self, nb::handle other) -> nb::object {
    if (const std::optional<Size> size = size_from(other))
      return is_reflected ? result_of(on_sizes(*size, self)) : result_of(on_sizes(self, *size));
    if (!PyFloat_Check(other.ptr()) && !PyLong_Check(other.ptr())) return nb::borrow(Py_NotImplemented);
    return (PyFloat_Check(other.ptr()) ? nb::object(nb::float_(fixed(self))) : fixed(self)).attr(method)(other);
  };
}

/// As Python's `//`.
Size floor_quotient(const Size& a, const Size& b) {
  if (b == 0) {
    PyErr_SetString(PyExc_ZeroDivisionError, "integer division by zero");
    nb::raise_python_error();
  }
  return b < 0 ? internal::floor_div(-a, -b) : internal::floor_div(a, b);
}

}  // namespace

nb::object to_python(const Size& size) { return size.is_symbolic() ? nb::cast(size) : nb::int_(size.example()); }

std::optional<Size> size_from(nb::handle object) {
  if (nb::isinstance<Size>(object)) return nb::cast<Size>(object);
  std::int64_t integer = 0;
  return PyLong_Check(object.ptr()) && nb::try_cast(object, integer) ? std::optional<Size>(integer) : std::nullopt;
}

void define_sizes(nb::module_& module) {
  nb::class_<Size> type(module, "Size", "An extent that varies between calls. It acts as an int.");
  const auto arithmetic = [&](const char* method, const char* reflected, auto on_sizes) {
    type.def(method, binary(method, on_sizes), nb::arg().none())
        .def(reflected, binary(reflected, on_sizes, true), nb::arg().none());
  };
  arithmetic("__add__", "__radd__", std::plus());
  arithmetic("__sub__", "__rsub__", std::minus());
  arithmetic("__mul__", "__rmul__", std::multiplies());
  arithmetic("__floordiv__", "__rfloordiv__", floor_quotient);
  arithmetic("__mod__", "__rmod__", [](const Size& a, const Size& b) { return a - floor_quotient(a, b) * b; });
  const auto comparison = [&](const char* method, auto on_sizes) {
    type.def(method, binary(method, on_sizes), nb::arg().none());
  };
  comparison("__eq__", std::equal_to());
  comparison("__ne__", std::not_equal_to());
  comparison("__lt__", std::less());
  comparison("__le__", std::less_equal());
  comparison("__gt__", std::greater());
  comparison("__ge__", std::greater_equal());
  for (const char* method : {"__truediv__", "__rtruediv__", "__pow__", "__rpow__"}) {
    type.def(method, [method](const Size& self, nb::handle other) -> nb::object {
      if (PyFloat_Check(other.ptr())) return nb::float_(fixed(self)).attr(method)(other);
      const std::optional<Size> size = size_from(other);
      return size ? fixed(self).attr(method)(fixed(*size)) : nb::borrow(Py_NotImplemented);
    });
  }
  type.def("__neg__", [](const Size& self) { return -self; })
      .def("__abs__", [](const Size& self) { return self < 0 ? -self : self; })
      .def("__bool__", [](const Size& self) -> bool { return self != 0; })
      .def("__index__", fixed)
      .def("__hash__", [](const Size& self) { return nb::hash(fixed(self)); })
      .def("__format__", [](const Size& self, nb::handle format) { return fixed(self).attr("__format__")(format); })
      .def("__str__", [](const Size& self) { return nb::str(nb::handle(fixed(self))); })
      .def("__repr__", internal::expression_of)
      .def_prop_ro("is_declared", internal::is_declared);
}

}  // namespace tensorc::python
