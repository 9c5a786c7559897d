#include "compiler/lower/batched/schedule.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/lower/batched/squares.hpp"
#include "compiler/schedule/element.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using batched::Loop;
using batched::Map;
using batched::Range;
using batched::Statement;
using batched::Statements;
using ir::Op;
using ir::Scalar;

/// A GPU needs about a thread for this much shared memory to hide the waits for loads; and twice as many where an item
/// has a block to itself, since all of it then waits at once.
constexpr std::int64_t shared_bytes_per_thread = 384;
constexpr int batch_block_threads = 128;

/// A CPU's task should repay waking a thread.
constexpr double operations_per_task = 2e5;
/// What a loop with a condition usually takes.
constexpr double usual_passes = 6;
/// These bound the operations in a kernel's code, and so the time to compile it.
constexpr double most_unrolled_on_cpu = 1500;
constexpr double most_unrolled_on_gpu = 6000;
/// A map with up to so many points and terms is unrolled for a lone thread; more, where a long loop repeats it.
constexpr std::int64_t most_tiny_points = 16;
constexpr std::int64_t most_serial_points = 64;
/// Unless all is unrolled, no tile in registers has more elements.
constexpr std::int64_t most_held_elements = 32;
/// A gather from registers chooses among at most so many.
constexpr std::int64_t most_selected = 64;
/// A CPU's lanes choose among so many elements sooner than they gather them.
constexpr std::int64_t most_selected_by_lanes = 16;

int power_at_most(std::int64_t limit) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(limit, 1)));
}

std::int64_t most_points(std::span<const Range> ranges) {
  std::int64_t points = 1;
  for (const Range& range : ranges) points *= range.longest();
  return points;
}

/// Whether a map always has the same points and terms, and at most so many.
bool has_few_points(const Map& map, std::int64_t most) {
  std::vector<Range> ranges = map.over;
  ranges.insert(ranges.end(), map.along.begin(), map.along.end());
  if (map.choice) ranges.push_back(map.choice->range);
  return std::ranges::all_of(ranges, &Range::is_constant) && most_points(ranges) <= most;
}

/// A gather from a tile as a choice among loads, unless it has more than `most` to choose from.
Scalar selected(const Scalar& gather, std::int64_t most) {
  const Sizes& shape = gather.tensor().shape();
  std::vector<ir::Index> subscripts;
  const std::function<Scalar()> choose = [&] {
    const auto axis = static_cast<int>(subscripts.size());
    if (axis == gather.tensor().rank()) return ir::load(gather.tensor(), subscripts);
    const auto at = [&](const ir::Index& subscript) {
      subscripts.push_back(subscript);
      Scalar chosen = choose();
      subscripts.pop_back();
      return chosen;
    };
    if (gather.operand(axis).op() == Op::index) return at(gather.operand(axis).index());
    Scalar chosen = at(0);
    for (std::int64_t n = 1; n < shape[axis]; ++n)
      chosen =
          ir::select(ir::binary(Op::equal, ir::cast(gather.operand(axis), DType::i32), ir::constant(n, DType::i32)),
                     at(n), chosen);
    return chosen;
  };
  std::int64_t candidates = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    candidates *= gather.operand(axis).op() == Op::index ? 1 : shape[axis].example();
  return candidates <= most ? choose() : gather;
}

/// A gather whose subscripts follow from indices alone is the same in all lanes, and is selected only if `all` are.
Statements with_selects(Statements body, std::int64_t most, bool all) {
  const auto rewrite = [&](Scalar& value) {
    value = ir::rewrite(value, [&](const Scalar& node) {
      if (node.op() != Op::gather || !batched::is_tile(node.tensor())) return node;
      return all || ir::tensors_in(ir::tuple(node.operands())).size() > 0 ? selected(node, most) : node;
    });
  };
  for (Statement& statement : body) {
    auto* map = std::get_if<Map>(&statement);
    if (map == nullptr) continue;
    for (batched::Fold& fold : map->folds) rewrite(fold.term);
    for (batched::Assignment& assignment : map->assignments) rewrite(assignment.value);
  }
  return body;
}

