// The result has rows, perhaps columns along its last axis, and items along any others. Lanes lie along the columns.
//
// A CPU's task takes the rows that hold an equal share of rows and entries together. On a GPU a team of threads takes
// a row, some across the columns and some along the entries, and a whole subgroup takes a row that is much longer than
// most.

#include "compiler/compressed/row_kernel.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/analyze/variables.hpp"
#include "compiler/compressed/row_sums.hpp"
#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/scatter.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;
using ir::loop::subgroup_size;

constexpr std::int64_t vectors_in_row_task = 1 << 15;
/// More would balance better, but each has to search for its rows.
constexpr std::int64_t tasks_for_each_thread = 8;
constexpr int row_block_threads = 256;
/// A GPU's team reads at most this many vectors of a gathered row, so that more such rows stay in the cache.
constexpr int most_threads_across = 16;
/// With more of either, a product with a vector is slower on an H100.
constexpr int entries_under_way = 4;
constexpr int most_threads_along_entries = 8;
/// A team leaves a row to its subgroup if it would take more steps than this.
constexpr int most_team_steps = 4;
constexpr double rarity = 64;

int power_up_to(double wanted, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<double>(std::ceil(wanted), 1, most))));
}

/// How the threads that share a row go along it.
struct Gait {
  int threads;
  int unroll;
  bool is_compensated;
};

class RowKernel {
 public:
  RowKernel(const Nest& nest, int axis, const Target& target)
      : nest_(nest),
        target_(target),
        row_axis_(axis),
        indexer_(builder_, target),
        evaluator_(builder_, indexer_, Memory(builder_, indexer_, nest.arguments, target, 0), nest.stored) {
    sums_ = ir::tensors_in(nest.value);
    std::erase_if(sums_, [&](const Definition& tensor) { return nest.stored.contains(tensor); });
    for (int other = 0; other < std::ssize(nest.shape); ++other) {
      if (other == axis || upper_bound(nest.shape[other]) == 1) continue;
      if (column_axis_) item_axes_.push_back(*column_axis_);
      column_axis_ = other;
    }
    if (column_axis_ && *column_axis_ < axis) item_axes_.push_back(*std::exchange(column_axis_, std::nullopt));
    for (const int item : item_axes_) item_shape_.push_back(nest.shape[item]);
    shape_tiles();
  }

  LoweredNest run() && {
    const Size blocks = target_.is_gpu() ? emit_teams() : emit_task();
    if (blocks > std::numeric_limits<std::int32_t>::max()) fail("'{}' has too many rows", sums_.front().name());
    return {std::move(builder_).finish(target_.is_gpu() ? block_threads() : 1), blocks};
  }

 private:
  using Totals = std::vector<Register>;

  Size rows() const { return nest_.shape[row_axis_]; }
  Size columns() const { return column_axis_ ? nest_.shape[*column_axis_] : Size(1); }
  int tile_width() const { return across_ * vectors_ * lanes_; }
  Size tiles() const { return ir::ceil_div(columns(), tile_width()); }
  int block_threads() const { return std::min(row_block_threads, target_.most_threads); }
  static Size count_of(const Definition& sum) { return sum.domain().back(); }
  double usual_length(const Definition& sum) const { return estimate(count_of(sum)) / estimate(rows()); }
  const Definition& longest_sum() const {
    return *std::ranges::max_element(sums_, {}, [](const Definition& sum) { return typical(count_of(sum)); });
  }

  void shape_tiles() {
    const int bytes = std::max(size_of(ir::real_type(longest_sum().dtype())), 4);
    const int parts = parts_in(longest_sum().dtype());
    const double width = estimate(columns());
    lanes_ = power_up_to(width, std::max(target_.vector_bytes / bytes / (target_.is_gpu() ? parts : 1), 1));
    if (!target_.is_gpu()) {
      const double needed = std::ceil(width / lanes_);
      vectors_ = static_cast<int>(std::ceil(needed / std::ceil(needed * parts * 4 / target_.vector_registers)));
      return;
    }
    while (!divides(lanes_, columns())) lanes_ /= 2;
    across_ = power_up_to(width / lanes_, most_threads_across);
    const double length = usual_length(longest_sum());
    unroll_ = entries_under_way;
    if (!target_.has_subgroups) return;
    along_ = column_axis_ ? power_up_to(length / unroll_ / 4, subgroup_size / across_)
                          : power_up_to(std::floor(length / unroll_), most_threads_along_entries);
  }

