#include "tools/tensorc/files/saving.hpp"

#include <algorithm>
#include <set>

#include "tools/tensorc/files/block_file.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/npz.hpp"
#include "tools/tensorc/files/safetensors.hpp"
#include "tools/tensorc/files/table.hpp"

namespace tensorc::cli {
namespace {

/// A result without a name, or with that of an earlier one, is named after its position.
std::vector<NamedArray> with_keys(const std::vector<Tensor>& results, const std::vector<std::string>& names) {
  std::set<std::string> taken{"", safetensors_metadata};
  std::vector<NamedArray> arrays;
  for (std::size_t n = 0; n < results.size(); ++n)
    arrays.push_back({taken.insert(names[n]).second ? names[n] : "", results[n]});
  for (std::size_t n = 0; n < arrays.size(); ++n) {
    std::string& key = arrays[n].key;
    if (!key.empty()) continue;
    for (key = fmt::format("arr_{}", n); !taken.insert(key).second;) key += '_';
  }
  return arrays;
}

}  // namespace

void check_savable(const std::string& path, const std::vector<Descriptor>& results) {
  if (const auto ending = foreign_ending(path)) {
    refuse("results are saved as .npy, .npz, .csv or .safetensors, but '{}' ends in {}, which names another format",
           path, *ending);
  }
  const Format format = format_named_by(path).value_or(Format::npy);
  if (results.size() > 1 && !is_archive(format))
    refuse("the program has {} results, so they need a .npz or .safetensors file, not '{}'", results.size(), path);
  for (const Descriptor& result : results) {
    if (format == Format::table && result.rank() > 2)
      refuse("'{}' can hold a matrix, but the result has {} axes: reshape it, or save it as .npy", path, result.rank());
    if (format == Format::safetensors && result.dtype() == DType::c128)
      refuse("'{}' cannot hold c128, which that format lacks: convert it to c64, or save it as .npz", path);
  }
}

void save(const std::string& path, const std::vector<Tensor>& results, const std::vector<std::string>& names) {
  const std::optional<Format> format = format_named_by(path);
  if (format == Format::npz) return write_npz(path, arrays_of(with_keys(results, names)));
  const std::vector<Tensor> dense = densified(results);
  if (format == Format::safetensors) return write_safetensors(path, with_keys(dense, names));
  if (format == Format::table) return write_csv(path, dense.front());
  write_npy(path, dense.front());
}

}  // namespace tensorc::cli
