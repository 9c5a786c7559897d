#include "compiler/parse/evaluate.hpp"

#include <array>
#include <span>
#include <type_traits>
#include <unordered_map>

#include "compiler/parse/carrying.hpp"
#include "compiler/parse/scope.hpp"
#include "ir/types.hpp"
#include "kernels/argument.hpp"
#include "kernels/build.hpp"
#include "kernels/fold.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler {
namespace {

using kernels::Value;
using syntax::Binding;
using syntax::Expression;

/// Gives a tensor the name of the variable that holds it, unless it is an input.
Value named(Value value, std::string_view name) {
  const Expr* expr = value.get_if<Expr>();
  if (!expr || kernels::as_element(*expr)) return value;
  const ir::Definition definition = kernels::to_definition(*expr);
  if (definition.kind() == ir::Definition::Kind::input) return value;
  const Expr renamed = kernels::to_expr(definition.renamed(std::string(name)));
  if (kernels::is_weak(*expr) && !kernels::is_in_blocks(*expr)) return {kernels::weakened(renamed)};
  return {kernels::is_in_blocks(*expr) ? to_blocks(renamed) : renamed};
}

bool is_inexact(const Value& value) {
  const Expr* expr = value.get_if<Expr>();
  return expr && expr->dtype() != DType::boolean && !ir::is_integer(expr->dtype());
}

/// `T[i] = body`. If that only copies a reduction, as in `C[i, j] = sum[k](...)`, it is the reduction itself.
Expr definition_of(std::string_view name, const Sizes& shape, const ir::Scalar& body) {
  const bool copies = body.op() == ir::Op::load && body.tensor().kind() == ir::Definition::Kind::reduce &&
                      body.tensor().shape() == shape && body.subscripts() == ir::axes_of(shape);
  if (copies) return kernels::to_expr(body.tensor());
  return kernels::define(name, shape, [&](const kernels::Indices&) { return body; });
}

/// Where a function takes a scope, null means that the expression is a whole tensor. In a scope it is one element,
/// a function of the scope's indices.
class Evaluator {
 public:
  explicit Evaluator(const syntax::Program& program)
      : program_(program), source_(program.source), variables_(program.variables) {}

  Results run(const std::vector<Expr>& inputs) {
    // An input may be a literal, or in a larger program the same as another, or what another is computed from.
    for (std::size_t n = 0; n < inputs.size(); ++n) {
      const std::size_t name = program_.inputs[n];
      variables_[name] = {program_.independent.contains(name) ? variable(inputs[n]) : inputs[n]};
    }
    Results results;
    for (const syntax::Statement& statement : program_.statements) {
      Value result = value(statement.value, nullptr);
      if (!statement.targets.empty()) result = assign(statement, result);
      if (!statement.is_result) continue;
      const kernels::Tuple* several = result.get_if<kernels::Tuple>();
      const kernels::Tuple items = several ? *several : kernels::Tuple{result};
      for (std::size_t n = 0; n < items.size(); ++n) {
        results.tensors.push_back(as<Expr>(items[n], statement.value, "a result"));
        results.names.emplace_back(name_of_result(statement, several ? std::optional(n) : std::nullopt));
      }
    }
    return results;
  }

 private:
  /// Of a statement's one result, or of an `item` of its tuple.
  std::string_view name_of_result(const syntax::Statement& statement, std::optional<std::size_t> item) const {
    if (!item && !statement.targets.empty()) return source_.text(statement.targets.front());
    if (item && statement.targets.size() > 1) return source_.text(statement.targets[*item]);
    if (item && !std::holds_alternative<syntax::Tuple>(statement.value.form)) return "";
    const Expression& result = item ? statement.value.operands[*item] : statement.value;
    return std::holds_alternative<syntax::Name>(result.form) ? source_.text(result.span) : "";
  }

  Value assign(const syntax::Statement& statement, const Value& given) {
    const bool is_alias = std::holds_alternative<syntax::Name>(statement.value.form);
    const auto assign_one = [&](std::size_t n, Value item) {
      const std::size_t target = statement.first_variable + n;
      if (!is_alias) item = named(item, source_.text(statement.targets[n]));
      const Expr* tensor = item.get_if<Expr>();
      return variables_[target] = tensor && program_.independent.contains(target) ? Value{variable(*tensor)} : item;
    };
    const std::size_t count = statement.targets.size();
    if (count == 1) return assign_one(0, given);
    const kernels::Tuple* items = given.get_if<kernels::Tuple>();
    if (items == nullptr || items->size() != count)
      source_.fail(statement.value.span, "{0} names need {0} values, but this is {1}", count, to_string(given));
    kernels::Tuple assigned;
    for (std::size_t n = 0; n < count; ++n) assigned.push_back(assign_one(n, (*items)[n]));
    return {assigned};
  }

