#include "tools/python/extension/framework.hpp"

#include <unordered_map>

#include "tools/python/extension/memory.hpp"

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
      export_input(adapter.attr("export_input")),
      export_output(adapter.attr("export_output")),
      from_capsule(adapter.attr("from_capsule")),
      current_stream(adapter.attr("current_stream")),
      factory(adapter.attr("factory")),
      full(adapter.attr("full")),
      finish(adapter.attr("finish")) {}

const Framework& Framework::of(nb::handle object) {
  const nb::handle type = object.type();
  const auto found = known().find(type.ptr());
  return found != known().end() ? *found->second : remember(type, &of_adapter(invoke(lookup("framework_of"), type)));
}

const Framework& Framework::fallback() { return of_adapter(invoke(lookup("fallback"))); }

void* FrameworkAllocator::allocate(std::size_t bytes, Device device, Stream /*stream*/) {
  const WithGil gil;
  const nb::object array =
      invoke(invoke(framework_.factory, to_python(DType::u8), nb::make_tuple(bytes), nb::int_(device.index())));
  const nb::object exported = invoke(framework_.export_input, array);
  held_.insert(held_.end(), {array, exported});
  return view_of(item(exported, 0)).data();
}

}  // namespace tensorc::python
