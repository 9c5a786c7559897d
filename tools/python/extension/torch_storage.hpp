#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>

#include "tensorc/tensor.hpp"
#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// Turns row-major results on the CPU into tensors that behave as PyTorch's own. The GIL guards it.
class TorchResults {
 public:
  /// The arguments are described in _core.pyi.
  TorchResults(nb::object dtype_named, nb::object empty, nb::object address, nb::object storage, nb::object view);

  nb::object make(Tensor result);

 private:
  /// A descriptor, as PyTorch takes it.
  struct Layout {
    Descriptor descriptor;
    nb::object shape;
    nb::object strides;
    nb::object dtype;
  };

  std::shared_ptr<const Layout> layout_of(const Descriptor& descriptor);
  nb::object adopt(Tensor result, std::size_t bytes) const;

  nb::object dtype_named_;
  nb::object empty_;
  nb::object address_;
  nb::object storage_;
  nb::object view_;
  nb::dict keywords_;                                                       ///< For `storage_`.
  std::unordered_map<std::size_t, std::shared_ptr<const Layout>> layouts_;  ///< By a hash, which may collide.
};

void define_torch_results(nb::module_& module);

}  // namespace tensorc::python
