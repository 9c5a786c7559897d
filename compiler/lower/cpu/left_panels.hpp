#pragma once

#include "compiler/lower/cpu/factors.hpp"
#include "compiler/lower/cpu/microkernel.hpp"

namespace tensorc::compiler {

/// Left factors on the stack, where rows lie along the lanes: one word of all the block's rows after another.
class LeftPanels {
 public:
  /// Gives a word of one vector of rows.
  using Reader = std::function<Ref(const ir::Index& word, int vector)>;

  explicit LeftPanels(TileBlock& block);

  /// Packs the whole left factor of a dot over `inner`, unless another dot has.
  Reader hold(const ir::tile::Dot& dot);
  /// Packs `count` of its words from `first` on, in the place of the last slice.
  Reader pack_slice(const ir::tile::Dot& dot, const ir::Index& first, int count);
  /// Rounds a tile of columns to pairs of bf16.
  Reader pack_pairs(const ir::tile::Tile& tile);

 private:
  ir::Index offset_of(const ir::Index& word, const ir::Index& vector) const;
  const Panel& panel_for(const ir::Scalar& key, DType type, int words);
  Reader reader_of(const Panel& panel) const;
  void pack(const ir::tile::Dot& dot, const Panel& panel, const ir::Index& first, int count);
  Ref word_of_rows(const ir::tile::Dot& dot, const ir::Index& first_row, const ir::Index& word);
  std::vector<Ref> square_of_words(const ir::tile::Dot& dot, const ir::Index& first_row, const ir::Index& first_word);

  TileBlock& block_;
  int vectors_;
  int lanes_;
  ir::NodeMap<ir::Scalar, Panel> panels_;
};

}  // namespace tensorc::compiler
