#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <csv.h>

#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {

/// The delimiter that stands for any run of spaces and tabs.
inline constexpr char any_blanks = ' ';

/// Whether the line starts with a `#` that does not start a spreadsheet's error, such as `#N/A`.
bool is_comment(std::string_view line);

/// Steps through the rows of a table, past comments and empty rows. libcsv splits them into cells.
class Rows {
 public:
  /// A row that has `kept_width` cells or more counts even if all of them are empty.
  Rows(Lines lines, char delimiter, std::optional<std::size_t> kept_width = {});
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows() { csv_free(&parser_); }

  /// False at the end.
  bool next();

  /// Without their quotes and the blanks around them. They last until the next row.
  std::span<const std::string_view> cells() const { return cells_; }
  /// The lines from this row on.
  Lines here() const { return here_; }
  /// The lines after this row, of which the caller may take some itself.
  Lines& rest() { return rest_; }
  /// Whether the text ends within one of this row's quotes.
  bool is_unclosed() const { return !is_ended_; }

 private:
  void split(std::string_view line);
  static void end_cell(void* text, std::size_t size, void* self) noexcept;
  static void end_row(int end, void* self) noexcept;

  csv_parser parser_{};
  char delimiter_;
  std::optional<std::size_t> kept_width_;
  bool has_hashes_;
  Lines rest_;
  Lines here_;
  std::string spaced_;             ///< A line with spaces for its tabs.
  std::string content_;            ///< Of all cells, one after the other.
  std::vector<std::size_t> ends_;  ///< Where the first `count_` cells end in that.
  std::size_t count_ = 0;
  std::size_t fed_ = 0;  ///< The bytes of this row so far.
  std::vector<std::string_view> cells_;
  bool is_ended_ = true;
};

}  // namespace tensorc::cli
