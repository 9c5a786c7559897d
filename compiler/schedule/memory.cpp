#include "compiler/schedule/memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "compiler/schedule/lanes.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::Access;

constexpr int lane = Indexer::lane;
/// Up to this many elements apart, a CPU picks lanes out of whole vectors sooner than it gathers them.
constexpr int widest_knit = 4;

/// How far apart the lanes are, or 0 if that is no constant.
std::int64_t lane_stride(const Index& offset) {
  const Size stride = offset.coefficient(lane);
  return offset.is_linear_in(lane) && !stride.is_symbolic() ? stride.example() : 0;
}
bool is_run(const Index& offset) { return std::abs(lane_stride(offset)) == 1; }

/// How far each lane is from the first `wanted` one, if that is always the same and they all lie within a few vectors.
/// The others count as being at that one.
std::vector<int> distances_of_lanes(const Index& offset, const std::vector<bool>& wanted) {
  const auto lanes = static_cast<int>(wanted.size());
  const auto first = std::ranges::find(wanted, true) - wanted.begin();
  std::vector<int> distances;
  for (int n = 0; n < lanes && first < lanes; ++n) {
    const Index distance = wanted[n] ? offset.substitute(lane, n) - offset.substitute(lane, first) : 0;
    if (!distance.is_constant() || distance.constant().is_symbolic() ||
        std::abs(typical(distance.constant())) >= std::int64_t{widest_knit} * lanes)
      return {};
    distances.push_back(static_cast<int>(typical(distance.constant())));
  }
  return distances;
}

std::vector<bool> all_lanes_of(const Index& offset) { return std::vector<bool>(compiler::lanes_of(offset), true); }

/// A mask over complex numbers as one over their parts.
Ref over_parts(Ref mask, int parts) {
  if (!mask || mask.lanes() == 1) return mask;
  return shuffle(std::array{mask}, mask.lanes() * parts, [&](int n) { return n / parts; });
}

Ref every(Ref mask) { return ~any(~mask); }

/// Gives places that are the same one mask, so that they share a load.
std::vector<Place> with_common_masks(std::span<const Place> places) {
  ir::NodeMap<ir::Digest, Ref> masks;
  for (const auto& [offset, mask] : places) {
    const auto [common, is_new] = masks.try_emplace(offset.digest(), mask);
    if (!is_new && common->second.id != mask.id)
      common->second = common->second && mask ? common->second | mask : Ref{};
  }
  std::vector<Place> shared;
  for (const Place& place : places) shared.push_back({place.offset, masks.at(place.offset.digest())});
  return shared;
}

}  // namespace

DType stored_type(DType dtype) { return dtype == DType::boolean ? DType::u8 : ir::real_type(dtype); }

Memory::Memory(ir::loop::Builder& builder, Indexer& indexer, std::span<const Argument> arguments, const Target& target,
               int prefetch, bool has_vectors)
    : builder_(builder),
      indexer_(indexer),
      arguments_(arguments),
      target_(target),
      prefetch_(prefetch),
      has_vectors_(has_vectors) {
  for (std::size_t n = 0; n < arguments.size(); ++n) {
    builder.add_buffer(
        {.name = n == 0 ? "out" : fmt::format("in{}", n - 1), .element = stored_type(arguments[n].dtype)});
  }
}

int Memory::parts_of(int argument) const { return parts_in(arguments_[argument].dtype); }

std::int64_t Memory::grain_of(std::span<const Run> runs) {
  std::int64_t grain = 0;
  for (const Run& run : runs) {
    const Index& offset = run.places[0].offset;
    const int lanes = lanes_of(offset);
    for (int n = 0; n < lanes; ++n) {
      const bool starts_vector = run.places.size() > 1 || (lanes > 1 && n == (lane_stride(offset) < 0 ? lanes - 1 : 0));
      if (starts_vector) grain = std::gcd(grain, offset.substitute(lane, n).common_factor());
    }
  }
  return grain;
}

int Memory::alignment_of(int argument, std::int64_t grain, int lanes) const {
  const Argument& memory = arguments_[argument];
  const int vector = std::min(lanes * size_of(memory.dtype), target_.is_gpu() ? 16 : 64);
  const auto known = static_cast<int>(std::min<std::int64_t>(memory.alignment, vector));
  const bool is_aligned = grain % std::max(vector / size_of(memory.dtype), 1) == 0 && known >= std::min(vector, 16);
  return is_aligned ? known : size_of(stored_type(memory.dtype));
}

