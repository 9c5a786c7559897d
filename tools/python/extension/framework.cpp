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

}  // namespace

Framework::Framework(nb::handle adapter)
    : role(static_cast<Role>(nb::cast<int>(adapter.attr("role").attr("value")))),
      has_streams(nb::cast<bool>(adapter.attr("has_streams"))),
      name(adapter.attr("name")),
      exchange_api(exchange_api_in(adapter.attr("exchange_api"))),
      has_caveat(adapter.attr("has_caveat")),
      export_input(adapter.attr("export_input")),
      export_output(adapter.attr("export_output")),
      from_capsule(adapter.attr("from_capsule")),
      current_stream(adapter.attr("current_stream")),
      factory(adapter.attr("factory")),
      full(adapter.attr("full")),
      address(adapter.attr("address")),
      finish(adapter.attr("finish")) {}

const Framework& Framework::of(nb::handle object) {
  const nb::handle type = object.type();
  const auto found = known().find(type.ptr());
  return found != known().end() ? *found->second : remember(type, &of_adapter(invoke(lookup("framework_of"), type)));
}

const Framework& Framework::fallback() { return of_adapter(invoke(lookup("fallback"))); }

std::optional<Tensor> Framework::view_if_plain(nb::handle array) const {
  if (exchange_api == nullptr || invoke(has_caveat, array).ptr() != Py_False) return std::nullopt;
  std::optional<Tensor> tensor = view_through(*exchange_api, array);
  // DLPack cannot tell of a lazy conjugate.
  if (tensor && (tensor->dtype() == DType::c64 || tensor->dtype() == DType::c128)) return std::nullopt;
  return tensor;
}

void* FrameworkAllocator::allocate(std::size_t bytes, Device device, Stream /*stream*/) {
  const WithGil gil;
  const nb::object factory =
      invoke(framework_.factory, to_python(DType::u8), nb::make_tuple(bytes), nb::int_(device.index()));
  return framework_.address_of(held_.emplace_back(invoke(factory)));
}

}  // namespace tensorc::python
