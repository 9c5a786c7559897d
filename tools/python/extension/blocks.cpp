#include "tools/python/extension/blocks.hpp"

#include <string>

#include <nanobind/stl/vector.h>

#include "tensorc/error.hpp"
#include "tools/python/extension/module.hpp"
#include "tools/python/extension/operands.hpp"

namespace tensorc::python {
namespace {

using Sections = BlockSparse::Sections;
using Coordinates = std::vector<BlockSparse::Coordinates>;

/// Views the arrays of one block-sparse tensor.
class BlockViewer {
 public:
  Tensor view(nb::handle array) {
    const Framework& framework = Framework::of(array);
    if (framework.role != Role::array && framework.role != Role::nested) throw Error("it is not an array");
    const nb::handle exported = held_.emplace_back(invoke(framework.export_input, array));
    held_.push_back(nb::borrow(array));
    if ((PyLong_AsLong(item(exported, 1).ptr()) & (conjugated | negated)) != 0) {
      throw Error("it is a lazily conjugated or negated view: pass its .resolve_conj().resolve_neg()");
    }
    Tensor tensor = view_of(item(exported, 0));
    if (framework_ == nullptr) framework_ = &framework;
    if (framework_ != &framework && tensor.device() != Device::cpu()) {
      throw Error("on a GPU, all blocks must be arrays of one framework");
    }
    return tensor;
  }

  Blocks finish(BlockSparse tensor) && { return {std::move(tensor), framework_, std::move(held_)}; }

 private:
  const Framework* framework_ = nullptr;
  std::vector<nb::object> held_;
};

Blocks from_arrays(const Sections& sections, const Coordinates& coordinates, const nb::list& arrays) {
  BlockViewer viewer;
  std::vector<BlockSparse::Block> blocks;
  for (const BlockSparse::Coordinates& at : coordinates) {
    const auto label = [&] { return std::string("block ") + nb::str(nb::handle(to_python(at))).c_str(); };
    blaming(label, [&] { blocks.push_back({at, viewer.view(arrays[blocks.size()])}); });
  }
  return std::move(viewer).finish({sections, blocks});
}

template <typename Make>
Blocks over_values(nb::handle values, const Make& make) {
  BlockViewer viewer;
  Tensor vector;
  blaming([] { return std::string("the values"); }, [&] { vector = viewer.view(values); });
  return std::move(viewer).finish(make(vector));
}

Blocks with_values(const BlockSparse& pattern, nb::handle values) {
  return over_values(values, [&](const Tensor& vector) { return pattern.with_values(vector); });
}

/// The values are in tensorc's own memory, and not yet in an array.
Blocks from_dense(nb::handle array, const Sections& sections) {
  const nb::tuple arguments = nb::make_tuple(array);
  const Operands operands(arguments, {}, Operands::Use::plan);
  if (operands.diverted_to() != nullptr) throw Error("from_dense takes an array; in a trace, use to_blocks");
  const Stream stream = operands.stream();
  BlockSparse blocks =
      without_gil([&] { return BlockSparse::from_dense(operands.inputs().front(), sections, stream); });
  return {std::move(blocks), &operands.framework(), {}, static_cast<char>(operands.forms().front() & ~weak)};
}

nb::list coordinates_of(const Blocks& blocks) {
  nb::list rows;
  for (std::size_t n = 0; n < blocks.tensor.block_count(); ++n)
    rows.append(to_python(blocks.tensor.block(n).coordinates));
  return rows;
}

}  // namespace

nb::object wrap_blocks(const BlockSparse& result, nb::handle values) {
  static const nb::handle wrap = nb::object(nb::module_::import_("tensorc._blocks").attr("wrap")).release();
  return invoke(wrap, nb::cast(with_values(result, values)), values);
}

void define_blocks(nb::module_& module) {
  nb::class_<Blocks>(module, "Blocks")
      .def_static("from_arrays", from_arrays)
      .def_static("from_values",
                  [](const Sections& sections, const Coordinates& coordinates, nb::handle values) {
                    return over_values(
                        values, [&](const Tensor& vector) { return BlockSparse(sections, coordinates, vector); });
                  })
      .def_static("from_dense", from_dense)
      .def("with_values", [](const Blocks& blocks, nb::handle values) { return with_values(blocks.tensor, values); })
      .def("sections", [](const Blocks& blocks) { return blocks.tensor.sections(); })
      .def("coordinates", coordinates_of)
      .def("dtype", [](const Blocks& blocks) { return to_python(blocks.tensor.tensor().dtype()); });
}

}  // namespace tensorc::python
