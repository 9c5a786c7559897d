#include "tools/tensorc/scanner.hpp"

#include <algorithm>
#include <charconv>

#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

constexpr std::string_view blanks = " \t\r\n";

}  // namespace

bool Scanner::accept(char symbol) {
  skip_blanks();
  if (!rest_.starts_with(symbol)) return false;
  rest_.remove_prefix(1);
  return true;
}

void Scanner::expect(char symbol) {
  if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
}

void Scanner::expect_end() {
  skip_blanks();
  if (!rest_.empty()) expected("the end");
}

std::string_view Scanner::word() {
  skip_blanks();
  const std::string_view taken = rest_.substr(0, rest_.find_first_of(",:()[]{}"));
  if (taken.empty()) expected("a value");
  rest_.remove_prefix(taken.size());
  return taken.substr(0, taken.find_last_not_of(blanks) + 1);
}

std::string_view Scanner::quoted() {
  accept('u');  // Python 2 saved `u'<f4'`.
  skip_blanks();
  const bool is_quote = rest_.starts_with('\'') || rest_.starts_with('"');
  const std::size_t end = is_quote ? rest_.find(rest_.front(), 1) : std::string_view::npos;
  if (end == std::string_view::npos) expected("a string");
  const std::string_view inside = rest_.substr(1, end - 1);
  rest_.remove_prefix(end + 1);
  return inside;
}

Shape Scanner::shape(char close) {
  Shape extents;
  list(close, [&] {
    const std::string_view digits = word();
    std::int64_t extent = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), extent);
    const std::string_view suffix = digits.substr(end - digits.data());  // Python 2 saved `3L`.
    if (error != std::errc() || extent < 0 || (!suffix.empty() && suffix != "L")) {
      refuse("'{}' is not an extent: a whole number from 0 to 2^63 - 1", digits);
    }
    extents.push_back(extent);
  });
  return extents;
}

void Scanner::skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks), rest_.size())); }

void Scanner::expected(std::string_view what) const {
  if (rest_.empty()) refuse("expected {}, but the text ends", what);
  refuse("expected {} at '{}'", what, rest_.substr(0, 20));
}

}  // namespace tensorc::cli
