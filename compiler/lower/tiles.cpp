#include "compiler/lower/tiles.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/lower/walk.hpp"
#include "compiler/schedule/lanes.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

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
    if (auto* store = std::get_if<ir::tile::Store>(&statement)) {
      store->value = simplify(ir::rewrite(store->value, settled), facts);
      if (store->condition) store->condition = simplify(ir::rewrite(*store->condition, settled), facts);
    }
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

/// Whether all that a kernel's sweep computes is then rounded to 16 bits, as a factor or as a result.
bool ends_in_halves(const ir::tile::Kernel& kernel) {
  const std::vector<ir::tile::Dot> dots = dots_of(kernel);
  const auto is_half = [](const ir::Definition& result) { return ir::is_half(result.dtype()); };
  return std::ranges::all_of(results_of(kernel), is_half) || std::ranges::any_of(dots, [](const ir::tile::Dot& dot) {
           return dot.sums_columns() && ir::is_half(dot.factors);
         });
}

class TileLowering {
 public:
  TileLowering(const TileNest& nest, const Target& target)
      : kernel_(nest.kernel),
        block_(nest, target),
        builder_(block_.builder),
        on_columns_(ir::index_value(kernel_.extents.column())),
        ends_in_halves_(ends_in_halves(kernel_)),
        dots_(backend_for(nest.tiling).dots_for(block_)) {}

  LoweredNest run() && {
    const Tiling& tiling = block_.tiling();
    const Size blocks = blocks_in_part(kernel_, tiling) * kernel_.parts;
    if (blocks > std::numeric_limits<std::int32_t>::max())
      fail("the program is too large: one of its products would need more than 2^31 - 1 blocks");
    const LaunchGrid grid = dots_->run({tiling.layout.threads(), blocks}, [&] {
      dots_->take(TileWalk(block_), std::bind_front(&TileLowering::lower_block, this));
    });
    return {std::move(builder_).finish(grid.threads), grid.blocks};
  }

 private:
  void lower_block(const TileWalk& walk) {
    const auto own_tile = kernel_.sweeps_items() ? std::optional(SweepStep{block_.own_column(), false}) : std::nullopt;
    // Its loads are then under way while the first dots wait for their factors.
    block_.move_in_run(0);
    lower(kernel_.before, own_tile);
    const Ref first = walk.first();
    dots_->start(walk.go_to(first), first < walk.end());
    builder_.loop(first, walk.end(), [&](Ref tile) { return lower_step(walk, tile); });
    dots_->end_sweep();
    block_.move_in_run(0);
    for (const Statement& statement : kernel_.sweep) {
      const auto* fold = std::get_if<ir::tile::Fold>(&statement);
      for (int row = 0; fold != nullptr && can_wait(*fold, kernel_) && row < block_.own_rows(); ++row)
        block_.write(fold->tile, {row}, across_threads(fold->combiner, block_.read(fold->tile, {row})));
    }
    lower(kernel_.after, own_tile);
  }

  /// Returns the next tile.
  Ref lower_step(const TileWalk& walk, Ref tile) {
    const Ref next = walk.after(tile);
    dots_->multiply(walk.go_to(tile));
    dots_->look_ahead(walk.is_single_step() ? std::nullopt : std::optional(walk.go_to(next)), next < walk.end());
    const auto whole = [&] { lower_rest(without_masks(kernel_), walk.go_to(tile, true)); };
    if (const Ref is_whole = walk.is_whole(tile)) {
      builder_.branch(is_whole, whole, [&] { lower_rest(kernel_.sweep, walk.go_to(tile)); });
    } else {
      whole();
    }
    block_.evaluator.allow_half_precision(false);
    dots_->end_step();
    return next;
  }

  /// All that follows the dots over `inner`. Maps that need only the first of those go before the wait for the others.
  void lower_rest(const Statements& sweep, const SweepStep& step) {
    const auto end_of_dots = std::ranges::find_if(sweep, [](const Statement& statement) {
      return !std::holds_alternative<ir::tile::Dot>(statement) || std::get<ir::tile::Dot>(statement).sums_columns();
    });
    auto rest = end_of_dots;
    for (auto dot = sweep.begin(); dots_->finishes_lazily() && dot != end_of_dots; ++dot) {
      const auto is_ready = [&](const Statement& statement) {
        return std::holds_alternative<ir::tile::Map>(statement) && target_of(statement).uses(ir::tile::column) &&
               target_of(statement).dtype() == DType::f32 &&
               std::none_of(dot, end_of_dots, [&](const Statement& later) {
                 return ir::reads(sources_of(statement).back(), target_of(later).tensor());
               });
      };
      const std::span<const Statement> ready(
          rest, dot == sweep.begin() ? rest : std::find_if_not(rest, sweep.end(), is_ready));
      lower(ready, step);
      std::vector<ir::tile::Tile> computed;
      std::ranges::transform(ready, std::back_inserter(computed), ir::tile::target_of);
      dots_->finish(std::get<ir::tile::Dot>(*dot), computed);
      rest += std::ssize(ready);
    }
    lower({rest, sweep.end()}, step);
  }

  /// Something with the variables that a statement runs over.
  const Scalar& shape_of(const Statement& statement) const {
    return std::holds_alternative<ir::tile::Fold>(statement) ? on_columns_ : target_of(statement);
  }

