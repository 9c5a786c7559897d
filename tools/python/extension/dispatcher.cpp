// The base class of `tensorc.Function`: it finds the variant for a call, and where it runs.

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tensorc/block_sparse.hpp"
#include "tensorc/codegen.hpp"
#include "tensorc/error.hpp"
#include "tensorc/internal.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"
#include "tools/python/extension/operands.hpp"
#include "tools/python/extension/torch_calls.hpp"
#include "tools/python/extension/trees.hpp"
#include "tools/python/extension/variant.hpp"

namespace tensorc::python {
namespace {

class Dispatcher {
 public:
  Dispatcher(bool strict, bool tf32, const std::string& device, bool never_wait)
      : options_{.strict = strict, .tf32 = tf32, .never_wait = never_wait}, device_(Device::parse(device)) {}
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  /// Whether a call with block-sparse inputs and no `out` goes to Python, as one with nested inputs does.
  bool diverts_blocks = false;
  /// Whether the body may need more than its arguments, so that calls go through the Python function's `Adaptation`.
  bool is_adapted = false;
  /// Whether it has been called on a sparse matrix.
  bool meets_sparse = false;
  /// For `call_in_order`.
  MemoryOrders memory_orders;
  NamedAxes dynamic_axes;

  /// Where a call runs.
  Device device_for(const Operands& operands) const {
    return operands.device() == Device::cpu() ? device_ : operands.device();
  }

  /// Integers are inputs, so that a new value compiles nothing. One that would then wrap becomes a literal instead.
  std::shared_ptr<Variant> variant(nb::handle self, const Operands& operands) {
    std::shared_ptr<Variant> general = variant_among(variants_, self, operands.forms(), operands.keywords(), {});
    const std::span<const std::size_t> numbers = operands.numbers_with_integer();
    if (numbers.empty() || internal::computes_like_literals(general->function(), operands.inputs(), numbers))
      return general;

    Integers literals;
    for (const std::size_t n : numbers) {
      const Tensor& number = operands.inputs()[n];
      if (number.dtype() == DType::i64) literals.emplace(n, *static_cast<const std::int64_t*>(number.data()));
      if (number.dtype() == DType::u64) literals.emplace(n, *static_cast<const std::uint64_t*>(number.data()));
    }
    if (with_literals_.size() >= most_with_literals) with_literals_.clear();
    return variant_among(with_literals_, self, operands.forms(), operands.keywords(), literals);
  }

  /// Null unless the arguments are PyTorch's plain tensors, and numbers.
  nb::object call_plainly(nb::handle self, nb::handle positional) {
    std::optional<PlainArguments> arguments = PlainArguments::read(positional);
    if (!arguments) return {};
    std::shared_ptr<const TorchCalls::Call> call = torch_calls_.find(*arguments);
    if (!call) {
      Operands operands(positional, {});
      if (operands.diverted_to() != nullptr || device_for(operands) != operands.device()) return {};
      call = torch_calls_.add(*arguments, *variant(self, operands), operands, memory_orders);
    }
    return call ? call->make(*arguments) : nb::object();
  }

  /// Plans and compiles a call by position. Each layout is a tuple for `view_of`, whose memory need not exist.
  void prepare(nb::handle self, const nb::list& layouts) {
    std::vector<Tensor> inputs;
    for (const nb::handle layout : layouts) inputs.push_back(view_of(layout));
    const std::shared_ptr<Variant> plain = variant_among(variants_, self, std::string(inputs.size(), 0), {}, {});
    without_gil([&] { internal::PreparedCall::of(plain->function(), inputs); });
  }

 private:
  using Key = std::tuple<std::string, std::vector<std::string>, Integers>;
  using Variants = std::map<Key, std::shared_ptr<Variant>, std::less<>>;

  static constexpr std::size_t most_with_literals = 256;

  std::shared_ptr<Variant> variant_among(Variants& variants, nb::handle self, const std::string& forms,
                                         const std::vector<std::string>& keywords, const Integers& literals) const {
    const auto key = std::tie(forms, keywords, literals);
    if (const auto known = variants.find(key); known != variants.end()) return known->second;
    const auto names = nb::cast<std::vector<std::string>>(
        invoke(self.attr("_name_inputs"), nb::int_(forms.size()), nb::cast(keywords)));
    auto made = std::make_shared<Variant>(self, forms, keywords, names, options_, literals, dynamic_axes);
    return variants.try_emplace(Key(key), std::move(made)).first->second;
  }

