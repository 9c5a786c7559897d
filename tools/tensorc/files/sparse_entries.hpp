#pragma once

#include <functional>
#include <vector>

#include "tools/tensorc/input.hpp"

namespace tensorc::cli {

/// What every reader of a sparse format gives. The entries are in any order, and those at one place add up.
struct SparseEntries {
  Shape shape;
  std::vector<Tensor> coordinates;  ///< For each axis, an i64 for each entry, without gaps.
  Tensor values;                    ///< One for each entry, without gaps.
};

/// Refuses coordinates that are out of range.
Tensor to_dense(const SparseEntries& entries);

/// An input of this type and shape. If it is too large to be dense, loading it is refused before `read` is called.
Input sparse_input(const std::string& path, const Descriptor& dense, std::function<SparseEntries()> read);

}  // namespace tensorc::cli
