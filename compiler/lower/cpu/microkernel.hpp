// What all dots on a CPU are made of: sums in registers, and panels on the stack.
#pragma once

#include <functional>
#include <vector>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// A small matrix of sums, each in a vector register. A term loads one word for each of its rows and one for each of
/// its places, and adds all their products.
class RegisterTile {
 public:
  /// Gives the word of a row, or of a place: a vector, or a scalar for all lanes.
  using Factor = std::function<Ref(int)>;

  RegisterTile(ir::loop::Builder& builder, int rows, int places, ir::loop::Type sum);

  void add_term(const Factor& of_row, const Factor& of_place);
  Ref sum(int row, int place) { return builder_.read(sums_[row * places_ + place]); }

 private:
  ir::loop::Builder& builder_;
  int rows_;
  int places_;
  std::vector<ir::loop::VariableId> sums_;
};

/// Each place may be a stream of its own, and more of them would evict each other where they lie a power of two apart.
inline constexpr int most_register_places = 8;

/// The most rows of a register tile, and the places that then leave a register for each row's word, and a few over.
inline int most_register_rows(const Target& target) { return target.vector_registers / 8; }
int register_places(int rows, const Target& target);

/// A buffer on a block's stack.
class Panel {
 public:
  Panel(TileBlock& block, const char* name, DType element, std::int64_t size);

  /// `offset` must be a multiple of the lanes, and not depend on the sizes of tensors.
  Ref load(const ir::Index& offset, int lanes) const;
  void store(const ir::Index& offset, Ref value) const;

 private:
  ir::loop::Access access(const ir::Index& offset, int lanes) const;

  TileBlock* block_;
  DType element_;
  ir::loop::BufferId buffer_;
};

/// A loop over `begin`, `begin + step` and so on, while below `end`, which is at most `most`.
void count_up(TileBlock& block, Ref begin, Ref end, int step, const Size& most,
              const std::function<void(const ir::Index&)>& visit);

/// How many columns of a step exist. None if all do.
Ref columns_present(TileBlock& block, const SweepStep& step);

/// Puts the sum of a dot's terms into its tile, as `ir::tile::Dot` says.
void finish_sum(TileBlock& block, const ir::tile::Dot& dot, const TileSlot& slot, Ref sum);

}  // namespace tensorc::compiler
