#include "compiler/schedule/grid.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::Builder;
using ir::loop::Opcode;

/// Takes the lowest digit, in base `count`, off `number`.
Ref take_digit(Indexer& indexer, Ref& number, const Size& count, bool fixed) {
  const Ref whole = number;
  number = indexer.divide(whole, count, fixed);
  return whole - number * indexer.number(count, whole.element(), fixed);
}

/// A block is a box of steps, which it loops over.
Grid map_tasks(Builder& builder, Indexer& indexer, const std::vector<Dimension>& dimensions) {
  Grid grid{std::vector<Position>(dimensions.size()), std::vector<Counter>(dimensions.size())};
  Ref block = cast(builder.block(), DType::i64);
  for (std::size_t n = dimensions.size(); n-- > 0;) {
    const Dimension& dimension = dimensions[n];
    const bool fixed = dimension.is_fixed();
    const Size tasks = ir::ceil_div(dimension.steps(), dimension.task);
    grid.blocks *= tasks;

    Counter& counter = grid.counters[n];
    counter = {indexer.variable(dimension.step_range()), block.like(0.0),
               indexer.number(dimension.steps(), DType::i64, fixed)};
    grid.positions[n].step = counter.variable;
    if (fixed && tasks == 1) continue;
    const Ref task = indexer.number(dimension.task, DType::i64, false);
    counter.begin = (n == 0 ? block : take_digit(indexer, block, tasks, false)) * task;
    counter.end = apply(Opcode::min, counter.begin + task, counter.end);
  }
  return grid;
}

/// The steps of all dimensions are numbered in one row, which the groups of threads in all blocks share out.
Grid map_threads(Builder& builder, Indexer& indexer, const Schedule& schedule) {
  const std::vector<Dimension>& dimensions = schedule.grid.dimensions;
  Grid grid{std::vector<Position>(dimensions.size())};
  grid.thread = indexer.variable_for(builder.thread(), {0, schedule.threads - 1});
  const int teams = schedule.threads / schedule.team;
  const Index team = schedule.along_rows ? floor_div(grid.thread, schedule.team) : floor_mod(grid.thread, teams);
  grid.member = schedule.along_rows ? floor_mod(grid.thread, schedule.team) : floor_div(grid.thread, teams);

  int group_size = 1;
  Size steps = 1;
  for (const Dimension& dimension : dimensions) {
    group_size *= dimension.threads;
    steps *= dimension.steps();
  }
  const int groups = teams / group_size;
  grid.blocks = ir::ceil_div(steps, groups);

  const DType type = indexer.scalar_type(grid.blocks * groups);
  const Ref block = cast(builder.block(), type);
  Ref group = block * groups + cast(indexer.evaluate(floor_div(team, group_size)), type);
  std::int64_t fewest_inner_steps = 1;
  const std::vector<Index> digits = thread_digits(floor_mod(team, group_size), schedule.grid);
  for (std::size_t n = dimensions.size(); n-- > 0;) {
    const Size count = dimensions[n].steps();
    // The last block may run past the end of the outermost dimension.
    const Size last = dimensions[n].step_range().hi + (n == 0 ? ir::ceil_div(groups - 1, fewest_inner_steps) : 0);
    fewest_inner_steps *= std::max<std::int64_t>(lower_bound(count), 1);
    const Ref step = n == 0 ? group : take_digit(indexer, group, count, dimensions[n].is_fixed());
    grid.positions[n] = {indexer.variable_for(step, {0, last}), digits[n]};
  }
  return grid;
}

}  // namespace

Grid map_grid(Builder& builder, Indexer& indexer, const Schedule& schedule, const Target& target) {
  return target.is_gpu() ? map_threads(builder, indexer, schedule)
                         : map_tasks(builder, indexer, schedule.grid.dimensions);
}

}  // namespace tensorc::compiler
