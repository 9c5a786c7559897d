#pragma once

// Which threads bring a factor's box into shared memory, and where it lies there.

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/schedule/blocking.hpp"

namespace tensorc::compiler {

/// Sides are numbered as in `Blocking::sides`.
class BoxLayout {
 public:
  /// How the threads that fetch the box share out one side. Neighbours take neighbouring vectors.
  struct Fetch {
    int side;
    int lanes;
    std::int64_t vectors;
    std::int64_t threads = 1;
  };

  BoxLayout(const Blocking& blocking, const StagedFactor& factor, const Target& target);

  /// In the order of the digits of a thread's number, the last being the fastest.
  const std::vector<Fetch>& fetches() const { return fetches_; }
  /// The lanes of a fetched vector that stay together.
  int written_run() const { return fetches_.back().side == tiled_ ? std::min(fetches_.back().lanes, run_) : 1; }
  /// The elements that a thread reads at once.
  int read_run() const { return run_; }
  std::int64_t size() const { return size_; }
  ir::Index offset_of(std::span<const ir::Index> place) const;

 private:
  /// A side, or one of two digits of it.
  struct Axis {
    int side;
    std::int64_t unit;
    std::int64_t count;
    std::int64_t padding = 0;
    std::int64_t stride = 0;
  };

  void share_out(std::vector<int> order, const Touch& load, int threads, const Target& target);
  void set_strides();
  void spread_over_banks(const Blocking& blocking);
  std::int64_t bank_cycles(std::span<const Shape> places, int run) const;

  std::vector<Dimension> sides_;
  int word_;   ///< The bytes of an element.
  int tiled_;  ///< The side along which a thread's tile extends, which is innermost.
  int run_;
  std::vector<Fetch> fetches_;
  std::vector<Axis> axes_;  ///< Innermost first.
  std::int64_t size_ = 0;
};

}  // namespace tensorc::compiler
