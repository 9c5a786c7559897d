#include "ir/tensor/print.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "ir/phrase.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_letter(char c) { return is_upper(c) || (c >= 'a' && c <= 'z'); }
bool is_identifier(std::string_view name) {
  const auto continues = [](char c) { return is_letter(c) || c == '_' || (c >= '0' && c <= '9'); };
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, continues);
}

/// Gives each tensor and variable a name of its own.
class Names {
 public:
  explicit Names(std::span<const Definition> inputs) {
    for (const Definition& input : inputs) taken_.insert(input.name());
    for (const Definition& input : inputs) tensors_.emplace(input, input.name());
    constexpr std::string_view letters = "ijklmnpqrs";
    for (std::size_t n = 0; n < max_variables; ++n) {
      variables_.push_back(fresh(n < letters.size() ? std::string(1, letters[n]) : fmt::format("I{}", n)));
    }
  }

  /// The language's own words are longer than a letter, end in no "_1", and but for three start in lower case.
  std::string fresh(const std::string& wish) {
    std::string stem = is_identifier(wish) ? wish : "T";
    if ((stem.size() == 1 || is_upper(stem[0])) && taken_.insert(stem).second) return stem;
    while (true) {
      std::string name = fmt::format("{}_{}", stem, ++suffixes_[stem]);
      if (taken_.insert(name).second) return name;
    }
  }

  const std::string& declare(const Definition& tensor) { return tensors_[tensor] = fresh(tensor.name()); }
  const std::string& variable(int id) const { return variables_[id]; }

  const std::string& of(const Definition& tensor) const {
    const auto found = tensors_.find(tensor);
    return found == tensors_.end() ? tensor.name() : found->second;
  }

 private:
  std::set<std::string> taken_{"True", "False", "None"};
  std::unordered_map<std::string, int> suffixes_;
  NodeMap<Definition, std::string> tensors_;
  std::vector<std::string> variables_;
};

/// The shared nodes that are too large to write out at each use.
NodeSet<Scalar> nodes_to_name(const Scalar& root) {
  constexpr int largest_repeated = 16;
  const std::vector<Scalar> nodes = nodes_of(root);
  NodeMap<Scalar, int> uses;
  for (const Scalar& node : nodes) {
    for (const Scalar& operand : node.operands()) ++uses[operand];
  }
  NodeSet<Scalar> named;
  NodeMap<Scalar, int> sizes;
  for (const Scalar& node : nodes) {
    int size = 1;
    for (const Scalar& operand : node.operands()) size += named.contains(operand) ? 1 : sizes.at(operand);
    sizes.emplace(node, size);
    if (uses[node] > 1 && size > largest_repeated) named.insert(node);
  }
  return named;
}

