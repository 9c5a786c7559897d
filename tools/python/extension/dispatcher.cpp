// The base class of `tensorc.Function`: all of a call but tracing.

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tensorc/codegen.hpp"
#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"
#include "tensorc/ops.hpp"
#include "tools/python/extension/blocks.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"
#include "tools/python/extension/operands.hpp"

namespace tensorc::python {
namespace {

constexpr std::size_t max_blueprints = 512;

Expr value_of(Expr input, char form) {
  if ((form & weak) != 0) return internal::as_number(input);
  if ((form & conjugated) != 0) input = conj(input);
  return (form & negated) != 0 ? -input : input;
}

std::vector<Descriptor> descriptors_of(const std::vector<Tensor>& tensors) {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(tensors.size());
  for (const Tensor& tensor : tensors) descriptors.push_back(tensor.descriptor());
  return descriptors;
}

/// It is a call, so that the outputs are checked as in any other.
void copy_all(const std::vector<Tensor>& results, const std::vector<Tensor>& outputs) {
  static const auto* const identity =
      new Function([](const std::vector<Expr>& inputs) { return inputs; }, std::nullopt);
  identity->call_into(results, outputs);
}

/// A result on a GPU, and a callable that allocates one.
struct Blueprint {
  Descriptor layout;
  nb::object factory;
};

using Blueprints = std::shared_ptr<const std::vector<Blueprint>>;

/// Stands for all that the blueprints of a call depend on.
std::string results_key(const Operands& operands) {
  constexpr std::size_t usual_bytes = 256;
  std::string key;
  key.reserve(usual_bytes);
  const auto add = [&](std::span<const std::int64_t> words) {
    key.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  };
  add(std::array<std::int64_t, 2>{reinterpret_cast<std::intptr_t>(&operands.framework()), operands.device().index()});
  for (const Tensor& input : operands.inputs()) {
    const Descriptor& layout = input.descriptor();
    add(std::array<std::int64_t, 1>{layout.rank() * 256 + static_cast<int>(layout.dtype())});
    add(layout.shape());
  }
  return key;
}

/// A function for one way of calling it: which inputs are named, and the form of each. The GIL guards it.
class Variant {
 public:
  /// `owner` is the Python object that holds this. To count a reference to it would make a cycle.
  Variant(nb::handle owner, const Operands& operands, std::vector<std::string> names, const Options& options)
      : owner_(owner),
        forms_(operands.forms()),
        keywords_(operands.keywords()),
        function_([this](const std::vector<Expr>& inputs) { return trace(inputs); }, std::move(names), options) {}
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;

  const Function& function() const { return function_; }

  /// Results come from tensorc's pool, since fresh pages cost more than most kernels.
  nb::object call_on_cpu(const Operands& operands) const {
    if (operands.out().is_valid()) {
      without_gil([&] { function_.call_into(operands.inputs(), operands.outputs()); });
      return nb::borrow(operands.out());
    }
    return hand_over(without_gil([&] { return function_.call(operands.inputs()); }), operands.framework());
  }

  /// The arrays are on the CPU, and are copied to `device` and back.
  nb::object call_through(Device device, const Operands& operands) const {
    std::vector<Tensor> results = without_gil([&] {
      std::vector<Tensor> inputs = operands.inputs();
      for (Tensor& input : inputs) input = input.to(device);
      std::vector<Tensor> computed = function_.call(inputs, {.device = device});
      for (Tensor& result : computed) result = result.to(Device::cpu());
      if (operands.out().is_valid()) copy_all(computed, operands.outputs());
      return computed;
    });
    return operands.out().is_valid() ? nb::borrow(operands.out()) : hand_over(std::move(results), operands.framework());
  }

  /// All memory is the framework's own, so its rules for streams and graphs hold.
  nb::object call_on_gpu(Operands& operands) {
    std::vector<nb::object> results;
    if (!operands.out().is_valid()) {
      const Blueprints blueprints = operands.has_blocks() ? nullptr : blueprints_for(operands);
      if (!blueprints) return call_with_blocks_on_gpu(operands);
      for (const auto& [layout, factory] : *blueprints) {
        operands.add_new_output(results.emplace_back(invoke(factory)), layout);
      }
    }
    operands.upload_numbers();
    launch(operands,
           [&](const CallOptions& options) { function_.call_into(operands.inputs(), operands.outputs(), options); });
    if (operands.out().is_valid()) return nb::borrow(operands.out());
    const nb::handle finish = operands.framework().finish;
    return pack(results.size(),
                [&](std::size_t n) { return finish.is_none() ? results[n] : invoke(finish, results[n]); });
  }

