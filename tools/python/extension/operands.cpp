#include "tools/python/extension/operands.hpp"

#include <complex>

#include <nanobind/stl/complex.h>
#include <nanobind/stl/string.h>

#include "tensorc/error.hpp"
#include "tensorc/opencl.hpp"
#include "tools/python/extension/blocks.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {
namespace {

template <typename T>
Tensor scalar_of(T value) {
  Tensor tensor = Tensor::empty({dtype_of<T>(), {}});
  *static_cast<T*>(tensor.data()) = value;
  return tensor;
}

}  // namespace

Operands::Operands(nb::handle positional, nb::handle keywords) {
  const Py_ssize_t count = PyTuple_GET_SIZE(positional.ptr());
  inputs_.reserve(count);
  for (Py_ssize_t n = 0; n < count; ++n) add_input(item(positional, n), {});
  if (!keywords.is_valid()) return;

  for (const auto [keyword, argument] : nb::borrow<nb::dict>(keywords)) {
    if (PyUnicode_CompareWithASCIIString(keyword.ptr(), "out") != 0) {
      add_input(argument, keyword);
    } else if (!argument.is_none()) {
      out_ = argument;
    }
  }
  if (!out_.is_valid() || is_traced_) return;
  if (nb::isinstance<nb::tuple>(out_) || nb::isinstance<nb::list>(out_)) {
    for (const nb::handle output : out_) add_output(output);
  } else {
    add_output(out_);
  }
}

void Operands::add_input(nb::handle argument, nb::handle keyword) {
  if (is_traced_) return;
  if (keyword.is_valid()) keywords_.push_back(nb::cast<std::string>(keyword));
  const std::size_t position = inputs_.size();
  const auto label = [&] { return "input " + (keyword.is_valid() ? keywords_.back() : std::to_string(position)); };
  blaming(label, [&] {
    const Framework& framework = Framework::of(argument);
    is_traced_ = framework.role == Role::traced;
    if (is_traced_) return;
    if (framework.role == Role::blocks) {
      const Blocks& blocks = Blocks::of(argument);
      inputs_.push_back(admit(*blocks.framework, blocks.tensor));
      forms_.push_back(0);
      has_blocks_ = true;
      return;
    }
    if (framework.role != Role::array) numbers_.emplace_back(position, argument);
    if (framework.role == Role::number) {
      inputs_.push_back(std::visit([](auto value) { return scalar_of(value); }, number_from(argument)));
      forms_.push_back(weak);
      return;
    }
    if (std::optional<Tensor> plain = framework.view_if_plain(argument)) {
      inputs_.push_back(admit(framework, std::move(*plain)));
      forms_.push_back(0);
      return;
    }
    const nb::handle exported = held_.emplace_back(invoke(framework.export_input, argument));
    inputs_.push_back(admit(framework, view_of(item(exported, 0))));
    forms_.push_back(static_cast<char>(PyLong_AsLong(item(exported, 1).ptr())));
  });
}

void Operands::add_output(nb::handle argument) {
  const auto label = [&] { return "output " + std::to_string(outputs_.size()); };
  blaming(label, [&] {
    const Framework& framework = Framework::of(argument);
    held_.push_back(nb::borrow(argument));
    if (framework.role == Role::blocks) {
      invoke(argument.attr("_prepare_to_write"));
      const Blocks& blocks = Blocks::of(argument);
      return outputs_.push_back(admit(*blocks.framework, blocks.tensor));
    }
    outputs_.push_back(admit(framework, view_of(held_.emplace_back(invoke(framework.export_output, argument)))));
  });
}

Tensor Operands::admit(const Framework& framework, Tensor tensor) {
  if (framework.role != Role::array) return tensor;
  if (framework_ == nullptr) {
    framework_ = &framework;
    device_ = tensor.device();
  } else if (tensor.device() != device_) {
    throw Error("it is on " + to_string(tensor.device()) + ", but the first array is on " + to_string(device_));
  } else if (&framework != framework_ && device_ != Device::cpu()) {
    throw Error(nb::cast<std::string>(
        nb::str("on a GPU, arrays of {} and {} cannot meet in one call, as each has its own stream")
            .format(framework_->name, framework.name)));
  }
  return tensor;
}

Stream Operands::stream() const {
  if (device_ == Device::cpu()) return {};
  return Stream(PyLong_AsVoidPtr(invoke(framework_->current_stream, nb::int_(device_.index())).ptr()));
}

void Operands::upload_numbers() {
  for (const auto& [position, number] : numbers_) {
    Tensor& input = inputs_[position];
    const nb::handle array =
        held_.emplace_back(invoke(framework_->full, number, to_python(input.dtype()), nb::int_(device_.index())));
    input = view_of_new(array, input.descriptor());
  }
}

void Operands::add_new_output(nb::handle array, const Descriptor& layout) {
  outputs_.push_back(view_of_new(array, layout));
}

Tensor Operands::view_of_new(nb::handle array, const Descriptor& layout) const {
  void* const address = framework_->address_of(array);
  if (device_.kind() != Device::Kind::opencl) return Tensor::view(address, layout, device_);
  return opencl::view({static_cast<opencl::Buffer>(address)}, layout, device_);
}

}  // namespace tensorc::python