  void lower(std::span<const Statement> statements, const std::optional<SweepStep>& step) {
    const auto is_on_columns = [&](const Statement& statement) {
      return !std::holds_alternative<ir::tile::Dot>(statement) &&
             !std::holds_alternative<ir::tile::RowSum>(statement) && shape_of(statement).uses(ir::tile::column);
    };
    while (!statements.empty()) {
      // A pass ends before a statement that needs one of its folds.
      std::size_t count = 1;
      const auto joins = [&](const Statement& next) {
        return is_on_columns(next) && !would_unroll(statements.first(count), next) &&
               std::ranges::none_of(statements.first(count), [&](const Statement& earlier) {
                 return std::holds_alternative<ir::tile::Fold>(earlier) &&
                        ir::reads(sources_of(next).back(), target_of(earlier).tensor());
               });
      };
      while (is_on_columns(statements.front()) && count < statements.size() && joins(statements[count])) ++count;
      if (const auto* dot = std::get_if<ir::tile::Dot>(&statements.front())) {
        dots_->accumulate(*dot, step.value());
      } else if (const auto* sum = std::get_if<ir::tile::RowSum>(&statements.front())) {
        dots_->add_rows(*sum, step.value());
      } else {
        lower_together(statements.first(count), step);
      }
      statements = statements.subspan(count);
    }
  }

  /// A pass that turns vectors over takes a whole square of them at once, and so should do little else.
  bool would_unroll(std::span<const Statement> pass, const Statement& next) const {
    const auto turns = [&](const Statement& statement) {
      return block_.is_turned(target_of(statement)) ||
             std::ranges::any_of(ir::nodes_of(sources_of(statement).back()),
                                 [&](const Scalar& node) { return block_.is_turned(node); });
    };
    const auto is_long = [&](const Statement& statement) {
      return !turns(statement) && operations_of(sources_of(statement).back()) > most_operations_in_squares;
    };
    return turns(next) ? std::ranges::any_of(pass, is_long) : is_long(next) && std::ranges::any_of(pass, turns);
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
        const Ref start = builder_.constant(ir::identity_of(fold->combiner, dtype), dtype, partial_lanes(*fold));
        partials[fold->tile].push_back(builder_.declare(start));
      }
    }
    std::vector<Scalar> touched;
    for (const Statement& statement : statements)
      touched.insert(touched.end(), {target_of(statement), sources_of(statement).back()});
    block_.for_slots(shape_of(statements.front()), touched, [&](std::span<const TileSlot> slots) {
      for (const Statement& statement : statements) lower_in(slots, statement, step, partials);
    });
    for (const Statement& statement : statements) {
      const auto* fold = std::get_if<ir::tile::Fold>(&statement);
      for (int row = 0; fold != nullptr && row < rows; ++row) {
        Ref partial = builder_.read(partials.at(fold->tile)[row]);
        if (partial.lanes() > block_.lanes_in(fold->tile)) partial = combine_lanes(fold->combiner, {partial}).real;
        if (!can_wait(*fold, kernel_)) partial = across_threads(fold->combiner, partial);
        block_.write(fold->tile, {row}, combined(fold->combiner, block_.read(fold->tile, {row}), partial));
      }
    }
  }

  void lower_in(std::span<const TileSlot> slots, const Statement& statement, const std::optional<SweepStep>& step,
                const ir::NodeMap<Scalar, std::vector<ir::loop::VariableId>>& partials) {
    const Scalar& target = target_of(statement);
    const auto* map = std::get_if<ir::tile::Map>(&statement);
    const auto* fold = std::get_if<ir::tile::Fold>(&statement);
    const bool is_on_halves = step && block_.tiling().on_tensor_cores();
    block_.evaluator.allow_rough_exponentials((map != nullptr && map->is_relative) ||
                                              (is_on_halves && (map != nullptr || ends_in_halves_)));
    block_.evaluator.allow_half_precision(is_on_halves && ends_in_halves_);
    if (const auto* store = std::get_if<ir::tile::Store>(&statement)) return block_.store(*store, slots, step);
    const ir::Number padding = fold != nullptr ? ir::identity_of(fold->combiner, target.dtype()) : ir::Number(false);
    const std::vector<Element> values =
        block_.evaluate(sources_of(statement).back(), shape_of(statement), slots, step, padding);
    if (fold == nullptr) {
      for (std::size_t n = 0; n < slots.size(); ++n) block_.write_element(target, slots[n], values[n]);
      return;
    }
    const ir::loop::VariableId partial = partials.at(target)[slots.front().row];
    const int lanes = block_.lanes_in(on_columns_) / partial_lanes(*fold);
    // A tree, so that the next steps need not wait for a long chain.
    std::vector<Ref> terms;
    for (const Element& element : values) {
      const Ref value = element.real;
      for (int lane = 0; lane < lanes; ++lane)
        terms.push_back(lanes > 1 && value.lanes() > 1 ? slice(value, lane, 1) : value);
    }
    for (std::size_t n = 0; n + 1 < terms.size(); n += 2)
      terms.push_back(combined(fold->combiner, terms[n], terms[n + 1]));
    builder_.assign(partial, combined(fold->combiner, terms.back(), builder_.read(partial)));
  }

  /// A CPU combines the lanes across a row once for each step. A GPU's lanes are registers, which it would rather save.
  int partial_lanes(const ir::tile::Fold& fold) const {
    return block_.lanes_in(block_.tiling().instruction == Tiling::Instruction::vector_fma ? on_columns_ : fold.tile);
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
  bool ends_in_halves_;
  std::unique_ptr<Dots> dots_;
};

}  // namespace

LoweredNest lower(const TileNest& nest, const Target& target) {
  ir::tile::verify(nest.kernel);
  return TileLowering(nest, target).run();
}

}  // namespace tensorc::compiler
