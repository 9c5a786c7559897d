#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ir/fail.hpp"

namespace tensorc::compiler {

/// The bytes of a program from `begin` up to `end`.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A fault at a place in a program's text. Its message gives the place and the cause, and quotes the line.
class SourceError : public Error {
 public:
  /// Lines and columns count from 1. Columns and the length count characters, and the length ends with the line.
  struct Position {
    std::int64_t line;
    std::int64_t column;
    std::int64_t length;
  };

  SourceError(const std::string& message, std::string cause, Position position)
      : Error(message), cause_(std::move(cause)), position_(position) {}

  const std::string& cause() const { return cause_; }
  Position position() const { return position_; }

 private:
  std::string cause_;
  Position position_;
};

/// A program's text, which can point at a place in itself.
class Source {
 public:
  /// Drops a byte-order mark, and ends all lines with '\n'.
  explicit Source(std::string_view text);

  std::string_view text() const { return text_; }
  std::string_view text(Span span) const { return text().substr(span.begin, span.end - span.begin); }

  /// Throws an error that quotes the line, with a caret under `span`.
  template <typename... Args>
  [[noreturn]] void fail(Span span, fmt::format_string<Args...> message, Args&&... args) const {
    throw located(span, fmt::format(message, std::forward<Args>(args)...));
  }

  /// Runs `action`, and lays the faults that it finds at `span`.
  template <typename Action>
  auto blaming(Span span, const Action& action) const {
    try {
      return action();
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::invalid) throw;
      throw located(span, error.what());
    }
  }

 private:
  SourceError located(Span span, std::string_view message) const;

  std::string text_;
};

}  // namespace tensorc::compiler
