#include "compiler/emit/llvm_lanes.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace tensorc::compiler::llvm_text {
namespace {

constexpr int no_pick = -1;

Operand shuffle_vectors(const Operand& a, const std::optional<Operand>& b, std::span<const int> picks) {
  std::vector<std::string> lanes;
  for (const int pick : picks) lanes.push_back(pick == no_pick ? "i32 poison" : fmt::format("i32 {}", pick));
  const bool is_broadcast = std::ranges::all_of(picks, [](int pick) { return pick == 0; });
  const std::string pattern = is_broadcast ? "zeroinitializer" : fmt::format("<{}>", fmt::join(lanes, ", "));
  return a.writer->compute({a.type.element, static_cast<int>(picks.size())}, "shufflevector {}, {} {}, <{} x i32> {}",
                           a.typed(), spell(a.type), b ? b->text : "poison", picks.size(), pattern);
}

Operand pack_scalars(std::span<const Operand> scalars, std::span<const int> picks) {
  Writer& writer = *scalars.front().writer;
  const Type type{scalars.front().type.element, static_cast<int>(picks.size())};
  if (std::ranges::all_of(picks, [&](int pick) { return scalars[pick].is_constant(); })) {
    std::vector<std::string> lanes;
    for (const int pick : picks) lanes.push_back(scalars[pick].typed());
    return {&writer, type, fmt::format("<{}>", fmt::join(lanes, ", "))};
  }
  // Each scalar goes in once, and a shuffle repeats it.
  Operand packed{&writer, type, "poison"};
  std::vector<int> sources;
  bool repeats = false;
  for (int lane = 0; lane < type.lanes; ++lane) {
    sources.push_back(static_cast<int>(std::ranges::find(picks, picks[lane]) - picks.begin()));
    if (sources.back() == lane) {
      packed = writer.compute(type, "insertelement {}, {}, i32 {}", packed.typed(), scalars[picks[lane]].typed(), lane);
    } else {
      repeats = true;
    }
  }
  return repeats ? shuffle_vectors(packed, std::nullopt, sources) : packed;
}

// LLVM shuffles two vectors at a time: each half of the operands gives its lanes, and the two results are blended.
Operand shuffle_many(std::span<const Operand> vectors, std::span<const int> picks) {
  if (vectors.size() == 1) return shuffle_vectors(vectors[0], std::nullopt, picks);
  if (vectors.size() == 2) return shuffle_vectors(vectors[0], vectors[1], picks);
  const std::size_t half = (vectors.size() + 1) / 2;
  const int boundary = static_cast<int>(half) * vectors.front().type.lanes;
  const int lanes = static_cast<int>(picks.size());
  std::vector<int> low(lanes, no_pick);
  std::vector<int> high(lanes, no_pick);
  std::vector<int> blend(lanes, no_pick);
  for (int lane = 0; lane < lanes; ++lane) {
    if (picks[lane] >= boundary) {
      high[lane] = picks[lane] - boundary;
      blend[lane] = lanes + lane;
    } else if (picks[lane] != no_pick) {
      low[lane] = picks[lane];
      blend[lane] = lane;
    }
  }
  const Operand from_low = shuffle_many(vectors.first(half), low);
  return shuffle_vectors(from_low, shuffle_many(vectors.subspan(half), high), blend);
}

/// A vector on the stack, where a loop can index its lanes.
class LaneArray {
 public:
  LaneArray(Writer& writer, Type type)
      : writer_(&writer), type_(type), pointer_(writer.allocate("lanes", {type.element}, type.lanes, alignment)) {}
  explicit LaneArray(const Operand& vector) : LaneArray(*vector.writer, vector.type) {
    writer_->store(vector, pointer_, alignment);
  }

  std::string address(const Operand& lane) const { return writer_->address(type_.element, pointer_, lane); }
  Operand get(const Operand& lane) const { return writer_->load({type_.element}, address(lane), 1); }
  void set(const Operand& lane, const Operand& value) const { writer_->store(value, address(lane), 1); }
  Operand whole() const { return writer_->load(type_, pointer_, alignment); }

