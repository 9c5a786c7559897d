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
  Index own_left = own;
  int own_unit = span(Digit::Source::own);
  for (const Digit& digit : digits) {
    Index value = lane;
    if (digit.source == Digit::Source::thread) value = floor_mod(floor_div(thread, digit.stride), digit.extent);
    if (digit.source == Digit::Source::own) {
      own_unit /= digit.extent;
      value = floor_div(own_left, own_unit);
      own_left = floor_mod(own_left, own_unit);
    }
    coordinate = coordinate * digit.extent + value;
  }
  return coordinate;
}

int AxisLayout::run() const { return digits.back().source == Digit::Source::thread ? 1 : digits.back().extent; }

}  // namespace tensorc::ir::tile
