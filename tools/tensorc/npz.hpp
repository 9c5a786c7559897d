#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensorc/tensor.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// The .npy file that an archive holds under `key`. An archive of one array needs no key.
Reader open_npz_member(const std::string& path, const std::optional<std::string>& key);

std::vector<std::string> npz_keys(const std::string& path);

/// Fails if these are the keys that `scipy.sparse.save_npz` writes.
void refuse_sparse_matrix(const std::string& path, const std::vector<std::string>& keys);

/// Where the colon of `data.npz:key` is, if `text` has that form.
std::optional<std::size_t> key_colon(const std::string& text);

struct NamedArray {
  std::string key;
  Tensor tensor;
};

/// Saves row-major host tensors, like `numpy.savez`. The file is written whole or not at all.
void write_npz(const std::string& path, const std::vector<NamedArray>& arrays);

}  // namespace tensorc::cli
