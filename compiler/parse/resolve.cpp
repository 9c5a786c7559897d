#include "compiler/parse/resolve.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include "ir/tensor/program.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler {
namespace {

using syntax::Binding;
using syntax::Expression;

class Resolver {
 public:
  explicit Resolver(syntax::Program& program) : program_(program), source_(program.source) {}

  InputNames run() {
    for (const Span input : program_.declared.value_or(std::vector<Span>())) {
      if (variables_.contains(source_.text(input)))
        source_.fail(input, "the input '{}' is declared twice", source_.text(input));
      add_input(input);
    }
    for (syntax::Statement& statement : program_.statements) {
      const auto* indexed = std::get_if<syntax::Indexed>(&statement.value.form);
      being_defined_ = indexed && !indexed->combiner ? source_.text(statement.value.span) : "";
      visit(statement.value);
      statement.first_variable = program_.variables;
      for (const Span target : statement.targets) variables_[source_.text(target)] = program_.variables++;
    }
    return input_names();
  }

 private:
  /// The indices bound outside something that takes whole tensors, which may not be used inside it.
  struct Barrier {
    std::size_t hidden = 0;
    std::string_view cause;
  };

  struct Input {
    Span name;
    int uses = 0;
    int uses_as_index = 0;  ///< As a whole subscript in index notation.
  };

  void add_input(Span name) {
    variables_[source_.text(name)] = program_.variables;
    inputs_.emplace(program_.variables, Input{name});
    program_.inputs.push_back(program_.variables++);
  }

  std::vector<std::string> names_where(const auto& condition) const {
    std::vector<std::string> names;
    for (const auto& [variable, input] : inputs_) {
      if (condition(input)) names.emplace_back(source_.text(input.name));
    }
    return names;
  }

  InputNames input_names() const {
    const auto is_like_index = [&](const Input& input) {
      return !program_.declared && input.uses == input.uses_as_index;
    };
    // Einstein's convention, which the language does not have.
    const auto is_repeated = [&](const Input& input) { return is_like_index(input) && input.uses > 1; };
    for (const auto& [variable, input] : inputs_) {
      if (is_repeated(input)) refuse_unbound(input.name, names_where(is_repeated));
    }
    return {names_where([](const Input&) { return true; }), names_where(is_like_index)};
  }

  [[noreturn]] void refuse_unbound(Span index, const std::vector<std::string>& summed) const {
    source_.fail(index,
                 "the index '{}' is not bound: to sum over it, write sum[{}](...) around the terms that use it. If it "
                 "is an input, declare it in a first line 'lambda ...:'",
                 source_.text(index), fmt::join(summed, ", "));
  }

  void visit(Expression& expression) {
    std::visit([&](auto& form) { this->visit(form, expression); }, expression.form);
  }

  void visit_all(std::span<Expression> expressions) {
    for (Expression& expression : expressions) visit(expression);
  }

  void visit_whole(std::span<Expression> expressions, std::string_view cause) {
    const Barrier outer = std::exchange(barrier_, {indices_.size(), cause});
    visit_all(expressions);
    barrier_ = outer;
  }

  void visit(syntax::Constant&, Expression&) {}
  void visit(syntax::Ellipsis&, Expression&) {}
  void visit(syntax::Slice&, Expression& slice) { visit_all(slice.operands); }
  void visit(syntax::Tuple&, Expression& tuple) { visit_whole(tuple.operands, "a tuple"); }

  void visit(syntax::Property&, Expression& property) { visit_whole(property.operands, source_.text(property.span)); }

  void visit(syntax::Name& name, Expression& expression, bool is_where_index_goes = false) {
    const std::string_view text = source_.text(expression.span);
    if (const auto found = find_index(text); found != indices_.end()) {
      if (std::cmp_less(found - indices_.begin(), barrier_.hidden)) {
        source_.fail(expression.span,
                     "the index '{}' cannot be used in {}; indices go in elementwise ops, and in subscripts that pick "
                     "one element",
                     text, barrier_.cause);
      }
      name.index = *found;
      return;
    }
    if (text == being_defined_) source_.fail(expression.span, "the definition of '{}' cannot read itself", text);
    if (!variables_.contains(text)) meet_new_name(expression.span, is_where_index_goes);
    name.variable = variables_.at(text);
    if (const auto input = inputs_.find(name.variable); input != inputs_.end()) {
      input->second.uses += 1;
      input->second.uses_as_index += is_where_index_goes ? 1 : 0;
    }
  }

  void meet_new_name(Span name, bool is_where_index_goes) {
    const std::string text(source_.text(name));
    if (in_combiner_) source_.fail(name, "a combiner may use only its parameters, and '{}' is not one", text);
    if (!program_.declared) return add_input(name);
    if (is_where_index_goes) refuse_unbound(name, {text});
    source_.fail(name, "'{}' is neither defined above nor declared: add it to the inputs after 'lambda'", text);
  }