 private:
  std::vector<Expr> trace(std::vector<Expr> inputs) {
    for (std::size_t n = 0; n < inputs.size(); ++n) inputs[n] = value_of(inputs[n], forms_[n]);
    const WithGil gil;
    const nb::object traced = invoke(owner_.attr("_trace"), nb::cast(inputs), nb::cast(keywords_));
    gives_tuple_ = nb::isinstance<nb::list>(traced);
    return gives_tuple_ ? nb::cast<std::vector<Expr>>(traced) : std::vector{nb::cast<Expr>(traced)};
  }

  template <typename Result>
  nb::object pack(std::size_t count, const Result& result) const {
    if (count == 1 && !gives_tuple_) return result(0);
    nb::list results;
    for (std::size_t n = 0; n < count; ++n) results.append(result(n));
    return nb::tuple(results);
  }

  nb::object hand_over(std::vector<Tensor> results, const Framework& framework) const {
    return pack(results.size(), [&](std::size_t n) {
      const std::optional<BlockSparse> blocks = BlockSparse::of(results[n]);
      const nb::object array =
          invoke(framework.from_capsule, to_capsule(blocks ? blocks->values() : std::move(results[n])));
      return blocks ? wrap_blocks(*blocks, array) : array;
    });
  }

  /// The size of a block-sparse result is known only once the call has been planned.
  nb::object call_with_blocks_on_gpu(Operands& operands) const {
    const Framework& framework = operands.framework();
    std::vector<nb::object> arrays;
    const auto allocate = [&](const Descriptor& layout) {
      const WithGil gil;
      operands.add_new_output(arrays.emplace_back(invoke(factory_for(layout, operands))), layout);
      return operands.outputs().back();
    };
    operands.upload_numbers();
    std::vector<Tensor> results;
    launch(operands, [&](const CallOptions& options) {
      results = internal::call_with_blocks(function_, operands.inputs(), options, allocate);
    });
    return pack(results.size(), [&](std::size_t n) {
      const nb::object array = framework.finish.is_none() ? arrays[n] : invoke(framework.finish, arrays[n]);
      const std::optional<BlockSparse> blocks = BlockSparse::of(results[n]);
      return blocks ? wrap_blocks(*blocks, array) : array;
    });
  }

  static nb::object factory_for(const Descriptor& layout, const Operands& operands) {
    return invoke(operands.framework().factory, to_python(layout.dtype()), to_python(layout.shape()),
                  nb::int_(operands.device().index()));
  }

  /// Null if a result has blocks.
  Blueprints blueprints_for(const Operands& operands) {
    std::string key = results_key(operands);
    if (const auto known = blueprints_.find(key); known != blueprints_.end()) return known->second;
    std::vector<Blueprint> made;
    const std::vector<Descriptor> layouts = function_.output_descriptors(descriptors_of(operands.inputs()));
    if (internal::gives_blocks(function_)) return blueprints_[std::move(key)] = nullptr;
    for (const Descriptor& result : layouts) made.push_back({result, factory_for(result, operands)});
    if (blueprints_.size() == max_blueprints) blueprints_.clear();
    return blueprints_[std::move(key)] = std::make_shared<const std::vector<Blueprint>>(std::move(made));
  }

  template <typename Call>
  static void launch(const Operands& operands, const Call& call) {
    const Framework& framework = operands.framework();
    const Stream stream = operands.stream();
    FrameworkAllocator allocator(framework);
    const std::shared_ptr<Allocator> borrowed(std::shared_ptr<void>(), &allocator);
    without_gil([&] {
      call(CallOptions{.stream = stream, .allocator = borrowed});
      if (!framework.has_streams) synchronize(operands.device(), stream);
    });
  }

