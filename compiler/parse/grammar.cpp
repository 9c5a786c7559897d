#include "compiler/parse/grammar.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/parse/advice.hpp"
#include "compiler/parse/lexer.hpp"
#include "compiler/parse/words.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler {
namespace {

using syntax::Expression;
using syntax::Statement;
using Kind = Token::Kind;

constexpr int comparison = 1;

/// How tightly a binary operator binds, or 0 for any other token.
int precedence_of(const Token& token) {
  constexpr auto levels = std::to_array<std::pair<std::string_view, int>>({{"==", 1},
                                                                           {"!=", 1},
                                                                           {"<", 1},
                                                                           {"<=", 1},
                                                                           {">", 1},
                                                                           {">=", 1},
                                                                           {"|", 2},
                                                                           {"^", 3},
                                                                           {"&", 4},
                                                                           {"<<", 5},
                                                                           {">>", 5},
                                                                           {"+", 6},
                                                                           {"-", 6},
                                                                           {"*", 7},
                                                                           {"/", 7},
                                                                           {"//", 7},
                                                                           {"%", 7},
                                                                           {"@", 7}});
  const auto* found = std::ranges::find(levels, token.text, [](const auto& level) { return level.first; });
  return found == levels.end() ? 0 : found->second;
}

template <typename... Expressions>
std::vector<Expression> list_of(Expressions... expressions) {
  std::vector<Expression> list;
  (list.push_back(std::move(expressions)), ...);
  return list;
}

Expression operation(std::string_view symbol, Span span, std::vector<Expression> operands) {
  const kernels::Operation* op = kernels::find_operator(symbol, operands.size());
  return {syntax::Call{op, match_arguments(*op, std::vector<std::string>(operands.size()))}, span, std::move(operands)};
}

class Grammar {
 public:
  explicit Grammar(const Source& source) : source_(source), tokens_(tokenize(source)) {}

  std::optional<std::vector<Span>> declaration() {
    skip_separators();
    if (peek().kind == Kind::end) fail("the program is empty");
    if (!at_lambda()) return std::nullopt;
    take();
    std::vector<Span> inputs;
    list(":", [&] { inputs.push_back(new_name("the name of an input")); });
    skip_separators();
    if (peek().kind == Kind::end) expected("a result after the inputs");
    return inputs;
  }

  std::vector<Statement> lines() {
    std::vector<Statement> statements;
    while (peek().kind != Kind::end) std::ranges::move(line(), std::back_inserter(statements));
    return statements;
  }

 private:
  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  const Token& take() { return tokens_[position_++]; }
  bool at(std::string_view symbol) const { return peek().text == symbol; }
  bool at_line_end() const { return peek().kind == Kind::separator || peek().kind == Kind::end; }

  /// Followed by anything else, `lambda` is a name like any other.
  bool at_lambda() const { return at("lambda") && (peek(1).kind == Kind::name || peek(1).text == ":"); }

  bool accept(std::string_view symbol) {
    if (!at(symbol)) return false;
    ++position_;
    return true;
  }

  void skip_separators() {
    while (peek().kind == Kind::separator) ++position_;
  }

  [[noreturn]] void expected(std::string_view what) const {
    if (peek().kind == Kind::end || at("\n")) source_.fail(peek().span, "expected {}, but the line ends", what);
    source_.fail(peek().span, "expected {}, but found '{}'", what, peek().text);
  }

  void expect(std::string_view symbol) {
    if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
  }

  void descend() {
    if (++depth_ > max_nesting) {
      source_.fail(peek().span, "this nests more than {} deep; give parts of it names", max_nesting);
    }
  }

  /// Reads items up to and with `close`.
  template <typename ReadItem>
  void list(std::string_view close, const ReadItem& read_item) {
    while (!accept(close)) {
      read_item();
      if (!at(close) && !accept(",")) expected(fmt::format("',' or '{}'", close));
    }
  }

  std::vector<Statement> line() {
    std::vector<Statement> statements;
    do {
      statements.push_back(statements.empty() && at_unpacking() ? unpacking() : statement());
    } while (accept(",") && !at_line_end());
    if (!at_line_end()) expected("an operator or the end of the statement");
    skip_separators();
    for (Statement& each : statements) {
      each.is_result = peek().kind == Kind::end;
      if (each.targets.empty() != statements.front().targets.empty()) {
        source_.fail(each.targets.empty() ? each.value.span : each.targets.front(),
                     "an assignment has one name and one value");
      }
    }
    return statements;
  }

