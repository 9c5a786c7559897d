#include "tools/tensorc/files/sparse_entries.hpp"

#include <cstring>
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

void check_room(const Descriptor& dense) {
  constexpr double gibibyte = 1 << 30;
  // The other inputs, the results and the workspace need the rest.
  const double room = static_cast<double>(internal::usable_memory_bytes()) / 4;
  const double needed = static_cast<double>(dense.size()) * static_cast<double>(size_of(dense.dtype()));
  if (needed <= room) return;
  refuse(
      "a sparse file is read as a dense tensor, and {}[{}] takes {:.1f} GiB; the limit is {:.1f} GiB, a quarter of "
      "memory",
      name_of(dense.dtype()), fmt::join(dense.shape(), ","), needed / gibibyte, room / gibibyte);
}

}  // namespace

Tensor to_dense(const SparseEntries& entries) {
  struct Axis {
    const std::int64_t* coordinates;
    std::int64_t extent;
  };
  std::vector<Axis> axes;
  for (const Tensor& coordinates : entries.coordinates) {
    if (coordinates.size() != entries.values.size())
      refuse("it has {} values, but {} indices on axis {}", entries.values.size(), coordinates.size(), axes.size());
    axes.push_back({elements_of<std::int64_t>(coordinates).data(), entries.shape[axes.size()]});
  }
  Tensor dense = zero_filled({entries.values.dtype(), entries.shape});
  const bool is_boolean = dense.dtype() == DType::boolean;
  with_element_type(dense.dtype(), [&]<class Element>(Element) {
    const std::span<Element> sums = elements_of<Element>(dense);
    const std::span<Element> values = elements_of<Element>(entries.values);
    for (std::size_t n = 0; n < values.size(); ++n) {
      std::int64_t place = 0;
      for (const auto& [coordinates, extent] : axes) {
        if (coordinates[n] < 0 || coordinates[n] >= extent)
          refuse("the index {} is outside its shape [{}]", coordinates[n], fmt::join(entries.shape, ", "));
        place = place * extent + coordinates[n];
      }
      if (!is_boolean || sums[place] == Element()) sums[place] = sum_of(sums[place], values[n]);
    }
  });
  return dense;
}

Input sparse_input(const std::string& path, const Descriptor& dense, std::function<SparseEntries()> read) {
  return {dense, [path, dense, read = std::move(read)] {
            return in_file(path, [&] {
              check_room(dense);
              return to_dense(read());
            });
          }};
}

}  // namespace tensorc::cli
