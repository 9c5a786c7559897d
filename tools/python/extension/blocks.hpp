#pragma once

#include <vector>

#include "tensorc/block_sparse.hpp"
#include "tools/python/extension/framework.hpp"

namespace tensorc::python {

/// What a `tensorc.BlockSparse` holds in its `_blocks`: its arrays, viewed once for all calls.
struct Blocks {
  BlockSparse tensor;
  const Framework* framework;
  std::vector<nb::object> held;

  static const Blocks& of(nb::handle block_sparse) { return nb::cast<const Blocks&>(block_sparse.attr("_blocks")); }
};

/// A `tensorc.BlockSparse` with the pattern of `result`, over an array of its values.
nb::object wrap_blocks(const BlockSparse& result, nb::handle values);

}  // namespace tensorc::python