  /// Looks past `NAME` or `NAME[...]` for a `=`.
  bool at_assignment() const {
    if (peek().kind != Kind::name) return false;
    std::size_t ahead = 1;
    for (int open = 0; open > 0 || (ahead == 1 && peek(ahead).text == "["); ++ahead) {
      open += static_cast<int>(peek(ahead).text == "[") - static_cast<int>(peek(ahead).text == "]");
    }
    return peek(ahead).text == "=";
  }

  /// Looks past `NAME, NAME, ...` for a `=`.
  bool at_unpacking() const {
    std::size_t ahead = 0;
    while (peek(ahead).kind == Kind::name && peek(ahead + 1).text == ",") ahead += 2;
    return ahead > 0 && peek(ahead).kind == Kind::name && peek(ahead + 1).text == "=";
  }

  Statement unpacking() {
    std::vector<Span> targets;
    list("=", [&] { targets.push_back(new_name("a name")); });
    return {std::move(targets), expression()};
  }

  Statement statement() {
    if (!at_assignment()) return {{}, expression()};
    const Span target = new_name("a name");
    if (accept("=")) return {{target}, expression()};
    syntax::Indexed definition{bindings(), std::nullopt};
    expect("=");
    return {{target}, {std::move(definition), target, list_of(expression())}};
  }

  Span new_name(std::string_view what) {
    if (peek().kind != Kind::name) expected(what);
    if (is_reserved(peek().text)) source_.fail(peek().span, "'{}' is reserved; choose another name", peek().text);
    return take().span;
  }

  std::vector<syntax::Binding> bindings() {
    std::vector<syntax::Binding> found;
    expect("[");
    list("]", [&] {
      found.push_back({new_name("the name of an index")});
      if (accept("<")) found.back().bound = std::make_unique<Expression>(expression(comparison + 1));
    });
    return found;
  }

  /// Reads operators that bind at least as tightly as `weakest`.
  Expression expression(int weakest = comparison) {
    Expression left = unary();
    for (int level = precedence_of(peek()); level >= weakest; level = precedence_of(peek())) {
      syntax::Chain chain;
      std::vector<Expression> operands = list_of(std::move(left));
      while (precedence_of(peek()) == level) {
        if (level == comparison && !chain.links.empty()) {
          source_.fail(peek().span, "comparisons do not chain; write (a < b) & (b < c), with the parentheses");
        }
        const Token& symbol = take();
        chain.links.push_back({kernels::find_operator(symbol.text, 2), symbol.span});
        operands.push_back(expression(level + 1));
      }
      const Span last = chain.links.back().span;
      left = {std::move(chain), last, std::move(operands)};
    }
    return left;
  }

  Expression unary() {
    const int outer_depth = depth_;
    descend();
    Expression result = at("-") || at("+") || at("~") ? prefixed() : power();
    depth_ = outer_depth;
    return result;
  }

  Expression prefixed() {
    const Token& symbol = take();
    return operation(symbol.text, symbol.span, list_of(unary()));
  }

  Expression power() {
    Expression base = postfix();
    if (!at("**")) return base;
    const Token& symbol = take();
    return operation(symbol.text, symbol.span, list_of(std::move(base), unary()));
  }

  Expression postfix() {
    const std::size_t begin = peek().span.begin;
    Expression result = atom();
    while (at(".") || at("[")) {
      descend();
      const Span tensor{begin, tokens_[position_ - 1].span.end};
      result = take().text == "." ? attribute(std::move(result), tensor) : subscripted(std::move(result), tensor);
    }
    return result;
  }

  Expression attribute(Expression tensor, Span span) {
    const std::string symbol = fmt::format(".{}", peek().text);
    if (kernels::find_operator(symbol, 1)) return operation(symbol, take().span, list_of(std::move(tensor)));
    if (const auto property = property_named(peek().text))
      return {syntax::Property{*property}, take().span, list_of(std::move(tensor))};
    if (peek().kind == Kind::name) {
      if (const auto advice = advice_on_attribute(source_, span, std::span(tokens_).subspan(position_)))
        source_.fail(peek().span, "{}", *advice);
    }
    expected("T, mT, mH, shape, ndim, size or dtype after '.'");
  }

