// Highway compiles this file once for each set of vector instructions, so it stays out of unity builds.

#include "runtime/cpu/sorting_network.hpp"

#include <algorithm>
#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/sorting_network.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorc::runtime::cpu::HWY_NAMESPACE {

namespace simd = hwy::HWY_NAMESPACE;

template <typename T>
void sort_in_lanes(std::span<void* const> rows, std::size_t length, std::span<const SortingNetwork::Exchange> steps) {
  constexpr std::size_t vector_bytes = SortingNetwork::most_rows * sizeof(std::int32_t);
  const simd::CappedTag<T, vector_bytes / sizeof(T)> tag;
  const std::size_t lanes = simd::Lanes(tag);
  alignas(vector_bytes) std::array<T, SortingNetwork::longest_row * vector_bytes / sizeof(T)> columns;
  for (std::size_t first = 0; first < rows.size(); first += lanes) {
    // Spare lanes take the last row again.
    const auto row = [&](std::size_t lane) { return static_cast<T*>(rows[std::min(first + lane, rows.size() - 1)]); };
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const T* const from = row(lane);
      for (std::size_t n = 0; n < length; ++n) columns[n * lanes + lane] = from[n];
    }
    for (const auto [low, high] : steps) {
      const auto a = simd::Load(tag, &columns[low * lanes]);
      const auto b = simd::Load(tag, &columns[high * lanes]);
      simd::Store(simd::Min(a, b), tag, &columns[low * lanes]);
      simd::Store(simd::Max(a, b), tag, &columns[high * lanes]);
    }
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      T* const to = row(lane);
      for (std::size_t n = 0; n < length; ++n) to[n] = columns[n * lanes + lane];
    }
  }
}

void sort_by_network(DType dtype, std::span<void* const> rows, std::size_t length,
                     std::span<const SortingNetwork::Exchange> steps) {
  if (dtype == DType::i32) sort_in_lanes<std::int32_t>(rows, length, steps);
  if (dtype == DType::i64) sort_in_lanes<std::int64_t>(rows, length, steps);
  if (dtype == DType::u32) sort_in_lanes<std::uint32_t>(rows, length, steps);
  if (dtype == DType::u64) sort_in_lanes<std::uint64_t>(rows, length, steps);
}

}  // namespace tensorc::runtime::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorc::runtime::cpu {

HWY_EXPORT(sort_by_network);

// Batcher's merge exchange, which takes any length. After the rounds of one `stride`, elements that far apart are in
// order.
SortingNetwork::SortingNetwork(std::size_t length) : length_(length) {
  const std::size_t half = std::bit_ceil(length) / 2;
  const auto add_round = [&](std::size_t distance, std::size_t stride, std::size_t side) {
    for (std::size_t low = 0; low + distance < length; ++low) {
      if ((low & stride) == side)
        exchanges_.push_back({static_cast<std::uint16_t>(low), static_cast<std::uint16_t>(low + distance)});
    }
  };
  for (std::size_t stride = half; stride > 0; stride /= 2) {
    add_round(stride, stride, 0);
    for (std::size_t reach = half; reach > stride; reach /= 2) add_round(reach - stride, stride, stride);
  }
}

void SortingNetwork::sort(DType dtype, std::span<void* const> rows) const {
  HWY_DYNAMIC_DISPATCH(sort_by_network)(dtype, rows, length_, exchanges_);
}

}  // namespace tensorc::runtime::cpu
#endif
