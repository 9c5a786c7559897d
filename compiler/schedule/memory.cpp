#include "compiler/schedule/memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::Access;

constexpr int lane = Indexer::lane;

DType stored_type(DType dtype) { return dtype == DType::boolean ? DType::u8 : ir::real_type(dtype); }

/// How far apart the lanes are, or 0 if they are not evenly spaced.
std::int64_t lane_stride(const Index& offset) { return offset.is_linear_in(lane) ? offset.coefficient(lane) : 0; }
bool is_run(const Index& offset) { return std::abs(lane_stride(offset)) == 1; }

Ref reversed(Ref a) {
  return a ? shuffle(std::array{a}, a.lanes(), [&](int n) { return a.lanes() - 1 - n; }) : a;
}

/// A mask over complex numbers as one over their parts.
Ref over_parts(Ref mask, int parts) {
  if (!mask || mask.lanes() == 1) return mask;
  return shuffle(std::array{mask}, mask.lanes() * parts, [&](int n) { return n / parts; });
}

Ref every(Ref mask) { return ~any(~mask); }

/// Takes `rows` of n lanes each, and gives n vectors with a lane for each row.
std::vector<Ref> transposed(std::vector<Ref> rows) {
  const int count = static_cast<int>(rows.size());
  const int width = rows.front().lanes();
  const int side = std::min(count, width);
  // Each round swaps the off-diagonal blocks of one size, in all squares of `side` at once.
  for (int block = side / 2; block >= 1; block /= 2) {
    for (int row = 0; row < count; ++row) {
      if ((row & block) != 0) continue;
      const std::array pair{rows[row], rows[row + block]};
      rows[row] = shuffle(pair, width, [&](int n) { return (n & block) == 0 ? n : width + n - block; });
      rows[row + block] = shuffle(pair, width, [&](int n) { return (n & block) == 0 ? n + block : width + n; });
    }
  }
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

Memory::Memory(ir::loop::Builder& builder, Indexer& indexer, std::span<const Argument> arguments, const Target& target)
    : builder_(builder), indexer_(indexer), arguments_(arguments), target_(target) {
  for (std::size_t n = 0; n < arguments.size(); ++n) {
    builder.add_buffer(
        {.name = n == 0 ? "out" : fmt::format("in{}", n - 1), .element = stored_type(arguments[n].dtype)});
  }
}

int Memory::parts_of(int argument) const { return ir::is_complex(arguments_[argument].dtype) ? 2 : 1; }

int Memory::alignment_of(int argument, const Index& first, int lanes) const {
  const Argument& memory = arguments_[argument];
  const std::int64_t elements = std::gcd<std::int64_t>(first.common_factor(), lanes);
  return static_cast<int>(std::min(memory.alignment, elements * size_of(memory.dtype)));
}

// A GPU has no masked vector load, but a vector that is aligned, in an argument that is a whole number of them, is
// inside it if any lane is. Reading the other lanes too costs nothing: they share a memory sector.
bool Memory::may_read_whole(int argument, const Index& first, int lanes) const {
  const ir::Interval reach = arguments_[argument].reach;
  return target_.is_gpu() && first.common_factor() % lanes == 0 && reach.lo % lanes == 0 && (reach.hi + 1) % lanes == 0;
}

Element Memory::load_run(int argument, const Index& first, int lanes, Ref mask) {
  const int parts = parts_of(argument);
  const bool is_ragged = mask && mask.lanes() > 1 && target_.is_gpu();
  const bool inside = arguments_[argument].reach.contains({first.bounds().lo, first.bounds().hi + lanes - 1});
  const auto read = [&](Ref lanes_read) {
    const Access access{argument, indexer_.evaluate(first * parts).id, lanes_read.id,
                        alignment_of(argument, first, lanes)};
    return builder_.load_unchanging(access, lanes * parts, inside);
  };

  Ref loaded;
  if (is_ragged && may_read_whole(argument, first, lanes)) {
    loaded = read(any(mask));
  } else if (is_ragged && alignment_of(argument, first, lanes) > size_of(arguments_[argument].dtype)) {
    loaded = select(every(mask), read(every(mask)), read(over_parts(mask & ~every(mask), parts)));
  } else {
    loaded = read(over_parts(mask, parts));
  }
  if (parts == 1) return {cast(loaded, arguments_[argument].dtype)};
  const auto part = [&](int which) { return shuffle(std::array{loaded}, lanes, [&](int n) { return 2 * n + which; }); };
  return {part(0), part(1)};
}

Element Memory::gather(int argument, Ref offsets, Ref mask) {
  if (offsets.lanes() == 1) mask = any(mask);
  const DType dtype = arguments_[argument].dtype;
  const auto read = [&](Ref at) {
    return builder_.load_unchanging({argument, at.id, mask.id, size_of(stored_type(dtype))}, at.lanes(), false);
  };
  if (parts_of(argument) == 1) return {cast(read(offsets), dtype)};
  const Ref wide = arguments_[argument].reach.size() < (1 << 29) ? offsets : cast(offsets, DType::i64);
  return {read(wide + wide), read(wide + wide + wide.like(1.0))};
}

Element Memory::load(int argument, const Place& place) {
  const int lanes = lanes_of(place.offset);
  if (lanes == 1) return load_run(argument, place.offset, 1, any(place.mask));
  if (!is_run(place.offset)) return gather(argument, indexer_.evaluate(place.offset), place.mask);
  if (lane_stride(place.offset) > 0) return load_run(argument, place.offset.substitute(lane, 0), lanes, place.mask);
  return load_run(argument, place.offset.substitute(lane, lanes - 1), lanes, reversed(place.mask)).map(reversed);
}

std::vector<Element> Memory::load_transposed(int argument, std::span<const Place> places) {
  const int lanes = lanes_of(places.front().offset);
  const int width = static_cast<int>(places.size());
  const bool masks_agree = std::ranges::all_of(places, [&](const Place& p) { return p.mask.id == places[0].mask.id; });
  const auto mask_of = [&](const Place& place, int n) {
    if (!place.mask) return builder_.constant(true, DType::boolean);
    return lanes == 1 || place.mask.lanes() == 1 ? any(place.mask) : slice(place.mask, n, 1);
  };

  std::vector<Ref> reals;
  std::vector<Ref> imags;
  for (int n = 0; n < lanes; ++n) {
    std::vector<Ref> masks;
    for (const Place& place : places.first(masks_agree ? 1 : width)) masks.push_back(mask_of(place, n));
    const Ref mask = masks_agree && !places[0].mask ? Ref{} : concat(masks);
    const Element row = load_run(argument, places.front().offset.substitute(lane, n), width, mask);
    reals.push_back(row.real);
    if (row.imag) imags.push_back(row.imag);
  }
  reals = transposed(reals);
  if (!imags.empty()) imags = transposed(imags);
  std::vector<Element> elements;
  for (int n = 0; n < width; ++n) elements.push_back({reals[n], imags.empty() ? Ref{} : imags[n]});
  return elements;
}

std::vector<Element> Memory::load(int argument, std::span<const Place> places) {
  // The places of each row of memory, by their position in it. On a CPU a broadcast is as cheap from memory as from
  // a register, and a masked transposition is long code for the few tiles at an edge.
  std::map<ir::Digest, std::map<std::int64_t, std::vector<int>>> rows;
  for (int n = 0; n < std::ssize(places); ++n) {
    const auto& [offset, mask] = places[n];
    if (is_run(offset) || (!target_.is_gpu() && (mask || !offset.uses(lane)))) continue;
    rows[(offset - offset.constant()).digest()][offset.constant()].push_back(n);
  }

  std::vector<Element> elements(places.size());
  const auto widest = static_cast<std::size_t>(std::max(target_.vector_bytes / size_of(arguments_[argument].dtype), 1));
  for (int n = 0; n < std::ssize(places); ++n) {
    if (elements[n].real) continue;
    const Index& offset = places[n].offset;
    const auto& row = rows[(offset - offset.constant()).digest()];
    std::vector<Place> run;
    std::vector<const std::vector<int>*> readers;
    for (auto next = row.find(offset.constant()); next != row.end() && run.size() < widest; ++next) {
      const std::vector<int>& same = next->second;
      const auto differs = [&](int other) { return places[other].mask.id != places[same[0]].mask.id; };
      if (next->first != offset.constant() + std::ssize(run) || std::ranges::any_of(same, differs)) break;
      run.push_back(places[same[0]]);
      readers.push_back(&same);
    }
    run.resize(std::bit_floor(run.size()));
    if (run.size() < 2) {
      elements[n] = load(argument, places[n]);
      continue;
    }
    const std::vector<Element> loaded = load_transposed(argument, run);
    for (std::size_t position = 0; position < run.size(); ++position) {
      for (const int reader : *readers[position]) elements[reader] = loaded[position];
    }
    if (!elements[n].real) elements[n] = load(argument, places[n]);
  }
  return elements;
}

void Memory::store(int argument, const Place& place, const Element& element, bool streaming) {
  const DType dtype = arguments_[argument].dtype;
  const int lanes = lanes_of(place.offset);
  const int parts = parts_of(argument);
  const Ref mask = lanes == 1 ? any(place.mask) : place.mask;
  const Element value = element.map([&](Ref part) { return broadcast(cast(part, stored_type(dtype)), lanes); });

  if (lanes > 1 && lane_stride(place.offset) != 1) {
    const int alignment = size_of(stored_type(dtype));
    builder_.store({argument, indexer_.evaluate(place.offset * parts).id, mask.id, alignment}, value.real);
    if (parts == 2)
      builder_.store({argument, indexer_.evaluate(place.offset * 2 + 1).id, mask.id, alignment}, value.imag);
    return;
  }

  const Index first = place.offset.substitute(lane, 0);
  const Ref stored =
      parts == 1 ? value.real
                 : shuffle(std::array{value.real, value.imag}, 2 * lanes, [&](int n) { return n % 2 * lanes + n / 2; });
  const auto write = [&](Ref lanes_written) {
    const Access access{argument, indexer_.evaluate(first * parts).id, lanes_written.id,
                        alignment_of(argument, first, lanes)};
    builder_.store(access, stored, streaming && (!lanes_written || lanes_written.lanes() == 1));
  };
  if (!mask || mask.lanes() == 1) return write(mask);
  builder_.branch(every(mask), [&] { write({}); }, [&] { write(over_parts(mask, parts)); });
}

}  // namespace tensorc::compiler
