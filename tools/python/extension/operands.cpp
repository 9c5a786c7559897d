#include "tools/python/extension/operands.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include <nanobind/stl/string.h>

#include "tensorc/error.hpp"
#include "tensorc/opencl.hpp"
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

nb::list list_of(const std::vector<nb::handle>& objects) {
  nb::list list;
  for (const nb::handle object : objects) list.append(object);
  return list;
}

}  // namespace

bool is_out(nb::handle keyword) { return PyUnicode_CompareWithASCIIString(keyword.ptr(), "out") == 0; }

Operands::Operands(nb::handle positional, nb::handle keywords, Use use)
    : positional_(positional), named_(keywords), use_(use) {
  const Py_ssize_t count = PyTuple_GET_SIZE(positional.ptr());
  inputs_.reserve(count);
  for (Py_ssize_t n = 0; n < count; ++n) add_input(item(positional, n), {});
  if (named_.is_valid()) add_keywords();
  if (diverted_to_ == nullptr && first_fault_) std::rethrow_exception(first_fault_);
  if (diverted_to_ != nullptr || framework_ == nullptr || framework_->before_call.is_none()) return;
  invoke(framework_->before_call, input_arguments(), list_of(written_));
}

void Operands::add_keywords() {
  for (const auto [keyword, argument] : nb::borrow<nb::dict>(named_)) {
    if (!is_out(keyword)) {
      add_input(argument, keyword);
    } else if (!argument.is_none()) {
      out_ = argument;
    }
  }
  if (!out_.is_valid() || diverted_to_ != nullptr || first_fault_) return;
  if (nb::isinstance<nb::tuple>(out_) || nb::isinstance<nb::list>(out_)) {
    for (const nb::handle output : out_) add_output(output);
  } else {
    add_output(out_);
  }
}

void Operands::add_input(nb::handle argument, nb::handle keyword) {
  if (is_decided()) return;
  const std::size_t position = input_count_++;
  if (keyword.is_valid()) keywords_.push_back(nb::cast<std::string>(keyword));
  const auto label = [&] { return "input " + (keyword.is_valid() ? keywords_.back() : std::to_string(position)); };
  try {
    blaming(label, [&] { read(argument); });
  } catch (const Error&) {
    if (diverted_to_ != nullptr) throw;
    if (!first_fault_) first_fault_ = std::current_exception();
  }
}

void Operands::read(nb::handle argument) {
  const auto add = [&](Tensor tensor, long form) {
    inputs_.push_back(std::move(tensor));
    forms_.push_back(static_cast<char>(form));
  };
  const Framework& framework = Framework::of(argument);
  if (diverted_to_ != nullptr && framework.role != Role::traced && framework.role != Role::nested) return;
  switch (framework.role) {
    case Role::traced:
    case Role::nested: diverted_to_ = &framework; return;
    case Role::blocks: {
      has_blocks_ = true;
      const Blocks& blocks = borrow_blocks(argument, "_view_to_read");
      if (use_ == Use::call && !blocks.framework->is_watched.is_none() && framework.must_see(argument))
        diverted_to_ = blocks.framework;
      return add(admit(*blocks.framework, blocks.tensor), blocks.form);
    }
    case Role::number:
      python_numbers_.push_back(inputs_.size());
      numbers_.emplace_back(inputs_.size(), argument);
      return add(std::visit([](auto value) { return scalar_of(value); }, number_from(argument)), weak);
    case Role::scalar: numbers_.emplace_back(inputs_.size(), argument); break;
    case Role::array:
      if (std::optional<Tensor> plain = framework.view_if_plain(argument, Access::read)) {
        return add(admit(framework, std::move(*plain)), 0);
      }
      if (use_ == Use::call && framework.must_see(argument)) {
        diverted_to_ = &framework;
        return;
      }
  }
  const nb::handle exported = held_.emplace_back(invoke(framework.export_input, argument));
  add(admit(framework, view_of(item(exported, 0))), PyLong_AsLong(item(exported, 1).ptr()));
}