  /// A type that is misspelled would otherwise be asked for as an input.
  void refuse_unknown_types(const syntax::Call& call, std::span<const Expression> arguments) const {
    for (std::size_t n = 0; n < arguments.size(); ++n) {
      const std::string_view text = source_.text(arguments[n].span);
      if (call.op->parameters[call.slots[n]].name == "dtype" &&
          std::holds_alternative<syntax::Name>(arguments[n].form) && !variables_.contains(text))
        source_.fail(arguments[n].span, "'{}' is not a type: they are written as in bool, u8, i64, f32 and c128", text);
    }
  }

  void visit(syntax::Call& call, Expression& expression) {
    refuse_unknown_types(call, expression.operands);
    if (is_elementwise(*call.op)) return visit_all(expression.operands);
    visit_whole(expression.operands, call.op->name);
    for (std::size_t n = 0; n < call.slots.size(); ++n) {
      if (!is_differentiated_by(*call.op, call.slots[n])) continue;
      const Expression& x = expression.operands[n];
      const auto* name = std::get_if<syntax::Name>(&x.form);
      if (!name)
        source_.fail(x.span, "{}: x must be an input or a named tensor; name it, and compute y from that",
                     call.op->name);
      program_.independent.insert(name->variable);
    }
  }

  void visit(syntax::Chain& chain, Expression& expression) {
    const std::span<Expression> operands = expression.operands;
    const std::size_t whole = chain.whole_operands();
    visit_whole(operands.first(whole), "a matrix product");
    visit_all(operands.subspan(whole));
  }

  void visit(syntax::Subscripted&, Expression& expression) {
    const std::span<Expression> subscripts = std::span(expression.operands).subspan(1);
    visit_whole(std::span(expression.operands).first(1), "a tensor that is subscripted");
    if (!picks_one_element(expression)) return visit_whole(subscripts, "a subscript with slices");
    for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
      auto* name = std::get_if<syntax::Name>(&subscripts[axis].form);
      if (name) {
        visit(*name, subscripts[axis], indices_.size() > barrier_.hidden);
      } else {
        visit(subscripts[axis]);
      }
      if (name && name->index) (*std::ranges::find(indices_, name->index))->uses.push_back({&expression, axis});
    }
  }

  void visit(syntax::Indexed& indexed, Expression& expression) {
    const std::size_t outer = indices_.size();
    for (Binding& binding : indexed.bindings) bind(binding);
    visit_all(expression.operands);
    indices_.resize(outer);
    for (const Binding& binding : indexed.bindings) {
      if (binding.bound || !binding.uses.empty()) continue;
      source_.fail(binding.name, "the extent of '{0}' is unknown; write '{0} < n', or use it as a whole subscript",
                   source_.text(binding.name));
    }
  }

  void visit(syntax::Carrying& carrying, Expression& expression) {
    const std::span<Expression> operands = expression.operands;
    const std::string_view name = source_.text(expression.span);
    visit_whole(operands.subspan(1), name);
    const auto outer = std::exchange(variables_, {});
    const std::vector<Binding*> outer_indices = std::exchange(indices_, {});
    carrying.first_variable = program_.variables;
    for (const Span parameter : carrying.parameters) {
      if (!variables_.emplace(source_.text(parameter), program_.variables++).second)
        source_.fail(parameter, "there is a parameter '{}' already", source_.text(parameter));
    }
    const bool was_in_combiner = std::exchange(in_combiner_, true);
    visit_whole(operands.first(1), name);
    in_combiner_ = was_in_combiner;
    variables_ = outer;
    indices_ = outer_indices;
  }

  void bind(Binding& binding) {
    const std::string_view text = source_.text(binding.name);
    if (find_index(text) != indices_.end()) source_.fail(binding.name, "the index '{}' is already bound", text);
    if (indices_.size() == ir::max_variables) {
      source_.fail(binding.name, "at most {} indices can be bound at once", ir::max_variables);
    }
    if (binding.bound) visit_whole({binding.bound.get(), 1}, "a bound");
    indices_.push_back(&binding);
  }

  std::vector<Binding*>::iterator find_index(std::string_view text) {
    return std::ranges::find(indices_, text, [&](const Binding* binding) { return source_.text(binding->name); });
  }

  syntax::Program& program_;
  const Source& source_;
  std::map<std::size_t, Input> inputs_;  ///< By their variables.
  std::unordered_map<std::string_view, std::size_t> variables_;
  std::string_view being_defined_;
  std::vector<Binding*> indices_;
  Barrier barrier_;
  bool in_combiner_ = false;
};

}  // namespace

InputNames resolve(syntax::Program& program) { return Resolver(program).run(); }

}  // namespace tensorc::compiler
