#include <algorithm>
#include <bit>

#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/cpu/factors.hpp"
#include "compiler/lower/cpu/microkernel.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Dot;

/// Lane n is the sum of all lanes of vector n. The vectors are a power of two, and no more than their lanes.
Ref lane_sums(std::vector<Ref> vectors) {
  const auto count = static_cast<int>(vectors.size());
  for (int run = vectors.front().lanes(); run > 1; run /= 2) {
    // Each vector is runs of lanes that belong to one sum. The halves of each run are added, two vectors at a time.
    const std::size_t together = std::min<std::size_t>(vectors.size(), 2);
    const int lanes = together == 2 ? vectors.front().lanes() : count * run / 2;
    std::vector<Ref> halved;
    for (std::size_t first = 0; first < vectors.size(); first += together) {
      const auto half = [&](int which) {
        return shuffle(std::span(vectors).subspan(first, together), lanes,
                       [&](int n) { return n / (run / 2) * run + which * run / 2 + n % (run / 2); });
      };
      const Ref lower = half(0);
      halved.push_back(lower + half(1));
    }
    vectors = std::move(halved);
  }
  return vectors.front();
}

/// One dot. Its left factor and its sums are in panels, with one row after another.
class FewRowDot {
 public:
  FewRowDot(TileBlock& block, const Dot& dot)
      : block_(block),
        dot_(dot),
        rows_(block.own_rows()),
        lanes_(block.lanes_in(dot.tile)),
        has_lanes_along_sum_(lies_along(dot.right, summed_by(dot), kept_by(dot), strides_in(block))),
        word_(has_lanes_along_sum_ && !dot.sums_columns() ? word_of(dot, block.tiling()) : Word{dot.tile.dtype()}),
        is_sliced_(block.tiling().left == Tiling::Left::sliced && !dot.sums_columns()),
        terms_(dot.sums_columns() ? block.tiling().columns : static_cast<int>(dot.width())),
        places_(block.own_across(dot.tile) * lanes_),
        depth_(is_sliced_ ? block.tiling().depth * word_.terms
                          : static_cast<int>(ir::round_up(terms_, vector_terms()))),
        left_(block, "panel", word_.type(), std::int64_t{rows_} * depth_ / word_.terms),
        sums_(block, "sums", dot.tile.dtype(), std::int64_t{rows_} * places_) {
    if (!dot.sums_columns() && !is_sliced_) pack_left(0, terms_);
  }

  void lower(const SweepStep& step) {
    for_vectors([&](int row, const Index& vector) {
      sums_.store(row * places_ + vector * lanes_, block_.builder.constant(0.0, dot_.tile.dtype(), lanes_));
    });
    block_.in_parts(terms_, depth_, [&](const Index& first, int count) {
      if (dot_.sums_columns() || is_sliced_) pack_left(first, count);
      has_lanes_along_sum_ ? along_sum(step, first, count) : along_places(step, first, count);
    });
    for_vectors([&](int row, const Index& vector) {
      finish_sum(block_, dot_, {row, vector}, sums_.load(row * places_ + vector * lanes_, lanes_));
    });
  }

 private:
  int vector_terms() const { return lanes_ * word_.terms; }
  Index offset_of_left(const Index& row, const Index& term) const {
    return floor_div(row * depth_ + term, word_.terms);
  }

  void for_vectors(const std::function<void(int row, const Index& vector)>& visit) {
    block_.in_parts(places_ / lanes_, 1, [&](const Index& vector, int /*count*/) {
      for (int row = 0; row < rows_; ++row) visit(row, vector);
    });
  }

  /// Calls `visit` with the first and the number of the rows of each register tile.
  void for_row_groups(const std::function<void(int, int)>& visit) const {
    const auto size = static_cast<int>(ir::ceil_div(rows_, ir::ceil_div(rows_, most_register_rows(block_.target()))));
    for (int first = 0; first < rows_; first += size) visit(first, std::min(size, rows_ - first));
  }

  /// That the right factor has this value of a variable, where columns count from the step's first. None if it must.
  Ref exists(int variable, const Index& at, const SweepStep& step) {
    if (variable == ir::tile::column) return block_.has_column(step.first_column + at, step);
    return has_inner(block_, dot_, at);
  }

  /// The right factor's words, along whichever of `term` and `place` has lanes. Those under a false `mask` are zero.
  /// Along the other, the last element stands in for those after it.
  Ref right(const SweepStep& step, const Index& term, const Index& place, Ref mask) {
    std::vector<Index> point{block_.item(), 0, step.first_column, 0};
    for (const auto& [variable, at] : {std::pair{summed_by(dot_), term}, {kept_by(dot_), place}}) {
      point[variable] = point[variable] + at;
      const std::int64_t extent = block_.kernel().extents.domain(dot_.width())[variable];
      if (lanes_of(at) == 1 && exists(variable, at, step))
        point[variable] = block_.indexer.capped(point[variable], extent - 1, false);
    }
    return bitcast(load_right(block_, dot_, word_, std::move(point), mask), word_.type());
  }