void Operands::add_output(nb::handle argument) {
  const auto label = [&] { return "output " + std::to_string(outputs_.size()); };
  blaming(label, [&] { outputs_.push_back(view_to_write(argument)); });
  if (device_ != Device::cpu()) written_.push_back(held_.emplace_back(nb::borrow(argument)));
}

Tensor Operands::view_to_write(nb::handle argument) {
  const Framework& framework = Framework::of(argument);
  if (framework.role == Role::blocks) {
    const Blocks& blocks = borrow_blocks(argument, "_view_to_write");
    return admit(*blocks.framework, blocks.tensor);
  }
  const nb::handle listed =
      held_.emplace_back(nb::make_tuple(argument));  // Another thread may empty a list of outputs.
  std::optional<Tensor> tensor = framework.view_if_plain(argument, Access::write);
  if (!tensor) tensor = view_of(held_.emplace_back(invoke(framework.export_output, argument)));
  invoke(framework.note_writes, listed);
  return admit(framework, std::move(*tensor));
}

const Blocks& Operands::borrow_blocks(nb::handle argument, const char* method) {
  return nb::cast<const Blocks&>(held_.emplace_back(invoke(argument.attr(method))));
}

Tensor Operands::admit(const Framework& framework, Tensor tensor) {
  if (framework.role != Role::array) return tensor;
  if (std::exchange(checked_, &framework) != &framework && use_ == Use::call && framework.is_watching())
    diverted_to_ = &framework;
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

std::vector<Descriptor> Operands::input_descriptors() const {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(inputs_.size());
  for (const Tensor& input : inputs_) descriptors.push_back(input.descriptor());
  return descriptors;
}

std::span<const std::size_t> Operands::numbers_with_integer() const {
  const auto is_integer = [&](std::size_t n) {
    return inputs_[n].dtype() == DType::i64 || inputs_[n].dtype() == DType::u64;
  };
  return std::ranges::any_of(python_numbers_, is_integer) ? python_numbers_ : std::span<const std::size_t>();
}

bool Operands::has_doubles() const {
  for (std::size_t n = 0; n < inputs_.size(); ++n) {
    const DType dtype = inputs_[n].dtype();
    if ((forms_[n] & weak) == 0 && (dtype == DType::f64 || dtype == DType::c128)) return true;
  }
  return false;
}

nb::list Operands::input_arguments() const {
  nb::list arguments(positional_);
  if (!named_.is_valid()) return arguments;
  for (const auto [keyword, argument] : nb::borrow<nb::dict>(named_)) {
    if (!is_out(keyword)) arguments.append(argument);
  }
  return arguments;
}

void Operands::note_queued() const {
  if (!framework_->after_call.is_none()) invoke(framework_->after_call, input_arguments(), list_of(written_));
}

Stream Operands::stream() const { return device_ == Device::cpu() ? Stream() : framework_->stream_on(device_); }

void Operands::upload_numbers() {
  if (device_ == Device::cpu()) return;
  for (const auto& [position, number] : numbers_) {
    Tensor& input = inputs_[position];
    const nb::handle array =
        held_.emplace_back(invoke(framework_->full, number, to_python(input.dtype()), nb::int_(device_.index())));
    input = view_of_new(array, input.descriptor());
  }
}

void Operands::add_new_output(nb::handle array, const Descriptor& layout) {
  outputs_.push_back(view_of_new(array, layout));
  written_.push_back(held_.emplace_back(nb::borrow(array)));
}

Tensor Operands::view_of_new(nb::handle array, const Descriptor& layout) const {
  void* const address = framework_->address_of(array);
  if (device_.kind() != Device::Kind::opencl) return Tensor::view(address, layout, device_);
  return opencl::view({static_cast<opencl::Buffer>(address)}, layout, device_);
}

}  // namespace tensorc::python
