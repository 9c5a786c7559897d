#pragma once

#include <optional>
#include <string>

#include "tensorc/tensor.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// The .npy file that an archive holds under `key`. An archive of one array needs no key.
Reader open_npz_member(const std::string& path, const std::optional<std::string>& key);

/// Saves row-major host tensors as `arr_0`, `arr_1`, ..., like `numpy.savez`. The file is written whole or not at all.
void write_npz(const std::string& path, Tensors tensors);

}  // namespace tensorc::cli
