#pragma once

// What the formats that hold several arrays share.

#include <string>
#include <vector>

#include "tensorc/tensor.hpp"

namespace tensorc::cli {

struct NamedArray {
  std::string key;
  Tensor tensor;
};

/// For a message: a model's file may have thousands.
std::string some_of(const std::vector<std::string>& keys);

/// Refuses a file that has none, or several.
std::string only_key(const std::string& path, const std::vector<std::string>& keys);

/// Reports that `key` is not among the file's `keys`.
[[noreturn]] void refuse_key(const std::string& path, const std::string& key, std::vector<std::string> keys);

}  // namespace tensorc::cli
