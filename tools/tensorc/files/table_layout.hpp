#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tools/tensorc/files/table_options.hpp"
#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {

/// Where a table has its numbers. Columns are counted from 0.
struct TableLayout {
  char delimiter = ',';
  char mark = '.';
  Lines body;                        ///< What follows the titles and the header.
  std::size_t first_column = 0;      ///< The columns before it are empty,
  std::size_t end_column = 0;        ///< and so are those from this one on.
  std::vector<std::size_t> columns;  ///< Those that are read, in order.
  std::vector<std::string> names;    ///< Of all columns, if there is a header.
  std::optional<std::size_t>
      kept_width;           ///< Of a row whose empty cells are all missing values, and no gap in the table.
  bool is_complex = false;  ///< As far as the first rows show.
};

/// `chosen` has names of the header, with commas. Refuses a table that can be read in two ways.
TableLayout find_layout(Lines lines, const std::string& path, const std::optional<std::string>& chosen,
                        const TableOptions& options);

}  // namespace tensorc::cli
