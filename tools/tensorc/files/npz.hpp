#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/tensorc/files/archive.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// The .npy file that an archive holds under `key`. An archive of one array needs no key.
Reader open_npz_member(const std::string& path, const std::optional<std::string>& key);

std::vector<std::string> npz_keys(const std::string& path);

/// An array of integers of any width, as row-major i64. An empty one may have any type, since NumPy makes `[]` a float.
Tensor read_npz_integers(const std::string& path, const std::string& key);

/// Saves row-major host tensors, like `numpy.savez`. The file is written whole or not at all.
void write_npz(const std::string& path, const std::vector<NamedArray>& arrays);

}  // namespace tensorc::cli