// A GPU has no masked vector load, but a vector that is aligned, in an argument that is a whole number of them, is
// inside it if any lane is. Reading the other lanes too costs nothing: they share a memory sector.
bool Memory::may_read_whole(int argument, const Index& first, int lanes) const {
  const ir::Interval reach = arguments_[argument].reach;
  return first.common_factor() % lanes == 0 && !indexer_.has_quotient_variable(first) && divides(lanes, reach.lo) &&
         divides(lanes, reach.hi + 1);
}

Element Memory::load_run(int argument, const Index& first, int lanes, Ref mask, std::int64_t grain) {
  const int parts = parts_of(argument);

  const bool inside = arguments_[argument].reach.contains({first.bounds().lo, first.bounds().hi + lanes - 1});
  const int natural = size_of(stored_type(arguments_[argument].dtype));
  const int alignment = target_.is_gpu() ? alignment_of(argument, grain, lanes) : natural;
  // One far element, such as a layer's seed, is no distance within a tile, so kernels that differ in it are shared.
  constexpr std::int64_t widest_tile = 512;
  const Index offset = first * parts;
  const bool is_far = lanes == 1 && offset.is_constant() && likely(offset.constant() > widest_tile);
  const auto read = [&](Ref lanes_read) {
    const Ref at = is_far ? indexer_.number(offset.constant(), indexer_.scalar_type(offset.constant()), false)
                          : indexer_.evaluate(offset);
    const Access access{argument, at.id, lanes_read.id, alignment, lanes > 1 || !has_vectors_ ? prefetch_ : 0};
    return builder_.load_unchanging(access, lanes * parts, inside);
  };

  const bool is_ragged = mask && mask.lanes() > 1 && alignment > natural;
  Ref loaded;
  if (is_ragged && may_read_whole(argument, first, lanes)) {
    loaded = read(any(mask));
  } else if (is_ragged) {
    loaded = select(every(mask), read(every(mask)), read(over_parts(mask & ~every(mask), parts)));
  } else {
    loaded = read(over_parts(mask, parts));
  }
  return parts == 1 ? Element{cast(loaded, arguments_[argument].dtype)} : deinterleaved(loaded);
}

std::optional<Access> Memory::whole_vector(int argument, const Place& place) {
  const int lanes = lanes_of(place.offset);
  const int bytes = lanes * size_of(arguments_[argument].dtype);
  const Index first = place.offset.substitute(lane, 0);
  if ((lanes > 1 && lane_stride(place.offset) != 1) || (place.mask && place.mask.lanes() > 1) ||
      first.common_factor() % lanes != 0 || arguments_[argument].alignment % bytes != 0)
    return std::nullopt;
  return Access{argument, indexer_.evaluate(first * parts_of(argument)).id, place.mask.id, bytes};
}

Element Memory::gather(int argument, Ref offsets, Ref mask) {
  if (offsets.lanes() == 1) mask = any(mask);
  const DType dtype = arguments_[argument].dtype;
  const auto read = [&](Ref at) {
    return builder_.load_unchanging({argument, at.id, mask.id, size_of(stored_type(dtype))}, at.lanes(), false);
  };
  if (parts_of(argument) == 1) return {cast(read(offsets), dtype)};
  const Ref wide = arguments_[argument].reach.size() < (1 << 29) ? offsets : cast(offsets, DType::i64);
  return {read(wide + wide), read(wide + wide + 1)};
}

// A GPU joins its threads' loads by itself.
Element Memory::gather_or_load(int argument, Ref offsets, Ref mask) {
  if (target_.is_gpu() || mask || parts_of(argument) > 1) return gather(argument, offsets, mask);
  const Ref first = slice(offsets, 0, 1);
  const Ref steps = cast(indexer_.evaluate(Index::axis(lane, offsets.lanes())), offsets.element());
  const Ref is_apart = any(not_equal(offsets - steps, first));
  const DType dtype = arguments_[argument].dtype;
  const Access run{argument, first.id, (~is_apart).id, size_of(stored_type(dtype))};
  const Ref together = cast(builder_.load_unchanging(run, offsets.lanes(), false), dtype);
  return {select(is_apart, gather(argument, offsets, is_apart).real, together)};
}

bool Memory::is_close_knit(const Place& place) const {
  if (!picks_lanes() || place.mask || !place.offset.uses(lane)) return false;
  const std::int64_t stride = lane_stride(place.offset);
  return stride == 0 ? !distances_of_lanes(place.offset, all_lanes_of(place.offset)).empty()
                     : stride > 1 && stride <= widest_knit;
}

