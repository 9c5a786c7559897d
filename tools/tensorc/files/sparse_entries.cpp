#include "tools/tensorc/files/sparse_entries.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include <fmt/format.h>

#include "tools/tensorc/cores.hpp"
#include "tools/tensorc/elements.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {
namespace {

Tensor zero_filled(const Descriptor& descriptor) {
  Tensor tensor = Tensor::empty(descriptor);
  auto* const bytes = static_cast<std::byte*>(tensor.data());
  on_all_cores(
      bytes_of(descriptor), [&](std::size_t begin, std::size_t end) { std::memset(bytes + begin, 0, end - begin); },
      bytes_worth_a_core);
  return tensor;
}

/// Integers wrap.
template <class Element>
Element sum_of(Element a, Element b) {
  if constexpr (std::is_integral_v<Element>) {
    return static_cast<Element>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  } else {
    return a + b;
  }
}

void check_room(std::string_view why, DType dtype, const Shape& shape) {
  constexpr double gibibyte = 1 << 30;
  // The other inputs, the results and the workspace need the rest.
  const double room = static_cast<double>(internal::usable_memory_bytes()) / 4;
  double needed = size_of(dtype);
  for (const std::int64_t extent : shape) needed *= static_cast<double>(extent);
  if (needed <= room) return;
  refuse("{}, and {}[{}] takes {:.1f} GiB; the limit is {:.1f} GiB, a quarter of memory", why, name_of(dtype),
         fmt::join(shape, ","), needed / gibibyte, room / gibibyte);
}

/// Those on each axis. All are in range.
std::vector<std::span<std::int64_t>> checked_coordinates(const SparseEntries& entries) {
  std::vector<std::span<std::int64_t>> axes;
  for (const Tensor& coordinates : entries.coordinates) {
    if (coordinates.size() != entries.values.size())
      refuse("it has {} values, but {} indices on axis {}", entries.values.size(), coordinates.size(), axes.size());
    const std::int64_t extent = entries.shape[axes.size()];
    for (const std::int64_t coordinate : axes.emplace_back(elements_of<std::int64_t>(coordinates))) {
      if (coordinate < 0 || coordinate >= extent)
        refuse("the index {} is outside its shape [{}]", coordinate, fmt::join(entries.shape, ", "));
    }
  }
  return axes;
}

/// Adds each value to the element of a new tensor that `place_of` gives for its position.
template <class PlaceOf>
Tensor summed_values(const Tensor& values, const Shape& shape, const PlaceOf& place_of) {
  Tensor result = zero_filled({values.dtype(), shape});
  const bool is_boolean = result.dtype() == DType::boolean;
  with_element_type(result.dtype(), [&]<class Element>(Element) {
    const std::span<Element> sums = elements_of<Element>(result);
    const std::span<Element> terms = elements_of<Element>(values);
    for (std::size_t n = 0; n < terms.size(); ++n) {
      Element& sum = sums[place_of(n)];
      if (!is_boolean || sum == Element()) sum = sum_of(sum, terms[n]);
    }
  });
  return result;
}

Tensor to_dense(const SparseEntries& entries) {
  const std::vector<std::span<std::int64_t>> axes = checked_coordinates(entries);
  return summed_values(entries.values, entries.shape, [&](std::size_t n) {
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) place = place * entries.shape[axis] + axes[axis][n];
    return place;
  });
}

/// The columns of each row rise.
template <class Integer>
std::array<Tensor, 3> to_compressed(const SparseEntries& entries) {
  const std::vector<std::span<std::int64_t>> axes = checked_coordinates(entries);
  const Tensor indptr = zero_filled({dtype_of<Integer>(), {entries.shape[0] + 1}});
  const std::span<Integer> starts = elements_of<Integer>(indptr);
  for (const std::int64_t row : axes[0]) ++starts[row];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::pair<Integer, Integer>> by_rows(axes[0].size());  // The column, and the position in the file.
  for (std::size_t n = by_rows.size(); n-- > 0;)
    by_rows[--starts[axes[0][n]]] = {static_cast<Integer>(axes[1][n]), static_cast<Integer>(n)};

  const Tensor indices = Tensor::empty({dtype_of<Integer>(), {entries.values.size()}});
  const std::span<Integer> columns = elements_of<Integer>(indices);
  std::vector<Integer> places(by_rows.size());
  Integer count = 0;
  for (std::int64_t row = 0; row < entries.shape[0]; ++row) {
    const std::span own(by_rows.begin() + starts[row], by_rows.begin() + starts[row + 1]);
    std::ranges::sort(own);
    starts[row] = count;
    for (const auto& [column, position] : own) {
      if (count == starts[row] || columns[count - 1] != column) columns[count++] = column;
      places[position] = count - 1;
    }
  }
  starts.back() = count;
  return {summed_values(entries.values, {count}, [&](std::size_t n) { return places[n]; }),
          indices.strided({count}, {1}), indptr};
}

}  // namespace

Input sparse_input(const std::string& path, const Descriptor& dense, const std::function<SparseEntries()>& read) {
  Input input{dense, [=] {
                return in_file(path, [&] {
                  check_room("only a sparse matrix can stay sparse", dense.dtype(), dense.shape());
                  return to_dense(read());
                });
              }};
  if (dense.rank() != 2) return input;
  input.load_compressed = [=] {
    return in_file(path, [&] {
      check_room("a sparse matrix needs a number for each row", DType::i64, {dense.shape()[0]});
      const SparseEntries entries = read();
      const bool is_narrow =
          std::max(entries.values.size(), dense.shape()[1]) <= std::numeric_limits<std::int32_t>::max();
      return is_narrow ? to_compressed<std::int32_t>(entries) : to_compressed<std::int64_t>(entries);
    });
  };
  return input;
}

}  // namespace tensorc::cli