  void pack_left(const Index& first, int count) {
    block_.in_parts(count, vector_terms(), [&](const Index& term, int /*count*/) {
      for (int row = 0; row < rows_; ++row) {
        if (dot_.sums_columns()) {
          left_.store(offset_of_left(row, term), block_.read(dot_.left, {row, floor_div(term, lanes_)}));
          continue;
        }
        const Index at = block_.row_tile() * rows_ + row;
        const Index inner = first + term + Index::axis(Indexer::lane, vector_terms());
        const Ref in_row = has_inner(block_, dot_, inner);
        const Ref elements =
            load_factor(block_, dot_.left, word_, {block_.item(), at, 0, inner}, both(block_.has_row(at), in_row));
        left_.store(offset_of_left(row, term), bitcast(elements, word_.type()));
      }
    });
  }

  void add_to_sums(int row, const Index& place, Ref sum) {
    const Index offset = place + std::int64_t{row} * places_;
    sums_.store(offset, sums_.load(offset, sum.lanes()) + sum);
  }

  /// Each lane sums its own share of the terms, and the lanes are added at the end.
  void along_sum(const SweepStep& step, const Index& first, int count) {
    const int size = std::min(lanes_, rows_ <= 2 && most_register_rows(block_.target()) > 2 ? 8 : 4);
    block_.in_parts(places_, size, [&](const Index& place, int /*count*/) {
      block_.builder.branch(exists(kept_by(dot_), place, step), [&] {
        for_row_groups([&](int first_row, int rows) {
          RegisterTile tile(block_.builder, rows, size, {dot_.tile.dtype(), lanes_});
          block_.in_parts(count, vector_terms(), [&](const Index& term, int /*count*/) {
            const Index terms = first + term + Index::axis(Indexer::lane, vector_terms());
            const Ref mask = exists(summed_by(dot_), terms, step);
            tile.add_term([&](int row) { return left_.load(offset_of_left(first_row + row, term), lanes_); },
                          [&](int n) { return right(step, terms, place + n, mask); });
          });
          add_up_lanes(tile, first_row, rows, place, size);
        });
      });
    });
  }

  /// As many rows as fill a vector go through the shuffles together.
  void add_up_lanes(RegisterTile& tile, int first_row, int rows, const Index& place, int size) {
    for (int row = 0; row < rows;) {
      const auto together =
          static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(rows - row, lanes_ / size))));
      std::vector<Ref> vectors(static_cast<std::size_t>(together) * size);
      for (int n = 0; n < together * size; ++n) vectors[n] = tile.sum(row + n / size, n % size);
      const Ref totals = lane_sums(std::move(vectors));
      for (int n = 0; n < together; ++n) add_to_sums(first_row + row++, place, slice(totals, n * size, size));
    }
  }

  /// Each lane has a place of its own. A few lines of the right factor at a time are read from end to end.
  void along_places(const SweepStep& step, const Index& first, int count) {
    constexpr int lines_at_once = 32;
    const int size = lanes_ * (rows_ <= 2 && most_register_rows(block_.target()) > 2 ? 8 : 4);
    block_.in_parts(count, lines_at_once, [&](const Index& first_line, int lines) {
      block_.in_parts(places_, size, [&](const Index& place, int places) {
        const auto add_lines = [&](bool is_masked) {
          for_row_groups([&](int first_row, int rows) {
            RegisterTile tile(block_.builder, rows, places / lanes_, {dot_.tile.dtype(), lanes_});
            block_.in_parts(lines, 1, [&](const Index& line, int /*count*/) {
              const Index term = first_line + line;
              tile.add_term([&](int row) { return left_.load(offset_of_left(first_row + row, term), 1); },
                            [&](int n) {
                              const Index at = place + std::int64_t{n} * lanes_ + Index::axis(Indexer::lane, lanes_);
                              return right(step, first + term, at, is_masked ? exists(kept_by(dot_), at, step) : Ref{});
                            });
            });
            for (int n = 0; n < rows * places; n += lanes_)
              add_to_sums(first_row + n / places, place + n % places, tile.sum(n / places, n % places / lanes_));
          });
        };
        const auto at_edge = [&] {
          block_.builder.branch(exists(kept_by(dot_), place, step), [&] { add_lines(true); });
        };
        block_.builder.branch(exists(kept_by(dot_), place + (places - 1), step), [&] { add_lines(false); }, at_edge);
      });
    });
  }

  TileBlock& block_;
  Dot dot_;
  int rows_;
  int lanes_;
  bool has_lanes_along_sum_;
  Word word_;
  bool is_sliced_;
  int terms_;   ///< In a step.
  int places_;  ///< Across the result, in whole vectors.
  int depth_;   ///< The terms that `left_` has room for.
  Panel left_;
  Panel sums_;
};

class FewRowDots final : public Dots {
 public:
  explicit FewRowDots(TileBlock& block) : block_(block) {}

  void start(const SweepStep& /*first*/, Ref /*exists*/) override {
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (!dot.sums_columns()) products_.emplace_back(block_, dot);
    }
  }

  void multiply(const SweepStep& step) override {
    for (FewRowDot& product : products_) product.lower(step);
  }

  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref /*exists*/) override {}

  void accumulate(const Dot& dot, const SweepStep& step) override { FewRowDot(block_, dot).lower(step); }

 private:
  TileBlock& block_;
  std::vector<FewRowDot> products_;
};

}  // namespace

std::unique_ptr<Dots> few_row_dots(TileBlock& block) { return std::make_unique<FewRowDots>(block); }

}  // namespace tensorc::compiler