  template <typename T>
  T as(const Value& given, const Expression& place, std::string_view role) const {
    if (std::optional<T> converted = kernels::Argument<T>::read(given)) return std::move(*converted);
    source_.fail(place.span, "{} must be {}, but is {}", role, kernels::Argument<T>::kind(), to_string(given));
  }

  Value value(const Expression& expression, IndexScope* scope) {
    Value result = std::visit([&](const auto& form) { return this->value(form, expression, scope); }, expression.form);
    return scope ? one_element(std::move(result), expression.span) : result;
  }

  Value one_element(Value given, Span span) const {
    const Expr* expr = given.get_if<Expr>();
    if (!expr) return given;
    if (expr->rank() > 0) {
      source_.fail(span, "index notation needs one element here, but this is {}; give it a subscript for each axis",
                   kernels::describe(*expr));
    }
    return {kernels::to_expr(kernels::element_at(*expr, {}))};
  }

  kernels::Element element(const Expression& expression, IndexScope& scope, std::string_view role) {
    return kernels::element_at(as<Expr>(value(expression, &scope), expression, role), {});
  }

  std::vector<Value> values(const std::vector<Expression>& expressions, IndexScope* scope) {
    std::vector<Value> found;
    for (const Expression& expression : expressions) found.push_back(value(expression, scope));
    return found;
  }

  Value value(const syntax::Constant& constant, const Expression&, IndexScope*) { return constant.value; }
  Value value(const syntax::Tuple&, const Expression& tuple, IndexScope*) { return {values(tuple.operands, nullptr)}; }
  Value value(const syntax::Slice&, const Expression&, IndexScope*) { bug("a slice is outside a subscript"); }
  Value value(const syntax::Ellipsis&, const Expression&, IndexScope*) { bug("'...' is outside a subscript"); }

  Value value(const syntax::Name& name, const Expression&, IndexScope*) {
    if (!name.index) return variables_[name.variable];
    return {kernels::to_expr({.scalar = ir::index_value(indices_.at(name.index)), .weak = true})};
  }

  Value value(const syntax::Property& property, const Expression& expression, IndexScope*) {
    using enum syntax::Property::Kind;
    const Expr tensor = as<Expr>(value(expression.operands.front(), nullptr), expression, "what is before the '.'");
    if (property.kind == dtype) return {tensor.dtype()};
    if (property.kind == ndim) return {Expr(tensor.rank())};
    kernels::Tuple extents;
    Size elements = 1;
    for (const Size& extent : tensor.extents()) {
      extents.push_back({Expr(extent)});
      elements = elements * extent;
    }
    return property.kind == size ? Value{Expr(elements)} : Value{extents};
  }

  Value value(const syntax::Call& call, const Expression& expression, IndexScope* scope) {
    if (!is_elementwise(*call.op)) scope = nullptr;
    const std::vector<Value> arguments = scope && call.op->name == "where" ? guarded_arguments(call, expression, *scope)
                                                                           : values(expression.operands, scope);
    return source_.blaming(expression.span, [&] { return kernels::call(*call.op, arguments, call.slots); });
  }

  /// Evaluates the condition of a `where` first, and each side knowing when it is chosen.
  std::vector<Value> guarded_arguments(const syntax::Call& where, const Expression& expression, IndexScope& scope) {
    const auto position_of = [&](std::size_t slot) {
      return std::ranges::find(where.slots, slot) - where.slots.begin();
    };
    std::vector<Value> arguments(where.slots.size());
    const kernels::Element condition = element(expression.operands[position_of(0)], scope, "the condition");
    arguments[position_of(0)] = {kernels::to_expr(condition)};
    for (const bool truth : {true, false}) {
      const auto side = position_of(truth ? 1 : 2);
      scope.push_guard(kernels::folded_cast(condition.scalar, DType::boolean), truth);
      arguments[side] = value(expression.operands[side], &scope);
      scope.pop_guard();
    }
    return arguments;
  }

