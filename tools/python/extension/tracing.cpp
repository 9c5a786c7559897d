// Traced tensors, ops by name and parsed programs: what tensorc/_expr.py is made of.

#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"
#include "tensorc/ops.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"
#include "tools/python/extension/sizes.hpp"

namespace tensorc::python {
namespace {

using internal::Argument;

Expr literal_from(nb::handle number) {
  if (nb::isinstance<Size>(number)) return nb::cast<Size>(number);
  return std::visit([](auto value) { return Expr(value); }, number_from(number));
}

Argument argument_from(nb::handle object);

std::vector<Argument> arguments_from(nb::handle objects) {
  std::vector<Argument> arguments;
  for (const nb::handle object : objects) arguments.push_back(argument_from(object));
  return arguments;
}

Argument argument_from(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<Expr>(object)) return {nb::cast<Expr>(object)};
  if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
  if (nb::isinstance<nb::tuple>(object)) return {arguments_from(object)};
  return {dtype_from(object)};
}

AdvancedSubscript subscript_from(nb::handle object) {
  if (nb::isinstance<Expr>(object)) return nb::cast<Expr>(object);
  if (object.is_none()) return NewAxis{};
  if (object.is(nb::ellipsis())) return Ellipsis{};
  if (!nb::isinstance<nb::slice>(object)) return nb::cast<std::int64_t>(object);
  const auto part = [&](const char* name) { return size_from(object.attr(name)); };
  return Slice{part("start"), part("stop"), part("step").value_or(1)};
}

std::vector<AdvancedSubscript> subscripts_from(const nb::tuple& objects) {
  std::vector<AdvancedSubscript> subscripts;
  for (const nb::handle object : objects) subscripts.push_back(subscript_from(object));
  return subscripts;
}

std::vector<Expr> apply(const internal::Program& program, const std::vector<Expr>& inputs) {
  if (inputs.size() != program.input_names.size()) throw Error("the program got the wrong number of inputs");
  return program.body(inputs);
}

nb::tuple extents_of(const Expr& expr) {
  nb::list extents;
  for (const Size& extent : expr.extents()) extents.append(to_python(extent));
  return nb::tuple(extents);
}

nb::list describe_ops() {
  nb::list rows;
  for (const OpInfo& op : list_ops()) rows.append(nb::make_tuple(op.name, op.signature, op.summary, op.family));
  return rows;
}

}  // namespace

Number number_from(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.ptr() == Py_True;
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  if (PyComplex_Check(number.ptr())) return nb::cast<std::complex<double>>(number);
  if (std::int64_t integer = 0; nb::try_cast(number, integer)) return integer;
  if (std::uint64_t natural = 0; nb::try_cast(number, natural)) return natural;
  throw Error("an integer does not fit in 64 bits");
}

void define_tracing(nb::module_& module) {
  nb::class_<Expr>(module, "Node")
      .def_prop_ro("dtype", [](const Expr& expr) { return to_python(expr.dtype()); })
      .def_prop_ro("extents", extents_of)
      .def_prop_ro("is_weak", internal::is_weak)
      .def_prop_ro("is_literal", internal::is_literal)
      .def("subscript", [](const Expr& expr, const nb::tuple& keys) { return expr[subscripts_from(keys)]; })
      .def("assigned", [](const Expr& expr, const nb::tuple& keys, const Expr& values) {
        return assigned(expr, subscripts_from(keys), values);
      });

  nb::class_<internal::Program>(module, "Program")
      .def_ro("input_names", &internal::Program::input_names)
      .def("apply", apply);

  module.def("parse", internal::parse);
  module.def("literal", literal_from);
  module.def("list_ops", describe_ops);
  using Exprs = const std::vector<Expr>&;
  module.def("variable", variable);
  module.def("jvp", nb::overload_cast<Exprs, Exprs, Exprs>(jvp));
  module.def("call_op",
             [](std::string_view name, const nb::tuple& arguments, const std::vector<std::string>& keywords) {
               return internal::call_op(name, arguments_from(arguments), keywords);
             });
}

}  // namespace tensorc::python
