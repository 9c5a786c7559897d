#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>

#include "tensorc/tensor.hpp"
#include "tools/python/extension/interpreter.hpp"

namespace tensorc::python {

/// Makes tensors for results, which behave as PyTorch's own. The GIL guards it.
class TorchResults {
 public:
  /// A row-major result, and how PyTorch is to see it.
  struct Layout {
    Descriptor descriptor;
    nb::object shape;
    nb::object strides;
    nb::object dtype;
  };

  /// `parts` is the class `_ResultParts` of _frameworks/torch.py.
  explicit TorchResults(nb::handle parts);

  /// PyTorch's axis `order[n]` is the descriptor's axis `n`. Without an order, they are the same.
  Layout layout(const Descriptor& descriptor, std::span<const int> order = {}) const;

  /// For a row-major result on the CPU.
  nb::object make(Tensor result);

  /// Whether `allocate` can do so now.
  bool can_allocate_on(Device device) const;
  /// A tensor that is yet to be written, and its address.
  std::pair<nb::object, void*> allocate(const Layout& layout, Device device) const;

 private:
  std::shared_ptr<const Layout> layout_of(const Descriptor& descriptor);
  std::pair<nb::object, void*> allocate_with(nb::handle empty, const Layout& layout) const;
  nb::object view(nb::handle storage, const Layout& layout) const;
  nb::object adopt(Tensor result) const;

  nb::object dtype_named_;
  nb::object empty_;
  nb::object empty_on_gpu_;
  nb::object current_gpu_;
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