/// Counts the work of one item.
class WorkCounter {
 public:
  WorkCounter(const Statements& body, const Target& target) : target_(target) {
    count(body, 1, 1, false);
    is_mostly_looping = 2 * looping_ > operations;
    is_mostly_factoring = 3 * factoring_ > operations;
  }

  double operations = 0;
  double code = 0;  ///< The operations that are written out if all is unrolled.
  bool has_loops = false;
  bool has_only_tiny_loops = true;
  bool has_gathers = false;
  bool is_mostly_looping = false;
  /// Whether much of the work is in loops that take an element at a time, as a factorization does.
  bool is_mostly_factoring = false;
  /// The operations of the heaviest map that threads can share, and how many of them can.
  std::pair<double, std::int64_t> heaviest{0, 1};
  std::int64_t widest = 1;  ///< The most threads that can share any map in a loop.

 private:
  double points_in_middle(std::span<const Range> ranges) const {
    double points = 1;
    for (const Range& range : ranges)
      points *= range.is_constant() ? static_cast<double>(range.longest())
                                    : std::max(static_cast<double>((range.end - range.begin).evaluate(middle_)), 0.5);
    return points;
  }

  void count(const Statements& body, double times, double copies, bool is_in_loop) {
    for (const Statement& statement : body) {
      const auto* loop = std::get_if<Loop>(&statement);
      if (loop == nullptr) {
        count(std::get<Map>(statement), times, copies, is_in_loop);
        continue;
      }
      has_loops = true;
      const double passes = points_in_middle({&loop->range, 1});
      middle_[loop->range.id] = (loop->range.begin + loop->range.end).evaluate(middle_) / 2;
      count(loop->body, times * (loop->condition ? usual_passes : passes), copies * (can_unroll(*loop) ? passes : 1),
            true);
    }
  }

  void count(const Map& map, double times, double copies, bool is_in_loop) {
    constexpr double moving = 3;
    const auto computed = [](const std::vector<Scalar>& nodes) {
      return static_cast<double>(
          std::ranges::count_if(nodes, [](const Scalar& node) { return !node.operands().empty(); }));
    };
    std::vector<Scalar> values;
    for (const auto& [place, value] : map.assignments) values.push_back(value);
    const std::vector<Scalar> nodes = ir::nodes_of(ir::tuple(values));
    double term_operations = 0;
    double term_code = 0;
    for (const batched::Fold& fold : map.folds) {
      term_operations +=
          1 + static_cast<double>(ir::nodes_of(fold.term).size()) / (is_product(map) || map.folds.size() > 1 ? 6 : 2);
      term_code += std::max(computed(ir::nodes_of(fold.term)), 1.0) + (fold.position ? 2 : 0);
    }
    const double parts = ir::is_complex(map.assignments.front().place.dtype()) ? 4 : 1;
    const double terms = points_in_middle(map.along);
    const double choices = map.choice ? points_in_middle({&map.choice->range, 1}) : 0;
    const bool is_transfer = batched::touches_memory(map);
    double points = points_in_middle(map.over);
    code += copies * points * (parts * (computed(nodes) - 1 + terms * term_code) + 2 * choices + (is_transfer ? 1 : 0));

    std::int64_t tasks = 1;
    double each = moving + static_cast<double>(nodes.size()) * (is_in_loop ? parts / 2 : 1);
    if (is_product(map)) {
      const SquareCover cover = cover_of(map, target_);
      tasks = cover.count() * most_points(std::span(map.over).first(std::max<std::size_t>(map.over.size(), 2) - 2));
      points = static_cast<double>(tasks * cover.square.height * cover.square.width);
      each = 2 * parts * term_operations;
    } else if (!is_transfer && (is_in_loop || !map.folds.empty())) {
      // A few threads for each of many items waste less on the steps that only one of them takes.
      widest = std::max(widest, most_points(map.over));
      tasks = std::max<std::int64_t>(most_points(map.over) / (map.over.size() > 1 ? 16 : 4), 1);
    }
    const double all =
        times * points * (each * (target_.is_gpu() ? 1 : std::max(choices, 1.0)) + parts * terms * term_operations);
    operations += all;
    if (tasks > 1) heaviest = std::max(heaviest, {all, tasks});
    if (is_in_loop) looping_ += all;
    if (is_in_loop && !folds_in_runs(map)) factoring_ += all;
    has_only_tiny_loops = has_only_tiny_loops && (!is_in_loop || has_few_points(map, most_serial_points));
    has_gathers = has_gathers || std::ranges::any_of(batched::reads_of(map), [](const Scalar& read) {
                    return read.op() == Op::gather && batched::is_tile(read.tensor());
                  });
  }

