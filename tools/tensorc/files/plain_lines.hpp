#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/files/table_layout.hpp"

namespace tensorc::cli {

/// Most lines of a table have only numbers in C's spelling, simple labels and delimiters. This reads those without
/// splitting them first, in a third of the time.
class PlainLines {
 public:
  PlainLines(const TableLayout& layout, const CellReader& cell_reader);

  /// False if the line is of any other kind, or has a fault. Some of `row` may then have been written.
  bool read(std::string_view line, std::byte* row) const;

 private:
  bool take_number(std::string_view& line, std::byte* place) const;
  bool take_label(std::string_view& line) const;

  char delimiter_;
  char mark_;
  CellReader cell_reader_;
  /// Where each column that is read goes in a row. Empty if no line of this table is plain.
  std::vector<std::optional<std::size_t>> offsets_;
};

}  // namespace tensorc::cli
