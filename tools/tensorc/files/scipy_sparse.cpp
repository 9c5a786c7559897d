#include "tools/tensorc/files/scipy_sparse.hpp"

#include <algorithm>
#include <cstring>
#include <future>

#include <fmt/format.h>

#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/files/npy.hpp"
#include "tools/tensorc/files/npz.hpp"
#include "tools/tensorc/files/sparse_entries.hpp"
#include "tools/tensorc/files/text_file.hpp"

namespace tensorc::cli {
namespace {

Tensor index_vector(std::int64_t size) { return Tensor::empty({DType::i64, {size}}); }

/// For each of `count` entries, the row or column whose span in `indptr` holds it.
Tensor expand_spans(const Tensor& indptr, std::int64_t lines, std::int64_t count) {
  const std::span<std::int64_t> starts = elements_of<std::int64_t>(indptr);
  if (std::ssize(starts) - 1 != lines || starts.front() != 0 || starts.back() != count ||
      !std::ranges::is_sorted(starts))
    refuse("'indptr' must be {} + 1 numbers that rise from 0 to {}, the number of indices", lines, count);
  Tensor expanded = index_vector(count);
  std::int64_t* const places = elements_of<std::int64_t>(expanded).data();
  for (std::int64_t line = 0; line < lines; ++line) std::fill(places + starts[line], places + starts[line + 1], line);
  return expanded;
}

/// One archive, whose values are inflated while its indices are.
class ScipyArchive {
 public:
  ScipyArchive(std::string path, Shape shape, const Input& data)
      : path_(std::move(path)),
        shape_(std::move(shape)),
        data_shape_(data.descriptor.shape()),
        values_(std::async([load = data.load] { return load().to(Device::cpu()); })) {}

  SparseEntries read(const std::string& format) {
    if (format == "coo") return listed();
    if (format == "csr" && shape_.size() == 1) return {shape_, {integers("indices")}, values_.get()};
    if (shape_.size() != 2) refuse("a matrix in the format '{}' has 2 axes, not {}", format, shape_.size());
    if (format == "bsr") return in_blocks();
    return format == "dia" ? in_diagonals() : compressed(format == "csr" ? 0 : 1);
  }

 private:
  Tensor integers(const std::string& key) const { return read_npz_integers(path_, key); }

  SparseEntries listed() {
    std::vector<Tensor> coordinates;
    if (const auto keys = npz_keys(path_); std::ranges::count(keys, "coords") > 0) {
      const Tensor all = integers("coords");
      if (all.rank() != 2 || all.shape()[0] != std::ssize(shape_)) refuse("'coords' must have a row for each axis");
      const std::int64_t count = all.shape()[1];
      for (std::int64_t axis = 0; axis < all.shape()[0]; ++axis)
        coordinates.push_back(all.strided({count}, {1}, axis * count));
    } else {
      if (shape_.empty() || shape_.size() > 2) refuse("'row' and 'col' cannot index {} axes", shape_.size());
      if (shape_.size() == 2) coordinates.push_back(integers("row"));
      coordinates.push_back(integers("col"));
    }
    return {shape_, coordinates, values_.get()};
  }

  SparseEntries compressed(int axis) {
    std::vector<Tensor> coordinates(2, integers("indices"));
    coordinates[axis] = expand_spans(integers("indptr"), shape_[axis], coordinates[0].size());
    return {shape_, coordinates, values_.get()};
  }