// The last vector ends at the farthest element, so that nothing beyond it is read.
std::optional<Element> Memory::load_and_pick(int argument, const Index& offset, const std::vector<bool>& wanted) {
  const std::vector<int> distances = distances_of_lanes(offset, wanted);
  if (distances.empty()) return std::nullopt;
  const Index origin = offset.substitute(lane, std::ranges::find(wanted, true) - wanted.begin());
  const auto [nearest, farthest] = std::ranges::minmax(distances);
  const int length = farthest - nearest + 1;
  const int width = std::min(lanes_of(offset), static_cast<int>(std::bit_floor<unsigned>(length)));
  const int last = length - width;
  const auto seam = static_cast<int>(ir::round_up(last, width));
  std::vector<Element> runs;
  for (int start = 0; start <= seam; start += width)
    runs.push_back(load_run(argument, origin + nearest + std::min(start, last), width, {}, 1));

  const auto pick = [&](int n) {
    const int place = distances[n] - nearest;
    return place < seam ? place : place - last + seam;
  };
  return join_parts(runs, [&](std::span<const Ref> parts) { return shuffle(parts, lanes_of(offset), pick); });
}

// The stride is added up here, since an index for each lane would make a launch parameter for each.
Element Memory::load_singly(int argument, const Index& offset) {
  Ref at = indexer_.evaluate(offset.substitute(lane, 0));
  const std::int64_t stride = lane_stride(offset);
  const Ref step = indexer_.number(stride, at.element(), std::abs(stride) <= Indexer::largest_fixed / 2);
  std::vector<Element> elements;
  for (int n = 0; n < lanes_of(offset); ++n) {
    if (n > 0) at = at + step;
    elements.push_back(gather(argument, at, {}));
  }
  return join_parts(elements, ir::loop::concat);
}

Element Memory::load(int argument, const Place& place, std::int64_t grain) {
  const int lanes = lanes_of(place.offset);
  if (lanes == 1) return load_run(argument, place.offset, 1, any(place.mask), grain);
  if (is_close_knit(place)) return load_and_pick(argument, place.offset, all_lanes_of(place.offset)).value();
  if (!target_.has_fast_gathers && !place.mask && std::abs(lane_stride(place.offset)) > 1)
    return load_singly(argument, place.offset);
  if (!is_run(place.offset)) return gather(argument, indexer_.evaluate(place.offset), place.mask);
  if (lane_stride(place.offset) > 0)
    return load_run(argument, place.offset.substitute(lane, 0), lanes, place.mask, grain);
  return load_run(argument, place.offset.substitute(lane, lanes - 1), lanes, reversed(place.mask), grain).map(reversed);
}

std::vector<Memory::Run> Memory::runs_of(int argument, std::span<const Place> places) const {
  // On a CPU a broadcast is as cheap from memory as from a register, and a masked transposition is long code for the
  // few tiles at an edge.
  const auto stands_alone = [&](const Place& place) {
    return is_run(place.offset) || is_close_knit(place) ||
           (!target_.is_gpu() && (place.mask || !place.offset.uses(lane)));
  };
  const auto widest =
      static_cast<std::size_t>(std::max(target_.is_gpu() ? 16 : 64 / size_of(arguments_[argument].dtype), 1));

  // The rows of memory in order of appearance, each with its places by offset and mask.
  ir::NodeMap<ir::Digest, std::size_t> row_numbers;
  std::vector<std::map<std::pair<std::int64_t, int>, std::vector<int>>> rows;
  for (int n = 0; n < std::ssize(places); ++n) {
    const Index& offset = places[n].offset;
    const std::int64_t along = constant_term(offset.constant());
    const ir::Digest row = (ir::Hasher() << (offset - along).digest() << (stands_alone(places[n]) ? n : -1)).digest();
    if (row_numbers.try_emplace(row, rows.size()).second) rows.emplace_back();
    rows[row_numbers[row]][{along, places[n].mask.id}].push_back(n);
  }

  std::vector<Run> runs;
  for (const auto& row : rows) {
    for (auto first = row.begin(); first != row.end();) {
      std::size_t length = 0;
      for (auto next = first; next != row.end() && length < widest; ++next, ++length) {
        if (next->first.first != first->first.first + static_cast<std::int64_t>(length)) break;
      }
      Run& run = runs.emplace_back();
      for (; run.places.size() < std::bit_floor(length); ++first) {
        run.places.push_back(places[first->second.front()]);
        run.positions.push_back(first->second);
      }
    }
  }
  return runs;
}

