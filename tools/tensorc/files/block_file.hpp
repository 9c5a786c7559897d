#pragma once

// Block-sparse tensors in .npz files, as docs/blocks.md describes them.

#include <string>
#include <vector>

#include "tensorc/block_sparse.hpp"
#include "tools/tensorc/files/npz.hpp"

namespace tensorc::cli {

/// Reads `a.npz`, or `a.npz:key` for one of several results. If `dtype` is given, the values are converted to it.
BlockSparse read_blocks(const std::string& text, std::optional<DType> dtype);

/// Whether an archive with these keys has such a tensor among several.
bool holds_blocks_under(const std::vector<std::string>& keys, const std::string& key);

/// The arrays that stand for host tensors of both kinds in a file.
std::vector<NamedArray> arrays_of(const std::vector<NamedArray>& results);

/// For all other formats, which have no blocks.
std::vector<Tensor> densified(std::vector<Tensor> tensors);

}  // namespace tensorc::cli