  Value value(const syntax::Chain& chain, const Expression& expression, IndexScope* scope) {
    const std::size_t whole = chain.whole_operands();
    const auto operand = [&](std::size_t n) { return value(expression.operands[n], n < whole ? nullptr : scope); };
    Value left = operand(0);
    for (std::size_t n = 1; n < expression.operands.size(); ++n) {
      const syntax::Chain::Link& link = chain.links[n - 1];
      const std::array sides{left, operand(n)};
      if (link.op->name == "^" && std::ranges::any_of(sides, is_inexact))
        source_.fail(link.span, "a power is written **; '^' is the exclusive or of integers");
      left = source_.blaming(link.span, [&] { return kernels::call(*link.op, sides); });
      if (scope && n + 1 == whole) left = one_element(left, link.span);
    }
    return left;
  }

  /// In index notation a subscripted tensor is needed twice, for its extents and for its elements.
  const Expr& tensor_of(const Expression& subscripted) {
    if (const auto found = tensors_.find(&subscripted); found != tensors_.end()) return found->second;
    const Expr tensor = as<Expr>(value(subscripted.operands.front(), nullptr), subscripted, "what is subscripted");
    if (std::cmp_not_equal(tensor.rank(), subscripted.operands.size() - 1)) {
      source_.fail(subscripted.span, "'{}' is {}, so in index notation it takes {} subscripts, not {}",
                   source_.text(subscripted.span), kernels::describe(tensor), tensor.rank(),
                   subscripted.operands.size() - 1);
    }
    return tensors_.emplace(&subscripted, tensor).first->second;
  }

  bool names_tuple(const Expression& expression) const {
    const auto* name = std::get_if<syntax::Name>(&expression.form);
    return std::holds_alternative<syntax::Property>(expression.form) ||
           (name && !name->index && variables_[name->variable].get_if<kernels::Tuple>());
  }

  Value value(const syntax::Subscripted&, const Expression& expression, IndexScope* scope) {
    if (scope && picks_one_element(expression) && !names_tuple(expression.operands.front()))
      return {read_element(expression, *scope)};
    const Value whole = value(expression.operands.front(), nullptr);
    if (const auto* items = whole.get_if<kernels::Tuple>(); items && expression.operands.size() == 2)
      return item_of(*items, expression.operands.back());
    const Expr tensor = as<Expr>(whole, expression, "what is subscripted");
    std::vector<AdvancedSubscript> subscripts;
    for (const Expression& item : std::span(expression.operands).subspan(1)) subscripts.push_back(subscript(item));
    if (subscripts.empty() && tensor.rank() == 0) return {kernels::unchanged(tensor)};
    return {source_.blaming(expression.span, [&] { return tensor[subscripts]; })};
  }

  Value item_of(const kernels::Tuple& items, const Expression& position) {
    const bool is_plain = !std::holds_alternative<syntax::Slice>(position.form) &&
                          !std::holds_alternative<syntax::Ellipsis>(position.form);
    const std::optional<int> n = is_plain ? kernels::Argument<int>::read(value(position, nullptr)) : std::nullopt;
    const auto count = static_cast<int>(items.size());
    if (count == 0) source_.fail(position.span, "this tuple is empty");
    if (!n || *n < -count || *n >= count)
      source_.fail(position.span, "a tuple of {} takes a literal from {} to {}", count, -count, count - 1);
    return items[(*n + count) % count];
  }

  AdvancedSubscript subscript(const Expression& item) {
    const auto integer = [&](const Expression& part) {
      return as<std::optional<Size>>(value(part, nullptr), part, "a part of a slice");
    };
    if (std::holds_alternative<syntax::Ellipsis>(item.form)) return Ellipsis{};
    if (std::holds_alternative<syntax::Slice>(item.form)) {
      return Slice{integer(item.operands[0]), integer(item.operands[1]), integer(item.operands[2]).value_or(1)};
    }
    const auto given = as<std::optional<std::variant<std::int64_t, Expr>>>(value(item, nullptr), item, "a subscript");
    if (!given) return NewAxis{};
    return std::visit([](const auto& held) { return AdvancedSubscript(held); }, *given);
  }

