#include "tools/python/extension/framework.hpp"

#include <unordered_map>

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

/// `storage` is what `plain_storage` gave.
bool lies_in(nb::handle storage, const Tensor& tensor) {
  const Descriptor& layout = tensor.descriptor();
  const auto first = nb::cast<std::int64_t>(item(storage, 1));
  const int element = size_of(layout.dtype());
  // A view of a storage that has no memory passes its offset for an address.
  if (reinterpret_cast<std::intptr_t>(tensor.data()) == first * element) return false;
  std::int64_t last = first;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape()[axis] == 0) return true;
    last += (layout.shape()[axis] - 1) * layout.strides()[axis];
  }
  return (last + 1) * element <= nb::cast<std::int64_t>(item(storage, 0));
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
      name(adapter.attr("name")),
      exchange_api(exchange_api_in(adapter.attr("exchange_api"))),
      torch_results(nb::cast<TorchResults*>(adapter.attr("torch_results"))),
      mode_probes(adapter.attr("mode_probes")),
      is_tracing(adapter.attr("is_tracing")),
      is_watched(adapter.attr("is_watched")),
      divert(adapter.attr("divert")),
      plain_storage(adapter.attr("plain_storage")),
      is_conjugated(adapter.attr("is_conjugated")),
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

const Framework& Framework::fallback() { return of_adapter(invoke(lookup("fallback"))); }

std::optional<Tensor> Framework::view_if_plain(nb::handle array) const {
  if (exchange_api == nullptr) return std::nullopt;
  const nb::object storage = invoke(plain_storage, array);
  if (storage.is_none()) return std::nullopt;
  std::optional<Tensor> tensor = view_through(*exchange_api, array);
  if (!tensor || !lies_in(storage, *tensor)) return std::nullopt;
  const bool is_complex = tensor->dtype() == DType::c64 || tensor->dtype() == DType::c128;
  if (is_complex && invoke(is_conjugated, array).ptr() != Py_False) return std::nullopt;
  return tensor;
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
