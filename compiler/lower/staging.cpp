#include "compiler/lower/staging.hpp"

#include <array>

#include <fmt/format.h>

namespace tensorc::compiler {
namespace {

constexpr int piece_bytes = 16;

}  // namespace

using ir::Index;
using ir::tile::Dot;

Staging::Staging(TileBlock& block, std::vector<Dot> dots, const Target& target)
    : block_(block), dots_(std::move(dots)), is_asynchronous_(target.has_async_copies) {
  for (const Dot& dot : dots_) {
    const std::int64_t size = block.tiling().pitch(dot) * block.tiling().columns;
    buffers_.emplace(dot.tile, block.builder.add_buffer({fmt::format("matrix{}", buffers_.size()), dot.right.dtype(),
                                                         ir::loop::Buffer::Space::shared, size}));
  }
}

void Staging::prepare(const SweepStep& step, Ref exists) {
  wait();
  block_.builder.branch(exists, [&] { start_copies(step, false); });
}

void Staging::begin(const SweepStep& step) {
  wait();
  start_copies(step, true);
}

ir::loop::Access Staging::place_of(const Dot& dot, const Index& line, const Index& inner) const {
  const Ref offset = block_.indexer.evaluate(line * block_.tiling().pitch(dot) + inner);
  return {buffers_.at(dot.tile), offset.id, ir::loop::no_value, piece_bytes};
}

// Until all copies have arrived, and all threads are done with what the next ones replace.
void Staging::wait() {
  if (is_asynchronous_) block_.builder.wait_copies(0);
  block_.builder.barrier();
}

void Staging::start_copies(const SweepStep& step, bool sums_columns) {
  for (const Dot& dot : dots_) {
    if (dot.sums_columns() == sums_columns) start_copy(dot, step);
  }
  if (is_asynchronous_) block_.builder.commit_copies();
}

// Neighbouring threads take neighbouring pieces of a line.
void Staging::start_copy(const Dot& dot, const SweepStep& step) {
  const Tiling& tiling = block_.tiling();
  const int elements = piece_bytes / size_of(dot.right.dtype());
  const std::int64_t pieces = tiling.padded(dot.width()) / elements;
  const std::int64_t stored = ir::round_up(dot.width(), tiling.grain());
  const View& view = block_.view_of(dot.right.tensor());
  Indexer& indexer = block_.indexer;
  for (std::int64_t first = 0; first < pieces * tiling.columns; first += tiling.layout.threads()) {
    const Index piece = block_.thread() + first;
    const Index line = floor_div(piece, pieces);
    const Index inner = floor_mod(piece, pieces) * elements;
    const Ref is_wanted = line.bounds().hi < tiling.columns ? Ref{} : indexer.test(tiling.columns - 1 - line);
    Ref exists = both(is_wanted, block_.has_column(step.first_column + line, step));
    if (inner.bounds().hi >= stored) exists = both(exists, indexer.test(stored - 1 - inner));

    const std::array at{block_.item(), Index(), step.first_column + line, inner};
    const ir::loop::Access from{view.argument,
                                indexer.evaluate(view.offset_of(dot.right.subscripts()).substitute(at)).id, exists.id,
                                piece_bytes};
    ir::loop::Access to = place_of(dot, line, inner);
    to.mask = is_wanted.id;
    if (is_asynchronous_) {
      block_.builder.copy_async(to, from, elements);
    } else {
      block_.builder.store(to, block_.builder.load(from, elements));
    }
  }
}

}  // namespace tensorc::compiler
