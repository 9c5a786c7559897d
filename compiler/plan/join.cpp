#include "compiler/plan/join.hpp"

#include <algorithm>
#include <utility>

#include "compiler/plan/assemble.hpp"
#include "compiler/plan/donation.hpp"
#include "compiler/plan/joint.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// A kernel looks for others this many steps back, which keeps planning linear and temporaries short-lived.
constexpr std::ptrdiff_t farthest_partner = 24;

/// The jobs of one tensor, or a joint kernel.
struct Unit {
  std::set<StoredId> results;
  std::set<StoredId> reads;
  std::optional<JointKernel> kernel{};
  double flops = 0;
  int kernels_joined = 1;
};

bool meet(const std::set<StoredId>& a, const std::set<StoredId>& b) {
  return std::ranges::any_of(a, [&](StoredId id) { return b.contains(id); });
}

class Joiner {
 public:
  Joiner(std::vector<Stored>& stored, std::span<const int> donated, const CostModel& cost)
      : stored_(stored), donated_(donated), cost_(cost) {}

  void run(std::size_t checks) {
    const std::vector<StoredId> faults = faults_in(stored_, checks);
    const std::vector<StoredId> order = order_of(stored_, faults);
    std::map<StoredId, std::set<StoredId>> written;
    for (const StoredId id : order) {
      written[stored_[id].jobs.empty() ? stored_[id].written_by.value_or(id) : id].insert(id);
      if (!stored_[id].home) largest_temporary_ = std::max(largest_temporary_, bytes_of(id));
    }

    for (const StoredId id : order) {
      if (!stored_[id].jobs.empty()) add(id, written.at(id), checks == 0);
      if (std::ranges::count(faults, id) > 0) --checks;
    }
    write_jobs();
  }

 private:
  double bytes_of(StoredId id) const {
    return points_in(stored_[id].tensor.shape()) * size_of(stored_[id].tensor.dtype());
  }

  bool saves_most_in_place(StoredId id) const {
    const auto takes_place_of = [&](StoredId donor) {
      return reads_of(stored_[id]).contains(donor) && written_over(stored_, id, donor, cost_.target());
    };
    return !stored_[id].home && bytes_of(id) == largest_temporary_ && std::ranges::any_of(donated_, takes_place_of);
  }

  void add(StoredId id, const std::set<StoredId>& results, bool may_join) {
    Unit unit{results, reads_of(stored_[id])};
    if (may_join && !saves_most_in_place(id)) unit.kernel = JointKernel::of(stored_, id, cost_);
    if (unit.kernel) {
      std::ranges::copy(unit.kernel->results(), std::inserter(unit.results, unit.results.end()));
      unit.flops = stored_[id].jobs.front().flops;
    }
    units_.push_back(std::move(unit));
    for (std::optional place = std::ssize(units_) - 1; place && units_[*place].kernel;) place = join_earlier(*place);
  }

  /// Joins the kernel at a place with an earlier one, and returns the place of the two.
  std::optional<std::ptrdiff_t> join_earlier(std::ptrdiff_t place) {
    const Unit& later = units_[place];
    std::set<StoredId> needed_between;  // By the units in between that it waits for.
    std::set<std::ptrdiff_t> awaited;
    for (std::ptrdiff_t n = place - 1; n >= std::max<std::ptrdiff_t>(place - farthest_partner, 0); --n) {
      const Unit& earlier = units_[n];
      const bool is_needed_between = meet(earlier.results, needed_between);
      const bool is_read = meet(earlier.results, later.reads);
      if (earlier.kernel && later.kernel && !is_needed_between &&
          (is_read || meet(earlier.reads, later.reads) || (earlier.kernel->is_tiny() && later.kernel->is_tiny()))) {
        if (std::optional<JointKernel> both = JointKernel::of_both(*earlier.kernel, *later.kernel))
          return replace(n, place, std::move(*both), awaited);
      }
      if (!is_needed_between && !is_read) continue;
      awaited.insert(n);
      needed_between.insert(earlier.reads.begin(), earlier.reads.end());
    }
    return std::nullopt;
  }

  /// The joint kernel comes after the units in between that are `awaited`, and before the others.
  std::ptrdiff_t replace(std::ptrdiff_t first, std::ptrdiff_t last, JointKernel kernel,
                         const std::set<std::ptrdiff_t>& awaited) {
    Unit both{units_[first].results,
              {},
              {},
              units_[first].flops + units_[last].flops,
              units_[first].kernels_joined + units_[last].kernels_joined};
    both.results.merge(units_[last].results);
    for (const auto& [tensor, id] : kernel.reads()) both.reads.insert(id);
    both.kernel = std::move(kernel);
    std::vector<Unit> range;
    for (const std::ptrdiff_t n : awaited) range.push_back(std::move(units_[n]));
    range.push_back(std::move(both));
    for (std::ptrdiff_t n = first + 1; n < last; ++n) {
      if (!awaited.contains(n)) range.push_back(std::move(units_[n]));
    }
    units_.erase(std::ranges::move(range, units_.begin() + first).out);
    return first + std::ssize(awaited);
  }

  void write_jobs() {
    std::set<StoredId> wanted;
    for (const Unit& unit : units_) wanted.insert(unit.reads.begin(), unit.reads.end());
    for (StoredId id = 0; id < std::ssize(stored_) && stored_[id].home; ++id) wanted.insert(id);
    for (const Unit& unit : units_) {
      if (!unit.kernel || (unit.kernels_joined == 1 && !unit.kernel->has_several_reductions())) continue;
      auto [owner, work] = unit.kernel->job(wanted);
      if (unit.kernels_joined == 1) {
        if (owner == unit.kernel->results().front()) stored_[owner].jobs.front().work = std::move(work);
        continue;
      }
      double bytes = unit.kernel->bytes();
      for (const StoredId id : unit.results) {
        stored_[id].jobs.clear();
        stored_[id].written_by = id == owner ? std::nullopt : std::optional(owner);
        if (!wanted.contains(id) && id != owner) bytes -= bytes_of(id);
      }
      stored_[owner].jobs.push_back({std::move(work), "several results in one pass", unit.flops, bytes});
    }
  }

  std::vector<Stored>& stored_;
  std::span<const int> donated_;
  const CostModel& cost_;
  double largest_temporary_ = 0;
  std::vector<Unit> units_;  ///< Each after those that it reads.
};

}  // namespace

std::vector<Stored> join_kernels(std::vector<Stored> stored, std::size_t checks, std::span<const int> donated,
                                 const CostModel& cost) {
  Joiner(stored, donated, cost).run(checks);
  return stored;
}

}  // namespace tensorc::compiler
