#include "compiler/analyze/segment.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

std::optional<ir::Scalar> segment_length(const ir::Definition& reduction) {
  using ir::Op;
  if (reduction.reduced().size() != 1 || reduction.combiner() != Op::add) return std::nullopt;
  const ir::Scalar& body = reduction.body();
  if (body.op() != Op::select || !is_constant(body.operand(2), 0) || body.operand(0).op() != Op::less)
    return std::nullopt;
  const ir::Scalar& step = body.operand(0).operand(0);
  const ir::Scalar& length = body.operand(0).operand(1);
  const ir::Scalar variable = ir::index_value(ir::Index::axis(reduction.rank(), reduction.reduced().front()));
  const bool is_variable =
      step == variable || (step == ir::cast(variable, DType::i32) && reduction.reduced().front() < (1 << 30));
  if (!is_variable || length.uses(reduction.rank()) ||
      std::ranges::count(ir::nodes_of(body.operand(1)), Op::gather, &ir::Scalar::op) == 0)
    return std::nullopt;
  return length;
}

}  // namespace tensorc::compiler
