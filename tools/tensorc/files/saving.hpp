#pragma once

// Chooses the writer for a file.

#include <string>
#include <vector>

#include "tensorc/tensor.hpp"

namespace tensorc::cli {

/// Refuses a file that cannot hold such results, so that no work is lost.
void check_savable(const std::string& path, const std::vector<Descriptor>& results);

/// Saves host tensors, dense or in blocks, that have passed that check. A result's name is empty if it has none.
void save(const std::string& path, const std::vector<Tensor>& results, const std::vector<std::string>& names);

}  // namespace tensorc::cli
