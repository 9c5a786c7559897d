#include "tools/python/extension/module.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "tensorc/error.hpp"
#include "tensorc/function.hpp"
#include "tensorc/internal.hpp"
#include "tensorc/opencl.hpp"
#include "tensorc/version.hpp"
#include "tools/python/extension/memory.hpp"

namespace tensorc::python {
namespace {

nb::handle error_class;
nb::handle incomplete_trace_class;

void define_process(nb::module_& module) {
  module.def("version", version);
  module.def("describe_blas", internal::describe_blas);
  module.def("cpu_threads", internal::cpu_threads);
  module.def("set_cuda_folders", [](const nb::list& given) {
    std::vector<std::string> folders;
    for (const nb::handle folder : given) folders.emplace_back(nb::cast<nb::bytes>(folder).c_str());
    internal::set_cuda_folders(folders);
  });
  module.def("find_cuda_library", internal::find_cuda_library);
  module.def("cache_info", [] {
    const CacheInfo info = cache_info();
    return nb::make_tuple(info.compilations, info.hits, info.kernels);
  });
  module.def("opencl_device", [](const nb::int_& context, const nb::int_& id) {
    return opencl::device(static_cast<opencl::Context>(PyLong_AsVoidPtr(context.ptr())),
                          static_cast<opencl::DeviceId>(PyLong_AsVoidPtr(id.ptr())))
        .index();
  });
  module.def("release_pool", [] { without_gil([] { release_pool(Device::cpu()); }); });
}

}  // namespace

nb::handle error_type() { return error_class; }
nb::handle incomplete_trace_type() { return incomplete_trace_class; }

}  // namespace tensorc::python

NB_MODULE(_core, module) {
  using namespace tensorc::python;
  // The table of frameworks lives as long as the process, and with it our types. This affects no other module.
  nb::set_leak_warnings(false);

  error_class = nb::exception<tensorc::Error>(module, "Error").release();
  error_class.attr("__module__") = "tensorc";
  error_class.attr("__doc__") = "Every fault that tensorc reports. The message names the cause.";
  incomplete_trace_class = PyErr_NewException("tensorc._core.IncompleteTraceError", error_class.ptr(), nullptr);
  module.attr("IncompleteTraceError") = incomplete_trace_class;
  define_process(module);
  define_buffer(module);
  define_blocks(module);
  define_sizes(module);
  define_tracing(module);
  define_trees(module);
  define_saving(module);
  define_transforms(module);
  define_xla(module);
  define_codegen(module);
  define_dispatcher(module);
}
