#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/nest.hpp"

namespace tensorc::compiler {

/// The type of a buffer that holds elements of `dtype`: a bool is a byte, and a complex number two reals.
DType stored_type(DType dtype);

/// A place in an argument for each lane, and the lanes that may go there.
struct Place {
  ir::Index offset;
  Ref mask{};
};

/// Turns elements' offsets into the widest loads and stores that the layout and the target allow.
class Memory {
 public:
  /// Declares the kernel's argument buffers. Argument n is buffer n. In a kernel that `has_vectors`, only they are
  /// prefetched.
  Memory(ir::loop::Builder& builder, Indexer& indexer, std::span<const Argument> arguments, const Target& target,
         int prefetch, bool has_vectors = true);

  /// Returns the distance that it had.
  int prefetch_at(int distance) { return std::exchange(prefetch_, distance); }
  ir::Interval reach_of(int argument) const { return arguments_[argument].reach; }

  /// One element for each place. Places that lie side by side while their lanes are far apart are read together and
  /// transposed in registers. A lane that is masked off has some value, and no effect.
  std::vector<Element> load(int argument, std::span<const Place> given);
  /// Whether the target picks lanes out of whole vectors sooner than it gathers them.
  bool picks_lanes() const { return !target_.is_gpu(); }
  /// The `wanted` lanes, if they are always at the same few vectors' distance from each other.
  std::optional<Element> load_and_pick(int argument, const ir::Index& offset, const std::vector<bool>& wanted);
  Element gather(int argument, Ref offsets, Ref mask);
  /// As `gather`, for offsets that may well turn out to follow one another.
  Element gather_or_load(int argument, Ref offsets, Ref mask);
  /// The one access that reaches a place, if its lanes share their mask and are a vector that is aligned to its size.
  std::optional<ir::loop::Access> whole_vector(int argument, const Place& place);
  /// Transposes likewise.
  void store(int argument, std::span<const Place> places, std::span<const Element> elements, bool streaming);

 private:
  /// Places whose offsets follow one another, each with all the positions in a list of places where it stands.
  struct Run {
    std::vector<Place> places;
    std::vector<std::vector<int>> positions;
  };
  /// Covers `places` with runs whose lengths are powers of two. Those that gain nothing from it stand alone.
  std::vector<Run> runs_of(int argument, std::span<const Place> places) const;
  /// For each lane of a run's places, the mask of a vector across them.
  std::vector<Ref> transposed_masks(std::span<const Place> run);
  /// What all the vectors that cover `runs` start at a multiple of. They count as aligned all or not at all, since
  /// every other case would make a kernel of its own.
  static std::int64_t grain_of(std::span<const Run> runs);

  Element load(int argument, const Place& place, std::int64_t grain);
  /// Whether the lanes are so near each other that `load_and_pick` does better than a gather.
  bool is_close_knit(const Place& place) const;
  Element load_singly(int argument, const ir::Index& offset);
  Element load_run(int argument, const ir::Index& first, int lanes, Ref mask, std::int64_t grain);
  void store(int argument, const Place& place, const Element& value, std::int64_t grain, bool streaming);
  bool may_read_whole(int argument, const ir::Index& first, int lanes) const;
  int alignment_of(int argument, std::int64_t grain, int lanes) const;
  int parts_of(int argument) const;

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  std::span<const Argument> arguments_;
  const Target& target_;
  int prefetch_;
  bool has_vectors_;
};

}  // namespace tensorc::compiler
