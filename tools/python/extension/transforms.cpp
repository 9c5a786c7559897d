// What tensorc/_transforms.py and tensorc/_flat.py are made of. A body takes a list of nodes, and gives one.

#include <nanobind/stl/vector.h>

#include "tensorc/internal.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {

Function::Body body_from(nb::handle callable) {
  return [callable](const std::vector<Expr>& inputs) {
    return nb::cast<std::vector<Expr>>(invoke(callable, nb::cast(inputs)));
  };
}

std::vector<Descriptor> descriptors_from(nb::handle types) {
  std::vector<Descriptor> descriptors;
  for (const nb::handle type : types) descriptors.emplace_back(dtype_from(type[0]), nb::cast<Shape>(type[1]));
  return descriptors;
}

void define_transforms(nb::module_& module) {
  using Nodes = std::vector<Expr>;
  module.def("batched",
             [](nb::handle body, const Nodes& batches) { return internal::batched(body_from(body), batches); });
  module.def("traced_apart", [](nb::handle body, const Nodes& arguments) {
    return internal::traced_apart(body_from(body), arguments);
  });
  module.def("without_checks", [](nb::handle action) {
    nb::object result;
    internal::without_checks([&] { result = invoke(action); });
    return result;
  });
  module.def("trace", [](nb::handle body, nb::handle types) {
    Function(body_from(body), std::nullopt).output_descriptors(descriptors_from(types));
  });
  module.def("value_of", [](const Expr& x, const Nodes& inputs, const nb::list& memories) -> nb::object {
    std::vector<Tensor> values;
    for (const nb::handle memory : memories) values.push_back(view_of(memory));
    std::optional<Tensor> value = internal::value_of(x, inputs, values);
    return value ? to_capsule(std::move(*value)) : nb::none();
  });
  module.def("as_number", internal::as_number);
  module.def("as_hermitian", internal::as_hermitian);
  module.def("favouring_first", internal::favouring_first);
  module.def("reads_only", internal::reads_only);
  module.def("are_read", internal::are_read);
  module.def("count_tensors", internal::count_tensors);
  module.def("is_in_blocks", internal::is_in_blocks);
  module.def("require_not_negative", internal::require_not_negative);
  module.def("are_same", internal::are_same);
}

}  // namespace tensorc::python