  Options options_;
  Device device_;  ///< For arrays on the CPU.
  Variants variants_;
  Variants with_literals_;
  TorchCalls torch_calls_;
};

std::shared_ptr<Variant> variant_of(nb::handle self, const Operands& operands) {
  if (!nb::inst_ready(self)) throw Error("the function was never initialized");
  return nb::inst_ptr<Dispatcher>(self)->variant(self, operands);
}

nb::object call_as_written(nb::handle self, nb::handle positional, nb::handle keywords) {
  Dispatcher* const dispatcher = nb::inst_ptr<Dispatcher>(self);
  const bool has_keywords = keywords.is_valid() && PyDict_GET_SIZE(keywords.ptr()) > 0;
  if (!has_keywords && dispatcher->memory_orders.empty()) {
    if (nb::object results = dispatcher->call_plainly(self, positional)) return results;
  }
  Operands operands(positional, keywords);
  const auto named = [&] { return keywords.is_valid() ? nb::borrow(keywords) : nb::dict(); };
  if (const Framework* const other = operands.diverted_to()) return invoke(other->divert, self, positional, named());
  const std::shared_ptr<Variant> variant = variant_of(self, operands);
  if (operands.has_blocks() && !operands.out().is_valid() && dispatcher->diverts_blocks)
    return invoke(self.attr("_call_nested"), positional, named());
  if (operands.device() != Device::cpu()) return variant->call_on_gpu(operands);
  const Device device = dispatcher->device_for(operands);
  return device == Device::cpu() ? variant->call_on_cpu(operands) : variant->call_through(device, operands);
}

bool is_flat_and_real(nb::handle positional, nb::handle keywords) {
  const auto is_leaf = [](nb::handle argument) {
    const Framework* const framework = Framework::if_any(argument);
    return framework != nullptr && framework->role != Role::traced && framework->role != Role::nested;
  };
  for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(positional.ptr()); ++n) {
    if (!is_leaf(item(positional, n))) return false;
  }
  if (!keywords.is_valid()) return true;
  for (const auto [keyword, argument] : nb::borrow<nb::dict>(keywords)) {
    if (!is_out(keyword) && !is_leaf(argument)) return false;
  }
  return true;
}

nb::object call_adapted(nb::handle self, nb::handle positional, nb::handle keywords) {
  static const nb::handle method = PyUnicode_InternFromString("_call_adapted");
  return invoke(self.attr(method), positional, keywords.is_valid() ? nb::borrow(keywords) : nb::dict());
}

/// Unless its trace turns out to be incomplete.
nb::object call_unadapted(nb::handle self, nb::handle positional, nb::handle keywords) {
  try {
    return call_as_written(self, positional, keywords);
  } catch (const nb::python_error& error) {
    const bool may_recover = error.matches(incomplete_trace_type()) && is_flat_and_real(positional, keywords);
    if (!may_recover || invoke(self.attr("_adapt")).ptr() != Py_True) throw;
  }
  return call_adapted(self, positional, keywords);
}

nb::object call(nb::handle self, nb::handle positional, nb::handle keywords);

/// Null unless the arguments are arrays, numbers and sparse matrices, like those of a recent call. To find that a
/// tensor of PyTorch's is sparse by asking for its memory would cost an exception, and many microseconds.
nb::object call_on_sparse_parts(nb::handle self, nb::handle positional) {
  static const nb::handle name = PyUnicode_InternFromString("_recent_with_sparse");
  const nb::object known = first_match(self.attr(name), positional);
  if (known.is_none()) return {};
  return call(item(known, 0), nb::tuple(item(known, 1)), {});
}

nb::object call(nb::handle self, nb::handle positional, nb::handle keywords) {
  if (!nb::inst_ready(self)) throw Error("the function was never initialized");
  if (nb::inst_ptr<Dispatcher>(self)->meets_sparse && (!keywords.is_valid() || PyDict_GET_SIZE(keywords.ptr()) == 0)) {
    if (nb::object results = call_on_sparse_parts(self, positional)) return results;
  }
  const bool is_adapted = nb::inst_ptr<Dispatcher>(self)->is_adapted && is_flat_and_real(positional, keywords);
  return (is_adapted ? call_adapted : call_unadapted)(self, positional, keywords);
}

/// The results with their axes permuted as `memory_orders` says, or None if the call has not been made.
nb::object call_in_order(nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional) {
  const nb::object results = self.p->call_plainly(self.h, positional);
  return results.is_valid() ? results : nb::none();
}

/// The first of the `written` arrays that shares memory with another, and that other one. None for those of a trace.
nb::object shared_memory(const nb::tuple& arrays, const std::vector<std::size_t>& written) {
  const Operands operands(arrays, {});
  if (operands.diverted_to() != nullptr) return nb::none();
  const std::vector<Tensor>& tensors = operands.inputs();
  for (const std::size_t target : written) {
    for (std::size_t other = 0; other < tensors.size(); ++other) {
      if (other != target && internal::may_share_memory(tensors.at(target), tensors[other]))
        return nb::make_tuple(target, other);
    }
  }
  return nb::none();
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
  static const std::map<std::string, Stage> stages{{"ir", Stage::ir},         {"plan", Stage::plan},
                                                   {"tiles", Stage::tiles},   {"loops", Stage::loops},
                                                   {"source", Stage::source}, {"asm", Stage::assembly}};
  if (const auto found = stages.find(name); found != stages.end()) return found->second;
  throw Error("unknown stage '" + name + "': expected ir, plan, tiles, loops, source or asm");
}

std::shared_ptr<Variant> variant_to_plan(nb::handle self, const Operands& operands) {
  if (operands.diverted_to() != nullptr) throw Error("only arrays and numbers have a plan, not the tensors of a trace");
  return variant_of(self, operands);
}

codegen::Plan generate_plan(nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional,
                            const nb::dict& keywords, const std::string& target) {
  const Operands operands(positional, keywords, Operands::Use::plan);
  const std::shared_ptr<Variant> variant = variant_to_plan(self.h, operands);
  const Function& function = variant->function();
  return without_gil([&] { return codegen::generate(function, operands.input_descriptors(), {.target = target}); });
}

/// The text of a stage, or without one, the explanation.
std::string describe(nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional, const nb::dict& keywords,
                     const std::optional<std::string>& stage, const std::optional<std::string>& target) {
  const Operands operands(positional, keywords, Operands::Use::plan);
  const std::shared_ptr<Variant> variant = variant_to_plan(self.h, operands);
  const Function& function = variant->function();
  return without_gil([&] {
    std::vector<InputExample> inputs;
    for (const Tensor& input : operands.inputs()) {
      const std::optional<BlockSparse> blocks = BlockSparse::of(input);
      inputs.push_back(blocks ? InputExample(*blocks) : input.descriptor());
    }
    const std::string machine = target.value_or(to_string(self.p->device_for(operands)));
    return stage ? dump(function, inputs, stage_named(*stage), machine) : explain(function, inputs, machine);
  });
}

}  // namespace

