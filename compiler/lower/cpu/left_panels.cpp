#include "compiler/lower/cpu/left_panels.hpp"

#include "compiler/schedule/lanes.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::tile::Dot;

/// The nearest bf16, in the high half of each word. Ties go away from zero, which takes a third of the instructions.
Ref rounded_in_high_half(Ref value) {
  constexpr std::int64_t half_unit = 0x8000;
  const Ref bits = bitcast(value, DType::u32);
  return select(not_equal(value, value), ~bits.like(false), bits + half_unit);
}

}  // namespace

LeftPanels::LeftPanels(TileBlock& block)
    : block_(block), vectors_(block.own_rows()), lanes_(block.tiling().rows() / vectors_) {}

Index LeftPanels::offset_of(const Index& word, const Index& vector) const {
  return (word * vectors_ + vector) * lanes_;
}

const Panel& LeftPanels::panel_for(const ir::Scalar& key, DType type, int words) {
  return panels_.try_emplace(key, block_, "left", type, std::int64_t{words} * vectors_ * lanes_).first->second;
}

LeftPanels::Reader LeftPanels::reader_of(const Panel& panel) const {
  return [this, panel](const Index& word, int vector) { return panel.load(offset_of(word, vector), lanes_); };
}

LeftPanels::Reader LeftPanels::hold(const Dot& dot) {
  const Word word = word_of(dot, block_.tiling());
  const ir::Scalar key = ir::cast(dot.left, word.element);
  const bool is_new = !panels_.contains(key);
  const Panel& panel = panel_for(key, word.type(), word.covering(dot.width()));
  if (is_new) pack(dot, panel, 0, word.covering(dot.width()));
  return reader_of(panel);
}

LeftPanels::Reader LeftPanels::pack_slice(const Dot& dot, const Index& first, int count) {
  const DType type = word_of(dot, block_.tiling()).type();
  const Panel& panel = panel_for(ir::zero(type), type, block_.tiling().depth);
  pack(dot, panel, first, count);
  return reader_of(panel);
}

LeftPanels::Reader LeftPanels::pack_pairs(const ir::tile::Tile& tile) {
  const int words = block_.tiling().columns / 2;
  const Panel& panel = panel_for(tile, DType::u32, words);
  block_.in_parts(words, 1, [&](const Index& word, int /*count*/) {
    for (int vector = 0; vector < vectors_; ++vector) {
      const Ref low = rounded_in_high_half(block_.read(tile, {vector, word * 2})) >> 16;
      const Ref high = rounded_in_high_half(block_.read(tile, {vector, word * 2 + 1})) & 0xFFFF0000;
      panel.store(offset_of(word, vector), low | high);
    }
  });
  return reader_of(panel);
}

void LeftPanels::pack(const Dot& dot, const Panel& panel, const Index& first, int count) {
  const auto row_of = [&](const Index& vector) { return (block_.row_tile() * vectors_ + vector) * lanes_; };
  if (lies_along(dot.left, ir::tile::row, ir::tile::inner, strides_in(block_))) {
    return block_.in_parts(count, 1, [&](const Index& word, int /*count*/) {
      for (int vector = 0; vector < vectors_; ++vector)
        panel.store(offset_of(word, vector), word_of_rows(dot, row_of(vector), first + word));
    });
  }
  block_.in_parts(vectors_, 1, [&](const Index& vector, int /*count*/) {
    block_.in_parts(count, lanes_, [&](const Index& word, int words) {
      const std::vector<Ref> square = square_of_words(dot, row_of(vector), first + word);
      for (int n = 0; n < words; ++n) panel.store(offset_of(word + n, vector), square[n]);
    });
  });
}

Ref LeftPanels::word_of_rows(const Dot& dot, const Index& first_row, const Index& word) {
  const Word kind = word_of(dot, block_.tiling());
  const Index rows = first_row + Index::axis(Indexer::lane, lanes_);
  return kind.joined([&](int term) {
    const Index inner = word * kind.terms + term;
    const Ref mask = both(block_.has_row(rows), has_inner(block_, dot, inner));
    return load_factor(block_, dot.left, kind, {block_.item(), rows, 0, inner}, mask);
  });
}

// As many words as there are lanes are read along each row, and turned over. The last row stands in for those after it.
std::vector<Ref> LeftPanels::square_of_words(const Dot& dot, const Index& first_row, const Index& first_word) {
  const Word word = word_of(dot, block_.tiling());
  const Index inner = first_word * word.terms + Index::axis(Indexer::lane, std::int64_t{lanes_} * word.terms);
  const Size rows = block_.kernel().extents.rows;
  std::vector<Element> lines;
  for (int n = 0; n < lanes_; ++n) {
    const Index row =
        divides(block_.tiling().rows(), rows) ? first_row + n : block_.indexer.capped(first_row + n, rows - 1, false);
    const Ref line = load_factor(block_, dot.left, word, {block_.item(), row, 0, inner}, has_inner(block_, dot, inner));
    lines.push_back({bitcast(line, word.type())});
  }
  std::vector<Ref> words;
  for (const Element& line : transposed(lines)) words.push_back(line.real);
  return words;
}

}  // namespace tensorc::compiler
