#include "tensorc/internal.hpp"

#include <array>
#include <utility>

#include "compiler/parse/parse.hpp"
#include "ir/fail.hpp"
#include "ir/overloaded.hpp"
#include "ir/size/symbols.hpp"
#include "kernels/derivative/marks.hpp"
#include "kernels/node.hpp"
#include "kernels/table.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/sparse/block_calls.hpp"
#include "runtime/sparse/blocks.hpp"
#include "runtime/system/resources.hpp"

namespace tensorc::internal {
namespace {

kernels::Tuple values_of(const std::vector<Argument>& arguments) {
  const Overloaded convert{[](std::monostate) { return kernels::Value{}; },
                           [](const std::vector<Argument>& items) { return kernels::Value{values_of(items)}; },
                           [](const auto& content) { return kernels::Value{content}; }};
  kernels::Tuple values;
  for (const Argument& argument : arguments) values.push_back(std::visit(convert, argument.content));
  return values;
}

}  // namespace

std::variant<Expr, std::vector<Expr>> call_op(std::string_view name, const std::vector<Argument>& arguments,
                                              const std::vector<std::string>& keywords) {
  const kernels::Operation* op = kernels::find_op(name);
  if (op == nullptr) op = kernels::find_operator(name, arguments.size());
  if (op == nullptr) fail("there is no op '{}'", name);
  if (keywords.size() > arguments.size()) bug("{}: more keywords than arguments", name);

  std::vector<std::string> labels(arguments.size() - keywords.size());
  labels.insert(labels.end(), keywords.begin(), keywords.end());
  const kernels::Value result = kernels::call(*op, values_of(arguments), kernels::match_arguments(*op, labels));
  if (const Expr* one = result.get_if<Expr>()) return *one;
  std::vector<Expr> several;
  for (const kernels::Value& item : std::get<kernels::Tuple>(result.content))
    several.push_back(std::get<Expr>(item.content));
  return several;
}

Expr as_number(const Expr& x) { return kernels::weakened(x); }

bool is_weak(const Expr& x) { return kernels::is_weak(x); }

bool is_literal(const Expr& x) {
  const kernels::Element* element = kernels::as_element(x);
  return element != nullptr && (element->scalar.op() == ir::Op::constant || kernels::as_size(x));
}

Expr as_hermitian(const Expr& x) {
  return kernels::to_expr(kernels::derivative::as_hermitian(kernels::to_definition(x)));
}

Expr favouring_first(const Expr& x) {
  return kernels::to_expr(kernels::derivative::favouring_first(kernels::to_definition(x)));
}

std::optional<double> real_literal(const Expr& expr) {
  const std::optional<ir::Number> literal = kernels::as_literal(expr);
  return literal && std::holds_alternative<double>(*literal) ? std::optional(std::get<double>(*literal)) : std::nullopt;
}

bool computes_like_literals(const Function& function, Tensors inputs, std::span<const std::size_t> numbers) {
  return Function::Impl::of(function).assumptions(inputs)->hold_for(inputs, numbers);
}

bool may_share_memory(const Tensor& a, const Tensor& b) { return runtime::may_share_memory(a, b); }

std::string_view name_of(PlanInfo::Step::Kind kind) {
  constexpr std::array<std::string_view, 4> names{"kernel", "library", "fill", "check"};
  return names.at(static_cast<std::size_t>(kind));
}

bool gives_blocks(const Function& function) { return Function::Impl::of(function).gives_blocks(); }

std::vector<Tensor> call_with_blocks(const Function& function, Tensors inputs, const CallOptions& options,
                                     const std::function<Tensor(const Descriptor&)>& allocate) {
  Function::Impl& impl = Function::Impl::of(function);
  return runtime::call_with_blocks(impl, runtime::context_of_call(impl, inputs, {}, options), inputs, options,
                                   allocate);
}

int cpu_threads() { return runtime::host_target().processors; }

std::int64_t usable_memory_bytes() { return runtime::usable_memory_bytes(); }

std::string describe_blas() { return runtime::cpu::describe_blas(); }

Program parse(std::string_view text) {
  compiler::ParsedProgram parsed = compiler::parse(text);
  const auto body_with_names = [body = parsed.body_with_names](const std::vector<Expr>& inputs,
                                                               std::vector<std::string>& names) {
    compiler::Results results = body(inputs);
    names = std::move(results.names);
    return std::move(results.tensors);
  };
  return {std::move(parsed.inputs), std::move(parsed.body), body_with_names, std::move(parsed.like_indices)};
}

Size floor_div(const Size& a, const Size& b) { return ir::floor_div(a, b); }
std::string expression_of(const Size& size) { return to_string(size); }
bool is_declared(const Size& size) { return size.is_symbolic() && size.form()->symbols->are_declared(); }

}  // namespace tensorc::internal
