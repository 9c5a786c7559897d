#include "tools/python/extension/torch_inputs.hpp"

#include <memory>

#include <dlfcn.h>

namespace tensorc::python {
namespace {

nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

}  // namespace

TorchInputs::TorchInputs(nb::handle parts)
    : exchange_api_(exchange_api_in(parts.attr("exchange_api"))),
      tensor_type_(parts.attr("tensor")),
      parameter_type_(parts.attr("parameter")),
      is_grad_enabled_(parts.attr("is_grad_enabled")),
      forward_ad_(parts.attr("forward_ad")),
      level_name_(interned("_current_level")),
      requires_grad_name_(interned("requires_grad")),
      implementation_name_(interned("_cdata")) {
  const std::unique_ptr<void, int (*)(void*)> library(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD), dlclose);
  const auto find = [&]<typename Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(library ? dlsym(library.get(), name) : nullptr);
    if (function == nullptr) exchange_api_ = nullptr;
  };
  find(is_negated_, "_ZN2at6native6is_negERKNS_6TensorE");
  find(is_conjugated_, "_ZN2at6native7is_conjERKNS_6TensorE");
  find(storage_bytes_, "aoti_torch_get_storage_size");
  find(storage_offset_, "aoti_torch_get_storage_offset");
}

TorchInputs::Autograd TorchInputs::autograd() const {
  if (PyLong_AsLong(nb::getattr(forward_ad_, level_name_).ptr()) >= 0) return Autograd::any;
  return invoke(is_grad_enabled_).ptr() == Py_True ? Autograd::those_that_require_it : Autograd::none;
}

std::optional<DLTensor> TorchInputs::view_if_plain(nb::handle tensor, Autograd autograd) const {
  if (exchange_api_ == nullptr || autograd == Autograd::any) return std::nullopt;
  if (!tensor.type().is(tensor_type_) && !tensor.type().is(parameter_type_)) return std::nullopt;
  if (autograd != Autograd::none && nb::getattr(tensor, requires_grad_name_).ptr() == Py_True) return std::nullopt;
  void* const implementation = PyLong_AsVoidPtr(nb::getattr(tensor, implementation_name_).ptr());
  const std::optional<DLTensor> view = view_through(*exchange_api_, tensor);
  if (!view || is_negated_(implementation) || is_conjugated_(implementation)) return std::nullopt;
  return lies_in_storage(implementation, *view) ? view : std::nullopt;
}

/// A storage can be shrunk under its tensors.
bool TorchInputs::lies_in_storage(void* implementation, const DLTensor& view) const {
  std::int64_t bytes = 0;
  std::int64_t first = 0;
  if (storage_bytes_(&implementation, &bytes) != 0 || storage_offset_(&implementation, &first) != 0) return false;
  const int element = view.dtype.bits / 8;
  // A view of a storage that has no memory passes its offset for an address.
  if (reinterpret_cast<std::intptr_t>(data_of(view)) == first * element) return false;
  std::int64_t last = first;
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (view.shape[axis] == 0) return bytes > 0;
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  return (last + 1) * element <= bytes;
}

void define_torch_inputs(nb::module_& module) {
  nb::class_<TorchInputs>(module, "TorchInputs").def(nb::init<nb::handle>());
}

}  // namespace tensorc::python