void define_dispatcher(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}}};
  nb::class_<Dispatcher>(module, "Dispatcher", nb::type_slots(slots.data()))
      .def(nb::init<bool, bool, const std::string&, bool>())
      .def_rw("_diverts_blocks", &Dispatcher::diverts_blocks)
      .def_rw("_meets_sparse", &Dispatcher::meets_sparse)
      .def_rw("_is_adapted", &Dispatcher::is_adapted)
      .def_rw("_memory_orders", &Dispatcher::memory_orders)
      .def_rw("_dynamic_axes", &Dispatcher::dynamic_axes)
      .def("_call_unadapted", [](nb::pointer_and_handle<Dispatcher> self, const nb::tuple& positional,
                                 const nb::dict& keywords) { return call_unadapted(self.h, positional, keywords); })
      .def("_call_in_order", call_in_order)
      .def("_prepare",
           [](nb::pointer_and_handle<Dispatcher> self, const nb::list& layouts) { self.p->prepare(self.h, layouts); })
      .def("_generate", generate_plan)
      .def("_describe", describe, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("shared_memory", shared_memory);
  module.def("call_directly", [](const nb::type_object& subclass) {
    if (PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(subclass.ptr()),
                         reinterpret_cast<PyTypeObject*>(nb::type<Dispatcher>().ptr())) != 0) {
      reinterpret_cast<PyTypeObject*>(subclass.ptr())->tp_call = call_slot;
    }
  });
}

}  // namespace tensorc::python
