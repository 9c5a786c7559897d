#include "compiler/lower/tiles.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/dots.hpp"
#include "compiler/lower/walk.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Digit;
using ir::tile::Statement;
using ir::tile::Statements;

/// The sweep as it is in a whole tile.
Statements without_masks(const ir::tile::Kernel& kernel) {
  const auto settled = [&](const Scalar& node) {
    const auto literal = std::ranges::find(kernel.tiles.literals, node, &ir::tile::Literal::condition);
    return literal == kernel.tiles.literals.end() ? node : truth(literal->truth);
  };
  const ir::Facts facts((ir::Zone(kernel.extents.domain(1))));
  Statements sweep = kernel.sweep;
  for (Statement& statement : sweep) {
    if (auto* map = std::get_if<ir::tile::Map>(&statement))
      map->value = simplify(ir::rewrite(map->value, settled), facts);
    if (auto* fold = std::get_if<ir::tile::Fold>(&statement))
      fold->value = simplify(ir::rewrite(fold->value, settled), facts);
  }
  return sweep;
}

/// Whether the threads across a row may keep their own parts of a fold until the sweep is over: nothing reads it
/// meanwhile, or it is a sum and is only scaled.
bool can_wait(const ir::tile::Fold& fold, const ir::tile::Kernel& kernel) {
  return std::ranges::all_of(kernel.sweep, [&](const Statement& statement) {
    const Scalar value = sources_of(statement).back();
    return !ir::reads(value, fold.tile.tensor()) ||
           (fold.combiner == ir::Op::add && target_of(statement) == fold.tile && value.op() == ir::Op::mul &&
            value.operand(0) == fold.tile && !ir::reads(value.operand(1), fold.tile.tensor()));
  });
}

class TileLowering {
 public:
  TileLowering(const TileNest& nest, const Target& target)
      : kernel_(nest.kernel),
        block_(nest, target),
        builder_(block_.builder),
        on_columns_(ir::index_value(kernel_.extents.column())) {
    if (nest.tiling.instruction != Tiling::Instruction::vector_fma) staging_.emplace(block_, dots_of(kernel_), target);
  }

  LoweredNest run() && {
    TileWalk walk(block_, kernel_);
    const Ref first = walk.first();
    if (staging_) staging_->prepare(walk.step(first, false), first < walk.end());
    lower(kernel_.before, std::nullopt);
    builder_.loop(first, walk.end(), [&](Ref tile) { return lower_step(walk, tile); });
    for (const Statement& statement : kernel_.sweep) {
      const auto* fold = std::get_if<ir::tile::Fold>(&statement);
      for (int row = 0; fold != nullptr && can_wait(*fold, kernel_) && row < block_.own_rows(); ++row)
        block_.write(fold->tile, {row}, across_threads(fold->combiner, block_.read(fold->tile, {row})));
    }
    lower(kernel_.after, std::nullopt);
    const Tiling& tiling = block_.tiling();
    const std::int64_t blocks = kernel_.extents.batch * ir::ceil_div(kernel_.extents.rows, tiling.rows());
    return {std::move(builder_).finish(tiling.layout.threads()), blocks};
  }

 private:
  /// Returns the next tile.
  Ref lower_step(TileWalk& walk, Ref tile) {
    const Ref next = walk.after(tile);
    const auto lower_sweep = [&](const Statements& sweep, bool is_whole) {
      const SweepStep step = walk.step(tile, is_whole);
      const auto rest = std::ranges::find_if(sweep, [](const Statement& statement) {
        return !std::holds_alternative<ir::tile::Dot>(statement) || std::get<ir::tile::Dot>(statement).sums_columns();
      });
      if (staging_) staging_->begin(step);
      lower({sweep.begin(), rest}, step);
      if (staging_) staging_->prepare(walk.step(next, false), next < walk.end());
      lower({rest, sweep.end()}, step);
    };
    const auto whole = [&] { lower_sweep(without_masks(kernel_), true); };
    if (const Ref is_whole = walk.is_whole(tile)) {
      builder_.branch(is_whole, whole, [&] { lower_sweep(kernel_.sweep, false); });
    } else {
      whole();
    }
    return next;
  }

  /// Something with the variables that a statement runs over.
  const Scalar& shape_of(const Statement& statement) const {
    return std::holds_alternative<ir::tile::Fold>(statement) ? on_columns_ : target_of(statement);
  }

  void lower(std::span<const Statement> statements, const std::optional<SweepStep>& step) {
    const auto is_on_columns = [&](const Statement& statement) {
      return !std::holds_alternative<ir::tile::Dot>(statement) && shape_of(statement).uses(ir::tile::column);
    };
    while (!statements.empty()) {
      const std::size_t count =
          std::max<std::size_t>(std::ranges::find_if_not(statements, is_on_columns) - statements.begin(), 1);
      if (const auto* dot = std::get_if<ir::tile::Dot>(&statements.front())) {
        lower_dot(*dot, step.value());
      } else {
        lower_together(statements.first(count), step);
      }
      statements = statements.subspan(count);
    }
  }

