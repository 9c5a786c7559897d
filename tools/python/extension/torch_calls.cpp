#include "tools/python/extension/torch_calls.hpp"

#include <array>
#include <bit>
#include <span>

#include "tensorc/error.hpp"
#include "tools/python/extension/memory.hpp"

namespace tensorc::python {
namespace {

constexpr std::size_t max_calls = 512;
/// No plan makes use of more in an input.
constexpr std::uintptr_t most_alignment = 16;

template <typename T>
void append_values(std::string& key, const T* values, std::size_t count = 1) {
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

void append_layout(std::string& key, const DLTensor& tensor) {
  const int alignment = std::countr_zero(reinterpret_cast<std::uintptr_t>(data_of(tensor)) | most_alignment);
  const std::array<int, 8> header{'t',         tensor.dtype.code,         tensor.dtype.bits,       tensor.dtype.lanes,
                                  tensor.ndim, tensor.device.device_type, tensor.device.device_id, alignment};
  append_values(key, &header);
  append_values(key, tensor.shape, tensor.ndim);
  append_values(key, tensor.strides, tensor.ndim);
}

/// False for anything but a float, or an integer of 64 bits.
bool append_number(std::string& key, nb::handle number) {
  if (PyFloat_CheckExact(number.ptr())) {
    key.push_back('f');
    return true;
  }
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  key.push_back('i');
  append_values(key, &value);
  return overflow == 0;
}

bool is_lack_of_memory(const Error& error) { return error.kind() == Error::Kind::out_of_memory; }

}  // namespace

std::optional<PlainArguments> PlainArguments::read(nb::handle positional) {
  constexpr std::size_t usual_key_bytes = 96;
  const Py_ssize_t count = PyTuple_GET_SIZE(positional.ptr());
  const auto is_number = [](nb::handle each) {
    return PyFloat_CheckExact(each.ptr()) || PyLong_CheckExact(each.ptr());
  };
  Py_ssize_t first = 0;
  while (first < count && is_number(item(positional, first))) ++first;
  const Framework* const framework = first < count ? Framework::if_any(item(positional, first)) : nullptr;
  if (framework == nullptr || framework->torch_inputs == nullptr || framework->is_watching()) return std::nullopt;

  const TorchInputs::Autograd autograd = framework->torch_inputs->autograd();
  PlainArguments arguments{positional, framework, {}, std::vector<void*>(count)};
  arguments.key.reserve(count * usual_key_bytes);
  for (Py_ssize_t n = 0; n < count; ++n) {
    const nb::handle argument = item(positional, n);
    if (is_number(argument)) {
      if (!append_number(arguments.key, argument)) return std::nullopt;
      continue;
    }
    const std::optional<DLTensor> view = framework->torch_inputs->view_if_plain(argument, autograd);
    if (!view) return std::nullopt;
    append_layout(arguments.key, *view);
    arguments.addresses[n] = data_of(*view);
  }
  return arguments;
}

TorchCalls::Call::Call(internal::PreparedCall prepared, nb::handle packer, const Operands& operands,
                       const MemoryOrders& orders)
    : prepared_(std::move(prepared)), packer_(nb::borrow(packer)), device_(operands.device()) {
  for (const Descriptor& result : prepared_.results()) {
    const std::span<const int> order =
        results_.size() < orders.size() ? orders[results_.size()] : std::span<const int>();
    results_.push_back(operands.framework().torch_results->layout(result, order));
  }
  for (std::size_t n = 0; n < operands.inputs().size(); ++n) {
    if ((operands.forms()[n] & weak) != 0) numbers_.emplace_back(n, operands.inputs()[n]);
  }
}

nb::object TorchCalls::Call::make(PlainArguments& arguments) const {
  const Framework& framework = *arguments.framework;
  if (!framework.torch_results->can_allocate_on(device_)) return {};

  std::vector<double> floats;
  floats.reserve(numbers_.size());
  std::vector<nb::object> uploads;
  for (const auto& [position, first] : numbers_) {
    const nb::handle number = item(arguments.positional, static_cast<Py_ssize_t>(position));
    void*& address = arguments.addresses[position];
    if (device_ != Device::cpu()) {
      address = framework.address_of(
          uploads.emplace_back(invoke(framework.full, number, to_python(first.dtype()), nb::int_(device_.index()))));
    } else {
      address = first.dtype() == DType::f64 ? &floats.emplace_back(PyFloat_AS_DOUBLE(number.ptr())) : first.data();
    }
  }

  const auto results = nb::steal<nb::tuple>(PyTuple_New(std::ssize(results_)));
  if (!results.is_valid()) throw nb::python_error();
  std::vector<void*> outputs(results_.size());
  for (std::size_t n = 0; n < results_.size(); ++n) {
    auto [array, address] = framework.torch_results->allocate(results_[n], device_);
    PyTuple_SET_ITEM(results.ptr(), n, array.release().ptr());
    outputs[n] = address;
  }
  try {
    launch(arguments, outputs);
  } catch (const Error& error) {
    if (device_ == Device::cpu() || !is_lack_of_memory(error)) throw;
    return {};
  }
  return packed(packer_, results);
}

void TorchCalls::Call::launch(const PlainArguments& arguments, std::span<void* const> outputs) const {
  if (device_ == Device::cpu()) return without_gil([&] { prepared_.run(arguments.addresses, outputs, {}); });
  const Stream stream = arguments.framework->stream_on(device_);
  Loans loans(*arguments.framework);
  without_gil([&] { prepared_.run(arguments.addresses, outputs, {.stream = stream, .allocator = loans.allocator()}); });
}

std::shared_ptr<const TorchCalls::Call> TorchCalls::find(const PlainArguments& arguments) const {
  const auto known = calls_.find(arguments.key);
  return known != calls_.end() ? known->second : nullptr;
}

std::shared_ptr<const TorchCalls::Call> TorchCalls::add(const PlainArguments& arguments, const Variant& variant,
                                                        Operands& operands, const MemoryOrders& orders) {
  if (!arguments.framework->torch_results->can_allocate_on(operands.device())) return nullptr;
  std::optional<internal::PreparedCall> prepared;
  try {
    operands.upload_numbers();
    prepared = without_gil([&] { return internal::PreparedCall::of(variant.function(), operands.inputs()); });
  } catch (const Error& error) {
    if (operands.device() == Device::cpu() || !is_lack_of_memory(error)) throw;
  }
  if (!prepared) return nullptr;
  auto call = std::make_shared<const Call>(std::move(*prepared), variant.packer_for(operands), operands, orders);
  if (calls_.size() >= max_calls) calls_.clear();
  return calls_[arguments.key] = std::move(call);
}

}  // namespace tensorc::python