  Expression subscripted(Expression tensor, Span span) {
    Expression result{syntax::Subscripted{}, span, list_of(std::move(tensor))};
    list("]", [&] { result.operands.push_back(subscript()); });
    return result;
  }

  Expression subscript() {
    const Span span = peek().span;
    if (accept("...")) return {syntax::Ellipsis{}, span};
    const auto none = [&] { return Expression{syntax::Constant{}, span}; };
    const auto limit = [&] { return at(":") || at(",") || at("]") ? none() : expression(); };
    Expression start = at(":") ? none() : expression();
    if (!accept(":")) return start;
    Expression slice{syntax::Slice{}, span, list_of(std::move(start))};
    slice.operands.push_back(limit());
    slice.operands.push_back(accept(":") ? limit() : none());
    return slice;
  }

  Expression atom() {
    if (at("(") || at("[")) return bracketed();
    if (peek().kind == Kind::name) return named();
    if (peek().kind != Kind::number && peek().kind != Kind::string) expected("a value");
    const Token& token = take();
    if (token.kind == Kind::number) return {syntax::Constant{{value_of_number(source_, token)}}, token.span};
    return {syntax::Constant{{std::string(token.text.substr(1, token.text.size() - 2))}}, token.span};
  }

  Expression bracketed() {
    const Token& open = take();
    Expression tuple{syntax::Tuple{}, open.span};
    list(open.text == "(" ? ")" : "]", [&] { tuple.operands.push_back(expression()); });
    const bool only_groups = open.text == "(" && tuple.operands.size() == 1 && tokens_[position_ - 2].text != ",";
    return std::move(only_groups ? tuple.operands.front() : tuple);
  }

  Expression named() {
    if (at("lambda") && peek(1).kind == Kind::name)
      source_.fail(peek().span, "'lambda' declares the inputs, and so must start the program");
    const Token& name = take();
    if (accept("(")) return call(name);
    if (at("[") && reducer_named(name.text)) return reducer(name);
    if (auto value = constant_named(name.text)) return {syntax::Constant{std::move(*value)}, name.span};
    if (is_reserved(name.text)) source_.fail(name.span, "'{}' is an op, and cannot name a tensor", name.text);
    return {syntax::Name{}, name.span};
  }

  Expression carrying(const Token& name) {
    constexpr std::size_t arguments = 6;
    syntax::Carrying form{name.text == "scan"};
    expect("lambda");
    list(":", [&] { form.parameters.push_back(new_name("the name of a parameter")); });
    Expression result{std::move(form), name.span};
    list(")", [&] { result.operands.push_back(expression()); });
    if (result.operands.size() != arguments) {
      source_.fail(name.span, "{} takes (combiner, terms, identity, axis, component, commutes), but got {} arguments",
                   name.text, result.operands.size());
    }
    return result;
  }

  Expression call(const Token& name) {
    if (name.text == "fold" || name.text == "scan") return carrying(name);
    const kernels::Operation* op = kernels::find_op(name.text);
    if (!op) source_.fail(name.span, "{}", advice_on_unknown_op(name.text));
    std::vector<std::string> keywords;
    std::vector<Expression> arguments;
    list(")", [&] {
      const bool has_keyword = peek().kind == Kind::name && peek(1).text == "=";
      keywords.emplace_back(has_keyword ? take().text : "");
      if (has_keyword) expect("=");
      arguments.push_back(expression());
    });
    return {syntax::Call{op, source_.blaming(name.span, [&] { return match_arguments(*op, keywords); })}, name.span,
            std::move(arguments)};
  }

  Expression reducer(const Token& name) {
    Expression result{syntax::Indexed{bindings(), reducer_named(name.text)}, name.span};
    expect("(");
    result.operands.push_back(expression());
    expect(")");
    return result;
  }

  const Source& source_;
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace

void read_program(syntax::Program& program) {
  Grammar grammar(program.source);
  program.declared = grammar.declaration();
  program.statements = grammar.lines();
}

}  // namespace tensorc::compiler