  const Target& target_;
  double looping_ = 0;
  double factoring_ = 0;
  std::vector<std::int64_t> middle_ = std::vector<std::int64_t>(ir::max_variables);
};

class BatchScheduler {
 public:
  BatchScheduler(const batched::Kernel& kernel, bool may_spill, const Target& target)
      : kernel_(kernel),
        may_spill_(may_spill),
        target_(target),
        count_(ir::element_count(kernel.batch)),
        work_(kernel.body, target) {
    schedule_.operations = work_.operations;
    schedule_.is_serial = work_.has_loops && work_.has_only_tiny_loops && may_spill;
    schedule_.coalesces = target.is_gpu();
  }

  std::optional<BatchSchedule> run() && {
    schedule_.unrolls_all = unroll();
    has_runs_ = target_.is_gpu() && (schedule_.unrolls_all || !schedule_.is_serial);
    if (!schedule_.unrolls_all)
      schedule_.body = with_selects(kernel_.body, target_.is_gpu() ? 0 : most_selected_by_lanes, false);
    if (!(target_.is_gpu() ? choose_teams() : choose_lanes())) return std::nullopt;
    return std::move(schedule_);
  }

 private:
  /// A group is never masked, so it can have no more items than the batch.
  int items_up_to(std::int64_t most) const {
    int items = power_at_most(most);
    while (items > 1 && count_ < items) items /= 2;
    return items;
  }

  bool unroll() {
    const double most = target_.is_gpu() ? most_unrolled_on_gpu : most_unrolled_on_cpu;
    // Products alone are as fast in squares, and a thread has too few registers for all but the smallest.
    if (!work_.has_loops || work_.code > most) return false;
    schedule_.body = with_selects(kernel_.body, most_selected, true);
    const WorkCounter unrolled(schedule_.body, target_);
    if (unrolled.has_gathers || unrolled.code > most) return false;
    if (!target_.is_gpu()) return true;
    // All loads are under way together.
    std::ranges::stable_partition(schedule_.body, [](const Statement& statement) {
      const auto* map = std::get_if<Map>(&statement);
      return map != nullptr && batched::touches_memory(*map) && tiles_in(*map).size() == 1 &&
             batched::is_tile(map->assignments.front().place.tensor());
    });
    // Tiles die element by element, and to spill a few registers is still faster than to work in shared memory.
    constexpr double words_per_register = 1.3;

    return live_words() <= words_per_register * target_.vector_registers &&
           allot_slots(schedule_.body, {all_tiles(), true, true}, target_).local_bytes() * ir::loop::subgroup_size <=
               target_.local_bytes;
  }

  /// The most that are in registers at once, if a tile that is only loaded stays in shared memory.
  double live_words() const {
    ir::NodeMap<batched::Tile, std::pair<std::size_t, std::size_t>> lives;
    for (std::size_t n = 0; n < schedule_.body.size(); ++n) {
      batched::for_each_map({&schedule_.body[n], 1}, [&](const Map& map, bool /*is_in_loop*/) {
        for (const auto& [place, value] : map.assignments) {
          if (!batched::touches_memory(map)) lives.try_emplace(place.tensor(), n, n);
        }
        for (const batched::Tile& tile : tiles_in(map)) {
          if (lives.contains(tile)) lives.at(tile).second = n;
        }
      });
    }
    std::vector<double> words(schedule_.body.size());
    for (const auto& [tile, life] : lives) {
      for (std::size_t n = life.first; n <= life.second; ++n)
        words[n] += estimate(ir::element_count(tile.shape())) * std::max(size_of(tile.dtype()) / 4, 1);
    }
    return std::ranges::max(words);
  }

