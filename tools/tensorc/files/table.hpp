#pragma once

// Tables of numbers as text: CSV, and its kin with tabs or blanks.

#include <optional>
#include <string>

#include "tensorc/tensor.hpp"
#include "tools/tensorc/files/table_options.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// As in `numpy.loadtxt`, one row or column is a vector, and one number has rank 0. `columns` has names of the header,
/// with commas. The type is `dtype`, or one that converts to it.
Tensor read_table(const Reader& reader, const std::optional<std::string>& columns, std::optional<DType> dtype,
                  const TableOptions& options);

/// Saves a row-major host tensor of at most two axes, with the fewest digits that read back exactly. The file is
/// written whole or not at all.
void write_csv(const std::string& path, const Tensor& tensor);

}  // namespace tensorc::cli
