#include "tools/tensorc/files/plain_lines.hpp"

#include <algorithm>

#include "tools/tensorc/files/rows.hpp"

namespace tensorc::cli {
namespace {

bool take_character(std::string_view& line, char wanted) {
  if (!line.starts_with(wanted)) return false;
  line.remove_prefix(1);
  return true;
}

void skip_spaces(std::string_view& line) {
  while (line.starts_with(' ')) line.remove_prefix(1);
}

}  // namespace

PlainLines::PlainLines(const TableLayout& layout, const CellReader& cell_reader)
    : delimiter_(layout.delimiter), mark_(layout.mark), cell_reader_(cell_reader) {
  if (mark_ == delimiter_ || layout.first_column > 0) return;
  std::vector<std::optional<std::size_t>> offsets(layout.end_column);
  for (std::size_t n = 0; n < layout.columns.size(); ++n) {
    std::optional<std::size_t>& offset = offsets[layout.columns[n]];
    if (offset) return;  // The column is read twice.
    offset = n * size_of(cell_reader.dtype);
  }
  offsets_ = std::move(offsets);
}

bool PlainLines::read(std::string_view line, std::byte* row) const {
  // A shorter one is no row, and may have no room.
  if (offsets_.empty() || line.size() + 1 < offsets_.size()) return false;
  for (const std::optional<std::size_t>& offset : offsets_) {
    if (&offset != offsets_.data() && !take_character(line, delimiter_)) return false;
    skip_spaces(line);
    if (!(offset ? take_number(line, row + *offset) : take_label(line))) return false;
  }
  skip_spaces(line);
  return line.empty();
}

bool PlainLines::take_number(std::string_view& line, std::byte* place) const {
  const bool is_quoted = take_character(line, '"');
  return cell_reader_.take_plain(line, mark_, place) && (!is_quoted || take_character(line, '"'));
}

bool PlainLines::take_label(std::string_view& line) const {
  const bool is_quoted = take_character(line, '"');
  const auto ends_it = [&](char c) { return c == '"' || (!is_quoted && (c == delimiter_ || c == '#' || c == '\t')); };
  const std::size_t size = std::ranges::find_if(line, ends_it) - line.begin();
  line.remove_prefix(size);
  // Among blanks, an empty label is no cell.
  return (size > 0 || delimiter_ != any_blanks) && (!is_quoted || take_character(line, '"'));
}

}  // namespace tensorc::cli