  ir::NodeSet<batched::Tile> all_tiles() const {
    ir::NodeSet<batched::Tile> tiles;
    batched::for_each_map(schedule_.body, [&](const Map& map, bool /*is_in_loop*/) {
      for (const batched::Tile& tile : tiles_in(map)) tiles.insert(tile);
    });
    return tiles;
  }

  /// The small tiles that a lone thread reaches only at places that are known when the code is made.
  ir::NodeSet<batched::Tile> fit_for_registers() const {
    ir::NodeSet<batched::Tile> tiles = all_tiles();
    if (schedule_.unrolls_all) return tiles;
    std::erase_if(tiles,
                  [](const batched::Tile& tile) { return ir::element_count(tile.shape()) > most_held_elements; });
    batched::for_each_map(schedule_.body, [&](const Map& map, bool /*is_in_loop*/) {
      if (schedule_.coalesces && batched::touches_memory(map)) return;
      const bool is_unrolled = schedule_.unrolls(map);
      std::uint64_t known = map.choice && is_unrolled ? std::uint64_t{1} << map.choice->range.id : 0;
      for (const auto* ranges : {&map.over, &map.along}) {
        for (const Range& range : *ranges) known |= is_unrolled ? std::uint64_t{1} << range.id : 0;
      }
      for (const Scalar& read : batched::reads_of(map)) {
        if (read.op() == Op::gather || (read.variables() & ~known) != 0) tiles.erase(read.tensor());
      }
      for (const auto& [place, value] : map.assignments) {
        if ((place.variables() & ~known) != 0 || (!is_unrolled && (!map.over.empty() || map.choice)))
          tiles.erase(place.tensor());
      }
    });
    return tiles;
  }

  /// Returns an item's bytes in local memory.
  std::int64_t allot(bool is_alone, bool spills) {
    schedule_.in_registers = is_alone ? fit_for_registers() : ir::NodeSet<batched::Tile>{};

    schedule_.slots = allot_slots(
        schedule_.body, {schedule_.in_registers, schedule_.coalesces, has_runs_, spills, bank_bytes_}, target_);
    return schedule_.slots.local_bytes();
  }

  bool choose_lanes() {
    int widest = 4;
    for (const batched::Tile& tile : all_tiles()) widest = std::max(widest, size_of(ir::real_type(tile.dtype())));
    const int lanes = items_up_to(target_.vector_bytes / widest);
    std::int64_t bytes = allot(true, false);
    const bool spills = may_spill_ && bytes * lanes > target_.local_bytes;
    if (spills) bytes = allot(true, true);
    schedule_.items = items_up_to(std::min<std::int64_t>(lanes, target_.local_bytes / bytes));
    // Each task has a part of the workspace, so there are few of them.
    constexpr std::int64_t tasks_per_processor = 4;
    const std::int64_t for_memory =
        spills ? typical(count_) / schedule_.items / (tasks_per_processor * target_.processors) : 1;
    schedule_.rounds =
        power_at_most(std::max(static_cast<std::int64_t>(operations_per_task / schedule_.operations), for_memory));
    return bytes <= target_.local_bytes;
  }

  /// A thread for each item, in blocks that are small enough to fill the device.
  bool choose_lone_threads() {
    constexpr std::int64_t usual_block_bytes = 24 << 10;
    const std::int64_t for_each_block = typical(count_) / (std::int64_t{2} * target_.processors);
    std::int64_t fewest = std::min(ir::loop::subgroup_size, target_.most_threads);
    std::int64_t bytes = allot(true, false);
    if (!schedule_.unrolls_all && bytes * fewest > std::min(usual_block_bytes, target_.local_bytes)) {
      // Each thread fetches its own item: they are either few, or side by side in the workspace.
      schedule_.coalesces = false;
      const bool spills = bytes * std::max<std::int64_t>(for_each_block, 1) > most_local_bytes();
      bytes = allot(true, spills);
      if (!spills) fewest = 1;
    }
    const std::int64_t wanted = std::min(usual_block_bytes / bytes, for_each_block);
    schedule_.items = items_up_to(std::min({std::clamp<std::int64_t>(wanted, fewest, batch_block_threads),
                                            most_local_bytes() / bytes, std::int64_t{target_.most_threads}}));
    return bytes <= most_local_bytes();
  }

