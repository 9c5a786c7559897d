#include "compiler/plan/lapack.hpp"

#include <array>
#include <limits>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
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

std::vector<symbolic::BatchAxis> batch_over(const Sizes& shape, const Sizes& a, const Sizes& b, const Sizes& c) {
  std::vector<symbolic::BatchAxis> batch;
  for (std::size_t axis = 0; axis < c.size(); ++axis) {
    if (shape[axis] > 1) batch.push_back({shape[axis], a.empty() ? 0 : a[axis], b.empty() ? 0 : b[axis], c[axis]});
  }
  return batch;
}

Scalar is_read_by(const Definition& solver, const Sizes& square) {
  const std::vector<ir::Index> axes = ir::axes_of(square);
  return ir::in_triangle(solver.call().triangle, axes[axes.size() - 2], axes.back());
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
  write(simplify(arguments_of(tensor)[0].body(), ir::Facts(lower)), is_lower, "the triangle that is factored in place");

  result.first.part = Matrix::Part::lower;
  const symbolic::LibraryCall call{.dtype = tensor.dtype(),
                                   .m = tensor.shape().back(),
                                   .n = tensor.shape().back(),
                                   .c = result.first,
                                   .batch = batch_over(tensor.shape(), {}, {}, result.strides)};
  ledger[id].jobs.push_back({CallJob{call}, "a Cholesky factorization: potrf", flops_of_call(tensor),
                             2 * lower.volume() * size_of(call.dtype)});
  ledger[id].valid = hull(demand, lower);
  ledger.add_kernel(id, ir::zero(call.dtype), negate(is_lower), "the zeros above a factor");
}

void add_solve(Ledger& ledger, StoredId id, const Matrices& result, const Target& target, const MapWriter& write) {
  const Definition tensor = ledger[id].tensor;
  const std::vector<Definition> system = arguments_of(tensor);
  const Definition& matrix = system[0];
  ledger[id].valid = Zone(tensor.shape());
  write(system[1].body(), truth(true), "the right side that is solved in place");

  const Zone read = zone_of(is_read_by(tensor, matrix.shape()), matrix.shape());
  const Scalar value = read.empty() ? matrix.body() : simplify(matrix.body(), ir::Facts(read));
  std::optional<Triangles> found = triangles_in_place(value, matrix.shape(), ledger.layouts(), target);
  if (value.op() == Op::conj && result.first.form != Matrix::Form::plain) found.reset();
  auto [load, layout, triangles] = found ? *found : packed_triangles(matrix, target);
  const Zone demand = read.image(load.subscripts(), layout.shape());

  triangles.first.part = tensor.call().triangle.lower ? Matrix::Part::lower : Matrix::Part::upper;
  const symbolic::LibraryCall call{.routine = ir::Routine::solve_triangular,
                                   .dtype = tensor.dtype(),
                                   .m = matrix.shape().back(),
                                   .n = tensor.shape().back(),
                                   .a = triangles.first,
                                   .c = result.first,
                                   .batch = batch_over(tensor.shape(), triangles.strides, {}, result.strides),
                                   .unit = tensor.call().triangle.unit};
  const CallJob job{call, ledger.want_stored(load.tensor(), layout, demand)};
  ledger[id].jobs.push_back({job, "a triangular solve: trsm or trsv", flops_of_call(tensor),
                             (demand.volume() + 2 * ledger[id].valid.volume()) * size_of(call.dtype)});
}

/// Whether the library can write a result with this layout, and at its full speed.
bool suits_library(const Definition& result, const TensorLayout& layout, const Target& target) {
  const TensorLayout best = Layouts::temporary(result);
  if (!result.calls(ir::Routine::cholesky) && !result.calls(ir::Routine::solve_triangular))
    return layout.strides() == best.strides() && layout.alignment() >= size_of(result.dtype());
  const Scalar load = ir::whole_load(result);
  const std::optional<Matrices> given = as_matrices(load, result.shape(), layout, target);
  return given &&
         (!target.is_gpu() || given->first.form == as_matrices(load, result.shape(), best, target).value().first.form);
}

}  // namespace

