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

/// An input of this type and shape. Loading it refuses coordinates that are out of range, and before `read` is called,
/// a shape that is too large.
Input sparse_input(const std::string& path, const Descriptor& dense, const std::function<SparseEntries()>& read);

}  // namespace tensorc::cli