  std::pair<Ref, Ref> span_of(const Definition& sum, const Point& point) {
    Point first = point;
    first.at.emplace_back(0);
    return span_at(evaluator_, indexer_, ir::Scatter::of(sum).span.value(), count_of(sum), first);
  }

  /// The points of one thread. `column` is its first.
  Tile tile_at(const Index& item, const Index& row, const Index& column) {
    Point point{std::vector<Index>(nest_.shape.size())};
    const std::vector<Index> digits = ir::unflatten(item, item_shape_);
    for (std::size_t n = 0; n < digits.size(); ++n) point.at[item_axes_[n]] = digits[n];
    point.at[row_axis_] = row;
    Tile tile(vectors_, point);
    for (int n = 0; n < vectors_ && column_axis_; ++n) {
      const Index first = column + n * lanes_;
      tile[n].at[*column_axis_] = first + Index::axis(Indexer::lane, lanes_);
      if (!divides(tile_width(), columns()))
        tile[n].mask = indexer_.test(columns() - 1 - (divides(lanes_, columns()) ? first : tile[n].at[*column_axis_]));
    }
    return tile;
  }

  /// Adds the entries of one step, but none from `end` on, if that is given.
  void add_step(const Definition& sum, const Tile& tile, std::span<Accumulator> totals, Ref first, const Gait& gait,
                Ref end) {
    const Index entry = indexer_.variable_for(first, {0, count_of(sum) - 1});
    Tile points;
    std::vector<Ref> masks;
    for (const Point& point : tile) {
      for (int n = 0; n < gait.unroll; ++n) {
        const int ahead = n * gait.threads;
        masks.push_back(end && n > 0 ? first + ahead < end : Ref{});
        points.push_back({point.at, both(point.mask, masks.back())});
        points.back().at.push_back(entry + ahead);
      }
    }
    const auto evaluate = [&](const Scalar& value) { return evaluator_.evaluate(value, points, {}); };
    // A CPU's one total waits less for an addition than for a multiply and add.
    if (!target_.is_gpu() && !column_axis_) return totals.front().add(evaluate(sum.body().operand(0)), masks);
    Accumulator::add_terms(totals, sum.body().operand(0), masks, evaluate);
  }

  /// The sums from `begin` to `end`, for each point. The threads along the row all get them.
  std::vector<Element> walk(const Definition& sum, const Tile& tile, Ref begin, Ref end, const Gait& gait) {
    std::vector<Accumulator> totals;
    for (std::size_t n = 0; n < tile.size(); ++n)
      totals.emplace_back(builder_, Op::add, sum.dtype(), lanes_, gait.is_compensated && ir::is_inexact(sum.dtype()));
    const auto steps = [&](Ref from, Ref to, const Gait& each, Ref limit) {
      builder_.loop(from, to, [&](Ref first) {
        add_step(sum, tile, totals, first, each, limit);
        return first + each.unroll * each.threads;
      });
    };
    if (target_.is_gpu()) {
      const Ref member = cast(builder_.thread() >> std::countr_zero<unsigned>(across_), begin.element());
      steps(begin + (member & (gait.threads - 1)), end, gait, end);
    } else if (gait.unroll == 1) {
      steps(begin, end, gait, end);
    } else {
      const Ref seam = apply(Opcode::max, begin, end - ((end - begin) & (gait.unroll - 1)));
      steps(begin, seam, gait, {});
      steps(seam, end, {1, 1, gait.is_compensated}, {});
    }
    std::vector<Element> results;
    for (const Accumulator& total : totals)
      results.push_back(among_threads(Op::add, total.result(), across_, gait.threads));
    return results;
  }

  Ref lane_of_subgroup() { return builder_.thread() & (subgroup_size - 1); }

  /// Combines the values of `count` threads that are `stride` apart.
  Element among_threads(Op combiner, Element value, int stride, int count) {
    for (int distance = stride; distance < stride * count; distance *= 2) {
      const Ref other = lane_of_subgroup() ^ builder_.constant(std::int64_t{distance}, DType::i32);
      value = apply(combiner, value, value.map([&](Ref part) { return builder_.exchange(part, other); }));
    }
    return value;
  }