LibraryCalls::LibraryCalls(const ir::Program& program, Ledger& ledger, const Target& target)
    : ledger_(ledger), target_(target) {
  for (const Definition& tensor : ir::definitions_of(program.outputs)) {
    if (tensor.is_call()) used_.insert(tensor);
  }
}

void LibraryCalls::place(StoredId id, const MapWriter& write) {
  const Definition tensor = ledger_[id].tensor;
  if (!target_.has_lapack) bug("{} needs a library that the target lacks", tensor.name());
  const Scalar load = ir::whole_load(tensor);
  const bool is_cholesky = tensor.calls(ir::Routine::cholesky);
  const auto matrices = [&] { return as_matrices(load, tensor.shape(), ledger_[id].layout, target_).value(); };
  if (!suits_library(tensor, ledger_[id].layout, target_)) {
    ledger_.add_copy(id, is_cholesky ? masked(is_read_by(tensor, tensor.shape()), load) : load,
                     "a copy, from the layout that the library writes");
  } else if (const Definition writer = in_place_result(tensor); writer != tensor) {
    const StoredId owner = ledger_.want_stored(writer, layout_for_library(writer), Zone(writer.shape()));
    ledger_[id].written_by = owner;
    ledger_[id].valid = Zone(tensor.shape());
    further_results_.emplace(tensor, id);
  } else if (is_cholesky) {
    add_factorization(ledger_, id, matrices(), write);
  } else if (tensor.calls(ir::Routine::solve_triangular)) {
    add_solve(ledger_, id, matrices(), target_, write);
  } else {
    add_decomposition(id, write);
  }
}

TensorLayout LibraryCalls::layout_for_library(const Definition& result) const {
  const TensorLayout given = ledger_.layouts().of(result);
  return suits_library(result, given, target_) ? given : Layouts::temporary(result);
}

void LibraryCalls::add_decomposition(StoredId id, const MapWriter& write) {
  const Definition tensor = ledger_[id].tensor;
  const auto [rows, columns] = tensor.call().operands.front();
  ledger_[id].valid = Zone(tensor.shape());
  const ir::Routine routine = tensor.call().routine;
  write(arguments_of(tensor)[0].body(), truth(true),
        ir::is_sort(routine) ? "the keys that are sorted in place" : "the matrix that is factored in place");

  const bool has_vectors =
      used_.contains(tensor) || (routine == ir::Routine::svd && used_.contains(tensor.with_component(2)));
  const symbolic::Matrix square{{}, columns, Matrix::Form::transposed};
  CallJob job{{.routine = routine,
               .dtype = tensor.dtype(),
               .m = rows,
               .n = columns,
               .a = square,
               .b = square,
               .c = {{}, rows, Matrix::Form::transposed},
               .has_vectors = has_vectors}};
  const auto batch_strides = [&](StoredId result) {
    const Sizes& all = ledger_[result].layout.strides();
    return Sizes(all.begin(), all.begin() + tensor.rank() - 2);
  };
  std::array<Sizes, 2> strides;
  for (const Definition& result : ir::results_of(tensor)) {
    if (result == tensor) continue;
    const auto wanted = further_results_.find(result);
    const StoredId other = wanted != further_results_.end() ? wanted->second : ledger_.add_unread(result);
    strides.at(job.further_results.size()) = batch_strides(other);
    job.further_results.push_back(other);
  }
  job.call.batch = batch_over(tensor.shape(), strides[0], strides[1], batch_strides(id));
  // Most of the work is for the vectors.
  const double share = has_vectors || routine == ir::Routine::lu ? 1 : routine == ir::Routine::qr ? 0.5 : 0.3;
  ledger_[id].jobs.push_back({job, fmt::format("the library's {}", ir::info_of(routine).name),
                              share * flops_of_call(tensor), 2 * ledger_[id].valid.volume() * size_of(tensor.dtype())});
}

}  // namespace tensorc::compiler
