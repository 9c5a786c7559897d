#include "tools/tensorc/files/block_file.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/file_names.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/scipy_sparse.hpp"

namespace tensorc::cli {
namespace {

/// Only a later format will have to give its number.
void check_version(const std::string& path, const std::vector<std::string>& keys, const std::string& key) {
  if (std::ranges::count(keys, key) == 0) return;
  const std::vector<std::int64_t> version = read_npz_integers(path, key).to_vector<std::int64_t>();
  if (version == std::vector<std::int64_t>{1}) return;
  refuse("'{}' is {}, but this tensorc knows only version 1: update it", key, fmt::join(version, ", "));
}

BlockSparse::Sections read_sections(const std::string& path, const std::vector<std::string>& keys,
                                    const std::string& folder) {
  const std::string stem = folder + "sections_";
  const auto is_numbered = [&](const std::string& key) {
    return key.starts_with(stem) && key != stem &&
           key.find_first_not_of("0123456789", stem.size()) == std::string::npos;
  };
  BlockSparse::Sections sections(std::ranges::count_if(keys, is_numbered));
  for (std::size_t axis = 0; axis < sections.size(); ++axis) {
    const Tensor extents = read_npz_integers(path, stem + std::to_string(axis));
    if (extents.rank() != 1) refuse("'{}{}' must be a vector, but has {} axes", stem, axis, extents.rank());
    sections[axis] = extents.to_vector<std::int64_t>();
  }
  return sections;
}

std::vector<BlockSparse::Coordinates> read_coordinates(const std::string& path, const std::string& key,
                                                       std::size_t rank) {
  const Tensor table = read_npz_integers(path, key);
  if (table.shape() == Shape{0}) return {};
  if (table.rank() != 2 || table.shape()[1] != static_cast<std::int64_t>(rank) || (rank == 0 && table.shape()[0] > 1)) {
    refuse(
        "'{}' must have a row for each block and a column for each of the {} axes that have sections, but has shape "
        "[{}]",
        key, rank, fmt::join(table.shape(), ", "));
  }
  const std::vector<std::int64_t> flat = table.to_vector<std::int64_t>();
  std::vector<BlockSparse::Coordinates> rows(table.shape()[0]);
  for (std::size_t n = 0; n < rows.size(); ++n) rows[n].assign(flat.data() + n * rank, flat.data() + (n + 1) * rank);
  return rows;
}

void add_block_arrays(std::vector<NamedArray>& arrays, const BlockSparse& blocks, const std::string& folder) {
  const BlockSparse::Sections sections = blocks.sections();
  for (std::size_t axis = 0; axis < sections.size(); ++axis) {
    arrays.push_back({fmt::format("{}sections_{}", folder, axis),
                      Tensor::from_values(sections[axis], {std::ssize(sections[axis])})});
  }
  std::vector<std::int64_t> flat;
  for (std::size_t n = 0; n < blocks.block_count(); ++n)
    std::ranges::copy(blocks.block(n).coordinates, std::back_inserter(flat));
  const Shape shape{static_cast<std::int64_t>(blocks.block_count()), std::ssize(sections)};
  arrays.push_back({folder + "coordinates", Tensor::from_values(flat, shape)});
  arrays.push_back({folder + "values", blocks.values()});
}

}  // namespace

BlockSparse read_blocks(const std::string& text, std::optional<DType> dtype) {
  const auto [path, key] = split_key(text);
  const std::string folder = key ? *key + "/" : "";
  const std::vector<std::string> keys = npz_keys(path);
  if (is_scipy_sparse(keys)) refuse("'{}' is a sparse matrix of SciPy's: give it without 'blocks:'", path);
  check_version(path, keys, folder + "format_version");
  const BlockSparse::Sections sections = read_sections(path, keys, folder);
  const auto coordinates = read_coordinates(path, folder + "coordinates", sections.size());
  const Tensor values = open_npy(open_npz_member(path, folder + "values"), dtype).load();
  return {sections, coordinates, convert(values, dtype.value_or(values.dtype()))};
}

bool holds_blocks_under(const std::vector<std::string>& keys, const std::string& key) {
  return std::ranges::count(keys, key + "/coordinates") > 0;
}

std::vector<NamedArray> arrays_of(const std::vector<NamedArray>& results) {
  std::vector<NamedArray> arrays;
  for (const NamedArray& result : results) {
    if (const std::optional<BlockSparse> blocks = BlockSparse::of(result.tensor)) {
      add_block_arrays(arrays, *blocks, results.size() == 1 ? "" : result.key + "/");
    } else {
      arrays.push_back(result);
    }
  }
  return arrays;
}

std::vector<Tensor> densified(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    if (const std::optional<BlockSparse> blocks = BlockSparse::of(tensor)) tensor = blocks->to_dense();
  }
  return tensors;
}

}  // namespace tensorc::cli
