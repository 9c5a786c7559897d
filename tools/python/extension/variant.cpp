#include "tools/python/extension/variant.hpp"

#include <array>
#include <optional>
#include <span>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tensorc/internal.hpp"
#include "tensorc/ops.hpp"
#include "tools/python/extension/blocks.hpp"
#include "tools/python/extension/memory.hpp"

namespace tensorc::python {
namespace {

constexpr std::size_t max_blueprints = 512;

Expr value_of(Expr input, char form) {
  if ((form & weak) != 0) return internal::as_number(input);
  if ((form & conjugated) != 0) input = conj(input);
  return (form & negated) != 0 ? -input : input;
}

/// It is a call, so that the outputs are checked as in any other.
void copy_all(const std::vector<Tensor>& results, const std::vector<Tensor>& outputs) {
  static const auto* const identity =
      new Function([](const std::vector<Expr>& inputs) { return inputs; }, std::nullopt);
  identity->call_into(results, outputs);
}

void append_words(std::string& key, std::span<const std::int64_t> words) {
  key.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
}

/// For tensors or traced ones.
template <typename Input>
void append_signature(std::string& key, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    append_words(key, std::array<std::int64_t, 2>{static_cast<std::int64_t>(input.dtype()), input.rank()});
    append_words(key, input.shape());
  }
}

/// Makes `key` stand for all that the blueprints of a call depend on.
void write_key(std::string& key, const Operands& operands) {
  key.clear();
  append_words(key, std::array<std::int64_t, 2>{reinterpret_cast<std::intptr_t>(&operands.framework()),
                                                operands.device().index()});
  append_signature(key, operands.inputs());
}

nb::object factory_for(const Descriptor& layout, const Operands& operands) {
  return invoke(operands.framework().factory, to_python(layout.dtype()), to_python(layout.shape()),
                nb::int_(operands.device().index()));
}

nb::object finished(const nb::object& array, const Operands& operands) {
  const nb::object& finish = operands.framework().finish;
  return finish.is_none() ? array : invoke(finish, array, nb::bool_(operands.has_doubles()));
}

/// Makes a call on the framework's stream, with the framework's memory.
template <typename Call>
void launch_once(const Operands& operands, const Call& call) {
  const Framework& framework = operands.framework();
  const Stream stream = operands.stream();
  Loans loans(framework);
  without_gil([&] {
    call(CallOptions{.stream = stream, .allocator = loans.allocator()});
    if (!framework.has_streams) synchronize(operands.device(), stream);
  });
  operands.note_queued();
}

/// Code, tables and the libraries' handles take memory from the driver, which may all be in the framework's cache.
template <typename Call>
void launch(Operands& operands, const Call& call) {
  operands.upload_numbers();
  try {
    return launch_once(operands, call);
  } catch (const Error& error) {
    // Of several given outputs, one may have replaced an input already.
    const bool can_repeat = !operands.out().is_valid() || operands.outputs().size() == 1;
    if (error.kind() != Error::Kind::out_of_memory || !can_repeat) throw;
  }
  invoke(operands.framework().free_cache, nb::int_(operands.device().index()));
  launch_once(operands, call);
}

}  // namespace

Variant::Variant(nb::handle owner, std::string forms, std::vector<std::string> keywords,
                 const std::vector<std::string>& names, const Options& options, Integers literals,
                 const NamedAxes& dynamic_axes)
    : owner_(owner),
      forms_(std::move(forms)),
      keywords_(std::move(keywords)),
      literals_(std::move(literals)),
      function_([this](const std::vector<Expr>& inputs) { return trace(inputs); }, names, options) {
  DynamicAxes axes;
  for (const std::string& name : names) {
    const auto found = dynamic_axes.find(name);
    axes.push_back(found != dynamic_axes.end() ? found->second : std::vector<std::string>());
  }
  if (!dynamic_axes.empty()) function_ = function_.with_dynamic_axes(std::move(axes));
}

std::vector<Expr> Variant::trace(const std::vector<Expr>& given) {
  std::vector<Expr> inputs = given;
  for (std::size_t n = 0; n < inputs.size(); ++n) inputs[n] = value_of(inputs[n], forms_[n]);
  for (const auto& [n, literal] : literals_) inputs[n] = std::visit([](auto value) { return Expr(value); }, literal);
  const WithGil gil;
  nb::object traced;
  try {
    traced = invoke(owner_.attr("_trace"), nb::cast(inputs), nb::cast(keywords_));
  } catch (const nb::python_error& error) {
    // The function then traces again with plain numbers, which gives a better message, or none.
    const auto has_symbols = [](const Expr& input) { return std::ranges::any_of(input.extents(), &Size::is_symbolic); };
    if (error.matches(PyExc_Exception) && std::ranges::any_of(given, has_symbols)) throw Error(error.what());
    throw;
  }
  const nb::object packer = nb::borrow(item(traced, 1));
  if (!packer_.is_valid()) packer_ = packer;
  if (!packer.equal(packer_)) {
    std::string signature;
    append_signature(signature, given);
    other_packers_[signature] = packer;
  }
  return nb::cast<std::vector<Expr>>(item(traced, 0));
}

