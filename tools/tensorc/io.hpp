#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "tensorc/error.hpp"

namespace tensorc::cli {

/// Reports a fault in the program, the arguments or a file.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Calls `action`, and puts `context` before the message of any error.
template <class Action>
auto in_context(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", context, error.what()), error.kind());
  }
}

/// The same for a fault in a file's content.
template <class Action>
auto in_file(std::string_view path, const Action& action) {
  return in_context(fmt::format("'{}'", path), action);
}

/// Reports that `action` failed with this `errno`. A full or broken disk is not the user's fault; the rest is.
[[noreturn]] void fail_with_errno(std::string_view action, int code);

/// Bytes that are read once, in order.
struct Reader {
  std::string name;                   ///< For messages.
  std::optional<std::uint64_t> size;  ///< A pipe has none.
  /// Fills a buffer and returns the number of bytes, which is less than its size only at the end.
  std::function<std::size_t(void*, std::size_t)> read;
};

/// Only a regular file may be read from a `start` other than 0.
Reader open_file(const std::string& path, std::uint64_t start = 0);

std::string read_all(const Reader& reader);

/// Thrown when standard output has lost its reader, as in `tensorc ops | head -1`. That needs no message.
struct ClosedPipe : std::exception {};

/// Writes to standard output, adding the final newline if `text` lacks it.
void print(std::string_view text);

/// Writes a line to standard error.
void report(std::string_view text) noexcept;

}  // namespace tensorc::cli
