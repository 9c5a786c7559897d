#pragma once

// What the readers of text formats share: the decoded file, its lines, and reading those on all cores.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorc/tensor.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }

inline void skip_blanks(std::string_view& text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
}

/// Some whole lines of a file.
struct Lines {
  std::string_view text;
  std::size_t first = 1;  ///< The number of the first.

  /// Removes the first line, and returns it without its end.
  std::string_view take() {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(end + 1, text.size()));
    ++first;
    return line.ends_with('\r') ? line.substr(0, end - 1) : line;
  }
};

/// A whole file, without a byte-order mark, and decoded if that mark is of UTF-16 or UTF-32.
class TextFile {
 public:
  explicit TextFile(const Reader& reader);

  Lines lines() const { return {text_}; }

 private:
  Tensor bytes_;
  std::string_view text_;
};

/// Whether a file that starts so is no text.
bool is_binary(std::string_view start);

/// `text` in quotes for a message, shortened and on one line.
std::string excerpt(std::string_view text);

/// How lines become the rows of some matrices.
struct RecordFormat {
  std::vector<Descriptor> rows;  ///< One row of each matrix.
  std::size_t least_bytes;       ///< Of a line that gives a record, with its end.
  bool spans_lines;              ///< Whether a record may, so that one core must read them all.
  /// Stores the records of some lines, starting at one place for each matrix, and returns their number.
  std::function<std::size_t(Lines, std::span<std::byte* const> places)> read;
};

/// The matrices, each with a row for each record.
std::vector<Tensor> read_records(Lines lines, const RecordFormat& format);

}  // namespace tensorc::cli
