#pragma once

// A compressed matrix is a scatter of one term for each entry, whose rows come from a scatter with a span:
//
//     rows[e] = i    for each i, and e from indptr[i] to indptr[i + 1] - 1
//     A[rows[e], indices[e]] += values[e]

#include <optional>
#include <span>

#include "ir/tensor/scatter.hpp"

namespace tensorc::compiler {

/// Its expressions are in its own variables: one for each axis of a batch that shares the pattern, and then the entry.
struct Compressed {
  ir::Definition tensor;
  ir::Definition rows;
  ir::Scalar column;  ///< Never outside.
  ir::Scalar value;

  static std::optional<Compressed> of(const ir::Definition& tensor);

  int batch_rank() const { return tensor.rank() - 2; }
  Size height() const { return tensor.shape()[batch_rank()]; }
  Size width() const { return tensor.shape().back(); }
  Size count() const { return rows.shape()[0]; }

  ir::Scalar row_at(const ir::Index& entry) const;
  ir::Scalar column_at(const ir::Index& entry) const;
  ir::Scalar value_at(std::span<const ir::Index> batch, const ir::Index& entry) const;
  ir::Scatter::Span span_of(const ir::Index& row) const;
  /// The same pattern, with other values, for another batch.
  ir::Definition with_values(const std::string& name, const Sizes& batch, const ir::Scalar& values) const;
};

/// Whether a tensor holds the row of each entry of a compressed matrix.
bool holds_rows(const ir::Definition& tensor);
bool has_compressed(const ir::Program& program);
/// The rows of the compressed matrices among `tensors`, and all that is computed and has the shape of one. To
/// save any of these would make the matrix dense.
ir::NodeSet<ir::Definition> unstored_among(std::span<const ir::Definition> tensors);

/// Looks into the maps that are made of compressed matrices.
class CompressedReads {
 public:
  /// `value` with each such map in the place of its load, so far as that keeps it small.
  ir::Scalar opened(const ir::Scalar& value);

 private:
  ir::NodeMap<ir::Definition, std::optional<ir::Scalar>> bodies_;
};

/// Its distinct loads of compressed matrices.
std::vector<ir::Scalar> compressed_loads(const ir::Scalar& value);

}  // namespace tensorc::compiler
