#include <algorithm>
#include <array>

#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/cpu/factors.hpp"
#include "compiler/lower/cpu/microkernel.hpp"
#include "compiler/lower/packing.hpp"
#include "compiler/schedule/lanes.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Dot;

/// The words whose halves are the lanes of two vectors of bf16.
Ref paired(Ref low, Ref high) { return bitcast(interleaved({low, high}), DType::u32); }

class ManyRowDots final : public Dots {
 public:
  explicit ManyRowDots(TileBlock& block)
      : block_(block),
        builder_(block.builder),
        vectors_(block.own_rows()),
        lanes_(block.tiling().rows() / vectors_),
        register_rows_(std::min(vectors_, most_register_rows(block.target()))),
        is_sliced_(block.tiling().left == Tiling::Left::sliced) {}

  void start(const SweepStep& /*first*/, Ref /*exists*/) override {
    const bool is_ragged = block_.kernel().extents.columns % block_.tiling().columns != 0;
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (dot.sums_columns() || is_sliced_) continue;
      if (is_ragged) clear(dot.tile);  // Nothing else writes the columns that do not exist.
      if (!panels_.contains(packed_value(dot))) pack_left(dot, 0, words_in(dot));
    }
  }

  void multiply(const SweepStep& step) override {
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (dot.sums_columns()) continue;
      if (!is_sliced_) {
        multiply_slice(dot, step, 0, words_in(dot));
        continue;
      }
      clear(dot.tile);
      block_.in_parts(words_in(dot), block_.tiling().depth, [&](const Index& first, int count) {
        pack_left(dot, first, count);
        multiply_slice(dot, step, first, count);
      });
    }
  }

  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref /*exists*/) override {}

  void accumulate(const Dot& dot, const SweepStep& step) override {
    const Word word = word_of(dot, block_.tiling());
    const int words = block_.tiling().columns / word.terms;
    LeftWord left = [&](const Index& term, int row) { return block_.read(dot.left, {row, term}); };
    if (word.terms == 2) left = in_panel(pack_pairs(dot.left, words));
    const RightWord right = right_words(dot, step, 0);
    const Ref present = columns_present(block_, step);
    const Terms terms{words, present ? (present + (word.terms - 1)) / present.like(std::int64_t{word.terms}) : Ref{}};
    block_.in_parts(block_.own_across(dot.tile), places(),
                    [&](const Index& first, int count) { sum_terms(dot, left, right, terms, first, count); });
  }

 private:
  using LeftWord = std::function<Ref(const Index& term, int row)>;
  using RightWord = std::function<Ref(const Index& term, const Index& place)>;

  /// The words along a sum: `most`, unless there is a `count`.
  struct Terms {
    int most;
    Ref count{};
  };

  int places() const { return register_places(register_rows_, block_.target()); }
  int words_in(const Dot& dot) const {
    return static_cast<int>(ir::ceil_div(dot.width(), word_of(dot, block_.tiling()).terms));
  }
  Scalar packed_value(const Dot& dot) const {
    return ir::cast(unwidened(dot.left), word_of(dot, block_.tiling()).element);
  }
  Index offset_in_panel(const Index& word, const Index& row) const { return (word * vectors_ + row) * lanes_; }
  LeftWord in_panel(const Panel& panel) const {
    return [this, panel](const Index& term, int row) { return panel.load(offset_in_panel(term, row), lanes_); };
  }

  /// The panel for a value. Slices are used up one at a time, so those of one type share theirs.
  const Panel& panel_for(const Scalar& value, Word word, int words) {
    const Scalar key = is_sliced_ && !ir::tile::is_tile(value) ? ir::constant(0.0, word.element) : value;
    if (const auto found = panels_.find(key); found != panels_.end()) return found->second;
    return panels_.emplace(key, Panel(block_, "panel", word.type(), std::int64_t{words} * vectors_ * lanes_))
        .first->second;
  }
  const Panel& panel_for(const Dot& dot) {
    return panel_for(packed_value(dot), word_of(dot, block_.tiling()),
                     is_sliced_ ? block_.tiling().depth : words_in(dot));
  }

  void clear(const ir::tile::Tile& tile) {
    block_.for_slots(tile, {}, [&](std::span<const TileSlot> slots) {
      block_.write(tile, slots.front(), builder_.constant(0.0, tile.dtype()));
    });
  }

  const Panel& pack_pairs(const ir::tile::Tile& tile, int words) {
    const Panel& panel = panel_for(tile, {DType::bf16, 2}, words);
    block_.in_parts(words, 1, [&](const Index& word, int /*count*/) {
      for (int row = 0; row < vectors_; ++row) {
        const Ref low = cast(block_.read(tile, {row, word * 2}), DType::bf16);
        const Ref high = cast(block_.read(tile, {row, word * 2 + 1}), DType::bf16);
        panel.store(offset_in_panel(word, row), paired(low, high));
      }
    });
    return panel;
  }

  /// Fills a dot's panel with `count` words of its left factor, from `first` on.
  void pack_left(const Dot& dot, const Index& first, int count) {
    const Panel& panel = panel_for(dot);
    const bool is_transposed = lies_along(dot.left, ir::tile::row, ir::tile::inner,
                                          [&](const ir::Definition& tensor) { return block_.view_of(tensor).strides; });
    block_.in_parts(vectors_, 1, [&](const Index& vector, int /*count*/) {
      const Index row = (block_.row_tile() * vectors_ + vector) * lanes_;
      block_.in_parts(count, is_transposed ? 1 : lanes_, [&](const Index& word, int words) {
        const std::vector<Ref> packed =
            is_transposed ? std::vector{word_of_rows(dot, row, first + word)} : square_of_words(dot, row, first + word);
        for (int n = 0; n < words; ++n) panel.store(offset_in_panel(word + n, vector), packed[n]);
      });
    });
  }

  /// Zero past the width.
  Ref left_at(const Dot& dot, const Index& row, const Index& inner, Ref mask) {
    if (inner.bounds().hi >= dot.width()) mask = both(mask, block_.indexer.test(dot.width() - 1 - inner));
    const Ref value = block_.load(packed_value(dot), {block_.item(), row, 0, inner}, mask);
    return broadcast(cast(value, packed_value(dot).dtype()), std::max(lanes_of(row), lanes_of(inner)));
  }

  Ref word_of_rows(const Dot& dot, const Index& first_row, const Index& word) {
    const Index rows = first_row + Index::axis(Indexer::lane, lanes_);
    const auto at = [&](const Index& inner) { return left_at(dot, rows, inner, block_.has_row(rows)); };
    if (word_of(dot, block_.tiling()).terms == 1) return at(word);
    const Ref low = at(word * 2);
    return paired(low, at(word * 2 + 1));
  }

  /// As many words as there are lanes, read along each row and turned over. The last row stands in for those after it.
  std::vector<Ref> square_of_words(const Dot& dot, const Index& first_row, const Index& first_word) {
    const Word word = word_of(dot, block_.tiling());
    const Index inner = first_word * word.terms + Index::axis(Indexer::lane, std::int64_t{lanes_} * word.terms);
    const std::int64_t rows = block_.kernel().extents.rows;
    std::vector<Element> lines;
    for (int n = 0; n < lanes_; ++n) {
      const Index row =
          rows % block_.tiling().rows() == 0 ? first_row + n : block_.indexer.capped(first_row + n, rows - 1, false);
      lines.push_back({bitcast(left_at(dot, row, inner, {}), word.type())});
    }
    std::vector<Ref> words;
    for (const Element& line : transposed(lines)) words.push_back(line.real);
    return words;
  }

  /// The right factor in a step, from word `first` of the sum on. Distances within it stay in the code, so that a
  /// register tile needs one pointer.
  RightWord right_words(const Dot& dot, const SweepStep& step, const Index& first) {
    const Word word = word_of(dot, block_.tiling());
    const View& view = block_.view_of(dot.right.tensor());
    const auto offset_of = [=, this](const Index& term, const Index& place) {
      std::array point{block_.item(), Index(), step.first_column, Index()};
      point[summed_by(dot)] = point[summed_by(dot)] + (first + term) * word.terms;
      point[kept_by(dot)] = point[kept_by(dot)] + place;
      return view.offset_of(dot.right.subscripts()).substitute(point);
    };
    const Index origin = offset_of(0, 0);
    const Index start = block_.indexer.variable_for(block_.indexer.evaluate(origin), origin.bounds());
    return [=, this](const Index& term, const Index& place) {
      const Ref offset = block_.indexer.evaluate_fixed(start + offset_of(term, place) - origin);
      const ir::loop::Access access{view.argument, offset.id, ir::loop::no_value, size_of(word.element)};
      return bitcast(builder_.load(access, word.terms), word.type());
    };
  }

  /// Takes `count` words of a dot over `inner`, from `first` on, for the columns of a step that exist.
  void multiply_slice(const Dot& dot, const SweepStep& step, const Index& first, int count) {
    const LeftWord left = in_panel(panel_for(dot));
    const RightWord right = right_words(dot, step, first);
    const auto sum = [&](const Index& column, int columns) { sum_terms(dot, left, right, {count}, column, columns); };
    const int most = block_.tiling().columns;
    const Ref present = columns_present(block_, step);
    if (!present) return block_.in_parts(most, places(), sum);
    std::vector<int> widths{places()};
    if (most % places() > 1) widths.push_back(most % places());
    widths.push_back(1);
    Ref done = present.like(false);
    for (const int width : widths) {
      const Ref end = present - (present - done) % present.like(std::int64_t{width});
      count_up(block_, done, end, width, most - width + 1, [&](const Index& column) { sum(column, width); });
      done = end;
    }
  }

  /// The microkernel, for `count` places across the dot's tile from `first` on.
  void sum_terms(const Dot& dot, const LeftWord& left, const RightWord& right, const Terms& terms, const Index& first,
                 int count) {
    constexpr int unrolled_terms = 4;
    for (int first_row = 0; first_row < vectors_; first_row += register_rows_) {
      RegisterTile sums(builder_, register_rows_, count, {dot.tile.dtype(), lanes_});
      const auto add_term = [&](const Index& term) {
        sums.add_term([&](int row) { return left(term, first_row + row); },
                      [&](int place) { return right(term, first + place); });
      };
      if (terms.count) {
        count_up(block_, terms.count.like(false), terms.count, 1, terms.most, add_term);
      } else {
        block_.in_parts(terms.most, unrolled_terms, [&](const Index& term, int unrolled) {
          for (int n = 0; n < unrolled; ++n) add_term(term + n);
        });
      }
      for (int n = 0; n < count * register_rows_; ++n) {
        const TileSlot slot{first_row + n % register_rows_, first + n / register_rows_};
        const Ref sum = sums.sum(n % register_rows_, n / register_rows_);
        finish_sum(block_, dot, slot, is_sliced_ && !dot.sums_columns() ? sum + block_.read(dot.tile, slot) : sum);
      }
    }
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  int vectors_;  ///< Of rows.
  int lanes_;
  int register_rows_;  ///< Divides `vectors_`.
  bool is_sliced_;
  ir::NodeMap<Scalar, Panel> panels_;
};

}  // namespace

std::unique_ptr<Dots> many_row_dots(TileBlock& block) { return std::make_unique<ManyRowDots>(block); }

}  // namespace tensorc::compiler
