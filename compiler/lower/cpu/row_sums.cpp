#include "compiler/lower/cpu/row_sums.hpp"

#include <array>

namespace tensorc::compiler {

using ir::Index;
using ir::tile::RowSum;

RowSums::RowSums(TileBlock& block)
    : block_(block), sums_(row_sums_of(block.kernel())), lanes_(block.tiling().rows() / block.own_rows()) {
  for (const RowSum& sum : sums_) {
    const std::int64_t size = std::int64_t{block.tiling().rows()} * vectors_in(sum) * lanes_;
    rights_.try_emplace(sum.right, block, "of_rows", sum.right.dtype(), size);
  }
}

int RowSums::vectors_in(const RowSum& sum) const {
  return static_cast<int>(ir::ceil_div(ir::tile::width_of(sum.place), lanes_));
}

Ref RowSums::has_lanes(const RowSum& sum, const Index& inner) {
  const Index spare = ir::tile::width_of(sum.place) - 1 - inner - Index::axis(Indexer::lane, lanes_);
  return spare.bounds().lo >= 0 ? Ref{} : block_.indexer.test(spare);
}

ir::loop::Access RowSums::access_to(const RowSum& sum, const Index& column, const Index& inner, Ref exists) {
  const View& view = block_.view_of(sum.place.tensor());
  const Index offset =
      view.offset_of(sum.place.subscripts()).substitute(std::array{block_.item(), Index(), column, inner, part_});
  return {view.argument, block_.indexer.evaluate(offset).id, both(exists, has_lanes(sum, inner)).id,
          size_of(sum.place.dtype())};
}

LaunchGrid RowSums::run(const std::function<void()>& visit) {
  Indexer& indexer = block_.indexer;
  const ir::tile::Extents& extents = block_.kernel().extents;
  const std::int64_t parts = block_.kernel().row_parts;
  const Size row_tiles = ir::ceil_div(extents.rows, block_.tiling().rows());
  const auto number = [&](const Size& value) { return indexer.number(value, DType::i64, false); };
  const Ref block = cast(block_.builder.block(), DType::i64);
  const Ref item = block / number(parts);
  const Ref part = block - item * number(parts);
  const Index own_item = indexer.variable_for(item, {0, extents.batch - 1});
  part_ = indexer.variable_for(part, {0, parts - 1});
  block_.move_to(own_item, 0);

  for (const RowSum& sum : sums_) {
    const Ref zeros = block_.builder.constant(0.0, sum.place.dtype(), lanes_);
    count_up(block_, part.like(false), number(extents.columns), 1, extents.columns, [&](const Index& column) {
      block_.in_parts(vectors_in(sum), 1, [&](const Index& vector, int /*count*/) {
        block_.builder.store(access_to(sum, column, vector * lanes_, {}), zeros);
      });
    });
  }
  // Neighbouring tiles go to different parts, which evens out a triangle.
  block_.builder.loop(part, number(row_tiles), [&](Ref row_tile) {
    block_.move_to(own_item, indexer.variable_for(row_tile, {0, row_tiles - 1}));
    visit();
    return row_tile + number(parts);
  });
  return {1, extents.batch * parts};
}

void RowSums::for_rows(int unrolled, const std::function<void(const Index&)>& visit) {
  const Size rows = block_.kernel().extents.rows;
  const int most = block_.tiling().rows();
  if (divides(most, rows)) {
    return block_.in_parts(most, unrolled, [&](const Index& first, int count) {
      for (int n = 0; n < count; ++n) visit(first + n);
    });
  }
  const Ref left =
      block_.indexer.evaluate(block_.indexer.extent_variable(rows, 1, ir::tile::row) - block_.rows().first);
  count_up(block_, left.like(false), apply(ir::loop::Opcode::min, left, left.like(std::int64_t{most})), 1, most, visit);
}

void RowSums::start() {
  for (const RowSum& sum : sums_) {
    for_rows(1, [&](const Index& row) {
      block_.in_parts(vectors_in(sum), 1, [&](const Index& vector, int /*count*/) {
        const Index inner = vector * lanes_ + Index::axis(Indexer::lane, lanes_);
        const Ref line = block_.load(sum.right, {block_.item(), block_.rows().first + row, 0, inner},
                                     has_lanes(sum, vector * lanes_));
        rights_.at(sum.right).store((row * vectors_in(sum) + vector) * lanes_, broadcast(line, lanes_));
      });
    });
  }
}

void RowSums::add(const RowSum& sum, const SweepStep& step) {
  constexpr int unrolled_rows = 4;
  ir::loop::Builder& builder = block_.builder;
  const Panel& right = rights_.at(sum.right);
  const int most_vectors = std::min(vectors_in(sum), most_register_rows(block_.target()));
  const int places = register_places(most_vectors, block_.target());
  block_.in_parts(vectors_in(sum), most_vectors, [&](const Index& first_vector, int vectors) {
    block_.in_parts(block_.tiling().columns, places, [&](const Index& first_column, int columns) {
      RegisterTile sums(builder, vectors, columns, {sum.place.dtype(), lanes_});
      for_rows(unrolled_rows, [&](const Index& row) {
        sums.add_term([&](int n) { return right.load((row * vectors_in(sum) + first_vector + n) * lanes_, lanes_); },
                      [&](int n) { return block_.read_one(sum.left, row, first_column + n); });
      });
      for (int n = 0; n < columns * vectors; ++n) {
        const Index column = step.first_column + first_column + n / vectors;
        const ir::loop::Access access =
            access_to(sum, column, (first_vector + n % vectors) * lanes_, block_.has_column(column, step));
        builder.store(access, builder.load(access, lanes_) + sums.sum(n % vectors, n / vectors));
      }
    });
  });
}

}  // namespace tensorc::compiler
