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
  /// `parts` is the class `_ResultParts` of _frameworks/torch.py.
  explicit TorchResults(nb::handle parts);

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
  nb::object view(nb::handle storage, const Layout& layout) const;
  nb::object adopt(Tensor result, std::size_t bytes) const;

  nb::object dtype_named_;
  nb::object empty_;
  nb::object address_;
  nb::object storage_;
  nb::object set_;
  nb::object set_unseen_;
  nb::object watchers_;
  nb::dict keywords_;                                                       ///< For `storage_`.
  std::unordered_map<std::size_t, std::shared_ptr<const Layout>> layouts_;  ///< By a hash, which may collide.
};

void define_torch_results(nb::module_& module);

}  // namespace tensorc::python