  void lower_dot(const ir::tile::Dot& dot, const SweepStep& step) {
    if (block_.tiling().instruction == Tiling::Instruction::mma) return lower_by_mma(block_, staging_.value(), dot);
    lower_by_fma(block_, staging_, dot, step);
  }

  /// How many vectors across a row are taken at once. Where lanes run along the rows, a square of them is turned over
  /// in registers on its way from or to memory.
  int vectors_at_once(std::span<const Statement> statements) const {
    const auto is_matrix = [](const Scalar& node) {
      return node.op() == ir::Op::load && !ir::tile::is_tile(node) && node.uses(ir::tile::row) &&
             (node.uses(ir::tile::column) || node.uses(ir::tile::inner));
    };
    const bool moves_matrix = std::ranges::any_of(statements, [&](const Statement& statement) {
      return is_matrix(target_of(statement)) ||
             std::ranges::any_of(ir::nodes_of(sources_of(statement).back()), is_matrix);
    });
    if (block_.tiling().instruction == Tiling::Instruction::thread_fma) return block_.tiling().grain();
    return moves_matrix ? block_.tiling().layout.rows.span(Digit::Source::lane) : 1;
  }

  /// Statements of one shape, in one pass over it.
  void lower_together(std::span<const Statement> statements, const std::optional<SweepStep>& step) {
    const int rows = block_.own_rows();
    // A fold combines the step's own columns first, which keeps a long sum accurate.
    ir::NodeMap<Scalar, std::vector<ir::loop::VariableId>> partials;
    for (const Statement& statement : statements) {
      const auto* fold = std::get_if<ir::tile::Fold>(&statement);
      for (int row = 0; fold != nullptr && row < rows; ++row) {
        const DType dtype = fold->tile.dtype();
        const Ref start = builder_.constant(ir::identity_of(fold->combiner, dtype), dtype, block_.lanes_in(fold->tile));
        partials[fold->tile].push_back(builder_.declare(start));
      }
    }
    block_.in_parts(block_.own_across(shape_of(statements.front())), vectors_at_once(statements),
                    [&](const Index& first, int count) {
                      for (int row = 0; row < rows; ++row) {
                        std::vector<TileSlot> slots;
                        slots.reserve(count);
                        for (int n = 0; n < count; ++n) slots.push_back({row, first + n});
                        for (const Statement& statement : statements) lower_in(slots, statement, step, partials);
                      }
                    });
    for (const Statement& statement : statements) {
      const auto* fold = std::get_if<ir::tile::Fold>(&statement);
      for (int row = 0; fold != nullptr && row < rows; ++row) {
        Ref partial = builder_.read(partials.at(fold->tile)[row]);
        if (!can_wait(*fold, kernel_)) partial = across_threads(fold->combiner, partial);
        block_.write(fold->tile, {row}, combined(fold->combiner, block_.read(fold->tile, {row}), partial));
      }
    }
  }

  void lower_in(std::span<const TileSlot> slots, const Statement& statement, const std::optional<SweepStep>& step,
                const ir::NodeMap<Scalar, std::vector<ir::loop::VariableId>>& partials) {
    const Scalar& target = target_of(statement);
    const auto* fold = std::get_if<ir::tile::Fold>(&statement);
    const std::vector<Ref> values = block_.evaluate(statement, shape_of(statement), slots, step);
    if (std::holds_alternative<ir::tile::Store>(statement)) return block_.store(target, slots, values);
    if (fold == nullptr) {
      for (std::size_t n = 0; n < slots.size(); ++n) block_.write(target, slots[n], values[n]);
      return;
    }
    const ir::loop::VariableId partial = partials.at(target)[slots.front().row];
    const int lanes = block_.tiling().layout.across.span(Digit::Source::lane);
    Ref running = builder_.read(partial);
    for (const Ref value : values) {
      for (int lane = 0; lane < lanes; ++lane)
        running = combined(fold->combiner, running, lanes > 1 && value.lanes() > 1 ? slice(value, lane, 1) : value);
    }
    builder_.assign(partial, running);
  }

  static Ref combined(ir::Op combiner, Ref a, Ref b) { return apply(combiner, Element{a}, Element{b}).real; }

  /// Every thread across a row gets the same bits.
  Ref across_threads(ir::Op combiner, Ref value) {
    for (const Digit& digit : block_.tiling().layout.across.digits) {
      for (int distance = 1; digit.source == Digit::Source::thread && distance < digit.extent; distance *= 2) {
        const Ref member = builder_.thread() & (ir::loop::subgroup_size - 1);
        value = combined(combiner, value,
                         builder_.exchange(value, member ^ member.like(std::int64_t{distance} * digit.stride)));
      }
    }
    return value;
  }

  const ir::tile::Kernel& kernel_;
  TileBlock block_;
  ir::loop::Builder& builder_;
  Scalar on_columns_;
  std::optional<Staging> staging_;
};

}  // namespace

LoweredNest lower(const TileNest& nest, const Target& target) {
  ir::tile::verify(nest.kernel);
  return TileLowering(nest, target).run();
}

}  // namespace tensorc::compiler