nb::object packed(nb::handle packer, const nb::tuple& results) {
  if (packer.is_none()) return nb::borrow(item(results, 0));
  return packer.is(reinterpret_cast<PyObject*>(&PyTuple_Type)) ? nb::object(results)
                                                               : invoke(nb::borrow(packer), results);
}

nb::handle Variant::packer_for(const Operands& operands) const {
  if (other_packers_.empty()) return packer_;
  std::string signature;
  append_signature(signature, operands.inputs());
  const auto other = other_packers_.find(signature);
  return other != other_packers_.end() ? other->second : packer_;
}

template <typename Result>
nb::object Variant::pack(const Operands& operands, std::size_t count, const Result& result) const {
  const nb::handle packer = packer_for(operands);
  if (packer.is_none()) return result(0);
  nb::list results;
  for (std::size_t n = 0; n < count; ++n) results.append(result(n));
  return packed(packer, nb::tuple(results));
}

nb::object Variant::hand_over(std::vector<Tensor> results, const Operands& operands) const {
  return pack(operands, results.size(), [&](std::size_t n) {
    const std::optional<BlockSparse> blocks = BlockSparse::of(results[n]);
    const nb::object array =
        finished(operands.framework().array_of(blocks ? blocks->values() : std::move(results[n])), operands);
    return blocks ? wrap_blocks(*blocks, array) : array;
  });
}

nb::object Variant::call_on_cpu(const Operands& operands) const {
  if (operands.out().is_valid()) {
    without_gil([&] { function_.call_into(operands.inputs(), operands.outputs()); });
    return nb::borrow(operands.out());
  }
  return hand_over(without_gil([&] { return function_.call(operands.inputs()); }), operands);
}

nb::object Variant::call_through(Device device, const Operands& operands) const {
  std::vector<Tensor> results = without_gil([&] {
    std::vector<Tensor> inputs = operands.inputs();
    for (Tensor& input : inputs) input = input.to(device);
    std::vector<Tensor> computed = function_.call(inputs, {.device = device});
    for (Tensor& result : computed) result = result.to(Device::cpu());
    if (operands.out().is_valid()) copy_all(computed, operands.outputs());
    return computed;
  });
  return operands.out().is_valid() ? nb::borrow(operands.out()) : hand_over(std::move(results), operands);
}

nb::object Variant::call_on_gpu(Operands& operands) {
  if (operands.out().is_valid()) {
    launch_into_outputs(operands);
    return nb::borrow(operands.out());
  }
  const Blueprints blueprints = blueprints_for(operands);
  if (!blueprints) return call_with_blocks_on_gpu(operands);
  std::vector<nb::object> arrays;
  for (const auto& [layout, factory] : *blueprints) {
    operands.add_new_output(arrays.emplace_back(invoke(factory)), layout);
  }
  launch_into_outputs(operands);
  return pack(operands, arrays.size(), [&](std::size_t n) { return finished(arrays[n], operands); });
}

void Variant::launch_into_outputs(Operands& operands) const {
  launch(operands,
         [&](const CallOptions& options) { function_.call_into(operands.inputs(), operands.outputs(), options); });
}

nb::object Variant::call_with_blocks_on_gpu(Operands& operands) const {
  std::vector<nb::object> arrays;
  const auto allocate = [&](const Descriptor& layout) {
    const WithGil gil;
    operands.add_new_output(arrays.emplace_back(invoke(factory_for(layout, operands))), layout);
    return operands.outputs().back();
  };
  std::vector<Tensor> results;
  launch(operands, [&](const CallOptions& options) {
    results = internal::call_with_blocks(function_, operands.inputs(), options, allocate);
  });
  return pack(operands, results.size(), [&](std::size_t n) {
    // Any arrays before these are those of an attempt that ran out of memory.
    const nb::object array = finished(arrays[arrays.size() - results.size() + n], operands);
    const std::optional<BlockSparse> blocks = BlockSparse::of(results[n]);
    return blocks ? wrap_blocks(*blocks, array) : array;
  });
}

Variant::Blueprints Variant::blueprints_for(const Operands& operands) {
  if (operands.has_blocks()) return nullptr;
  write_key(latest_key_, operands);
  if (const auto known = blueprints_.find(latest_key_); known != blueprints_.end()) return known->second;
  std::string key = latest_key_;  // Tracing runs Python, and so lets other calls in.
  Blueprints made = make_blueprints(operands);
  if (blueprints_.size() >= max_blueprints) blueprints_.clear();
  return blueprints_[std::move(key)] = std::move(made);
}

Variant::Blueprints Variant::make_blueprints(const Operands& operands) const {
  const std::vector<Descriptor> layouts = function_.output_descriptors(operands.input_descriptors());
  if (internal::gives_blocks(function_)) return nullptr;
  std::vector<Blueprint> made;
  made.reserve(layouts.size());
  for (const Descriptor& layout : layouts) made.push_back({layout, factory_for(layout, operands)});
  return std::make_shared<const std::vector<Blueprint>>(std::move(made));
}

}  // namespace tensorc::python
