#include "compiler/schedule/lanes.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace tensorc::compiler {
namespace {

using ir::Op;

/// In each square of `side` rows and lanes, interleaves the upper rows with the lower. log2(side) rounds transpose it.
std::vector<Ref> interleave_rows(const std::vector<Ref>& rows, int side) {
  const int width = rows.front().lanes();
  std::vector<Ref> result;
  for (int row = 0; row < std::ssize(rows); ++row) {
    const int upper = row - row % side + row % side / 2;
    const auto pick = [&](int n) { return n % 2 * width + n - n % side + (row % 2 * side + n % side) / 2; };
    result.push_back(shuffle(std::array{rows[upper], rows[upper + side / 2]}, width, pick));
  }
  return result;
}

std::vector<Ref> transposed(std::vector<Ref> rows) {
  const int count = static_cast<int>(rows.size());
  const int width = rows.front().lanes();
  const int side = std::min(count, width);
  const int group = std::clamp(16 / size_of(rows.front().element()), 1, side);
  // Each round swaps the off-diagonal blocks of one size, in all squares of `side` at once.
  for (int block = side / 2; block >= group; block /= 2) {
    for (int row = 0; row < count; ++row) {
      if ((row & block) != 0) continue;
      const std::array pair{rows[row], rows[row + block]};
      rows[row] = shuffle(pair, width, [&](int n) { return (n & block) == 0 ? n : width + n - block; });
      rows[row + block] = shuffle(pair, width, [&](int n) { return (n & block) == 0 ? n + block : width + n; });
    }
  }
  // Within 16 bytes, processors interleave in one instruction and swap in two.
  for (int round = 1; round < group; round *= 2) rows = interleave_rows(rows, group);
  std::vector<Ref> columns;
  for (int column = 0; column < width; ++column) {
    std::vector<Ref> parts;
    for (int row = column % side; row < count; row += side)
      parts.push_back(slice(rows[row], column / side * side, side));
    columns.push_back(concat(parts));
  }
  return columns;
}

}  // namespace

Ref reversed(Ref vector) {
  return vector ? shuffle(std::array{vector}, vector.lanes(), [&](int n) { return vector.lanes() - 1 - n; }) : vector;
}

std::vector<Element> transposed(const std::vector<Element>& rows) {
  std::vector<Element> columns(rows.front().real.lanes());
  for (Ref Element::* part : {&Element::real, &Element::imag}) {
    if (!(rows.front().*part)) continue;
    std::vector<Ref> parts;
    for (const Element& row : rows) parts.push_back(row.*part);
    parts = transposed(std::move(parts));
    for (std::size_t n = 0; n < columns.size(); ++n) columns[n].*part = parts[n];
  }
  return columns;
}

std::vector<Ref> transposed_among_threads(std::vector<Ref> scalars) {
  ir::loop::Builder& builder = *scalars.front().builder;
  const Ref member = builder.thread() & (ir::loop::subgroup_size - 1);
  for (std::size_t distance = 1; distance < scalars.size(); distance *= 2) {
    const Ref bit = member.like(static_cast<std::int64_t>(distance));
    const Ref is_later = equal(member & bit, bit);
    for (std::size_t n = 0; n < scalars.size(); ++n) {
      if ((n & distance) != 0) continue;
      const Ref got = builder.exchange(select(is_later, scalars[n], scalars[n + distance]), member ^ bit);
      scalars[n] = select(is_later, got, scalars[n]);
      scalars[n + distance] = select(is_later, scalars[n + distance], got);
    }
  }
  return scalars;
}

Ref interleaved(const Element& vector) {
  if (!vector.imag) return vector.real;
  const int lanes = vector.real.lanes();
  return shuffle(std::array{vector.real, vector.imag}, 2 * lanes, [&](int n) { return n % 2 * lanes + n / 2; });
}

Element deinterleaved(Ref parts) {
  const auto part = [&](int which) {
    return shuffle(std::array{parts}, parts.lanes() / 2, [&](int n) { return 2 * n + which; });
  };
  return {part(0), part(1)};
}

Element combine_lanes(Op combiner, Element vector) { return combine_lanes(Monoid::of(combiner), {vector}).front(); }

Carried combine_lanes(const Monoid& monoid, Carried vector) {
  for (int half = vector.front().real.lanes() / 2; half >= 1; half /= 2) {
    const Carried upper = map_parts(vector, [&](Ref part) { return slice(part, half, half); });
    vector = monoid.combine(map_parts(vector, [&](Ref part) { return slice(part, 0, half); }), upper);
  }
  return vector;
}

Carried scan_lanes(const Monoid& monoid, Carried vector, int lanes) {
  if (lanes == 1) return vector;
  vector = map_parts(vector, [&](Ref part) { return broadcast(part, lanes); });
  for (int run = 1; run < lanes; run *= 2) {
    const auto last_before = [&](std::span<const Ref> identity_and_own) {
      return shuffle(identity_and_own, lanes, [&](int n) { return (n & run) == 0 ? n : lanes + n - n % run - 1; });
    };
    Carried earlier = monoid.identity_like(vector);
    for (std::size_t n = 0; n < vector.size(); ++n)
      earlier[n] = join_parts(std::array{earlier[n], vector[n]}, last_before);
    vector = monoid.combine(earlier, vector);
  }
  return vector;
}

}  // namespace tensorc::compiler
