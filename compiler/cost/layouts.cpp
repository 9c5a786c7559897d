#include "compiler/cost/layouts.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/arena.hpp"
#include "compiler/cost/solver_route.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// LAPACK takes matrices by columns, and most routines cannot work on the transpose instead. cuSOLVER's Cholesky can,
/// but is then half as fast, as is cuBLAS with a thin right side.
bool lies_by_columns(const ir::Definition& tensor) {
  if (!tensor.is_call() || tensor.rank() != std::ssize(tensor.domain())) return false;
  const Size rows = tensor.shape()[tensor.rank() - 2];
  const Size columns = tensor.shape().back();
  if (tensor.calls(ir::Routine::cholesky)) return rows > most_small_rows;
  if (tensor.calls(ir::Routine::solve_triangular)) return rows > most_small_rows && columns > 1 && columns <= rows / 4;
  return !tensor.calls(ir::Routine::band_cholesky) && !tensor.calls(ir::Routine::band_solve);
}

/// A scan that takes its terms from the end is read from the end too, which the library cannot do. So it lies that way.
bool lies_backwards(const ir::Definition& tensor) {
  if (tensor.kind() != ir::Definition::Kind::scan || tensor.scan_axis() >= tensor.rank() - 2) return false;
  const auto falls = [&](const ir::Index& subscript) { return subscript.coefficient(tensor.scan_axis()) < 0; };
  return std::ranges::any_of(ir::nodes_of(tensor.body()), [&](const ir::Scalar& node) {
    return node.op() == ir::Op::load && std::ranges::any_of(node.subscripts(), falls);
  });
}

/// A batch, channels, and two axes of space.
constexpr int least_image_rank = 4;

TensorLayout with_channels_last(const ir::Definition& tensor) {
  Sizes shape = tensor.shape();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Sizes strides = ir::row_major_strides(shape);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return {tensor.dtype(), tensor.shape(), std::move(strides), workspace_alignment};
}

}  // namespace

Layouts::Layouts(const ir::Program& program, std::span<const TensorLayout> inputs,
                 std::span<const TensorLayout> outputs) {
  // A tensor that is given twice stays where it is first given, and is copied from there.
  for (std::size_t n = 0; n < inputs.size(); ++n) given_.emplace(program.inputs[n], inputs[n]);
  for (std::size_t n = 0; n < outputs.size(); ++n) given_.emplace(program.outputs[n], outputs[n]);
  const auto is_image = [](const TensorLayout& layout) {
    return layout.rank() >= least_image_rank && layout.strides()[1] == 1;
  };
  if (std::ranges::none_of(inputs, is_image)) return;
  for (const ir::Definition& tensor : ir::definitions_of(program.outputs)) {
    if (!given_.contains(tensor) && reads_channels_last(tensor)) given_.emplace(tensor, with_channels_last(tensor));
  }
}

bool Layouts::reads_channels_last(const ir::Definition& tensor) const {
  const bool is_plain = tensor.kind() == ir::Definition::Kind::map || tensor.kind() == ir::Definition::Kind::fold ||
                        (tensor.kind() == ir::Definition::Kind::reduce && !as_product(tensor));
  if (!is_plain || tensor.rank() < least_image_rank || tensor.shape().back() == 1) return false;
  const ir::Index offset = leading_offset(tensor.body(), tensor.domain());
  return offset.coefficient(1) == 1 && likely(offset.coefficient(tensor.rank() - 1) > 1);
}

TensorLayout Layouts::of(const ir::Definition& tensor) const {
  const auto found = given_.find(tensor);
  return found != given_.end() ? found->second : temporary(tensor);
}

ir::Index Layouts::leading_offset(const ir::Scalar& value, const Sizes& extents) const {
  ir::Index offset;
  double most = 0;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    if (node.op() != ir::Op::load || bytes_read(node, extents) <= most) continue;
    most = bytes_read(node, extents);
    offset = offset_of(node);
  }
  return offset;
}

bool Layouts::lies_along(const ir::Scalar& value, const Sizes& extents, int variable) const {
  const std::optional<ir::Scalar> widest = widest_read(value, extents);
  if (!widest || widest->op() != ir::Op::gather)
    return magnitude(leading_offset(value, extents).coefficient(variable)) == 1;
  const Sizes strides = of(widest->tensor()).strides();
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    if (likely(strides[axis] == 1) && (variables_along(*widest, axis) >> variable & 1U) != 0) return true;
  }
  return false;
}

TensorLayout Layouts::temporary(const ir::Definition& tensor) {
  Sizes strides = ir::row_major_strides(tensor.shape());
  std::int64_t alignment = workspace_alignment;
  if (lies_by_columns(tensor))
    strides[tensor.rank() - 2] = std::exchange(strides.back(), tensor.shape()[tensor.rank() - 2]);
  if (lies_backwards(tensor)) {
    Size& stride = strides[tensor.scan_axis()];
    alignment = std::gcd(alignment,
                         constant_divisor((tensor.shape()[tensor.scan_axis()] - 1) * stride * size_of(tensor.dtype())));
    stride = -stride;
  }
  return {tensor.dtype(), tensor.shape(), std::move(strides), alignment};
}

ir::Scalar from_transposed_copy(const ir::Scalar& load, int axis) {
  Sizes shape = load.tensor().shape();
  std::swap(shape[axis], shape.back());
  std::vector<ir::Index> point = ir::axes_of(shape);
  std::swap(point[axis], point.back());
  std::vector<ir::Index> subscripts = load.subscripts();
  std::swap(subscripts[axis], subscripts.back());
  return ir::load(ir::Definition::map("packed", shape, ir::load(load.tensor(), point)), subscripts);
}

}  // namespace tensorc::compiler
