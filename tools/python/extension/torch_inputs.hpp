#pragma once

#include <cstdint>
#include <optional>

#include <dlpack/dlpack.h>

#include "tools/python/extension/interpreter.hpp"
#include "tools/python/extension/memory.hpp"

namespace tensorc::python {

/// Reads PyTorch's plain tensors, without running Python: those that are just what their memory holds, and that
/// autograd need not know about.
class TorchInputs {
 public:
  /// Which tensors autograd would follow into a call that is made now.
  enum class Autograd : std::uint8_t { none, those_that_require_it, any };

  /// `parts` is the class `_InputParts` of _frameworks/torch.py.
  explicit TorchInputs(nb::handle parts);

  Autograd autograd() const;

  /// Its shape and strides are the tensor's own, and change with it.
  std::optional<DLTensor> view_if_plain(nb::handle tensor, Autograd autograd) const;

 private:
  /// Functions of libtorch. An `at::Tensor` is nothing but the address of its implementation.
  using Test = bool (*)(void* const& tensor);
  using Query = int (*)(void* const* tensor, std::int64_t* answer);

  bool lies_in_storage(void* implementation, const DLTensor& view) const;

  const ExchangeApi* exchange_api_;
  nb::object tensor_type_;
  nb::object parameter_type_;
  nb::object is_grad_enabled_;
  nb::object forward_ad_;
  nb::object level_name_;
  nb::object requires_grad_name_;
  nb::object implementation_name_;
  Test is_negated_ = nullptr;
  Test is_conjugated_ = nullptr;
  Query storage_bytes_ = nullptr;
  Query storage_offset_ = nullptr;
};

void define_torch_inputs(nb::module_& module);

}  // namespace tensorc::python