template <typename Items>
std::string tuple_of(const Items& items) {
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

/// Writes the nodes of one expression.
class ExpressionWriter {
 public:
  /// Gets a large shared node and its text, and returns what is to stand for it.
  using Abbreviate = std::function<std::string(const Scalar&, const std::string&)>;

  explicit ExpressionWriter(const Names& names) : names_(names) {}

  std::string write(const Scalar& root, const Abbreviate& abbreviate) {
    const NodeSet<Scalar> named = nodes_to_name(root);
    for (const Scalar& node : nodes_of(root)) {
      Phrase phrase = phrase_of(node);
      phrases_.emplace(node, named.contains(node) ? Phrase{abbreviate(node, phrase.text)} : std::move(phrase));
    }
    return typed(root).text;
  }

 private:
  /// Whether the node's text, like any literal, takes the type of what it meets.
  static bool is_weak(const Scalar& node) {
    return node.op() == Op::index || (node.op() == Op::constant && node.dtype() != DType::boolean);
  }

  static Phrase astype(const Phrase& operand, DType dtype) {
    return {fmt::format("astype({}, {})", operand.text, name_of(dtype))};
  }

  const Phrase& bare(const Scalar& node) const { return phrases_.at(node); }
  Phrase typed(const Scalar& node) const { return is_weak(node) ? astype(bare(node), node.dtype()) : bare(node); }
  /// The first of two operands of one type, which only one of them need state.
  Phrase first_of(const Scalar& a, const Scalar& b) const { return is_weak(b) ? typed(a) : bare(a); }

  Phrase phrase_of(const Index& index) const {
    std::string text = to_string(index, [&](int id) { return names_.variable(id); });
    if (index.is_constant() || index.as_variable() >= 0) return numeral(std::move(text));
    return {std::move(text),
            index.terms().size() == 1 && index.constant() == 0 ? Precedence::product : Precedence::sum};
  }

  /// `index >= 0` or `index == 0`, with each term on the side where it is positive.
  Phrase relation(const Index& index, bool is_equation) const {
    if (index.is_constant()) return {(is_equation ? index.constant() == 0 : index.constant() >= 0) ? "True" : "False"};
    Index lesser;
    for (const Index::Term& term : index.terms()) {
      if (term.coefficient < 0) lesser = lesser - Index(term);
    }
    const Index greater = index + lesser;
    const auto compare = [&](const Index& a, std::string_view symbol, const Index& b) {
      return infix(phrase_of(a), is_equation ? "==" : symbol, phrase_of(b), Precedence::comparison);
    };
    if (lesser.is_constant()) return compare(greater - index.constant(), ">=", -index.constant());
    if (!is_equation && (greater.is_constant() || index.constant() == -1)) return compare(lesser, "<", greater + 1);
    return compare(lesser, "<=", greater);
  }

  Phrase element(const Scalar& read) const {
    if (parameter_number(read)) return {read.tensor().name()};
    std::vector<std::string> subscripts;
    if (read.op() == Op::load) {
      for (const Index& subscript : read.subscripts()) subscripts.push_back(phrase_of(subscript).text);
    }
    for (const Scalar& subscript : read.operands()) subscripts.push_back(bare(subscript).text);
    return {fmt::format("{}[{}]", names_.of(read.tensor()), fmt::join(subscripts, ", "))};
  }

  Phrase binary_phrase(Op op, const Scalar& a, const Scalar& b) const {
    if (op == Op::bit_and && a.op() == Op::inequality && b.op() == Op::inequality && a.index() == -b.index()) {
      return relation(a.index(), true);
    }
    const auto joined = [&](std::string_view symbol, Precedence precedence) {
      return infix(first_of(a, b), symbol, bare(b), precedence);
    };
    switch (op) {
      case Op::add: return joined("+", Precedence::sum);
      case Op::sub: return joined("-", Precedence::sum);
      case Op::mul: return joined("*", Precedence::product);
      case Op::div: return joined("/", Precedence::product);
      case Op::floor_div: return joined("//", Precedence::product);
      case Op::mod: return joined("%", Precedence::product);
      case Op::pow: return joined("**", Precedence::power);
      case Op::bit_and: return joined("&", Precedence::bit_and);
      case Op::bit_or: return joined("|", Precedence::bit_or);
      case Op::bit_xor: return joined("^", Precedence::bit_xor);
      case Op::shift_left: return joined("<<", Precedence::shift);
      case Op::shift_right: return joined(">>", Precedence::shift);
      case Op::equal: return joined("==", Precedence::comparison);
      case Op::not_equal: return joined("!=", Precedence::comparison);
      case Op::less: return joined("<", Precedence::comparison);
      case Op::less_equal: return joined("<=", Precedence::comparison);
      default: return {fmt::format("{}({}, {})", name_of(op), first_of(a, b).text, bare(b).text)};
    }
  }

  Phrase phrase_of(const Scalar& node) const {
    switch (node.op()) {
      case Op::constant: return numeral(to_string(node.value(), node.dtype()));
      case Op::index: return phrase_of(node.index());
      case Op::inequality: return relation(node.index(), false);
      case Op::load:
      case Op::gather: return element(node);
      case Op::cast: {
        const Scalar& operand = node.operand(0);
        return astype(operand.op() == Op::index ? bare(operand) : typed(operand), node.dtype());
      }
      case Op::select:
        return {fmt::format("where({}, {}, {})", bare(node.operand(0)).text,
                            first_of(node.operand(1), node.operand(2)).text, bare(node.operand(2)).text)};
      case Op::tuple: {
        std::vector<std::string> components;
        for (const Scalar& component : node.operands()) components.push_back(typed(component).text);
        return {tuple_of(components)};
      }
      case Op::neg: return prefix("-", typed(node.operand(0)));
      case Op::bit_not: return prefix("~", typed(node.operand(0)));
      default: break;
    }
    if (is_unary(node.op())) return {fmt::format("{}({})", name_of(node.op()), typed(node.operand(0)).text)};
    return binary_phrase(node.op(), node.operand(0), node.operand(1));
  }

  const Names& names_;
  NodeMap<Scalar, Phrase> phrases_;
};

/// A gather whose computed subscripts are clamped, since the parser cannot know that they stay inside anyway.
Scalar visibly_inside(const Scalar& gather) {
  std::vector<Scalar> subscripts = gather.operands();
  for (int axis = 0; axis < gather.tensor().rank(); ++axis) {
    Scalar& subscript = subscripts[axis];
    const Size extent = gather.tensor().shape()[axis];
    if (extent == 0) return zero(gather.dtype());
    const bool may_be_clamped = subscript.op() == Op::minimum && subscript.operand(0).op() == Op::maximum;
    const bool is_clamped = may_be_clamped && subscript == clamped(subscript.operand(0).operand(0), extent);
    if (subscript.op() != Op::index && !is_clamped) subscript = clamped(subscript, extent);
  }
  return with_operands(gather, std::move(subscripts));
}

/// The body, with loads that the parser accepts. One that is never inside its tensor is never chosen, and goes. If
/// parts of the body will be written as definitions, away from the selects above them, each load gets its own guard.
Scalar printable_body(const Scalar& body) {
  const bool will_split = !nodes_to_name(body).empty();
  return rewrite(body, [&](const Scalar& node) {
    if (node.op() == Op::gather) return visibly_inside(node);
    if (node.op() != Op::load) return node;
    Scalar guarded = node;
    for (int axis = 0; axis < node.tensor().rank(); ++axis) {
      const Index& subscript = node.subscripts()[axis];
      const Interval inside{0, node.tensor().shape()[axis] - 1};
      const Interval reach = subscript.bounds();
      if (intersect(inside, reach).empty()) return zero(node.dtype());
      if (will_split && reach.lo < 0) guarded = select(inequality(subscript), guarded, zero(node.dtype()));
      if (will_split && reach.hi > inside.hi)
        guarded = select(at_most(subscript, inside.hi), guarded, zero(node.dtype()));
    }
    return guarded;
  });
}

std::string_view reducer_of(Op combiner) {
  switch (combiner) {
    case Op::add: return "sum";
    case Op::mul: return "prod";
    case Op::minimum: return "min";
    default: return "max";
  }
}

/// The arguments of a routine's op that follow its operands.
std::string options_of(const Call& call) {
  switch (call.routine) {
    case Routine::solve_triangular:
      return fmt::format("{}{}", call.triangle.lower ? "" : ", lower=False", call.triangle.unit ? ", unit=True" : "");
    case Routine::svd: return ", full_matrices=False";
    case Routine::band_solve: return fmt::format(", below={}{}", call.below, call.pivots ? "" : ", pivots=False");
    default: return "";
  }
}

/// The ops that make a scan of `terms`, which holds its body.
std::string applied_to(const std::string& terms, const Definition& tensor) {
  const std::string sums = fmt::format("cumsum({}, {})", terms, tensor.scan_axis());
  const bool widens = is_integer(tensor.dtype()) && size_of(tensor.dtype()) < size_of(DType::i64);
  return widens ? fmt::format("astype({}, {})", sums, name_of(tensor.dtype())) : sums;
}

class ProgramWriter {
 public:
  explicit ProgramWriter(std::span<const Definition> inputs) : names_(inputs) {}

  std::string write(std::span<const Definition> outputs) && {
    for (const Definition& tensor : definitions_of(outputs)) {
      if (tensor.kind() != Definition::Kind::input) define(tensor);
    }
    std::vector<std::string> results;
    for (const Definition& output : outputs) results.push_back(names_.of(output));
    return fmt::format("{}{}\n", text_, fmt::join(results, ", "));
  }

 private:
  /// "[i < 3, j < 4]" for the variables that `chosen` accepts.
  std::string binder(const Sizes& domain, const std::function<bool(int)>& chosen, bool with_extents = true) const {
    std::vector<std::string> variables;
    for (int id = 0; std::cmp_less(id, domain.size()); ++id) {
      if (!chosen(id)) continue;
      variables.push_back(with_extents ? fmt::format("{} < {}", names_.variable(id), domain[id]) : names_.variable(id));
    }
    return fmt::format("[{}]", fmt::join(variables, ", "));
  }

  std::string expression(const Scalar& body, const Sizes& domain) {
    return ExpressionWriter(names_).write(body, [&](const Scalar& node, const std::string& text) {
      const std::string name = names_.fresh("shared");
      const auto is_used = [&](int id) { return node.uses(id); };
      text_ += fmt::format("{}{} = {}\n", name, binder(domain, is_used), text);
      return name + binder(domain, is_used, false);
    });
  }

  std::string element_of(const Definition& tensor) {
    const Sizes domain = tensor.domain();
    if (std::ranges::count(domain, 0) > 0) {
      const Op combiner = tensor.kind() == Definition::Kind::reduce ? tensor.combiner() : Op::add;
      return expression(constant(identity_of(combiner, tensor.dtype()), tensor.dtype()), domain);
    }
    std::string body = expression(printable_body(tensor.body()), domain);
    if (tensor.reduced().empty()) return body;
    const auto is_reduced = [&](int id) { return id >= tensor.rank(); };
    return fmt::format("{}{}({})", reducer_of(tensor.combiner()), binder(domain, is_reduced), body);
  }

  /// A parameter is known only inside its combiner, so no part of that can be given a name.
  std::string inline_expression(const Scalar& value) const {
    return ExpressionWriter(names_).write(value,
                                          [](const Scalar&, const std::string& text) { return "(" + text + ")"; });
  }

  void define_by_tuples(const Definition& tensor) {
    const Combiner& combiner = tensor.tuple_combiner();
    const Sizes domain = tensor.domain();
    std::vector<std::string> terms;
    for (const Scalar& term :
         components_of(std::ranges::count(domain, 0) > 0 ? identity_term(tensor) : tensor.body())) {
      const std::string element = expression(printable_body(term), domain);
      terms.push_back(names_.fresh("terms"));
      text_ += fmt::format("{}{} = {}\n", terms.back(), binder(domain, [](int) { return true; }), element);
    }
    std::vector<std::string> parameters;
    for (int n = 0; n < 2 * combiner.size(); ++n) parameters.push_back(combiner.parameter(n).tensor().name());
    std::vector<int> reduced(tensor.reduced().size());
    std::iota(reduced.begin(), reduced.end(), tensor.rank());

    const bool scans = tensor.kind() == Definition::Kind::scan;
    std::string call = fmt::format("{}(lambda {}: {}, {}, {}, {}, {}, {})", scans ? "scan" : "fold",
                                   fmt::join(parameters, ", "), inline_expression(tuple(combiner.combined)),
                                   tuple_of(terms), inline_expression(tuple(combiner.identity)),
                                   scans ? std::to_string(tensor.scan_axis()) : tuple_of(reduced), tensor.component(),
                                   combiner.commutes ? "True" : "False");
    if (tensor.dtype() != combiner.identity[tensor.component()].dtype())
      call = fmt::format("astype({}, {})", call, name_of(tensor.dtype()));
    text_ += fmt::format("{} = {}\n", names_.declare(tensor), call);
  }

  /// As the reduction that it means.
  void define_scatter(const Definition& tensor) {
    const std::string element = element_of(Scatter::of(tensor).as_reduction(tensor.name(), tensor.combiner()));
    text_ += fmt::format("{}{} = {}  # a scatter\n", names_.declare(tensor),
                         binder(tensor.shape(), [](int) { return true; }), element);
  }

  /// The op `svd` gives the adjoint of the routine's last result.
  void define_call(const Definition& tensor) {
    std::vector<std::string> operands;
    for (int n = 0; n < std::ssize(tensor.call().operands); ++n) {
      const Definition operand = argument_of(tensor, n);
      const std::string element = element_of(operand);
      operands.push_back(names_.fresh("terms"));
      text_ += fmt::format("{}{} = {}\n", operands.back(), binder(operand.shape(), [](int) { return true; }), element);
    }
    const bool is_adjoint = tensor.calls(Routine::svd) && tensor.component() == 2;
    std::vector<std::string> results;
    for (const Definition& result : results_of(tensor))
      results.push_back(result == tensor && !is_adjoint ? names_.declare(tensor) : names_.fresh("other"));
    text_ += fmt::format("{} = {}({}{})\n", fmt::join(results, ", "), info_of(tensor.call().routine).name,
                         fmt::join(operands, ", "), options_of(tensor.call()));
    if (is_adjoint) text_ += fmt::format("{} = {}.mH\n", names_.declare(tensor), results.back());
  }

  void define(const Definition& tensor) {
    if (tensor.is_call()) return define_call(tensor);

    if (tensor.is_scatter()) return define_scatter(tensor);
    if (tensor.carries_tuple()) return define_by_tuples(tensor);
    const std::string element = element_of(tensor);
    const bool is_direct = tensor.kind() == Definition::Kind::map || tensor.kind() == Definition::Kind::reduce;
    const std::string name = is_direct ? names_.declare(tensor) : names_.fresh("terms");
    const Sizes box = is_direct ? tensor.shape() : tensor.domain();
    text_ += fmt::format("{}{} = {}\n", name, binder(box, [](int) { return true; }), element);
    if (!is_direct) text_ += fmt::format("{} = {}\n", names_.declare(tensor), applied_to(name, tensor));
  }

  Names names_;
  std::string text_;
};

}  // namespace

std::string to_string(const Program& program) { return ProgramWriter(program.inputs).write(program.outputs); }

std::string to_string(const Scalar& scalar) {
  Names names({});
  std::string abbreviations;
  const std::string text = ExpressionWriter(names).write(scalar, [&](const Scalar&, const std::string& part) {
    std::string name = names.fresh("shared");
    abbreviations += fmt::format("{} = {}; ", name, part);
    return name;
  });
  return abbreviations + text;
}

}  // namespace tensorc::ir
