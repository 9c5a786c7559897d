#pragma once

// Block-sparse tensors in .npz files, as docs/blocks.md describes them.

#include <string>
#include <vector>

#include "tensorc/block_sparse.hpp"
#include "tools/tensorc/npz.hpp"

namespace tensorc::cli {

/// Reads `a.npz`, or `a.npz:key` for one of several results. If `dtype` is given, the values are converted to it.
BlockSparse read_blocks(const std::string& text, std::optional<DType> dtype);

/// The arrays that stand for host tensors of both kinds in a file.
std::vector<NamedArray> arrays_of(Tensors results);

}  // namespace tensorc::cli
