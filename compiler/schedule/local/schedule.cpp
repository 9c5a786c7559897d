#include "compiler/schedule/local/schedule.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "compiler/arena.hpp"
#include "compiler/schedule/memory.hpp"
#include "ir/layout.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;

/// A GPU needs about a thread for this much shared memory to hide the waits for loads; and twice as many where an item
/// has a block to itself, since all of it then waits at once.
constexpr std::int64_t bytes_per_thread = 384;
constexpr int gpu_threads = 128;
/// A CPU's task should repay waking a thread.
constexpr double operations_per_task = 2e5;

DType element_for(DType dtype) { return stored_type(ir::compute_type(dtype)); }

int power_at_most(std::int64_t limit) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(limit, 1)));
}
std::int64_t gpu_side(std::int64_t extent) { return extent > 2 ? local_side : extent; }

/// What makes a stride an odd number of `unit`s, so that its multiples fall in different banks or cache sets.
std::int64_t odd_multiple(std::int64_t stride, std::int64_t unit) { return (ir::ceil_div(stride, unit) | 1) * unit; }

Slot slot_for(const Definition& tensor, Sizes extents, const Target& target) {
  const bool is_reversed = tensor.calls(ir::Routine::solve_triangular) && !tensor.call().triangle.lower;
  const std::optional<std::int64_t> last_row = is_reversed ? std::optional(extents.front() - 1) : std::nullopt;
  for (Size& extent : std::span(extents).last(target.is_gpu() ? std::min<std::size_t>(extents.size(), 2) : 0))
    extent = ir::round_up(extent, gpu_side(extent));
  const std::int64_t columns = extents.empty() ? 1 : extents.back();
  const std::int64_t rows = ir::element_count(extents) / columns;
  const std::int64_t pitch = target.is_gpu() || columns < 16 ? columns : odd_multiple(columns, 1);
  const std::int64_t run = local_run(tensor.dtype(), target);
  const std::int64_t skew = target.is_gpu() ? odd_multiple(local_side * pitch, run) - local_side * pitch : 0;
  const std::int64_t size = ir::round_up(rows * pitch + (rows - 1) / local_side * skew, run);
  return {element_for(tensor.dtype()), std::move(extents), pitch, skew, size, 0, last_row};
}

/// A tensor's memory is used again after the last stage that reads it.
void allot_slots(const Batch& batch, const Target& target, LocalSchedule& schedule) {
  ir::NodeMap<Definition, const Stage*> last_use;
  for (const Stage& stage : batch.stages) {
    last_use[stage.tensor] = &stage;
    for (const Definition& operand : ir::tensors_in(stage.value)) last_use[operand] = &stage;
  }
  std::map<DType, Arena> arenas;
  for (const Stage& stage : batch.stages) {
    if (stage.starts_tensor()) {
      Slot slot = slot_for(stage.tensor, batch.item_of(stage.tensor), target);
      Arena& arena = arenas.try_emplace(slot.element, local_run(slot.element, target)).first->second;
      slot.start = arena.take(slot.part_size * parts_in(stage.tensor.dtype()));
      schedule.slots.emplace(stage.tensor, std::move(slot));
    }
    for (const auto& [tensor, slot] : schedule.slots) {
      if (last_use.at(tensor) == &stage) arenas.at(slot.element).release(slot.start);
    }
  }
  for (const auto& [element, arena] : arenas)
    schedule.item_sizes[element] =
        target.is_gpu() ? odd_multiple(arena.size(), local_run(element, target)) : std::int64_t{arena.size()};
}

LocalTiling tiles_of(const Stage& stage, int item_rank, std::int64_t height, std::int64_t width) {
  LocalTiling tiling{height, width};
  const int last = stage.tensor.rank() - 1;
  for (std::int64_t row = 0; row * height < (item_rank >= 2 ? stage.tensor.shape()[last - 1] : 1); ++row) {
    ir::Zone strip = stage.demand;
    if (item_rank >= 2) strip.restrict(last - 1, {row * height, row * height + height - 1});
    if (strip.empty()) continue;
    const ir::Interval columns = item_rank >= 1 ? strip.range(last) : ir::Interval{0, 0};
    tiling.rows.push_back({row, {columns.lo / width, columns.hi / width}});
  }
  return tiling;
}

/// On a CPU, the tile that fits the registers and takes the fewest loads and multiplications in all.
LocalTiling choose_tiling(const Stage& stage, const Sizes& item, const Target& target) {
  const auto rank = static_cast<int>(item.size());
  const std::int64_t rows = rank >= 2 ? item[rank - 2] : 1;
  const std::int64_t columns = rank >= 1 ? item[rank - 1] : 1;
  const std::int64_t parts = parts_in(stage.tensor.dtype());
  if (target.is_gpu()) return tiles_of(stage, rank, std::min(gpu_side(rows), local_side / parts), gpu_side(columns));

  const auto work = [](const LocalTiling& tiling) {
    return tiling.count() * (2 * tiling.height * tiling.width + tiling.height + tiling.width);
  };
  const std::int64_t accumulators = (target.vector_bytes == 64 ? 16 : 12) / parts;
  LocalTiling best = tiles_of(stage, rank, 1, 1);
  for (std::int64_t height = 1; height <= std::min<std::int64_t>(rows, 4); ++height) {
    for (std::int64_t width = 1; width <= std::min({columns, accumulators / height, std::int64_t{4}}); ++width) {
      LocalTiling tiling = tiles_of(stage, rank, height, width);
      if (work(tiling) < work(best)) best = std::move(tiling);
    }
  }
  return best;
}

