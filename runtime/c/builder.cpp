// <tensorc/builder.h>: functions whose body is the host's callback, and the ops that it calls.

#include "runtime/c/builder.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "compiler/parse/advice.hpp"
#include "kernels/table.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime::c {
namespace {

/// The host's callback, and its context.
class HostBody {
 public:
  explicit HostBody(const tensorc_program& program) : body_(program.body), context_(program.context) {}
  HostBody(const HostBody&) = delete;
  HostBody& operator=(const HostBody&) = delete;
  ~HostBody() {
    if (release_ != nullptr) release_(context_);
  }

  void own_context(void (*release)(void*)) noexcept { release_ = release; }

  std::vector<Expr> run(const std::vector<Expr>& inputs) const {
    tensorc_builder builder;
    std::vector<tensorc_value> handles;
    for (const Expr& input : inputs)
      handles.push_back(&builder.nodes.emplace_back(tensorc_node{kernels::Value{input}}));
    const kernels::Value& returned =
        plain_value(body_(context_, &builder, handles.data(), handles.size()), "the body's result");

    const kernels::Tuple* several = returned.get_if<kernels::Tuple>();
    std::vector<Expr> results;
    for (const kernels::Value& result : several ? *several : kernels::Tuple{returned}) {
      if (!result.get_if<Expr>()) fail("a result must be a tensor or a number, but is {}", to_string(result));
      results.push_back(*result.get_if<Expr>());
    }
    return results;
  }

 private:
  decltype(tensorc_program::body) body_;
  void* context_;
  void (*release_)(void*) = nullptr;
};

std::optional<std::vector<std::string>> input_names_of(const tensorc_program& program) {
  if (program.input_names == nullptr && program.input_count == 0) return std::nullopt;
  std::vector<std::string> names;
  for (const char* name : array_of(program.input_names, program.input_count, "input_names")) {
    if (name == nullptr || *name == '\0') fail("input {} has no name", names.size());
    if (std::ranges::count(names, name) > 0) fail("two inputs are named '{}'", name);
    names.emplace_back(name);
  }
  return names;
}

const kernels::Operation& op_named(std::string_view name, std::size_t arguments) {
  if (const kernels::Operation* op = kernels::find_op(name)) return *op;
  if (const kernels::Operation* op = kernels::find_operator(name, arguments)) return *op;
  if (std::ranges::count(kernels::operators(), name, &kernels::Operation::name) == 0)
    fail("{}", compiler::advice_on_unknown_op(name));
  fail("the operator '{}' does not take {} operand{}", name, arguments, arguments == 1 ? "" : "s");
}

kernels::Value result_of_op(std::string_view name, std::span<const tensorc_value> arguments) {
  std::vector<kernels::Value> values;
  std::vector<std::string> keywords;
  for (const tensorc_value argument : arguments) {
    const std::string role = fmt::format("{}: argument {}", name, values.size());
    const auto* keyword = std::get_if<KeywordArgument>(&content_of(argument, role));
    values.push_back(keyword ? keyword->value : plain_value(argument, role));
    keywords.push_back(keyword ? keyword->name : "");
  }
  const kernels::Operation& op = op_named(name, arguments.size());
  try {
    return kernels::call(op, values, kernels::match_arguments(op, keywords));
  } catch (const Error& error) {
    throw OpError(error, op.name);
  }
}

kernels::Value results_of_function(const Function& function, std::span<const tensorc_value> inputs) {
  std::vector<Expr> tensors;
  for (const tensorc_value input : inputs) tensors.push_back(tensor_in(input, fmt::format("input {}", tensors.size())));
  kernels::Tuple results;
  for (const Expr& result : function.call_traced(tensors)) results.push_back({result});
  return results.size() == 1 ? results.front() : kernels::Value{std::move(results)};
}

/// The table of ops, as C structs.
class OpListing {
 public:
  OpListing() {
    for (const kernels::Operation& op : kernels::named_ops()) add(op, op.family);
    for (const kernels::Operation& op : kernels::operators()) add(op, "operators");
  }

  /// Empty if there is no memory for it.
  static std::span<const tensorc_op_info> entries() noexcept {
    std::span<const tensorc_op_info> all;
    guarded([&] { all = lasting([] { return OpListing(); }).entries_; });
    return all;
  }

 private:
  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }

  void add(const kernels::Operation& op, std::string_view family) {
    std::vector<tensorc_parameter>& parameters = parameters_.emplace_back();
    for (const kernels::Parameter& each : op.parameters) {
      parameters.push_back({keep(each.name.substr(each.is_variadic() ? 1 : 0)),
                            each.fallback ? keep(to_string(*each.fallback)) : nullptr, each.is_variadic()});
    }
    entries_.push_back({keep(op.name), keep(family), keep(op.summary), parameters.data(), parameters.size()});
  }

  std::deque<std::string> texts_;
  std::deque<std::vector<tensorc_parameter>> parameters_;
  std::vector<tensorc_op_info> entries_;
};

}  // namespace
}  // namespace tensorc::runtime::c

namespace tc = tensorc;
namespace c = tensorc::runtime::c;

tensorc_status tensorc_build(const tensorc_program* program, tensorc_function** function) {
  return c::create(function, "function", [&] {
    const tensorc_program given = c::read_sized(&c::required(program, "program"));
    if (given.body == nullptr) tc::fail("`body` is null");
    const auto host = std::make_shared<c::HostBody>(given);
    const auto body = [host](const std::vector<tc::Expr>& inputs) { return host->run(inputs); };
    auto built =
        std::make_unique<tensorc_function>(tc::Function(body, c::input_names_of(given), c::options_of(given.flags)));
    host->own_context(given.release);
    return built;
  });
}

tensorc_value tensorc_op(tensorc_builder* builder, const char* name, const tensorc_value* arguments, size_t count) {
  return c::add_node(
      builder, [&] { return c::result_of_op(&c::required(name, "name"), c::array_of(arguments, count, "arguments")); });
}

tensorc_value tensorc_apply(tensorc_builder* builder, const tensorc_function* function, const tensorc_value* inputs,
                            size_t count) {
  return c::add_node(builder, [&] {
    return c::results_of_function(c::required(function, "function").function, c::array_of(inputs, count, "inputs"));
  });
}

size_t tensorc_op_count() { return c::OpListing::entries().size(); }

const tensorc_op_info* tensorc_op_at(size_t position) {
  const std::span<const tensorc_op_info> entries = c::OpListing::entries();
  return position < entries.size() ? &entries[position] : nullptr;
}