  Totals zero_totals(const Definition& sum) {
    const Element zero = constant_element(builder_, false, ir::compute_type(sum.dtype()));
    Totals totals;
    for (int n = 0; n < vectors_; ++n) totals.emplace_back(builder_, zero, lanes_);
    return totals;
  }

  /// Only a long row is worth compensating.
  Totals sum_alone(const Definition& sum, const Tile& tile, int unroll, int long_unroll) {
    const auto [begin, end] = span_of(sum, tile.front());
    const Totals totals = zero_totals(sum);
    const auto by = [&](Gait gait) {
      return [&, gait] {
        const std::vector<Element> sums = walk(sum, tile, begin, end, gait);
        for (int n = 0; n < vectors_; ++n) totals[n].assign(sums[n]);
      };
    };
    builder_.branch(end <= begin + Indexer::largest_fixed, by({1, unroll, false}), by({1, long_unroll, true}));
    return totals;
  }

  void finish(const Tile& tile, const ir::NodeMap<Definition, Totals>& totals) {
    const auto read = [&](const Scalar& load, const Tile& /*points*/) {
      std::vector<Element> elements;
      for (const Register& total : totals.at(load.tensor())) elements.push_back(total.read());
      return elements;
    };
    evaluator_.store(nest_.result, tile, evaluator_.evaluate(nest_.value, tile, read));
  }

  /// The first row that has this many rows and entries before it. Whatever the data, it never falls as they rise.
  Ref row_after(Ref work) {
    const ir::loop::VariableId first = builder_.declare(work.like(false));
    // The counter is minus the number of rows that are left to search.
    builder_.loop(-indexer_.number(rows(), DType::i64, false), work.like(false), [&](Ref counter) {
      const Ref half = -counter >> 1;
      const Ref middle = builder_.read(first) + half;
      const Tile tile = tile_at(0, indexer_.variable_for(middle, {0, rows() - 1}), 0);
      const Ref is_before = span_of(longest_sum(), tile.front()).first + middle < work;
      builder_.assign(first, select(is_before, middle + 1, builder_.read(first)));
      return select(is_before, counter + half + 1, -half);
    });
    return builder_.read(first);
  }

  Size emit_task() {
    const Size work = count_of(longest_sum()) + rows();
    const Size items = ir::element_count(item_shape_);
    const std::int64_t tasks = target_.processors > 1 ? tasks_for_each_thread * target_.processors : 1;
    const std::int64_t share = std::max(ir::ceil_div(vectors_in_row_task, typical(ir::ceil_div(columns(), lanes_))),
                                        ir::ceil_div(typical(work), ir::ceil_div(tasks, typical(items))));
    const Size parts = ir::ceil_div(work, share);
    const Ref block = cast(builder_.block(), DType::i64);
    const Ref quotient = item_axes_.empty() ? block.like(false) : indexer_.divide(block, parts, false);
    const Index item = indexer_.variable_for(quotient, {0, items - 1});
    const Ref step = indexer_.number(share, DType::i64, false);
    const Ref start = (block - quotient * indexer_.number(parts, DType::i64, false)) * step;
    const Ref first = row_after(start);
    builder_.loop(first, row_after(start + step), [&](Ref counter) {
      const Index row = indexer_.variable_for(counter, {0, rows() - 1});
      const auto emit_tile = [&](const Index& tile_number) {
        const Tile tile = tile_at(item, row, tile_number * tile_width());
        ir::NodeMap<Definition, Totals> totals;
        const bool has_spare_registers = vectors_ <= 2;
        for (const Definition& sum : sums_) {
          const int unroll = has_spare_registers && usual_length(sum) >= 16 ? 4 : 1;
          totals.emplace(sum, sum_alone(sum, tile, unroll, has_spare_registers ? 8 : 4));
        }
        finish(tile, totals);
      };
      if (surely(tiles() == 1)) {
        emit_tile(0);
      } else {
        builder_.loop(counter.like(false), indexer_.number(tiles(), DType::i64, false), [&](Ref tile_number) {
          emit_tile(indexer_.variable_for(tile_number, {0, tiles() - 1}));
          return tile_number + 1;
        });
      }
      return counter + 1;
    });
    return items * parts;
  }