/// The operations of a stage for one item, and how many threads could share them.
std::pair<double, std::int64_t> size_of_stage(const Stage& stage, const Batch& batch, const LocalSchedule& schedule) {
  constexpr double moving = 3;
  const Sizes item = batch.item_of(stage.tensor);
  const std::int64_t elements = ir::element_count(item);
  const auto nodes = static_cast<double>(ir::nodes_of(stage.value).size());
  const double parts = ir::is_complex(stage.tensor.dtype()) ? 4 : 1;
  if (stage.action == Stage::Action::factor) return {parts * estimate(elements * (item[0] + 12)) / 2, item[0]};
  if (stage.action == Stage::Action::substitute) return {parts * estimate(elements * (item[0] + 8)), item[1]};
  if (stage.action != Stage::Action::reduce) return {static_cast<double>(elements) * (moving + nodes), 1};
  const LocalTiling& tiling = schedule.tilings.at(stage.tensor);
  const std::int64_t tiles = tiling.count() * (item.size() > 2 ? elements / item.back() / item[item.size() - 2] : 1);
  const std::int64_t terms = tiles * tiling.height * tiling.width * (ir::element_count(stage.tensor.reduced()) + 2);
  return {parts * static_cast<double>(terms) * (1 + nodes / 6), tiles};
}

}  // namespace

std::vector<Index> Slot::place_of(std::span<const Index> subscripts) const {
  std::vector<Index> place(subscripts.end() - std::ssize(extents), subscripts.end());
  if (last_row) place.front() = *last_row - place.front();
  return place;
}

Index Slot::offset_of(std::span<const Index> place) const {
  if (place.empty()) return start;
  const Index row =
      ir::offset_of(place.first(place.size() - 1), ir::row_major_strides(Sizes(extents.begin(), extents.end() - 1)));
  return row * pitch + floor_div(row, local_side) * skew + place.back() + start;
}

std::int64_t LocalTiling::count() const {
  std::int64_t tiles = 0;
  for (const Row& row : rows) tiles += row.columns.size().example();
  return tiles;
}

std::int64_t local_run(DType dtype, const Target& target) {
  return target.is_gpu() ? std::min<std::int64_t>(target.vector_bytes / size_of(element_for(dtype)), local_side) : 1;
}

std::optional<LocalSchedule> choose_schedule(const Batch& batch, const Target& target) {
  LocalSchedule schedule;
  allot_slots(batch, target, schedule);
  std::int64_t bytes = 1;
  int widest = 1;
  for (const auto& [element, size] : schedule.item_sizes) {
    bytes += size * size_of(element);
    widest = std::max(widest, size_of(element));
  }
  if (bytes > target.local_bytes) return std::nullopt;

  std::pair<double, std::int64_t> heaviest{0, 1};
  for (const Stage& stage : batch.stages) {
    if (stage.action == Stage::Action::reduce)
      schedule.tilings.emplace(stage.tensor, choose_tiling(stage, batch.item_of(stage.tensor), target));
    const auto size = size_of_stage(stage, batch, schedule);
    schedule.operations += size.first;
    if (size.second > 1) heaviest = std::max(heaviest, size);
  }

  // A group is never masked, so it can have no more items than the batch.
  const auto items_up_to = [count = ir::element_count(batch.shape)](std::int64_t most) {
    int items = power_at_most(most);
    while (items > 1 && count < items) items /= 2;
    return items;
  };
  if (!target.is_gpu()) {
    schedule.items =
        items_up_to(std::min<std::int64_t>(target.vector_bytes / std::max(widest, 4), target.local_bytes / bytes));
    schedule.rounds = power_at_most(static_cast<std::int64_t>(operations_per_task / schedule.operations));
    return schedule;
  }
  const std::int64_t for_memory =
      bytes / bytes_per_thread * (bytes >= bytes_per_thread * ir::loop::subgroup_size ? 2 : 1);
  schedule.team = power_at_most(std::min<std::int64_t>(2 * std::max(heaviest.second, for_memory) - 1,
                                                       std::min(2 * gpu_threads, target.most_threads)));
  // Within a subgroup, threads of one item spread over the banks by the skew, and those of several by the odd sizes.
  if (schedule.team < ir::loop::subgroup_size)
    schedule.items = items_up_to(
        std::min<std::int64_t>(std::min(gpu_threads, target.most_threads) / schedule.team, target.local_bytes / bytes));
  schedule.team = std::max(schedule.team, std::min(ir::loop::subgroup_size, target.most_threads) / schedule.items);
  return schedule;
}

}  // namespace tensorc::compiler
