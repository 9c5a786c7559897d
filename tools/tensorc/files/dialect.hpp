#pragma once

// How a table is written: what stands between its cells, and what before the decimals.

#include <cstddef>
#include <span>
#include <string_view>

#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {

/// Enough of the first lines to tell a table's layout.
Lines sample_of(Lines lines);

/// With either decimal mark.
bool may_be_number(std::string_view cell);

/// The one under which the most cells are numbers.
char find_delimiter(Lines sample, bool may_be_comma);

/// As the first of the cells in these columns that can be read in only one way has it. Refuses if that leaves a doubt.
char find_decimal_mark(Lines body, char delimiter, std::span<const std::size_t> columns);

}  // namespace tensorc::cli