 private:
  static constexpr int alignment = 16;

  Writer* writer_;
  Type type_;
  std::string pointer_;
};

void for_each_lane(Writer& writer, int lanes, const std::function<void(const Operand&)>& body) {
  const Operand zero = writer.constant({DType::i64}, 0);
  writer.loop(zero, zero.like(lanes), [&](const Operand& lane) {
    body(lane);
    return lane + zero.like(1);
  });
}

/// Calls `body` with each lane that the mask lets through, and its address.
void for_each_address(const Place& place, Type type,
                      const std::function<void(const Operand& lane, const std::string& address)>& body) {
  Writer& writer = *place.offset.writer;
  std::optional<LaneArray> offsets;
  std::optional<LaneArray> mask;
  if (place.offset.type.lanes > 1) offsets.emplace(place.offset);
  if (place.mask) mask.emplace(convert_by("sext", *place.mask, DType::i8));
  const std::string base = offsets ? place.base : writer.address(type.element, place.base, place.offset);
  for_each_lane(writer, type.lanes, [&](const Operand& lane) {
    const auto visit = [&] { body(lane, writer.address(type.element, base, offsets ? offsets->get(lane) : lane)); };
    if (mask) {
      writer.branch(convert_by("trunc", mask->get(lane), DType::boolean), visit);
    } else {
      visit();
    }
  });
}

enum class Route : std::uint8_t { plain, intrinsic, lane_loop };

// Where the machine has no instruction, LLVM unrolls an intrinsic, with a branch for each masked lane: slow to compile.
Route route_of(const Place& place, Type type) {
  constexpr int most_unrolled_lanes = 16;
  const Writer& writer = *place.offset.writer;
  const bool is_wide = size_of(type.element) >= 4;
  if (place.offset.type.lanes == 1) {
    if (!place.mask) return Route::plain;
    return writer.has_feature(is_wide ? "avx" : "avx512bw") ? Route::intrinsic : Route::lane_loop;
  }
  if (!place.mask && type.lanes <= most_unrolled_lanes) return Route::intrinsic;
  return is_wide && type.lanes >= 8 && writer.has_feature("avx512f") ? Route::intrinsic : Route::lane_loop;
}

/// What LLVM's masked loads, stores, gathers and scatters have in common.
struct MaskedAccess {
  std::string overload;    ///< The end of the intrinsic's name.
  std::string parameters;  ///< The types of the address, alignment and mask.
  std::string arguments;
};

MaskedAccess masked_access(const Place& place, Type type) {
  Writer& writer = *place.offset.writer;
  const int addresses = place.offset.type.lanes;
  const Operand mask = place.mask ? *place.mask : writer.constant({DType::boolean, type.lanes}, true);
  const std::string pointer = spell("ptr", addresses);
  const std::string address = writer.address(type.element, place.base, place.offset);
  return {fmt::format("{}.{}p0", mangle(type), addresses == 1 ? "" : fmt::format("v{}", addresses)),
          fmt::format("{}, i32, {}", pointer, spell(mask.type)),
          fmt::format("{} {}, i32 {}, {}", pointer, address, place.alignment, mask.typed())};
}

bool has_scalar_mask(const Place& place) { return place.mask && place.mask->type.lanes == 1; }

Place unmasked(Place place) {
  place.mask.reset();
  return place;
}

}  // namespace

Operand shuffle(std::span<const Operand> operands, std::span<const int> picks) {
  const Type type = operands.front().type;
  if (picks.size() > 1) return type.lanes == 1 ? pack_scalars(operands, picks) : shuffle_many(operands, picks);
  const Operand& source = operands[picks.front() / type.lanes];
  if (type.lanes == 1) return source;
  return source.writer->compute({type.element}, "extractelement {}, i32 {}", source.typed(),
                                picks.front() % type.lanes);
}

