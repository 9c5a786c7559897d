#include "compiler/parse/lexer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

namespace tensorc::compiler {
namespace {

using Kind = Token::Kind;

constexpr std::array<std::string_view, 9> long_symbols{"...", "**", "//", "<<", ">>", "==", "!=", "<=", ">="};
constexpr std::string_view short_symbols = "+-*/%@&|^~<>=,:.()[]";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_hexadecimal(std::string_view number) { return number.starts_with("0x") || number.starts_with("0X"); }

/// What editors and web pages put in place of ASCII, and what other languages spell differently.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> lookalikes{{
    {"\u00a0", "a no-break space; use a plain one"},
    {"\u00d7", "a multiplication sign; write * or @"},
    {"\u2013", "a dash; write -"},
    {"\u2212", "a minus sign that is not ASCII; write -"},
    {"\u2018", "a curly quote; write '"},
    {"\u2019", "a curly quote; write '"},
    {"\u201c", "a curly quote; write \""},
    {"\u201d", "a curly quote; write \""},
}};

/// For text whose first character starts no token.
std::string complaint_about(std::string_view text) {
  for (const auto& [character, advice] : lookalikes) {
    if (text.starts_with(character)) return fmt::format("unexpected character: {}", advice);
  }
  if (text[0] > ' ' && text[0] <= '~') return fmt::format("unexpected character '{}'", text[0]);
  return fmt::format("unexpected byte {:#04x}: outside comments, a program is ASCII text",
                     static_cast<unsigned char>(text[0]));
}

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), text_(source.text()) {}

  std::vector<Token> run() {
    std::vector<Token> tokens;
    for (skip_blanks(); position_ < text_.size(); skip_blanks()) {
      const std::size_t begin = position_;
      const Kind kind = scan();
      tokens.push_back({kind, source_.text({begin, position_}), {begin, position_}});
      if (kind == Kind::symbol) match_bracket(tokens.back());
    }
    if (!open_.empty()) source_.fail(open_.back().span, "this '{}' is never closed", open_.back().text);
    tokens.push_back({Kind::end, "", {position_, position_}});
    return tokens;
  }

 private:
  char peek(std::size_t ahead = 0) const { return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0'; }

  void skip_blanks() {
    while (true) {
      if (peek() == '#') {
        position_ = std::min(text_.find('\n', position_), text_.size());
      } else if (peek() == '\\' && peek(1) == '\n') {
        position_ += 2;
      } else if (peek() == ' ' || peek() == '\t' || peek() == '\f' || (peek() == '\n' && !open_.empty())) {
        ++position_;
      } else {
        return;
      }
    }
  }

  Kind scan() {
    const char first = peek();
    if (is_digit(first) || (first == '.' && is_digit(peek(1)))) return scan_number();
    if (first == '"' || first == '\'') return scan_string();
    if (first == '\n' || first == ';') {
      ++position_;
      return Kind::separator;
    }
    if (!is_letter(first)) return scan_symbol();
    while (is_letter(peek()) || is_digit(peek())) ++position_;
    return Kind::name;
  }

  /// Takes all that could belong to the number, so that `2x` is one bad number.
  Kind scan_number() {
    const bool has_exponent = !is_hexadecimal(text_.substr(position_));
    while (is_digit(peek()) || is_letter(peek()) || peek() == '.') {
      const bool signed_exponent =
          has_exponent && (peek() == 'e' || peek() == 'E') && (peek(1) == '+' || peek(1) == '-');
      position_ += signed_exponent ? 2 : 1;
    }
    return Kind::number;
  }

  Kind scan_string() {
    const std::size_t close = text_.find_first_of(std::string{peek(), '\n'}, position_ + 1);
    if (close == std::string_view::npos || text_[close] == '\n') fail_here("this string is never closed");
    position_ = close + 1;
    return Kind::string;
  }

  Kind scan_symbol() {
    const std::string_view rest = text_.substr(position_);
    const auto* found = std::ranges::find_if(long_symbols, [&](auto symbol) { return rest.starts_with(symbol); });
    if (found == long_symbols.end() && short_symbols.find(peek()) == std::string_view::npos) {
      fail_here(complaint_about(rest));
    }
    position_ += found == long_symbols.end() ? 1 : found->size();
    return Kind::symbol;
  }

  void match_bracket(const Token& token) {
    if (token.text == "(" || token.text == "[") open_.push_back(token);
    if (token.text != ")" && token.text != "]") return;
    if (open_.empty()) source_.fail(token.span, "this '{}' closes nothing", token.text);
    if ((open_.back().text == "(") != (token.text == ")")) {
      source_.fail(token.span, "this '{}' does not match the '{}' before it", token.text, open_.back().text);
    }
    open_.pop_back();
  }

  [[noreturn]] void fail_here(std::string_view message) const {
    source_.fail({position_, position_ + 1}, "{}", message);
  }

  const Source& source_;
  std::string_view text_;
  std::size_t position_ = 0;
  std::vector<Token> open_;
};

/// Reads all of `digits`; `format` is a base or a `std::chars_format`.
template <typename Number>
Number read_number(const Source& source, const Token& token, std::string_view digits, auto format) {
  Number value{};
  const char* last = digits.data() + digits.size();
  const auto [stop, status] = std::from_chars(digits.data(), last, value, format);
  if (stop != last || status == std::errc::invalid_argument) source.fail(token.span, "'{}' is no number", token.text);
  if (status != std::errc{}) {
    source.fail(token.span, "this number does not fit in a 64-bit {}", std::integral<Number> ? "integer" : "float");
  }
  return value;
}

}  // namespace

std::vector<Token> tokenize(const Source& source) { return Lexer(source).run(); }

Expr value_of_number(const Source& source, const Token& token) {
  std::string digits(token.text);
  std::erase(digits, '_');
  if (is_hexadecimal(digits)) return read_number<std::uint64_t>(source, token, digits.substr(2), 16);
  if (std::ranges::all_of(digits, is_digit)) return read_number<std::uint64_t>(source, token, digits, 10);
  const bool imaginary = digits.ends_with('j') || digits.ends_with('J');
  if (imaginary) digits.pop_back();
  const auto value = read_number<double>(source, token, digits, std::chars_format::general);
  return imaginary ? Expr(std::complex(0.0, value)) : Expr(value);
}

}  // namespace tensorc::compiler
