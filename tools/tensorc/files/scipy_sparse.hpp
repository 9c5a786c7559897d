#pragma once

// The archives that `scipy.sparse.save_npz` writes.

#include <string>
#include <vector>

#include "tools/tensorc/input.hpp"

namespace tensorc::cli {

/// Whether an archive with these keys is one.
bool is_scipy_sparse(const std::vector<std::string>& keys);

Input open_scipy_sparse(const std::string& path);

}  // namespace tensorc::cli
