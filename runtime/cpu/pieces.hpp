#pragma once

// A call of the BLAS cannot be stopped, so a long one is made in pieces, each of which still fills all threads. Between
// them the caller may be interrupted, and other threads get their turn. The cuts depend only on sizes, never on time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "ir/interval.hpp"
#include "ir/types.hpp"

namespace tensorc::runtime::cpu {

/// The most that a piece costs for each of its threads: about a sixth of a second.
inline constexpr double piece_cost_per_thread = 0x1p33;

/// Costs are counted in multiplications of f32.
inline double multiplication_cost(DType dtype) { return size_of(dtype) / (ir::is_complex(dtype) ? 2.0 : 4.0); }

/// Of an m x k by k x n product. A thin one waits for memory, and takes as long as a wider.
inline double cost_of(DType dtype, std::int64_t m, std::int64_t n, std::int64_t k) {
  const auto widened = [](std::int64_t extent) { return static_cast<double>(std::max<std::int64_t>(extent, 32)); };
  return widened(m) * widened(n) * widened(k) * multiplication_cost(dtype);
}

/// A part of one side of a matrix.
struct Stretch {
  std::int64_t start;
  std::int64_t length;
};

/// The first is whole vectors. `extent` is over 16.
inline std::array<Stretch, 2> halves_of(std::int64_t extent) {
  const std::int64_t first = ir::round_up(extent / 2, 16);
  return {{{0, first}, {first, extent - first}}};
}

/// Whether to cut along the sum rather than the other, longest side. OpenBLAS takes a sum in short steps anyway, so
/// that is free, while halves of another side each copy an operand.
inline bool cuts_sum(std::int64_t sum, std::int64_t other) { return sum >= std::min<std::int64_t>(other, 2048); }

/// `start` is `void*`, or `const void*`.
template <typename Void>
Void* advanced(Void* start, DType dtype, std::int64_t elements) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  return static_cast<Byte*>(start) + elements * size_of(dtype);
}

/// The address of an element of the matrix, once its form is applied.
template <typename Void>
Void* element_of(Void* start, DType dtype, const compiler::Matrix& matrix, std::int64_t row, std::int64_t column) {
  const bool is_plain = matrix.form == compiler::Matrix::Form::plain;
  return advanced(start, dtype, is_plain ? row * matrix.leading + column : column * matrix.leading + row);
}

/// Calls `take(half, offsets)` for each half of the call's batch, which has several members.
template <typename Call, typename Take>
void halve_batch(Call call, int threads, const Take& take) {
  std::vector<compiler::BatchAxis> batch(call.batch.begin(), call.batch.end());
  compiler::BatchAxis& axis = *std::ranges::find_if(batch, [](const auto& each) { return each.count > 1; });
  const std::int64_t count = axis.count;
  const std::int64_t middle = ir::round_up(count / 2, count > threads ? threads : 1);
  for (const auto [start, length] : {Stretch{0, middle}, Stretch{middle, count - middle}}) {
    axis.count = length;
    call.batch = batch;
    take(call, compiler::BatchAxis{.a = start * axis.a, .b = start * axis.b, .c = start * axis.c});
  }
}

}  // namespace tensorc::runtime::cpu
