#include "ir/tile/layout.hpp"

namespace tensorc::ir::tile {

int AxisLayout::span() const {
  return span(Digit::Source::own) * span(Digit::Source::thread) * span(Digit::Source::lane);
}

int AxisLayout::span(Digit::Source source) const {
  int product = 1;
  for (const Digit& digit : digits) product *= digit.source == source ? digit.extent : 1;
  return product;
}

Index AxisLayout::coordinate(const Index& own, const Index& thread, const Index& lane) const {
  Index coordinate;
  for (const Digit& digit : digits) {
    coordinate = coordinate * digit.extent + (digit.source == Digit::Source::thread
                                                  ? floor_mod(floor_div(thread, digit.stride), digit.extent)
                                              : digit.source == Digit::Source::own ? own
                                                                                   : lane);
  }
  return coordinate;
}

}  // namespace tensorc::ir::tile
