#include "compiler/lower/cpu/factors.hpp"

#include <algorithm>

#include "compiler/analyze/gathers.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

Word word_of(const ir::tile::Dot& dot, const Tiling& tiling) {
  const bool is_paired = tiling.pairs_bf16 && dot.factors == DType::bf16 && dot.tile.dtype() == DType::f32;
  return is_paired ? Word{DType::bf16, 2} : Word{dot.tile.dtype()};
}

bool lies_along(const ir::Scalar& factor, int variable, int other, const StridesOf& strides_of) {
  return std::ranges::any_of(ir::nodes_of(factor), [&](const ir::Scalar& node) {
    if (!ir::is_read(node) || !node.uses(other)) return false;
    const ir::Index offset = ir::offset_of(
        node.op() == ir::Op::load ? node.subscripts() : split_subscripts(node).affine, strides_of(node.tensor()));
    return offset.coefficient(variable) == 1 && offset.is_linear_in(variable);
  });
}

}  // namespace tensorc::compiler
