// Recognizes arguments that are nested as those of an earlier call were. tensorc/_trees.py defines a structure.

#include "tools/python/extension/trees.hpp"

#include "tools/python/extension/framework.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {
namespace {

/// `types` is the type of the wanted value, or for a tuple, the types of its items.
bool has_types(nb::handle value, nb::handle types) {
  if (!PyTuple_Check(types.ptr())) return value.type().is(types);
  const Py_ssize_t count = PyTuple_GET_SIZE(types.ptr());
  if (!PyTuple_Check(value.ptr()) || PyTuple_GET_SIZE(value.ptr()) != count) return false;
  for (Py_ssize_t n = 0; n < count; ++n) {
    if (!has_types(item(value, n), item(types, n))) return false;
  }
  return true;
}

bool is_plain_leaf(nb::handle value) {
  const Framework* const framework = Framework::if_any(value);
  return framework != nullptr &&
         (framework->role == Role::array || framework->role == Role::number || framework->role == Role::scalar);
}

bool matches_sparse(nb::handle tree, nb::handle form, nb::list& leaves) {
  static nb::handle parts_of;  // The GIL guards it. An initializer would wait on a lock that an import could be behind.
  if (!parts_of) parts_of = nb::object(nb::module_::import_("tensorc._compressed").attr("parts_of")).release();
  const nb::object parts = invoke(nb::borrow(parts_of), tree);
  if (parts.is_none() || !item(parts, 0).equal(form)) return false;
  leaves.extend(item(parts, 1));
  return true;
}

/// Appends the leaves as it goes.
bool matches(nb::handle tree, nb::handle structure, nb::list& leaves) {
  if (structure.is_none()) {
    leaves.append(tree);
    return is_plain_leaf(tree);
  }
  const nb::handle kind = item(structure, 0);
  const nb::handle keys = item(structure, 1);
  const nb::handle children = item(structure, 2);
  const Py_ssize_t count = PyTuple_GET_SIZE(children.ptr());
  const bool is_static = count == 0 && !keys.is_none() && PyTuple_GET_SIZE(keys.ptr()) > 0;
  if (is_static) return tree.is(item(keys, 0)) || (has_types(tree, item(keys, 1)) && tree.equal(item(keys, 0)));
  if (keys.type().is(kind) && PyTuple_Check(keys.ptr())) return matches_sparse(tree, keys, leaves);  // A `Compressed`.
  if (!tree.type().is(kind)) return false;
  if (tree.is_none()) return true;
  // A record that has slots is left to Python.
  const bool is_record = !keys.is_none() && !PyDict_Check(tree.ptr());
  const nb::object items = is_record ? nb::getattr(tree, "__dict__", nb::none()) : nb::borrow(tree);
  if (items.is_none() || PyObject_Size(items.ptr()) != count) return false;

  Py_ssize_t n = 0;
  for (const nb::handle each : items) {
    if (n == count) return false;  // Another thread has added to it.
    if (!keys.is_none() && !each.equal(item(keys, n))) return false;
    if (!matches(keys.is_none() ? nb::borrow(each) : nb::object(items[each]), item(children, n++), leaves))
      return false;
  }
  return n == count;
}

}  // namespace

nb::object first_match(const nb::tuple& known, nb::handle tree) {
  for (const nb::handle pair : known) {
    nb::list leaves;
    if (matches(tree, item(pair, 0), leaves)) return nb::make_tuple(item(pair, 1), leaves);
  }
  return nb::none();
}

void define_trees(nb::module_& module) { module.def("first_match", first_match); }

}  // namespace tensorc::python
