#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// An element of a shared buffer.
struct SharedPlace {
  BufferId buffer;
  std::int64_t offset;

  friend auto operator<=>(const SharedPlace&, const SharedPlace&) = default;
};

/// One block's phase barriers, and the check that they order its accesses to shared memory, in pieces of 16 bytes. A
/// read must have awaited the very phase that the write went into. A write must have heard, through any barriers, that
/// all earlier reads have ended. So a missing wait is found whatever order the subgroups happen to run in.
class PhaseOrder {
 public:
  explicit PhaseOrder(const Kernel& kernel);

  void arrive(SharedPlace barrier, int thread);
  void arrive_after_copies(SharedPlace barrier, int thread);
  /// Returns false if the subgroup has to wait.
  bool await(SharedPlace barrier, int parity, int subgroup);
  void fence(int subgroup);
  /// Returns false if others have not yet given up enough.
  bool set_registers(int count);

  /// A store goes into the phase that its thread next arrives in, and a copy into that of its next arrival after
  /// copies.
  void write(SharedPlace place, int thread, bool is_copy);
  void write_box(SharedPlace place, int thread, SharedPlace barrier);
  /// A product's read lasts from its start until its end.
  void start_read(SharedPlace place, int subgroup, bool is_product);
  void end_read(SharedPlace place, int subgroup);

 private:
  static constexpr int most_subgroups = 16;
  /// For each subgroup, a number of its arrivals.
  using Clock = std::array<std::int32_t, most_subgroups>;
  /// For each barrier, a number of phases that have ended.
  using Phases = std::map<SharedPlace, std::int64_t>;

  struct Piece {
    SharedPlace barrier{-1, 0};  ///< That of the last write, once it has gone into a phase.
    std::int64_t phase = 0;
    bool needs_fence = false;
    int readers = 0;
    Clock read_before{};
  };
  struct Barrier {
    std::int64_t phase = 0;
    int arrivals = 0;
    Clock heard{};
    Clock heard_by_last_phase{};
  };
  struct Subgroup {
    Clock heard{};
    Phases awaited{};
    Phases fenced{};
  };
  struct Writer {
    std::vector<Piece*> stores;
    std::vector<Piece*> copies;
  };

  Piece& piece_at(SharedPlace place);
  Barrier& barrier_at(SharedPlace place);
  Piece& overwrite(SharedPlace place, int thread);
  void count_arrival(SharedPlace barrier);
  void publish(std::vector<Piece*>& pieces, SharedPlace barrier);

  const Kernel& kernel_;
  std::vector<std::vector<Piece>> pieces_;
  std::map<SharedPlace, Barrier> barriers_;
  std::vector<Subgroup> subgroups_;
  std::vector<Writer> writers_;
  int spare_registers_ = 0;
};

}  // namespace tensorc::ir::loop
