#include "compiler/fuse/tuples.hpp"

#include "ir/tensor/standard_combiners.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

std::optional<TileFold> tile_fold_of(const ir::Combiner& combiner) {
  if (combiner.size() < 2 || !ir::is_float(combiner.identity[0].dtype())) return std::nullopt;
  const auto is = [&](const ir::Combiner& standard) {
    return combiner.identity == standard.identity && combiner.combined == standard.combined;
  };
  const DType first = combiner.identity[0].dtype();
  const DType second = combiner.identity[1].dtype();
  if (first == second && is(ir::moments(first))) return TileFold::moments;
  if (!ir::is_integer(second)) return std::nullopt;
  if (is(ir::extremum_with_place(ir::Op::maximum, first, second))) return TileFold::place_of_maximum;
  if (is(ir::extremum_with_place(ir::Op::minimum, first, second))) return TileFold::place_of_minimum;
  return std::nullopt;
}

}  // namespace tensorc::compiler
