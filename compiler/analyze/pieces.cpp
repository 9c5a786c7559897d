#include "compiler/analyze/pieces.hpp"

#include <algorithm>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

std::optional<Index> next_cut(const Piece& piece, const std::function<bool(const Index&)>& may_cut) {
  if (is_false(piece.active)) return std::nullopt;
  for (const ir::Scalar& root : {piece.active, piece.value}) {
    for (const ir::Scalar& node : ir::nodes_of(root)) {
      if (node.op() != ir::Op::inequality || std::ranges::count(piece.constraints, node.index()) > 0) continue;
      if (std::ranges::count(piece.constraints, -node.index() - 1) == 0 && may_cut(node.index())) return node.index();
    }
  }
  return std::nullopt;
}

Piece narrowed(Piece piece, const Index& constraint) {
  piece.constraints.push_back(constraint);
  piece.facts.assume(constraint);
  piece.value = simplify(piece.value, piece.facts);
  piece.active = simplify(piece.active, piece.facts);
  return piece;
}

}  // namespace

std::vector<Piece> pieces_of(const ir::Scalar& value, const ir::Scalar& active, const ir::Facts& facts,
                             const std::function<bool(const Index&)>& may_cut, int most) {
  std::vector<Piece> pieces{{{}, facts, value, active}};
  const auto is_active = [](const Piece& piece) { return !is_false(piece.active); };
  for (std::size_t n = 0; n < pieces.size() && std::ranges::count_if(pieces, is_active) < most;) {
    const std::optional<Index> cut = next_cut(pieces[n], may_cut);
    if (!cut) {
      ++n;
      continue;
    }
    pieces.push_back(narrowed(pieces[n], -*cut - 1));
    pieces[n] = narrowed(pieces[n], *cut);
  }
  std::erase_if(pieces, [](const Piece& piece) { return piece.facts.impossible(); });
  return pieces;
}

}  // namespace tensorc::compiler