  /// What would otherwise spill may take all of a processor's shared memory.
  std::int64_t most_local_bytes() const {
    return std::max(target_.local_bytes, may_spill_ ? target_.pipeline_bytes : 0);
  }

  /// The threads for each item.
  int team_for(std::int64_t bytes) const {
    std::int64_t for_memory = bytes / shared_bytes_per_thread;
    if (for_memory >= ir::loop::subgroup_size && !work_.is_mostly_factoring) for_memory *= 2;
    // Where loops matter, more threads than they can use would only wait.
    if (work_.is_mostly_looping && bytes <= target_.local_bytes / 4) for_memory = std::min(for_memory, work_.widest);
    const auto idle =
        static_cast<std::int64_t>(target_.rates.batches.threads_to_fill * target_.processors / estimate(count_));
    const std::int64_t useful = std::max({work_.heaviest.second, for_memory, std::min(work_.widest, idle)});
    const int most = (bytes > target_.local_bytes ? 4 : 2) * batch_block_threads;
    return power_at_most(std::min<std::int64_t>({2 * useful - 1, most, target_.most_threads}));
  }

  bool choose_teams() {
    if (schedule_.unrolls_all || schedule_.is_serial) return choose_lone_threads();
    const std::int64_t whole = allot(false, false);
    const bool spills = may_spill_ && whole > most_local_bytes();
    int& team = schedule_.team = team_for(whole);
    const int threads = std::min(batch_block_threads, target_.most_threads);
    int& items = schedule_.items;
    if (team < ir::loop::subgroup_size || work_.is_mostly_looping) items = items_up_to(threads / team);
    for (;; items /= 2) {
      // Threads that take single elements spread over the banks if each item has as many as it has threads in a
      // subgroup.
      if (work_.is_mostly_factoring) {
        bank_bytes_ = ir::loop::subgroup_size * 4 / items;
        has_runs_ = bank_bytes_ >= target_.vector_bytes;
      }
      const std::int64_t bytes = allot(false, spills);
      if (items > 1 && bytes * items > target_.local_bytes) continue;
      team = std::max(team, std::min(ir::loop::subgroup_size, target_.most_threads) / items);
      return bytes <= most_local_bytes();
    }
  }

  const batched::Kernel& kernel_;
  bool may_spill_;
  const Target& target_;
  Size count_;
  WorkCounter work_;
  BatchSchedule schedule_;
  bool has_runs_ = false;
  std::int64_t bank_bytes_ = 0;
};

}  // namespace

bool can_unroll(const Loop& loop) {
  const int id = loop.range.id;
  const auto limits_use = [&](const Range& range) { return range.begin.uses(id) || range.end.uses(id); };
  bool is_used = std::ranges::any_of(
      loop.body, [](const Statement& statement) { return std::holds_alternative<Loop>(statement); });
  batched::for_each_map(loop.body, [&](const Map& map, bool /*is_in_loop*/) {
    is_used =
        is_used || ir::tuple(batched::values_of(map)).uses(id) || std::ranges::any_of(map.over, limits_use) ||
        std::ranges::any_of(map.along, limits_use) || (map.choice && limits_use(map.choice->range)) ||
        std::ranges::any_of(map.assignments, [&](const batched::Assignment& each) { return each.place.uses(id); });
  });
  return !loop.condition && is_used;
}

bool BatchSchedule::unrolls(const Map& map) const {
  if (batched::touches_memory(map)) return unrolls_all && !coalesces;
  return unrolls_all || (team == 1 && has_few_points(map, is_serial ? most_serial_points : most_tiny_points));
}

std::optional<BatchSchedule> choose_schedule(const batched::Kernel& kernel, bool may_spill, const Target& target) {
  return BatchScheduler(kernel, may_spill, target).run();
}

}  // namespace tensorc::compiler