  Expr read_element(const Expression& expression, IndexScope& scope) {
    const ir::Definition tensor = kernels::to_definition(tensor_of(expression));
    std::vector<ir::Scalar> subscripts;
    for (const Expression& item : std::span(expression.operands).subspan(1)) {
      const kernels::Element given = element(item, scope, "a subscript");
      const DType dtype = given.scalar.dtype();
      if (!ir::is_integer(dtype)) source_.fail(item.span, "a subscript must be an integer, but is {}", name_of(dtype));
      // A negative literal counts from the end; a computed subscript never does.
      const Size extent = tensor.shape()[subscripts.size()];
      const ir::Wide literal = given.weak ? kernels::integer_constant(given.scalar).value_or(0) : 0;
      const bool wraps = literal < 0 && ir::saturate(literal) >= -extent;
      subscripts.push_back(wraps ? ir::index_value(extent + static_cast<std::int64_t>(literal)) : given.scalar);
    }
    return source_.blaming(expression.span, [&] {
      return kernels::to_expr({.scalar = scope.read(source_.text(expression.span), tensor, subscripts)});
    });
  }

  Value value(const syntax::Indexed& indexed, const Expression& expression, IndexScope* outer) {
    IndexScope own;
    IndexScope& scope = outer ? *outer : own;
    if (indexed.combiner) scope.open_reducer();
    for (const Binding& binding : indexed.bindings) indices_.insert_or_assign(&binding, scope.bind(extent_of(binding)));
    const ir::Scalar body = element(expression.operands.front(), scope, "an element").scalar;
    const std::string_view name = source_.text(expression.span);
    return {source_.blaming(expression.span, [&] {
      if (!indexed.combiner) return definition_of(name, scope.extents(), body);
      const ir::Scalar result = scope.close_reducer(name, *indexed.combiner, body);
      return outer ? kernels::to_expr({.scalar = result}) : definition_of(name, {}, result);
    })};
  }

  Value value(const syntax::Carrying& carrying, const Expression& expression, IndexScope*) {
    const auto argument = [&]<typename T>(std::type_identity<T>, int n, std::string_view role) {
      return as<T>(value(expression.operands[n], nullptr), expression.operands[n], role);
    };
    constexpr std::type_identity<std::vector<Expr>> tensors;
    const CarryingCall call{.scans = carrying.scans,
                            .parameters = carrying.parameters.size(),
                            .terms = argument(tensors, 1, "the terms"),
                            .identity = argument(tensors, 2, "the identity"),
                            .axis = argument(std::type_identity<Axes>(), 3, "the axis"),
                            .component = argument(std::type_identity<int>(), 4, "the component"),
                            .commutes = argument(std::type_identity<bool>(), 5, "commutes")};
    const std::vector<Expr> parameters = source_.blaming(expression.span, [&] { return call.arguments(); });
    for (std::size_t n = 0; n < parameters.size(); ++n) variables_[carrying.first_variable + n] = {parameters[n]};
    const std::vector<Expr> combined = argument(tensors, 0, "a combiner's result");
    return {source_.blaming(expression.span, [&] { return call.result(combined); })};
  }

  Size extent_of(const Binding& binding) {
    const std::string_view name = source_.text(binding.name);
    if (binding.bound) {
      const auto bound = as<Size>(value(*binding.bound, nullptr), *binding.bound, "a bound");
      if (bound < 0) source_.fail(binding.name, "the bound of '{}' is negative: {}", name, bound);
      return source_.blaming(binding.name, [&] { return kernels::checked_extent(name, bound); });
    }
    const auto extent_at = [&](const Binding::Use& use) { return tensor_of(*use.subscripted).extents()[use.axis]; };
    const Binding::Use& first = binding.uses.front();
    for (const Binding::Use& use : binding.uses) {
      if (extent_at(use) == extent_at(first)) continue;
      source_.fail(use.subscripted->operands[use.axis + 1].span,
                   "'{0}' has extent {1} in '{2}', but {3} in '{4}'; if that is meant, write '{0} < n'", name,
                   extent_at(first), source_.text(first.subscripted->span), extent_at(use),
                   source_.text(use.subscripted->span));
    }
    return extent_at(first);
  }

  const syntax::Program& program_;
  const Source& source_;
  std::vector<Value> variables_;
  std::unordered_map<const Binding*, ir::Index> indices_;
  std::unordered_map<const Expression*, Expr> tensors_;
};

}  // namespace

Results evaluate(const syntax::Program& program, const std::vector<Expr>& inputs) {
  if (inputs.size() != program.inputs.size()) {
    fail("the program takes {} inputs, but got {}", program.inputs.size(), inputs.size());
  }
  return Evaluator(program).run(inputs);
}

}  // namespace tensorc::compiler
