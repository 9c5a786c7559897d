#include "tools/tensorc/files/table.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "tools/tensorc/files/cells.hpp"
#include "tools/tensorc/files/dialect.hpp"
#include "tools/tensorc/files/plain_lines.hpp"
#include "tools/tensorc/files/rows.hpp"
#include "tools/tensorc/files/table_layout.hpp"

namespace tensorc::cli {
namespace {

struct TableBody {
  /// Returns the number of rows.
  std::size_t read(Lines lines, std::byte* place) const {
    const std::size_t row_bytes = layout.columns.size() * size_of(cell_reader.dtype);
    const PlainLines plain_lines(layout, cell_reader);
    std::size_t count = 0;
    for (Rows rows(lines, layout.delimiter, layout.kept_width); !rows.rest().text.empty();
         ++count, place += row_bytes) {
      if (Lines rest = rows.rest(); plain_lines.read(rest.take(), place)) {
        rows.rest() = rest;
      } else if (rows.next()) {
        read_row(rows, place);
      } else {
        break;
      }
    }
    return count;
  }

  void read_row(const Rows& rows, std::byte* place) const {
    const std::span<const std::string_view> cells = rows.cells();
    const std::size_t element_bytes = size_of(cell_reader.dtype);
    check_edges(rows);
    for (const std::size_t column : layout.columns) {
      const std::string_view cell = column < cells.size() ? cells[column] : "";
      try {
        if (cell.empty()) {
          store_missing(place);
        } else {
          cell_reader.read(cell, layout.mark, place);
        }
      } catch (const Error& error) {
        refuse("line {}, column {}: {}{}", rows.here().first, column + 1, error.what(), advice_on(rows, column));
      }
      place += element_bytes;
    }
  }

  void store_missing(std::byte* place) const {
    if (!options.missing)
      refuse("the cell is empty: say what that stands for, as with '--missing nan' or '--missing 0'");
    cell_reader.read(*options.missing, '.', place);
  }

  void check_edges(const Rows& rows) const {
    const std::size_t line = rows.here().first;
    if (rows.is_unclosed()) refuse("line {}: a quote is never closed", line);
    const std::span<const std::string_view> cells = rows.cells();
    if (cells.size() < layout.end_column && (!cells.empty() || layout.end_column > 1)) {
      refuse("line {} has {} cell{}, but line {} has {}: it is {}", line, cells.size(), cells.size() == 1 ? "" : "s",
             layout.body.first, layout.end_column, excerpt(rows.here().take()));
    }
    for (std::size_t n = 0; n < cells.size(); ++n) {
      if (cells[n].empty() || (n >= layout.first_column && n < layout.end_column)) continue;
      refuse("line {} has {} in column {}, where line {} has nothing", line, excerpt(cells[n]), n + 1,
             layout.body.first);
    }
  }

  /// For a column of text, or a header that has numbers among its names.
  std::string advice_on(const Rows& rows, std::size_t column) const {
    const std::span<const std::string_view> cells = rows.cells();
    if (rows.here().first != layout.body.first || column >= cells.size() || may_be_number(cells[column])) return "";
    if (layout.names.empty()) return ". If that line is a header, pass --header";
    std::vector<std::string> names;
    for (const std::size_t other : layout.columns) {
      if (may_be_number(cells[other]) && names.size() < 8) names.push_back(layout.names[other]);
    }
    if (names.empty() || cells[column].empty()) return "";
    return fmt::format(". To leave that column out, name the others: '{}:{}'", path, fmt::join(names, ","));
  }

  const std::string& path;
  const TableLayout& layout;
  const TableOptions& options;
  CellReader cell_reader;
};

}  // namespace

Tensor read_table(const Reader& reader, const std::optional<std::string>& columns, std::optional<DType> dtype,
                  const TableOptions& options) {
  const TextFile file(reader);
  const TableLayout layout = find_layout(file.lines(), reader.name, columns, options);
  const TableBody body{reader.name, layout, options, CellReader(!dtype && layout.is_complex ? DType::c128 : dtype)};
  const std::int64_t width = std::ssize(layout.columns);
  const RecordFormat format{
      .rows = {{body.cell_reader.dtype, {width}}},
      .least_bytes = layout.end_column,
      .spans_lines = layout.body.text.find('"') != std::string_view::npos,
      .read = [&](Lines lines, std::span<std::byte* const> places) { return body.read(lines, places[0]); }};
  const Tensor matrix = read_records(layout.body, format).front();
  Shape shape = matrix.shape();
  std::erase(shape, 1);
  return matrix.strided(shape, Descriptor(matrix.dtype(), shape).strides());
}

}  // namespace tensorc::cli
