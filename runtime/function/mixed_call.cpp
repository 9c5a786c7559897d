#include "runtime/function/mixed_call.hpp"

#include <algorithm>
#include <optional>

#include "ir/number.hpp"
#include "kernels/node.hpp"
#include "runtime/small_vector.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc {
namespace runtime {
namespace {

/// What a variant gives to the function's body at one position.
struct Source {
  std::optional<Expr> constant{};  ///< Otherwise, its next input.
  bool is_number = false;
};

Expr literal_of(const ir::Number& number) {
  return std::visit([](auto value) { return Expr(value); }, number);
}

ir::Digest digest_of_constant(const Expr& constant) {
  if (!kernels::as_literal(constant) && kernels::current_trace() != 0) {
    fail(
        "a call on tensors got the traced {}: pass each tensor to the body as an input, and call a function on Exprs "
        "as f(x, y) or with call_traced",
        kernels::describe(constant));
  }
  const kernels::Element* const element = kernels::as_element(constant);
  ir::Hasher hasher;
  hasher << (element ? element->scalar.digest() : kernels::to_definition(constant).digest())
         << kernels::is_weak(constant) << kernels::is_in_blocks(constant);
  return hasher.digest();
}

Function variant_with(const Function::Impl& function, std::vector<Source> sources) {
  std::vector<std::string> names;
  DynamicAxes axes;
  for (std::size_t n = 0; n < sources.size(); ++n) {
    if (sources[n].constant) continue;
    names.push_back(function.input_name(n));
    if (n < function.dynamic_axes().size()) axes.push_back(function.dynamic_axes()[n]);
  }
  auto body = [whole = function.body(), sources = std::move(sources)](const std::vector<Expr>& inputs) {
    std::vector<Expr> all;
    auto input = inputs.begin();
    for (const Source& source : sources)
      all.push_back(source.constant ? *source.constant : source.is_number ? kernels::weakened(*input++) : *input++);
    return whole(all);
  };
  const Function variant(std::move(body), std::move(names), function.options());
  return axes.empty() ? variant : variant.with_dynamic_axes(std::move(axes));
}

Context& context_among(CallInputs inputs, Tensors outputs, const CallOptions& options) {
  for (const CallInput& input : inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input.content)) return Tensor::Impl::of(*tensor).context();
  }
  return outputs.empty() ? Context::of(options.device.value_or(Device::cpu())) : Tensor::Impl::of(outputs[0]).context();
}

}  // namespace

MixedCall::MixedCall(const Function& function, CallInputs inputs, Tensors outputs, const CallOptions& options) {
  Function::Impl& impl = Function::Impl::of(function);
  impl.check_input_count(inputs.size());
  bind(impl, inputs, false);
  if (numbers_.empty()) return;

  Context& context = context_among(inputs, outputs, options);
  // A graph would read the numbers again when they are gone.
  if (context.backend().recording(options.stream.handle()) || !numbers_can_be_inputs()) bind(impl, inputs, true);
  if (context.device() == Device::cpu()) return;
  for (const std::size_t n : numbers_) {
    const DType dtype = tensors_[n].dtype();
    tensors_[n] = Tensor::empty({dtype, {}}, context.device(), options.stream, options.allocator);
    context.backend().upload(tensors_[n].data(), &storage_[n], size_of(dtype), options.stream.handle());
  }
}

void MixedCall::bind(Function::Impl& function, CallInputs inputs, bool as_literals) {
  tensors_.clear();
  tensors_.reserve(inputs.size());
  numbers_.clear();
  SmallVector<char, 256> key;
  const auto add_to_key = [&](char kind, const auto& value) {
    key.push_back(kind);
    key.append(std::string_view(reinterpret_cast<const char*>(&value), sizeof(value)));
  };
  for (const CallInput& input : inputs) {
    const auto* const number = std::get_if<ir::Number>(&input.content);
    if (const auto* tensor = std::get_if<Tensor>(&input.content)) {
      key.push_back('t');
      tensors_.push_back(*tensor);
    } else if (number == nullptr) {
      add_to_key('c', digest_of_constant(std::get<Expr>(input.content)));
    } else if (as_literals) {
      std::visit([&](const auto& value) { add_to_key(static_cast<char>('0' + number->index()), value); }, *number);
    } else {
      key.push_back('n');
      storage_.resize(inputs.size());
      void* const place = &storage_[numbers_.emplace_back(tensors_.size())];
      const DType dtype = widest_type_of(*number);
      ir::write_element(dtype, place, *number);
      tensors_.push_back(Tensor::view(place, {dtype, {}}));
    }
  }

  const ir::Digest digest = ir::digest_of({key.data(), key.size()});
  variant_ = function.variants().find(digest);
  if (variant_) return;
  std::vector<Source> sources;
  for (const CallInput& input : inputs) {
    Source& source = sources.emplace_back();
    if (const auto* constant = std::get_if<Expr>(&input.content)) source.constant = *constant;
    if (const auto* number = std::get_if<ir::Number>(&input.content)) {
      source.is_number = true;
      if (as_literals) source.constant = literal_of(*number);
    }
  }
  variant_ =
      function.variants().insert(digest, std::make_shared<const Function>(variant_with(function, std::move(sources))));
}

bool MixedCall::numbers_can_be_inputs() const {
  // The trace fails if a number stands where a literal must. Any other fault shows again with literals.
  return Function::Impl::of(*variant_).assumptions(tensors_, true)->hold_for(tensors_, numbers_);
}

}  // namespace runtime

Tensor Function::call_one_mixed(CallInputs inputs, const CallOptions& options) const {
  const runtime::MixedCall call(*this, inputs, {}, options);
  return call.function().call_one(call.inputs(), options);
}

std::vector<Tensor> Function::call_mixed(CallInputs inputs, const CallOptions& options) const {
  const runtime::MixedCall call(*this, inputs, {}, options);
  return call.function().call(call.inputs(), options);
}

void Function::call_into_mixed(CallInputs inputs, Tensors outputs, const CallOptions& options) const {
  const runtime::MixedCall call(*this, inputs, outputs, options);
  call.function().call_into(call.inputs(), outputs, options);
}

}  // namespace tensorc