  nb::handle owner_;
  std::string forms_;
  std::vector<std::string> keywords_;
  Function function_;
  bool gives_tuple_ = false;
  std::unordered_map<std::string, Blueprints> blueprints_;
};

class Dispatcher {
 public:
  Dispatcher(bool strict, bool tf32, const std::string& device)
      : options_{.strict = strict, .tf32 = tf32}, device_(Device::parse(device)) {}
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// Where a call runs.
  Device device_for(const Operands& operands) const {
    return operands.device() == Device::cpu() ? device_ : operands.device();
  }

  Variant& variant(nb::handle self, const Operands& operands) {
    const auto key = std::tie(operands.forms(), operands.keywords());
    if (const auto known = variants_.find(key); known != variants_.end()) return known->second;
    auto names = nb::cast<std::vector<std::string>>(
        invoke(self.attr("_name_inputs"), nb::int_(operands.inputs().size()), nb::cast(operands.keywords())));
    return variants_.try_emplace(Key(key), self, operands, std::move(names), options_).first->second;
  }

 private:
  using Key = std::tuple<std::string, std::vector<std::string>>;

  Options options_;
  Device device_;  ///< For arrays on the CPU.
  std::map<Key, Variant, std::less<>> variants_;
};

Variant& variant_of(nb::handle self, const Operands& operands) {
  if (!nb::inst_ready(self)) throw Error("the function was never initialized");
  return nb::inst_ptr<Dispatcher>(self)->variant(self, operands);
}

nb::object call(nb::handle self, nb::handle positional, nb::handle keywords) {
  Operands operands(positional, keywords);
  if (operands.is_traced()) {
    return invoke(self.attr("_inline"), positional, keywords.is_valid() ? nb::borrow(keywords) : nb::dict());
  }
  Variant& variant = variant_of(self, operands);
  if (operands.device() != Device::cpu()) return variant.call_on_gpu(operands);
  const Device device = nb::inst_ptr<Dispatcher>(self)->device_for(operands);
  return device == Device::cpu() ? variant.call_on_cpu(operands) : variant.call_through(device, operands);
}

/// A slot of the type, since a bound `__call__` would cost a tenth of a small call.
PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    return call(self, positional, keywords).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  } catch (const Error& error) {
    return PyErr_Format(error_type().ptr(), "%s", error.what());
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

Stage stage_named(const std::string& name) {
  static const std::map<std::string, Stage> stages{{"ir", Stage::ir},
                                                   {"plan", Stage::plan},
                                                   {"loops", Stage::loops},
                                                   {"source", Stage::source},
                                                   {"asm", Stage::assembly}};
  if (const auto found = stages.find(name); found != stages.end()) return found->second;
  throw Error("unknown stage '" + name + "': expected ir, plan, loops, source or asm");
}

const Function& function_to_plan(nb::handle self, const Operands& operands) {
  if (operands.is_traced()) throw Error("only arrays and numbers have a plan, not the tensors of a trace");
  return variant_of(self, operands).function();
}

codegen::Plan generate_plan(nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional,
                            const nb::dict& keywords, const std::string& target) {
  const Operands operands(positional, keywords);
  const Function& function = function_to_plan(self.h, operands);
  return without_gil(
      [&] { return codegen::generate(function, descriptors_of(operands.inputs()), {.target = target}); });
}

/// The text of a stage, or without one, the explanation.
std::string describe(nb::handle self, const nb::tuple& positional, const nb::dict& keywords,
                     const std::optional<std::string>& stage, const std::optional<std::string>& target) {
  const Operands operands(positional, keywords);
  const Function& function = function_to_plan(self, operands);
  return without_gil([&] {
    std::vector<InputExample> inputs;
    for (const Tensor& input : operands.inputs()) {
      const std::optional<BlockSparse> blocks = BlockSparse::of(input);
      inputs.push_back(blocks ? InputExample(*blocks) : input.descriptor());
    }
    const std::string machine = target.value_or(to_string(nb::inst_ptr<Dispatcher>(self)->device_for(operands)));
    return stage ? dump(function, inputs, stage_named(*stage), machine) : explain(function, inputs, machine);
  });
}

}  // namespace

void define_dispatcher(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}}};
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots.data()))
      .def(nb::init<bool, bool, const std::string&>())
      .def("_generate", generate_plan)
      .def(
          "_describe",
          [](nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional, const nb::dict& keywords,
             const std::optional<std::string>& stage, const std::optional<std::string>& target) {
            return describe(self.h, positional, keywords, stage, target);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace tensorc::python
