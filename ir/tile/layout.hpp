// Who holds which element of a tile. A coordinate is a number in a mixed radix, and each of its digits is told by a
// thread's number, by a lane of a vector, or by which of its own vectors the thread takes. For the tensor cores:
//
//     axis     digits, the most significant first          a subgroup holds
//     rows     thread / 32 < 4, own < 2, thread / 4 < 8    16 rows
//     across   own, thread < 4, lane < 2                   all of them, 8 at a time
#pragma once

#include <cstdint>
#include <vector>

#include "ir/index.hpp"

namespace tensorc::ir::tile {

struct Digit {
  enum class Source : std::uint8_t { own, thread, lane };

  Source source;
  int extent;
  int stride = 1;  ///< The digit of thread t is t / stride % extent.
};

/// One axis. It has at most one digit of lanes, which is the last.
struct AxisLayout {
  std::vector<Digit> digits;

  /// The product of the digits' extents, or of those that come from one source.
  int span() const;
  int span(Digit::Source source) const;
  /// `own` has all the digits of that source. If one of them is the first it may pass its extent, and so the axis may
  /// be as long as it needs to be.
  Index coordinate(const Index& own, const Index& thread, const Index& lane) const;
  /// How many neighbouring elements a thread holds.
  int run() const;
};

/// The layout of all of a kernel's tiles. What runs `across` is the column, or the inner variable.
struct Layout {
  AxisLayout rows;
  AxisLayout across;

  int threads() const { return rows.span(Digit::Source::thread) * across.span(Digit::Source::thread); }
};

}  // namespace tensorc::ir::tile
