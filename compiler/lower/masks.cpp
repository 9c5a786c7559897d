#include "compiler/lower/masks.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/packing.hpp"

namespace tensorc::compiler {

MaskedOperand::MaskedOperand(const ir::Scalar& factor) : value(unwidened(factor)) {
  while (value.op() == ir::Op::select && value.operand(2) == ir::zero(value.dtype())) {
    std::ranges::copy(conjuncts_of(value.operand(0)), std::back_inserter(masks));
    value = unwidened(value.operand(1));
  }
  constexpr std::array variables{ir::tile::row, ir::tile::column, ir::tile::inner};
  for (const ir::Scalar& mask : masks) {
    if (mask.op() == ir::Op::inequality &&
        std::ranges::all_of(variables, [&](int variable) { return mask.index().is_linear_in(variable); }))
      bounds.push_back(mask.index());
  }
}

ir::Index extreme_over(const ir::Index& bound, std::span<const Stretch> box, bool greatest) {
  std::vector<ir::Index> corner;
  for (const auto& [first, count] : box)
    corner.push_back(first + ((bound.coefficient(static_cast<int>(corner.size())) > 0) == greatest ? count - 1 : 0));
  return bound.substitute(corner);
}

void TileRange::narrow(Indexer& indexer, std::int64_t slope, const ir::Index& reach, std::int64_t side,
                       const Size& count) {
  using ir::loop::Opcode;
  const auto clamped = [&](const ir::Index& tile) {
    const Ref value = indexer.evaluate(tile);
    const Ref most = indexer.number(count, value.element(), false);
    return cast(apply(Opcode::min, apply(Opcode::max, value, value.like(false)), most), end.element());
  };
  if (slope < 0) {
    end = apply(Opcode::min, end, clamped(floor_div(reach, -slope * side) + 1));
  } else if (slope > 0) {
    begin = apply(Opcode::max, begin, clamped(floor_div(slope - 1 - reach, slope * side)));
  } else if (const Ref holds = indexer.test(reach)) {
    end = select(holds, end, end.like(false));
  }
}

}  // namespace tensorc::compiler
