// The plans of <tensorc/codegen.hpp>, which `tensorc.codegen` publishes.

#include "tensorc/codegen.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {
namespace {

nb::object member_for(DType dtype) { return nb::module_::import_("tensorc._dtype").attr("DType")[to_python(dtype)]; }

void define_steps(nb::module_& module) {
  using namespace codegen;
  nb::class_<Address>(module, "Address")
      .def_prop_ro("base",
                   [](const Address& address) {
                     return std::array{"input", "output", "workspace"}[static_cast<std::size_t>(address.base)];
                   })
      .def_ro("position", &Address::position)
      .def_ro("offset", &Address::offset);
  nb::class_<Launch>(module, "Launch")
      .def_ro("kernel", &Launch::kernel)
      .def_ro("arguments", &Launch::arguments)
      .def_ro("sizes", &Launch::sizes)
      .def_ro("blocks", &Launch::blocks)
      .def_ro("workgroups", &Launch::workgroups);
  nb::class_<Fill>(module, "Fill").def_ro("address", &Fill::address).def_ro("bytes", &Fill::bytes);
  nb::class_<Check>(module, "Check").def_ro("address", &Check::address).def_ro("demand", &Check::demand);
  nb::class_<Step>(module, "Step")
      .def_ro("name", &Step::name)
      .def_ro("launch", &Step::launch)
      .def_ro("fill", &Step::fill);
}

}  // namespace

void define_codegen(nb::module_& module) {
  using codegen::Kernel;
  using codegen::Plan;
  define_steps(module);
  nb::class_<Descriptor>(module, "Descriptor")
      .def_prop_ro("dtype", [](const Descriptor& layout) { return member_for(layout.dtype()); })
      .def_prop_ro("shape", [](const Descriptor& layout) { return to_python(layout.shape()); });
  nb::class_<Kernel>(module, "Kernel")
      .def_ro("name", &Kernel::name)
      .def_ro("source", &Kernel::source)
      .def_ro("threads", &Kernel::threads);
  nb::class_<Plan>(module, "Plan")
      .def_ro("outputs", &Plan::outputs)
      .def_ro("workspace_buffers", &Plan::workspace_buffers)
      .def_ro("kernels", &Plan::kernels)
      .def_ro("steps", &Plan::steps)
      .def_ro("checks", &Plan::checks);
}

}  // namespace tensorc::python
