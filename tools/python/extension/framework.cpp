#include "tools/python/extension/framework.hpp"

#include <unordered_map>

#include "tools/python/extension/module.hpp"

namespace tensorc::python {
namespace {

using Known = std::unordered_map<PyObject*, const Framework*>;

/// By type and by adapter. The GIL guards it. It is never destroyed, as the interpreter would be gone by then.
Known& known() {
  static auto* const table = new Known;
  return *table;
}

nb::object lookup(const char* name) { return nb::module_::import_("tensorc._frameworks").attr(name); }

/// The key is kept alive, so that no other object takes its address.
const Framework& remember(nb::handle key, const Framework* framework) {
  return *known().emplace(key.inc_ref().ptr(), framework).first->second;
}

const Framework& of_adapter(nb::handle adapter) {
  const auto found = known().find(adapter.ptr());
  return found != known().end() ? *found->second : remember(adapter, new Framework(adapter));
}

}  // namespace

bool any_is_true(nb::handle probes) {
  for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(probes.ptr()); ++n) {
    if (PyObject_IsTrue(invoke(item(probes, n)).ptr()) != 0) return true;
  }
  return false;
}

Framework::Framework(nb::handle adapter)
    : role(static_cast<Role>(nb::cast<int>(adapter.attr("role").attr("value")))),
      has_streams(nb::cast<bool>(adapter.attr("has_streams"))),
      knows_graphs(nb::cast<bool>(adapter.attr("knows_graphs"))),
      has_array_struct(nb::cast<bool>(adapter.attr("has_array_struct"))),
      name(adapter.attr("name")),
      torch_inputs(nb::cast<const TorchInputs*>(adapter.attr("torch_inputs"))),
      torch_results(nb::cast<TorchResults*>(adapter.attr("torch_results"))),
      mode_probes(adapter.attr("mode_probes")),
      is_tracing(adapter.attr("is_tracing")),
      is_watched(adapter.attr("is_watched")),
      divert(adapter.attr("divert")),
      export_input(adapter.attr("export_input")),
      export_output(adapter.attr("export_output")),
      note_writes(adapter.attr("note_writes")),
      from_capsule(adapter.attr("from_capsule")),
      current_stream(adapter.attr("current_stream")),
      factory(adapter.attr("factory")),
      full(adapter.attr("full")),
      address(adapter.attr("address")),
      borrow(adapter.attr("borrow")),
      give_back(adapter.attr("give_back")),
      free_cache(adapter.attr("free_cache")),
      before_call(adapter.attr("before_call")),
      after_call(adapter.attr("after_call")),
      finish(adapter.attr("finish")) {}

const Framework& Framework::of(nb::handle object) {
  const nb::handle type = object.type();
  const auto found = known().find(type.ptr());
  return found != known().end() ? *found->second : remember(type, &of_adapter(invoke(lookup("framework_of"), type)));
}

const Framework* Framework::if_any(nb::handle object) {
  try {
    return &of(object);
  } catch (const nb::python_error& error) {
    if (!error.matches(error_type())) throw;
    return nullptr;
  }
}

Stream Framework::stream_on(Device device) const {
  return Stream(PyLong_AsVoidPtr(invoke(current_stream, nb::int_(device.index())).ptr()));
}

const Framework& Framework::fallback() { return of_adapter(invoke(lookup("fallback"))); }

std::optional<Tensor> Framework::view_if_plain(nb::handle array, Access access) const {
  if (has_array_struct) return view_of_plain_struct(array, access);
  if (torch_inputs == nullptr) return std::nullopt;
  const std::optional<DLTensor> view = torch_inputs->view_if_plain(array, torch_inputs->autograd());
  return view ? std::optional(view_of_dlpack(*view)) : std::nullopt;
}

bool Framework::is_watching() const { return any_is_true(mode_probes) && invoke(is_tracing).ptr() == Py_True; }

nb::object Framework::array_of(Tensor result) const {
  if (torch_results != nullptr) return torch_results->make(std::move(result));
  return invoke(from_capsule, to_capsule(std::move(result)));
}

Loans::~Loans() {
  if (framework_.give_back.is_none()) return;
  for (const nb::object& receipt : receipts_) {
    try {
      invoke(framework_.give_back, receipt);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(framework_.give_back);
    }
  }
}

std::shared_ptr<Allocator> Loans::allocator() {
  return {std::shared_ptr<void>(), framework_.knows_graphs ? static_cast<Allocator*>(&anywhere_) : &outside_graphs_};
}

void* Loans::borrow(std::size_t bytes, Device device, Stream stream) {
  const WithGil gil;
  const nb::object loan = invoke(framework_.borrow, nb::int_(bytes), nb::int_(device.index()),
                                 nb::int_(reinterpret_cast<std::uintptr_t>(stream.handle())));
  receipts_.push_back(nb::borrow(item(loan, 1)));
  return PyLong_AsVoidPtr(item(loan, 0).ptr());
}

}  // namespace tensorc::python
