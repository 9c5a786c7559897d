#include "tools/tensorc/block_file.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/npy.hpp"

namespace tensorc::cli {
namespace {

/// Integers of any width. An empty array may have any type, since NumPy makes `[]` a float.
Tensor read_integers(const std::string& path, const std::string& key) {
  const Tensor stored = open_npy(open_npz_member(path, key), std::nullopt).load();
  const Family family = family_of(stored.dtype());
  if (stored.size() > 0 && family != Family::signed_integer && family != Family::unsigned_integer) {
    refuse("'{}' must hold integers, but is {}", key, name_of(stored.dtype()));
  }
  return convert(stored, DType::i64);
}

/// Only a later format will have to give its number.
void check_version(const std::string& path, const std::vector<std::string>& keys, const std::string& key) {
  if (std::ranges::count(keys, key) == 0) return;
  const std::vector<std::int64_t> version = read_integers(path, key).to_vector<std::int64_t>();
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
    const Tensor extents = read_integers(path, stem + std::to_string(axis));
    if (extents.rank() != 1) refuse("'{}{}' must be a vector, but has {} axes", stem, axis, extents.rank());
    sections[axis] = extents.to_vector<std::int64_t>();
  }
  return sections;
}

std::vector<BlockSparse::Coordinates> read_coordinates(const std::string& path, const std::string& key,
                                                       std::size_t rank) {
  const Tensor table = read_integers(path, key);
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
  const std::optional<std::size_t> colon = key_colon(text);
  const std::string path = text.substr(0, colon.value_or(std::string::npos));
  const std::string folder = colon ? text.substr(*colon + 1) + "/" : "";
  const std::vector<std::string> keys = npz_keys(path);
  refuse_sparse_matrix(path, keys);
  check_version(path, keys, folder + "format_version");
  const BlockSparse::Sections sections = read_sections(path, keys, folder);
  const auto coordinates = read_coordinates(path, folder + "coordinates", sections.size());
  const Tensor values = open_npy(open_npz_member(path, folder + "values"), dtype).load();
  return {sections, coordinates, convert(values, dtype.value_or(values.dtype()))};
}

std::vector<NamedArray> arrays_of(Tensors results) {
  std::vector<NamedArray> arrays;
  for (std::size_t n = 0; n < results.size(); ++n) {
    const std::string key = fmt::format("arr_{}", n);
    if (const std::optional<BlockSparse> blocks = BlockSparse::of(results[n])) {
      add_block_arrays(arrays, *blocks, results.size() == 1 ? "" : key + "/");
    } else {
      arrays.push_back({key, results[n]});
    }
  }
  return arrays;
}

}  // namespace tensorc::cli
