#pragma once

#include <optional>

#include "compiler/cost/layouts.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// Finds the sums down the columns of matrices whose rows are summed too. One kernel of a GPU can take both, if it has
/// a part of the first for each of its blocks (`schedule/column_sums.hpp`).
class ColumnsBesideRows {
 public:
  ColumnsBesideRows(const ir::Program& program, const Layouts& layouts, const Target& target);

  /// The rows that a part should have, if this is such a sum.
  std::optional<std::int64_t> rows_in_part(const ir::Definition& sum) const;

 private:
  const Layouts& layouts_;
  /// The length of the rows of each matrix that such a kernel reads or writes.
  ir::NodeMap<ir::Definition, std::int64_t> lengths_;
};

}  // namespace tensorc::compiler