std::vector<Ref> Memory::transposed_masks(std::span<const Place> run) {
  const int lanes = lanes_of(run.front().offset);
  const bool agree = std::ranges::all_of(run, [&](const Place& place) { return place.mask.id == run[0].mask.id; });
  std::vector<Ref> transposed(lanes);
  for (int n = 0; n < lanes && (!agree || run[0].mask); ++n) {
    std::vector<Ref> masks;
    for (const Place& place : run.first(agree ? 1 : run.size())) {
      const Ref mask = place.mask ? place.mask : builder_.constant(true, DType::boolean);
      masks.push_back(lanes == 1 || mask.lanes() == 1 ? any(mask) : slice(mask, n, 1));
    }
    transposed[n] = concat(masks);
  }
  return transposed;
}

std::vector<Element> Memory::load(int argument, std::span<const Place> given) {
  const std::vector<Place> places =
      target_.is_gpu() ? with_common_masks(given) : std::vector(given.begin(), given.end());
  std::vector<Element> elements(places.size());
  const std::vector<Run> runs = runs_of(argument, places);
  const std::int64_t grain = grain_of(runs);
  for (const auto& [run, positions] : runs) {
    std::vector<Element> loaded;
    if (run.size() == 1) {
      loaded.push_back(load(argument, run[0], grain));
    } else {
      for (const Ref mask : transposed_masks(run)) {
        const Index first = run[0].offset.substitute(lane, std::ssize(loaded));
        loaded.push_back(load_run(argument, first, static_cast<int>(run.size()), mask, grain));
      }
      loaded = transposed(loaded);
    }
    for (std::size_t n = 0; n < run.size(); ++n) {
      for (const int position : positions[n]) elements[position] = loaded[n];
    }
  }
  return elements;
}

void Memory::store(int argument, std::span<const Place> places, std::span<const Element> elements, bool streaming) {
  const DType type = stored_type(arguments_[argument].dtype);
  const std::vector<Run> runs = runs_of(argument, places);
  const std::int64_t grain = grain_of(runs);
  for (const auto& [run, positions] : runs) {
    const int lanes = lanes_of(run[0].offset);
    std::vector<Element> rows;
    for (const std::vector<int>& position : positions) {
      rows.push_back(elements[position.front()].map([&](Ref part) { return broadcast(cast(part, type), lanes); }));
    }
    if (run.size() == 1) {
      store(argument, run[0], rows[0], grain, streaming);
      continue;
    }
    const std::vector<Ref> masks = transposed_masks(run);
    const std::vector<Element> columns = transposed(rows);
    for (int n = 0; n < lanes; ++n) {
      const Index offset = run[0].offset.substitute(lane, n) + Index::axis(lane, std::ssize(run));
      store(argument, {offset, masks[n]}, columns[n], grain, streaming);
    }
  }
}

void Memory::store(int argument, const Place& place, const Element& value, std::int64_t grain, bool streaming) {
  const DType dtype = arguments_[argument].dtype;
  const int lanes = lanes_of(place.offset);
  const int parts = parts_of(argument);
  const Ref mask = lanes == 1 ? any(place.mask) : place.mask;

  if (lanes > 1 && lane_stride(place.offset) != 1) {
    const int alignment = size_of(stored_type(dtype));
    builder_.store({argument, indexer_.evaluate(place.offset * parts).id, mask.id, alignment}, value.real);
    if (parts == 2)
      builder_.store({argument, indexer_.evaluate(place.offset * 2 + 1).id, mask.id, alignment}, value.imag);
    return;
  }

  const Index first = place.offset.substitute(lane, 0);
  const Ref stored = interleaved(value);
  const auto write = [&](Ref lanes_written) {
    // A CPU must get a whole cache line at once, or it writes the line out in parts. Only then does it need alignment.
    const int known = alignment_of(argument, grain, lanes);
    const bool streams =
        streaming && !lanes_written && (target_.is_gpu() || lanes * size_of(dtype) >= 64) && known >= 16;
    const int alignment = streams || target_.is_gpu() ? known : size_of(stored_type(dtype));
    builder_.store({argument, indexer_.evaluate(first * parts).id, lanes_written.id, alignment}, stored, streams);
  };
  if (!mask || mask.lanes() == 1) return write(mask);
  builder_.branch(every(mask), [&] { write({}); }, [&] { write(over_parts(mask, parts)); });
}

}  // namespace tensorc::compiler