  SparseEntries in_blocks() {
    const Tensor columns = integers("indices");
    if (data_shape_.size() != 3 || data_shape_[0] != columns.size() || data_shape_[1] == 0 || data_shape_[2] == 0)
      refuse("'data' must have a block for each of 'indices', but has shape [{}]", fmt::join(data_shape_, ", "));
    const std::int64_t height = data_shape_[1];
    const std::int64_t width = data_shape_[2];
    const Tensor rows = expand_spans(integers("indptr"), shape_[0] / height, columns.size());
    SparseEntries entries{shape_, {}, values_.get()};
    entries.coordinates = {index_vector(entries.values.size()), index_vector(entries.values.size())};
    std::int64_t* row = elements_of<std::int64_t>(entries.coordinates[0]).data();
    std::int64_t* column = elements_of<std::int64_t>(entries.coordinates[1]).data();
    const std::int64_t* block_row = elements_of<std::int64_t>(rows).data();
    for (const std::int64_t block_column : elements_of<std::int64_t>(columns)) {
      if (block_column < 0 || block_column >= shape_[1] / width)
        refuse("the block column {} is outside its shape [{}]", block_column, fmt::join(shape_, ", "));
      for (std::int64_t i = 0; i < height; ++i) {
        row = std::fill_n(row, width, *block_row * height + i);
        for (std::int64_t j = 0; j < width; ++j) *column++ = block_column * width + j;
      }
      ++block_row;
    }
    return entries;
  }

  /// Column j of `data` is column j of the matrix, and what lies outside that is padding.
  SparseEntries in_diagonals() {
    const Tensor offsets = integers("offsets");
    if (data_shape_.size() != 2 || data_shape_[0] != offsets.size())
      refuse("'data' must have a row for each of 'offsets', but has shape [{}]", fmt::join(data_shape_, ", "));
    const Tensor values = values_.get();
    const Tensor rows = index_vector(values.size());
    const Tensor columns = index_vector(values.size());
    const std::span<std::int64_t> row = elements_of<std::int64_t>(rows);
    const std::span<std::int64_t> column = elements_of<std::int64_t>(columns);
    const std::size_t bytes = size_of(values.dtype());
    auto* const data = static_cast<std::byte*>(values.data());
    std::int64_t count = 0;
    std::int64_t start = 0;
    for (const std::int64_t given : elements_of<std::int64_t>(offsets)) {
      const std::int64_t offset = std::clamp(given, -shape_[0], shape_[1]);
      const std::int64_t end = std::min({data_shape_[1], shape_[1], shape_[0] + offset});
      for (std::int64_t j = std::max<std::int64_t>(offset, 0); j < end; ++j, ++count) {
        row[count] = j - offset;
        column[count] = j;
        std::memmove(data + count * bytes, data + (start + j) * bytes, bytes);
      }
      start += data_shape_[1];
    }
    const auto filled = [&](const Tensor& vector) { return vector.strided({count}, {1}); };
    return {shape_, {filled(rows), filled(columns)}, filled(values)};
  }

  std::string path_;
  Shape shape_;
  Shape data_shape_;
  std::future<Tensor> values_;
};

}  // namespace

bool is_scipy_sparse(const std::vector<std::string>& keys) {
  const auto has = [&](const char* key) { return std::ranges::count(keys, key) > 0; };
  return has("format") && has("shape") && has("data") &&
         (has("indptr") || has("col") || has("coords") || has("offsets"));
}

Input open_scipy_sparse(const std::string& path) {
  const std::string format = read_npy_string(open_npz_member(path, "format"));
  if (format != "csr" && format != "csc" && format != "coo" && format != "bsr" && format != "dia")
    refuse("'{}' has the sparse format {}; csr, csc, coo, bsr and dia are known", path, excerpt(format));
  const Input data = open_npy(open_npz_member(path, "data"), std::nullopt);
  const DType dtype = data.descriptor.dtype();
  if (dtype == DType::f16 || dtype == DType::bf16)
    refuse("'{}' holds {}, which SciPy's formats lack", path, name_of(dtype));
  const Shape shape = read_npz_integers(path, "shape").to_vector<std::int64_t>();
  const Descriptor dense = in_file(path, [&] { return Descriptor(dtype, shape); });
  return sparse_input(path, dense, [=] { return ScipyArchive(path, shape, data).read(format); });
}

}  // namespace tensorc::cli
