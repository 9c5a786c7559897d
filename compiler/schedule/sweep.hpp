#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/survey.hpp"

namespace tensorc::compiler {

/// One or more variables, run over as a single flat coordinate.
struct Dimension {
  std::vector<int> variables;  ///< Outermost first.
  Size extent = 1;
  int lanes = 1;
  int unroll = 1;
  int threads = 1;
  /// If set, each run starts early by as much as makes this offset a multiple of `lanes`.
  std::optional<ir::Index> aligned{};
  /// Whether the kernel is made for taking just one step.
  bool is_one_step = false;
  /// Whether it ends by doing some points twice, rather than with a tile that is masked.
  bool overlaps = false;
  /// Whether neighbouring threads take neighbouring points even without lanes.
  bool interleaves = false;
  /// The steps in one task of a CPU.
  std::int64_t task = 1;

  /// The coordinates that one step covers.
  std::int64_t span() const { return std::int64_t{lanes} * unroll * threads; }
  Size steps() const;
  /// The extent and the steps that a schedule is chosen for.
  std::int64_t usual_extent() const { return Indexer::usual(extent); }
  std::int64_t usual_steps() const;
  /// The values that a step can have, as far as the kernel's code knows.
  ir::Interval step_range() const;
  /// Whether the kernel's code is made for this extent alone.
  bool is_fixed() const;
};

/// How far a sweep's code follows the masks of what it computes.
enum class Splitting : std::uint8_t {
  never,    ///< All threads take the same path, so that they can work together.
  to_skip,  ///< Masks bound the loops, and each of several pieces gets code of its own.
  always,   ///< Even a single piece gets code without masks for the tiles that lie inside it.
};

/// How a set of variables is run over. At most one dimension has lanes, and it is the last.
struct Sweep {
  std::vector<Dimension> dimensions{};
  Splitting splitting = Splitting::always;
  /// Whether a GPU takes the tiles at its ends a vector at a time, since lanes with masks of their own are slow.
  bool has_ragged_ends = false;
  /// If not 0, its loads ask for what lies so many bytes ahead, in place of what the schedule says.
  int prefetch = 0;

  /// The vectors that one thread works on in a step.
  int points() const;
};

/// Those that a reduction or a scan runs over.
std::vector<int> reduced_variables(const ir::Definition& reduction);

/// Whether an axis is as short as those of points in space or of colours, so that a thread can take all of it at once.
inline bool is_small_vector(const Size& extent) { return upper_bound(extent) <= 4; }
/// From this many terms on, a GPU's team goes along a sum of such vectors.
inline constexpr std::int64_t shortest_sum_of_vectors = 16;

/// One thread's sweep over a reduction that is computed inside another loop.
Sweep serial_sweep(const ir::Definition& reduction);

/// Dimensions in the order in which `survey` lays them out in memory, merged wherever nothing tells them apart.
std::vector<Dimension> dimensions_of(const std::vector<int>& variables, const Survey& survey);

/// Moves dimension `chosen` to the end, and gives it up to `lanes` lanes. If it is too short to fill them, it first
/// takes in the dimensions that continue it in memory; and if it is under `shortest`, any others too.
void vectorize(std::vector<Dimension>& dimensions, int chosen, int lanes, const Survey& survey, int shortest = 4);

/// Whether every touch moves along a dimension by a stride, so that a vector can start anywhere in it.
bool is_evenly_strided(const Dimension& dimension, const Survey& survey);

/// Lets the last dimension of a transposition take in the one that continues it in the result, if that makes it whole
/// vectors of `lanes` and needs no gathering.
void widen_transposition(std::vector<Dimension>& dimensions, int lanes, const Survey& survey);

/// The dimension along which a heavy touch runs through memory while it jumps along the last one, if there is one.
std::optional<int> transposed_dimension(const std::vector<Dimension>& dimensions, const Survey& survey);

/// Starts each run of a dimension where the store is aligned; or, if there is none, where all heavy loads are. The
/// order of a sum thus never depends on which of its factors comes first, and a symmetric product stays exactly so.
void align(Dimension& dimension, const Survey& survey);

/// How far apart a touch's neighbours along a dimension are.
std::int64_t stride_along(const Dimension& dimension, const Touch& touch);
/// Where a touch is at the start of a dimension.
ir::Index start_of(const Dimension& dimension, const Touch& touch);

}  // namespace tensorc::compiler