Operand map_lanes(const std::vector<Operand>& operands,
                  const std::function<Operand(const std::vector<Operand>&)>& scalar_code) {
  const Operand& first = operands.front();
  if (first.type.lanes == 1) return scalar_code(operands);
  const std::vector<LaneArray> arrays(operands.begin(), operands.end());
  for_each_lane(*first.writer, first.type.lanes, [&](const Operand& lane) {
    std::vector<Operand> scalars;
    scalars.reserve(arrays.size());
    for (const LaneArray& array : arrays) scalars.push_back(array.get(lane));
    arrays.front().set(lane, scalar_code(scalars));
  });
  return arrays.front().whole();
}

Operand load(const Place& place, Type type) {
  Writer& writer = *place.offset.writer;
  const Operand zero = writer.constant(type, 0);
  if (has_scalar_mask(place)) return writer.guarded(*place.mask, [&] { return load(unmasked(place), type); }, zero);
  const Route route = route_of(place, type);
  if (route == Route::plain) {
    return writer.load(type, writer.address(type.element, place.base, place.offset), place.alignment);
  }
  if (route == Route::intrinsic) {
    const MaskedAccess access = masked_access(place, type);
    const std::string function = fmt::format("{} @llvm.masked.{}.{}", spell(type),
                                             place.offset.type.lanes == 1 ? "load" : "gather", access.overload);
    writer.declare(fmt::format("declare {}({}, {})", function, access.parameters, spell(type)));
    return writer.compute(type, "call {}({}, {})", function, access.arguments, zero.typed());
  }
  const LaneArray result = place.mask ? LaneArray(zero) : LaneArray(writer, type);
  for_each_address(place, type, [&](const Operand& lane, const std::string& address) {
    result.set(lane, writer.load({type.element}, address, 1));
  });
  return result.whole();
}

void store(const Place& place, const Operand& value) {
  Writer& writer = *value.writer;
  if (has_scalar_mask(place)) {
    writer.branch(*place.mask, [&] { store(unmasked(place), value); });
    return;
  }
  const Route route = route_of(place, value.type);
  if (route == Route::plain) {
    writer.store(value, writer.address(value.type.element, place.base, place.offset), place.alignment);
  } else if (route == Route::intrinsic) {
    const MaskedAccess access = masked_access(place, value.type);
    const std::string function =
        fmt::format("void @llvm.masked.{}.{}", place.offset.type.lanes == 1 ? "store" : "scatter", access.overload);
    writer.declare(fmt::format("declare {}({}, {})", function, spell(value.type), access.parameters));
    writer.perform("call {}({}, {})", function, value.typed(), access.arguments);
  } else {
    const LaneArray lanes(value);
    for_each_address(place, value.type, [&](const Operand& lane, const std::string& address) {
      writer.store(lanes.get(lane), address, 1);
    });
  }
}

// LLVM splits a non-temporal store into scalars unless it covers whole aligned vectors.
bool can_stream(const Place& place, const Operand& value) {
  constexpr int least_vector_bytes = 16;
  return !place.mask && place.offset.type.lanes == 1 && place.alignment >= least_vector_bytes &&
         value.type.lanes * size_of(value.type.element) >= least_vector_bytes;
}

void stream(const Place& place, const Operand& value) {
  Writer& writer = *value.writer;
  const std::string address = writer.address(value.type.element, place.base, place.offset);
  writer.perform("store {}, ptr {}, align {}, !nontemporal !{{i32 1}}", value.typed(), address, place.alignment);
}

// On AArch64 the release that ends a task orders these stores like any others.
void fence_streams(Writer& writer) {
  if (!writer.is_x86()) return;
  writer.declare("declare void @llvm.x86.sse.sfence()");
  writer.perform("call void @llvm.x86.sse.sfence()");
}

}  // namespace tensorc::compiler::llvm_text
