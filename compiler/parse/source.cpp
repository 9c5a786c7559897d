#include "compiler/parse/source.hpp"

#include <algorithm>

namespace tensorc::compiler {
namespace {

/// How many bytes of a long line are quoted on each side of the caret.
constexpr std::size_t context = 80;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

std::size_t characters_in(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

}  // namespace

Source::Source(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    tensorc::fail("the program is UTF-16 text: save it as UTF-8");
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  for (std::size_t n = 0; n < text.size(); ++n) {
    if (!text.substr(n).starts_with("\r\n")) text_ += text[n] == '\r' ? '\n' : text[n];
  }
}

SourceError Source::located(Span span, std::string_view message) const {
  const std::string_view before = text({0, span.begin});
  const std::size_t newline = before.rfind('\n');
  const Span line{newline == std::string_view::npos ? 0 : newline + 1,
                  std::min(text_.find('\n', span.begin), text_.size())};
  Span shown{span.begin - std::min(span.begin - line.begin, context), std::min(line.end, span.begin + context)};
  while (shown.begin > line.begin && continues_character(text_[shown.begin])) --shown.begin;
  while (shown.end < line.end && continues_character(text_[shown.end])) ++shown.end;

  const std::string_view lead = shown.begin > line.begin ? "... " : "";
  std::string quoted = fmt::format("{}{}{}", lead, text(shown), shown.end < line.end ? " ..." : "");
  std::ranges::replace_if(quoted, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  const std::size_t indent = lead.size() + characters_in(text({shown.begin, span.begin}));
  const std::size_t width = std::max<std::size_t>(characters_in(text({span.begin, std::min(span.end, shown.end)})), 1);
  const SourceError::Position position{
      .line = std::ranges::count(before, '\n') + 1,
      .column = static_cast<std::int64_t>(characters_in(text({line.begin, span.begin}))) + 1,
      .length = static_cast<std::int64_t>(characters_in(text({span.begin, std::min(span.end, line.end)})))};
  return {fmt::format("line {}, column {}: {}\n    {}\n    {}{:~<{}}", position.line, position.column, message, quoted,
                      std::string(indent, ' '), '^', width),
          std::string(message), position};
}

}  // namespace tensorc::compiler
