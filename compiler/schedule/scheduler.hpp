#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/schedule.hpp"

namespace tensorc::compiler {

/// The choices that every machine needs made: where the lanes go, and what one thread keeps in registers. How that
/// work is shared out, and what suits the memory, is left to one subclass for CPUs and one for GPUs.
class Scheduler {
 public:
  Scheduler(const Nest& nest, const Target& target);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  Schedule choose() &&;

 protected:
  /// The bytes that one vector should cover.
  virtual int access_bytes() const = 0;
  /// How long a dimension must be for its lanes to be well used.
  virtual double filling_extent(int lanes) const = 0;
  /// How many times over each node of an expression is compiled, for a vector of this many lanes.
  virtual int copies_per_vector(int lanes) const = 0;
  /// The lanes of the grid, when they do not lie along rows.
  virtual int lanes_across() const { return lanes(survey_); }
  /// The lanes of a sweep along rows.
  virtual int lanes_along(const Survey& swept) const { return lanes(swept); }
  /// With fewer lanes than this along a dimension of the grid, even gathering does better.
  virtual int fewest_lanes(const Dimension& /*dimension*/) const { return 4; }
  /// How many steps along a row to take at once, when the lanes lie across rows.
  virtual int steps_across() const { return 4; }
  /// How many rows to work on at once if they read the same elements.
  virtual int rows_sharing_loads() const { return 4; }
  /// A dimension of a row that has others around it leaves them the threads that it could hardly keep busy.
  virtual int most_threads_inside(const Dimension& dimension, int team) const;

  /// Tunes the grid of a kernel without rows. `permuted` is its main load, if that has another order than its store.
  virtual void shape_map(const Touch* permuted) = 0;
  /// Shares the grid out among blocks and threads, and sizes the team.
  virtual void share_out() = 0;
  /// Tunes a sweep along rows, whose lanes and threads are set.
  virtual void shape_row(Sweep& sweep, const Survey& swept, bool scans) const = 0;

  std::vector<Dimension>& grid() { return schedule_.grid.dimensions; }
  const std::vector<Dimension>& grid() const { return schedule_.grid.dimensions; }
  std::int64_t grid_steps() const;
  bool has_rows() const { return !survey_.row_loops.empty(); }
  std::int64_t longest_row() const;

  /// The lanes that make the narrowest heavy touch a whole access, within reason.
  int lanes(const Survey& swept) const;
  /// How far code for `points` vectors of `width` lanes can be unrolled before it takes too long to compile.
  int room_to_unroll(const Survey& swept, int width, int points) const;

  const Nest& nest_;
  const Target& target_;
  const Survey survey_;
  Schedule schedule_;
  /// Whether the last two dimensions of the grid are a tile that is transposed in registers.
  bool transposes_ = false;

 private:
  struct LaneChoice;

  LaneChoice cheapest_lanes(const std::vector<Dimension>& dimensions, const Survey& swept,
                            const std::vector<int>* loop = nullptr) const;
  double cost_along_rows() const;
  int rows_per_transposition(const Survey& swept, const Dimension& rows) const;
  const Touch* permuted_load() const;
  /// The dimension of the components, if a GPU sums small vectors whose terms have reductions, such as their lengths.
  /// A thread takes all of it, so that the components share those.
  std::optional<int> summed_vector() const;
  void tile_map();
  void tile_rows();
  Sweep row_sweep(const std::vector<int>& variables, const Survey& swept, bool scans) const;
  int unroll_across(const Dimension& inner, const Survey& swept, bool scans) const;
};

Schedule schedule_for_cpu(const Nest& nest, const Target& target);
Schedule schedule_for_gpu(const Nest& nest, const Target& target);

/// The least power of two that is at least `count`, up to `most`.
int power_at_least(std::int64_t count, int most);

/// Up to `most` threads, and fewer only where the kernel is made for a short extent anyway.
int threads_along(const Dimension& dimension, int most);

}  // namespace tensorc::compiler
