#include "compiler/lower/cpu/microkernel.hpp"

#include <algorithm>

namespace tensorc::compiler {

using ir::Index;

RegisterTile::RegisterTile(ir::loop::Builder& builder, int rows, int places, ir::loop::Type sum)
    : builder_(builder), rows_(rows), places_(places), sums_(static_cast<std::size_t>(rows) * places) {
  for (ir::loop::VariableId& variable : sums_)
    variable = builder.declare(builder.constant(0.0, sum.element, sum.lanes));
}

void RegisterTile::add_term(const Factor& of_row, const Factor& of_place) {
  std::vector<Ref> lefts(rows_);
  for (int row = 0; row < rows_; ++row) lefts[row] = of_row(row);
  for (int place = 0; place < places_; ++place) {
    const Ref right = of_place(place);
    for (int row = 0; row < rows_; ++row) {
      const auto add_product = right.element() == DType::u32 ? ir::loop::dot_bf16 : ir::loop::mul_add;
      builder_.assign(sums_[row * places_ + place], add_product(lefts[row], right, sum(row, place)));
    }
  }
}

int register_places(int rows, const Target& target) {
  return std::min(target.vector_registers * 3 / 4 / rows, most_register_places);
}

Panel::Panel(TileBlock& block, const char* name, DType element, std::int64_t size)
    : block_(&block),
      element_(element),
      buffer_(block.builder.add_buffer({name, element, ir::loop::Buffer::Space::local, size})) {}

ir::loop::Access Panel::access(const Index& offset, int lanes) const {
  return {buffer_, block_->indexer.evaluate_fixed(offset).id, ir::loop::no_value, lanes * size_of(element_)};
}

Ref Panel::load(const Index& offset, int lanes) const { return block_->builder.load(access(offset, lanes), lanes); }

void Panel::store(const Index& offset, Ref value) const { block_->builder.store(access(offset, value.lanes()), value); }

void count_up(TileBlock& block, Ref begin, Ref end, int step, const Size& most,
              const std::function<void(const Index&)>& visit) {
  block.builder.loop(begin, end, [&](Ref counter) {
    visit(block.indexer.variable_for(counter, {0, upper_bound(most) - 1}));
    return counter + step;
  });
}

Ref columns_present(TileBlock& block, const SweepStep& step) {
  const Size columns = block.kernel().extents.columns;
  if (step.is_whole || divides(block.tiling().columns, columns)) return {};
  const Ref remaining =
      block.indexer.evaluate(block.indexer.extent_variable(columns, 1, ir::tile::column) - step.first_column);
  return apply(ir::loop::Opcode::min, remaining, remaining.like(std::int64_t{block.tiling().columns}));
}

void finish_sum(TileBlock& block, const ir::tile::Dot& dot, const TileSlot& slot, Ref sum) {
  if (dot.sums_columns()) {
    const Ref former = block.read(dot.tile, slot);
    sum = dot.scale ? mul_add(former, block.read(*dot.scale, slot), sum) : former + sum;
  }
  block.write(dot.tile, slot, sum);
}

}  // namespace tensorc::compiler