  Size teams() const { return ir::element_count(item_shape_) * tiles() * rows(); }

  /// A team beyond the last does what that one does.
  Tile tile_of_team(Ref team) {
    const Ref last = indexer_.number(teams() - 1, team.element(), false);
    const Index number = indexer_.variable_for(apply(Opcode::min, team, last), {0, teams() - 1});
    const std::vector<Index> digits = ir::unflatten(number, {ir::element_count(item_shape_), tiles(), rows()});
    const Index member = indexer_.variable_for(builder_.thread() & (across_ - 1), {0, across_ - 1});
    return tile_at(digits[0], digits[2], digits[1] * tile_width() + member * lanes_);
  }

  Totals sum_in_team(const Definition& sum, const Tile& tile, Ref team) {
    if (!target_.has_subgroups) return sum_alone(sum, tile, unroll_, unroll_);
    const Totals totals = zero_totals(sum);
    const auto [begin, end] = span_of(sum, tile.front());
    // A sum that most rows have no part in, as that of long rows' chunks, goes straight to the subgroup.
    const bool is_rare = usual_length(sum) * rarity < usual_length(longest_sum());
    const int most = is_rare ? 0 : most_team_steps * along_ * unroll_;
    const Ref is_long = begin + most < end;
    if (!is_rare) totals[0].assign(walk(sum, tile, begin, select(is_long, begin, end), {along_, unroll_, false})[0]);
    sum_long_rows(sum, team, is_long, totals[0]);
    return totals;
  }

  /// The subgroup takes the rows of those of its teams that ask, one after another.
  void sum_long_rows(const Definition& sum, Ref team, Ref asks, const Register& total) {
    const int size = across_ * along_;
    const int count = subgroup_size / size;
    const Ref own = lane_of_subgroup() >> std::countr_zero<unsigned>(size);
    const Ref bit = apply(Opcode::shift_left, cast(asks, DType::u32), cast(own, DType::u32));
    const Ref asking = among_threads(Op::bit_or, {bit}, size, count).real;
    const Ref none = asking.like(false);
    builder_.branch(not_equal(asking, none), [&] {
      builder_.loop(own.like(false), own.like(std::int64_t{count}), [&](Ref other) {
        builder_.branch(not_equal((asking >> cast(other, DType::u32)) & 1, none), [&] {
          const Tile tile = tile_of_team(team + cast(other - own, team.element()));
          const auto [begin, end] = span_of(sum, tile.front());
          const Element found = walk(sum, tile, begin, end, {subgroup_size / across_, unroll_, true})[0];
          total.assign(select(equal(other, own), found, total.read()));
        });
        return other + 1;
      });
    });
  }

  Size emit_teams() {
    const int size = across_ * along_;
    const int in_block = block_threads() / size;
    const DType type = indexer_.scalar_type(teams() + in_block);
    const Ref team =
        cast(builder_.block(), type) * in_block + cast(builder_.thread() >> std::countr_zero<unsigned>(size), type);
    const Tile tile = tile_of_team(team);
    ir::NodeMap<Definition, Totals> totals;
    for (const Definition& sum : sums_) totals.emplace(sum, sum_in_team(sum, tile, team));
    const Ref leads = (builder_.thread() & (size - 1)) < builder_.constant(std::int64_t{across_}, DType::i32);
    builder_.branch(leads & (team < indexer_.number(teams(), type, false)), [&] { finish(tile, totals); });
    return ir::ceil_div(teams(), in_block);
  }

  const Nest& nest_;
  const Target& target_;
  std::vector<Definition> sums_;
  int row_axis_;
  std::optional<int> column_axis_;
  std::vector<int> item_axes_;
  Sizes item_shape_;
  int lanes_ = 1;
  int vectors_ = 1;  ///< That a CPU's thread holds.
  int across_ = 1;   ///< The threads of a GPU's team along the columns.
  int along_ = 1;    ///< Those along the entries.
  int unroll_ = 1;   ///< The entries that each has under way at once.
  ir::loop::Builder builder_;
  Indexer indexer_;
  Evaluator evaluator_;
};

}  // namespace

LoweredNest lower_row_sums(const Nest& nest, int axis, const Target& target) {
  return RowKernel(nest, axis, target).run();
}

}  // namespace tensorc::compiler
