#include <algorithm>
#include <array>
#include <map>

#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/cpu/left_panels.hpp"
#include "compiler/lower/cpu/row_sums.hpp"
#include "compiler/lower/packing.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::tile::Dot;

/// The words that are summed one after another. Longer runs would lose more digits than the library does.
constexpr int longest_run = 512;

class ManyRowDots final : public Dots {
 public:
  explicit ManyRowDots(TileBlock& block)
      : block_(block),
        builder_(block.builder),
        vectors_(block.own_rows()),
        lanes_(block.tiling().rows() / vectors_),
        register_rows_(std::min(vectors_, most_register_rows(block.target()))),
        places_(register_places(register_rows_, block.target())),
        is_sliced_(block.tiling().left == Tiling::Left::sliced),
        left_(block),
        row_sums_(block) {}

  LaunchGrid run(const LaunchGrid& whole, const std::function<void()>& visit) override {
    return row_sums_.empty() ? Dots::run(whole, visit) : row_sums_.run(visit);
  }

  void start(const SweepStep& /*first*/, Ref /*exists*/) override {
    const bool is_ragged = !divides(block_.tiling().columns, block_.kernel().extents.columns);
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (dot.sums_columns() || is_sliced_) continue;
      if (is_ragged && !has_runs(dot)) clear(dot.tile);  // Nothing else writes the columns that do not exist.
      left_.hold(dot);
    }
    row_sums_.start();
  }

  void multiply(const SweepStep& step) override {
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (dot.sums_columns()) continue;
      const int words = word_of(dot, block_.tiling()).covering(dot.width());
      if (has_runs(dot)) clear(dot.tile);
      if (!is_sliced_) {
        multiply_slice(dot, step, left_.hold(dot), 0, words);
        continue;
      }
      block_.in_parts(words, block_.tiling().depth, [&](const Index& first, int count) {
        multiply_slice(dot, step, left_.pack_slice(dot, first, count), first, count);
      });
    }
  }

  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref /*exists*/) override {}

  void accumulate(const Dot& dot, const SweepStep& step) override {
    const Word word = word_of(dot, block_.tiling());
    const LeftPanels::Reader left = word.terms == 2 ? left_.pack_pairs(dot.left) : [&](const Index& term, int vector) {
      return block_.read(dot.left, {vector, term});
    };
    const Ref present = columns_present(block_, step);
    const Terms terms{word.covering(block_.tiling().columns),
                      present ? (present + (word.terms - 1)) >> (word.terms - 1) : Ref{}};
    const auto width = static_cast<int>(dot.width());
    const bool is_staged = !is_in_words(dot, word, strides_in(block_));
    block_.in_parts(width, is_staged ? staged_width(block_.tiling()) : width, [&](const Index& start, int places) {
      const Right right = is_staged ? stage_lines(dot, step, terms, start, places) : in_place(dot, step, 0);
      block_.in_parts(places, places_,
                      [&](const Index& first, int count) { sum_terms(dot, left, right, terms, start + first, count); });
    });
  }

  void add_rows(const ir::tile::RowSum& sum, const SweepStep& step) override { row_sums_.add(sum, step); }

 private:
  /// Gives a word of the right factor, for a place across the dot's tile.
  using Right = std::function<Ref(const Index& term, const Index& place)>;

  /// The words along a sum: `most`, unless there is a `count`.
  struct Terms {
    int most;
    Ref count{};
  };

  /// A turn of the microkernel has about a hundred products, however many rows it has.
  int unrolled_terms() const { return register_rows_ == 1 ? 16 : register_rows_ == 2 ? 8 : 4; }

  /// Whether most blocks find a right factor in the cache, where earlier ones left it. Prefetches would only slow them.
  bool stays_cached(const Dot& dot) const {
    constexpr std::int64_t many_tiles = 8;
    constexpr std::int64_t sharers = 4;
    const ir::tile::Extents& extents = block_.kernel().extents;
    const std::int64_t line_bytes = dot.width() * size_of(unwidened(dot.right).dtype());
    return typical(extents.rows) > many_tiles * block_.tiling().rows() &&
           typical(extents.columns) <= block_.target().cache_bytes / sharers / line_bytes;
  }

  void clear(const ir::tile::Tile& tile) {
    block_.for_slots(tile, {}, [&](std::span<const TileSlot> slots) {
      block_.write(tile, slots.front(), builder_.constant(0.0, tile.dtype()));
    });
  }

  void for_terms(const Terms& terms, int unrolled, const std::function<void(const Index&)>& visit) {
    if (terms.count) return count_up(block_, terms.count.like(false), terms.count, 1, terms.most, visit);
    block_.in_parts(terms.most, unrolled, [&](const Index& first, int count) {
      for (int n = 0; n < count; ++n) visit(first + n);
    });
  }

  /// From word `first` of the sum on. Distances stay in the code, so that a register tile needs one pointer.
  Right in_place(const Dot& dot, const SweepStep& step, const Index& first) {
    const Word word = word_of(dot, block_.tiling());
    const ir::Scalar right = unwidened(dot.right);
    const View& view = block_.view_of(right.tensor());
    const auto offset_of = [=, this](const Index& term, const Index& place) {
      std::array point{block_.item(), Index(), step.first_column, Index()};
      point[summed_by(dot)] = point[summed_by(dot)] + (first + term) * word.terms;
      point[kept_by(dot)] = point[kept_by(dot)] + place;
      return view.offset_of(right.subscripts()).substitute(point);
    };
    const Index origin = offset_of(0, 0);
    const Index start = block_.indexer.variable_for(block_.indexer.evaluate(origin), origin.bounds());
    const int ahead = prefetch_distance(typical(view.offset_of(right.subscripts()).coefficient(ir::tile::column)) *
                                        size_of(word.element));
    return [=, this](const Index& term, const Index& place) {
      // One load of each line prefetches, in each turn of the innermost loop.
      const bool is_first = (dot.sums_columns() ? place.constant() % places_ : term.constant() % unrolled_terms()) == 0;
      const Ref offset = block_.indexer.evaluate_fixed(start + offset_of(term, place) - origin);
      const ir::loop::Access access{view.argument, offset.id, ir::loop::no_value, size_of(word.element),
                                    is_first && !stays_cached(dot) ? ahead : 0};
      const Ref is_whole = dot.sums_columns() ? Ref{} : has_inner(block_, dot, (first + term + 1) * word.terms - 1);
      if (!is_whole) return bitcast(builder_.load(access, word.terms), word.type());
      return word.joined([&](int half) {
        return builder_.load(
            {view.argument, (offset + half).id, half > 0 ? is_whole.id : ir::loop::no_value, access.alignment}, 1);
      });
    };
  }

  const Panel& staging_for(DType type, int words) {
    return staging_.try_emplace({type, words}, block_, "right", type, words).first->second;
  }

  Ref right_at(const Dot& dot, const Index& column, const Index& inner, Ref mask) {
    return load_right(block_, dot, word_of(dot, block_.tiling()), {block_.item(), 0, column, inner},
                      both(mask, has_inner(block_, dot, inner)));
  }

  /// Copies `places` of each line of a step from `start` on, for a dot that sums the columns.
  Right stage_lines(const Dot& dot, const SweepStep& step, const Terms& terms, const Index& start, int places) {
    const Word word = word_of(dot, block_.tiling());
    const auto pitch =
        static_cast<int>(ir::round_up(std::min<std::int64_t>(dot.width(), staged_width(block_.tiling())), lanes_));
    const Panel& panel = staging_for(word.type(), terms.most * pitch);
    for_terms(terms, 1, [&](const Index& term) {
      for (int place = 0; place < places; place += lanes_) {
        panel.store(term * pitch + place, word.joined([&](int half) {
          const Index column = step.first_column + term * word.terms + half;
          const Ref exists = half > 0 ? block_.has_column(column, step) : Ref{};
          return right_at(dot, column, start + place + Index::axis(Indexer::lane, lanes_), exists);
        }));
      }
    });
    return [=](const Index& term, const Index& place) { return panel.load(term * pitch + place - start, 1); };
  }

  /// Copies `count` words from `first` on of the few columns that a register tile takes.
  Right stage_columns(const Dot& dot, const SweepStep& step, const Index& first, int count, const Index& column,
                      int columns) {
    const Word word = word_of(dot, block_.tiling());
    const auto pitch = static_cast<int>(ir::round_up(is_sliced_ ? block_.tiling().depth : count, lanes_));
    const Panel& panel = staging_for(word.type(), places_ * pitch);
    block_.in_parts(count, lanes_, [&](const Index& term, int /*count*/) {
      const Index inner = (first + term) * word.terms + Index::axis(Indexer::lane, std::int64_t{lanes_} * word.terms);
      for (int n = 0; n < columns; ++n)
        panel.store(Index(n) * pitch + term,
                    bitcast(right_at(dot, step.first_column + column + n, inner, {}), word.type()));
    });
    return [=](const Index& term, const Index& place) { return panel.load((place - column) * pitch + term, 1); };
  }

  /// Takes `count` words of a dot over `inner`, from `first` on, for the columns of a step that exist.
  void multiply_slice(const Dot& dot, const SweepStep& step, const LeftPanels::Reader& left, const Index& first,
                      int count) {
    const bool is_staged = !is_in_words(dot, word_of(dot, block_.tiling()), strides_in(block_));
    const auto sum = [&](const Index& column, int columns) {
      const Right right =
          is_staged ? stage_columns(dot, step, first, count, column, columns) : in_place(dot, step, first);
      sum_terms(dot, left, right, {count}, column, columns);
    };
    const int most = block_.tiling().columns;
    const Ref present = columns_present(block_, step);
    if (!present) return block_.in_parts(most, places_, sum);
    std::vector<int> widths{places_};
    if (most % places_ > 1) widths.push_back(most % places_);
    widths.push_back(1);
    Ref done = present.like(false);
    for (const int width : widths) {
      const Ref end = present - (present - done) % present.like(std::int64_t{width});
      count_up(block_, done, end, width, most - width + 1, [&](const Index& column) { sum(column, width); });
      done = end;
    }
  }

  /// Whether the sums of a dot over `inner` are added to its tile in several runs.
  bool has_runs(const Dot& dot) const {
    return !dot.sums_columns() && (is_sliced_ || word_of(dot, block_.tiling()).covering(dot.width()) > longest_run);
  }

  /// For `count` places across the dot's tile, from `first` on.
  void sum_terms(const Dot& dot, const LeftPanels::Reader& left, const Right& right, const Terms& terms,
                 const Index& first, int count) {
    for (int first_row = 0; first_row < vectors_; first_row += register_rows_) {
      const auto sum_run = [&](const Index& start, const Terms& run) {
        RegisterTile sums(builder_, register_rows_, count, {dot.tile.dtype(), lanes_});
        const auto add_term = [&](const Index& term) {
          sums.add_term([&](int row) { return left(start + term, first_row + row); },
                        [&](int place) { return right(start + term, first + place); });
        };
        // A last word that may be half empty stays out of the loop.
        const bool is_odd = !dot.sums_columns() && dot.width() % word_of(dot, block_.tiling()).terms != 0;
        for_terms({run.most - (is_odd ? 1 : 0), run.count}, unrolled_terms(), add_term);
        if (is_odd) add_term(run.most - 1);
        for (int n = 0; n < count * register_rows_; ++n) {
          const TileSlot slot{first_row + n % register_rows_, first + n / register_rows_};
          const Ref sum = sums.sum(n % register_rows_, n / register_rows_);
          finish_sum(block_, dot, slot, has_runs(dot) ? sum + block_.read(dot.tile, slot) : sum);
        }
      };
      block_.in_parts(terms.most, dot.sums_columns() ? terms.most : longest_run,
                      [&](const Index& start, int words) { sum_run(start, {words, terms.count}); });
    }
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  int vectors_;  ///< Of rows.
  int lanes_;
  int register_rows_;  ///< Divides `vectors_`.
  int places_;         ///< Of a register tile.
  bool is_sliced_;
  LeftPanels left_;
  RowSums row_sums_;
  std::map<std::pair<DType, int>, Panel> staging_;  ///< By type and size. Each is used up before it is filled again.
};

}  // namespace

std::unique_ptr<Dots> many_row_dots(TileBlock& block) { return std::make_unique<ManyRowDots>(block); }

}  // namespace tensorc::compiler
