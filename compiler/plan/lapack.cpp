#include "compiler/plan/lapack.hpp"

#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/system.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// A batch of matrices in memory, as the library takes them.
struct Matrices {
  symbolic::Matrix first;  ///< Its address is an offset from element (0, ..., 0) of the tensor.
  Sizes strides;           ///< Of the batch axes.
};

/// The matrices that `load` reads over a box of this shape, if the library can take them as they lie.
std::optional<Matrices> as_matrices(const Scalar& load, const Sizes& shape, const TensorLayout& layout,
                                    const Target& target) {
  const ir::Index offset = ir::offset_of(load.subscripts(), layout.strides());
  const int size = size_of(layout.dtype());
  if (!offset.is_linear() || !is_true(within_bounds(load)) || (target.is_gpu() && layout.alignment() < size))
    return std::nullopt;

  const int row = static_cast<int>(shape.size()) - 2;
  const bool is_plain = shape.back() == 1 || offset.coefficient(row + 1) == 1;
  const int slow = is_plain ? row : row + 1;
  const int fast = is_plain ? row + 1 : row;
  const Size leading = shape[slow] == 1 ? shape[fast] : offset.coefficient(slow);
  if ((shape[fast] > 1 && offset.coefficient(fast) != 1) || leading < shape[fast] ||
      leading > std::numeric_limits<std::int32_t>::max())
    return std::nullopt;

  Matrices matrices{
      {{.offset = offset.constant() * size}, leading, is_plain ? Matrix::Form::plain : Matrix::Form::transposed}, {}};
  for (int axis = 0; axis < row; ++axis) {
    if (matrices.strides.emplace_back(offset.coefficient(axis)) < 0) return std::nullopt;
  }
  return matrices;
}

std::vector<symbolic::BatchAxis> batch_over(const Sizes& shape, const Sizes& a, const Sizes& c) {
  std::vector<symbolic::BatchAxis> batch;
  for (std::size_t axis = 0; axis < c.size(); ++axis) {
    if (shape[axis] > 1) batch.push_back({shape[axis], a[axis], 0, c[axis]});
  }
  return batch;
}

Scalar is_read_by(const Definition& solver, const Sizes& square) {
  const std::vector<ir::Index> axes = ir::axes_of(square);
  return ir::in_triangle(solver.triangle(), axes[axes.size() - 2], axes.back());
}

/// Where the library finds a solve's triangles.
struct Triangles {
  Scalar load;
  TensorLayout layout;
  Matrices matrices;
};

/// The triangles as they lie in the tensor that `value` loads, whatever is beside them there.
std::optional<Triangles> triangles_in_place(const Scalar& value, const Sizes& shape, const Layouts& layouts,
                                            const Target& target) {
  const bool conjugates = value.op() == Op::conj;
  const Scalar& load = conjugates ? value.operand(0) : value;
  if (load.op() != Op::load) return std::nullopt;
  const TensorLayout layout = layouts.of(load.tensor());
  std::optional<Matrices> matrices = as_matrices(load, shape, layout, target);
  if (!matrices || (conjugates && matrices->first.form == Matrix::Form::plain)) return std::nullopt;
  if (conjugates) matrices->first.form = Matrix::Form::adjoint;
  return Triangles{load, layout, *matrices};
}

/// A copy of each distinct triangle.
Triangles packed_triangles(const Definition& matrix, const Target& target) {
  Sizes distinct = matrix.shape();
  for (int axis = 0; axis < matrix.rank() - 2; ++axis) {
    if (!matrix.body().uses(axis)) distinct[axis] = 1;
  }
  const Scalar load = ir::whole_load(Definition::map("packed triangle", distinct, matrix.body()));
  const TensorLayout layout = Layouts::temporary(load.tensor());
  return {load, layout, as_matrices(load, distinct, layout, target).value()};
}

void add_factorization(Ledger& ledger, StoredId id, Matrices result, const MapWriter& write) {
  const Definition tensor = ledger[id].tensor;
  const Scalar is_lower = is_read_by(tensor, tensor.shape());
  const Zone lower = zone_of(is_lower, tensor.shape());
  const Zone demand = std::exchange(ledger[id].valid, lower);
  write(simplify(tensor.body(), ir::Facts(lower)), is_lower, "the triangle that is factored in place");

  result.first.part = Matrix::Part::lower;
  const symbolic::Factorization call{tensor.dtype(), tensor.shape().back(), result.first,
                                     batch_over(tensor.shape(), Sizes(result.strides.size()), result.strides)};
  ledger[id].jobs.push_back(
      {call, "a Cholesky factorization: potrf", flops_of_solver(tensor), 2 * lower.volume() * size_of(call.dtype)});
  ledger[id].valid = hull(demand, lower);
  ledger.add_kernel(id, ir::zero(call.dtype), negate(is_lower), "the zeros above a factor");
}

void add_solve(Ledger& ledger, StoredId id, const Matrices& result, const Target& target, const MapWriter& write) {
  const Definition tensor = ledger[id].tensor;
  const auto [matrix, right_side] = system_of(tensor);
  ledger[id].valid = Zone(tensor.shape());
  write(right_side.body(), truth(true), "the right side that is solved in place");

  const Zone read = zone_of(is_read_by(tensor, matrix.shape()), matrix.shape());
  const Scalar value = read.empty() ? matrix.body() : simplify(matrix.body(), ir::Facts(read));
  std::optional<Triangles> found = triangles_in_place(value, matrix.shape(), ledger.layouts(), target);
  if (value.op() == Op::conj && result.first.form != Matrix::Form::plain) found.reset();
  auto [load, layout, triangles] = found ? *found : packed_triangles(matrix, target);
  const Zone demand = read.image(load.subscripts(), layout.shape());

  triangles.first.part = tensor.triangle().lower ? Matrix::Part::lower : Matrix::Part::upper;
  const symbolic::Solve call{.dtype = tensor.dtype(),
                             .n = matrix.shape().back(),
                             .m = tensor.shape().back(),
                             .a = triangles.first,
                             .unit = tensor.triangle().unit,
                             .c = result.first,
                             .batch = batch_over(tensor.shape(), triangles.strides, result.strides)};
  const SolveJob job{call, ledger.want_stored(load.tensor(), layout, demand)};
  ledger[id].jobs.push_back({job, "a triangular solve: trsm or trsv", flops_of_solver(tensor),
                             (demand.volume() + 2 * ledger[id].valid.volume()) * size_of(call.dtype)});
}

}  // namespace

void add_library_solver(Ledger& ledger, StoredId id, const Target& target, const MapWriter& write) {
  const Definition tensor = ledger[id].tensor;
  if (!target.has_lapack) bug("{} needs a library that the target lacks", tensor.name());
  const Scalar load = ir::whole_load(tensor);
  const std::optional<Matrices> result = as_matrices(load, tensor.shape(), ledger[id].layout, target);
  const Matrix::Form fastest = as_matrices(load, tensor.shape(), Layouts::temporary(tensor), target).value().first.form;
  const bool factors = tensor.kind() == Definition::Kind::cholesky;
  if (!result || (target.is_gpu() && result->first.form != fastest)) {
    ledger.add_copy(id, factors ? masked(is_read_by(tensor, tensor.shape()), load) : load,
                    "a copy, from the layout that the library writes");
  } else if (factors) {
    add_factorization(ledger, id, *result, write);
  } else {
    add_solve(ledger, id, *result, target, write);
  }
}

}  // namespace tensorc::compiler
