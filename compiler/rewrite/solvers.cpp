#include "compiler/rewrite/solvers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/solver_route.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

std::int64_t height(const Definition& matrices) { return matrices.shape()[matrices.rank() - 2]; }
std::int64_t width(const Definition& matrices) { return matrices.shape().back(); }

/// A multiple of a vector's width, for the products' sake. Only a device with little local memory halves less than one.
std::int64_t first_half(std::int64_t n) {
  if (n == 1) fail("the device has too little local memory for a factorization or a solve");
  return ir::round_up(ir::ceil_div(n, 2), n > 16 ? 16 : 1);
}

/// Builds definitions over the batch axes of one solver, from their rows and columns.
class Blocks {
 public:
  Blocks(const Definition& solver, const Target& target)
      : target_(target),
        name_(solver.name()),
        dtype_(solver.dtype()),
        batch_(solver.shape().begin(), solver.shape().end() - 2) {}

  Definition of(const Definition& solver) const {
    if (solver.calls(ir::Routine::solve_triangular)) {
      const std::vector<Definition> system = arguments_of(solver);
      return solve(system[0], system[1], solver.call().triangle);
    }
    // A failure spreads to all that comes after it, so the last pivot tells.
    const std::int64_t n = height(solver);
    const Definition l = factor(arguments_of(solver)[0]);
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    return map(n, n, [&](const Index& i, const Index& j) {
      return masked(ir::at_most(j, i), ir::select(ir::unary(Op::isnan, inside(l, n - 1, n - 1)),
                                                  ir::constant(std::complex(nan, nan), dtype_), inside(l, i, j)));
    });
  }

 private:
  using Element = std::function<Scalar(const Index& row, const Index& column)>;

  int row_variable() const { return static_cast<int>(batch_.size()); }

  Sizes shape(std::int64_t rows, std::int64_t columns) const {
    Sizes extents = batch_;
    extents.insert(extents.end(), {rows, columns});
    return extents;
  }

  std::vector<Index> point(std::initializer_list<Index> last) const {
    std::vector<Index> subscripts = ir::axes_of(batch_);
    subscripts.insert(subscripts.end(), last);
    return subscripts;
  }

  Scalar at(const Definition& a, const Index& i, const Index& j) const { return ir::load(a, point({i, j})); }

  /// As `at`, but it looks into a map, so that a part of it is all that is computed.
  Scalar inside(const Definition& a, const Index& i, const Index& j) const {
    return a.kind() == Definition::Kind::map ? ir::substitute(a.body(), point({i, j})) : at(a, i, j);
  }

  Definition map(std::int64_t rows, std::int64_t columns, const Element& element) const {
    const Scalar body = element(Index::axis(row_variable(), rows), Index::axis(row_variable() + 1, columns));
    return simplify(Definition::map(name_, shape(rows, columns), body));
  }

  Definition block(const Definition& a, ir::Interval rows, ir::Interval columns) const {
    const Definition part = map(rows.size(), columns.size(),
                                [&](const Index& i, const Index& j) { return inside(a, i + rows.lo, j + columns.lo); });
    const Scalar& body = part.body();
    const bool is_whole = ir::is_whole_load(body, part.shape());
    return is_whole ? body.tensor() : part;
  }

  Definition adjoint(const Definition& a) const {
    return map(width(a), height(a), [&](const Index& i, const Index& j) { return conjugated(at(a, j, i)); });
  }

  /// c - a @ b
  Definition minus_product(const Definition& c, const Definition& a, const Definition& b) const {
    const std::vector<Index> ijk = ir::axes_of(Sizes{height(a), width(b), width(a)}, row_variable());
    const Definition product = Definition::reduce(name_, c.shape(), Op::add, {width(a)},
                                                  ir::binary(Op::mul, at(a, ijk[0], ijk[2]), at(b, ijk[2], ijk[1])));
    return map(height(c), width(c),
               [&](const Index& i, const Index& j) { return ir::binary(Op::sub, inside(c, i, j), at(product, i, j)); });
  }

  Definition factor(const Definition& a) const {
    const std::int64_t n = height(a);
    if (room_beside(n, dtype_, target_) >= 0) {
      const auto lower = [&](const Index& i, const Index& j) { return masked(ir::at_most(j, i), inside(a, i, j)); };
      return Definition::call(name_, {ir::Routine::cholesky}, std::array{map(n, n, lower)});
    }
    const std::int64_t half = first_half(n);
    const ir::Interval first{0, half - 1};
    const ir::Interval second{half, n - 1};
    const Definition top = factor(block(a, first, first));
    const Definition w = solve(top, adjoint(block(a, second, first)), {});
    const Definition bottom = factor(minus_product(block(a, second, second), adjoint(w), w));
    return map(n, n, [&](const Index& i, const Index& j) {
      const Scalar left = ir::select(ir::at_most(half, i), conjugated(at(w, j, i - half)), at(top, i, j));
      return ir::select(ir::at_most(half, j), masked(ir::at_most(half, i), at(bottom, i - half, j - half)), left);
    });
  }

  Definition solve(const Definition& t, const Definition& b, ir::Triangle triangle) const {
    const std::int64_t n = height(b);
    constexpr std::int64_t fewest_columns = 32;
    if (room_beside(n, dtype_, target_) >= std::min({width(b), fewest_columns, 2 * n}))
      return solve_in_strips(t, b, triangle);

    const std::int64_t half = first_half(n);
    ir::Interval first{0, half - 1};
    ir::Interval second{half, n - 1};
    if (!triangle.lower) std::swap(first, second);
    const ir::Interval all{0, width(b) - 1};
    Definition top = solve(block(t, first, first), block(b, first, all), triangle);
    Definition bottom =
        solve(block(t, second, second), minus_product(block(b, second, all), block(t, second, first), top), triangle);
    if (!triangle.lower) std::swap(top, bottom);
    return map(n, width(b), [&](const Index& i, const Index& j) {
      return ir::select(ir::at_most(half, i), at(bottom, i - half, j), at(top, i, j));
    });
  }

  /// The strips of columns are one more batch axis, if there are several.
  Definition solve_in_strips(const Definition& t, const Definition& b, ir::Triangle triangle) const {
    const std::int64_t n = height(b);
    const std::int64_t m = width(b);
    const std::int64_t strips = ir::ceil_div(m, room_beside(n, dtype_, target_));
    const std::int64_t each = ir::ceil_div(m, strips);
    Sizes extents = shape(n, each);
    if (strips > 1) extents.insert(extents.end() - 2, strips);

    const int rank = static_cast<int>(extents.size());
    const Index i = Index::axis(rank - 2, n);
    const Index j = Index::axis(rank - 1, n);
    const Index column = Index::axis(row_variable(), strips) * each + Index::axis(rank - 1, each);
    Sizes square = extents;
    square.back() = n;
    const std::array system{Definition::map(name_, square, masked(ir::in_triangle(triangle, i, j), at(t, i, j))),
                            Definition::map(name_, extents, masked(ir::at_most(column, m - 1), at(b, i, column)))};
    Definition x = Definition::call(name_, {.routine = ir::Routine::solve_triangular, .triangle = triangle}, system);
    if (strips == 1) return x;
    return map(n, m, [&](const Index& row, const Index& at) {
      return ir::load(x, point({floor_div(at, each), row, floor_mod(at, each)}));
    });
  }

  const Target& target_;
  std::string name_;
  DType dtype_;
  Sizes batch_;
};

/// The small solvers wait for each other, and each level of halving passes over the matrices a few times.
double seconds_in_blocks(const Definition& solver, const CostModel& cost) {
  const double leaves = std::ceil(static_cast<double>(height(solver)) / most_small_rows);
  const double levels = 1 + std::log2(leaves);
  const double steps = solver.calls(ir::Routine::cholesky) ? leaves * (1 + levels) / 2 : leaves;
  const double bytes = points_in(solver.domain()) * size_of(solver.dtype());
  return 8 * steps * cost.launch() + cost.moving(3 * levels * bytes) +
         cost.computing(flops_of_call(solver), ir::real_type(solver.dtype()));
}

/// The same solve, with the batch axes along which its triangle does not change among its columns.
Definition with_batch_as_columns(const Definition& solve) {
  const std::vector<Definition> system = arguments_of(solve);
  const int row = solve.rank() - 2;
  Sizes shape = solve.shape();
  Sizes shared(shape.size(), 1);
  for (int axis = 0; axis < row; ++axis) {
    if (!system[0].body().uses(axis)) std::swap(shape[axis], shared[axis]);
  }
  shared.back() = width(solve);
  shape.back() = ir::element_count(shared);
  if (shape == solve.shape()) return solve;

  const std::vector<Index> wide = ir::axes_of(shape);
  std::vector<Index> source = ir::unflatten(wide.back(), shared);
  std::vector<Index> found = ir::axes_of(solve.shape());
  std::vector<Index> among_columns = found;
  for (int axis = 0; axis <= row; ++axis) {
    source[axis] = source[axis] + wide[axis];
    (shared[axis] > 1 ? found : among_columns)[axis] = 0;
  }
  found.back() = ir::offset_of(among_columns, ir::row_major_strides(shared));
  Sizes square = shape;
  square.back() = height(solve);
  const std::array operands{Definition::map(solve.name(), square, system[0].body()),
                            Definition::map(solve.name(), shape, ir::substitute(system[1].body(), source))};
  return Definition::map(solve.name(), solve.shape(),
                         ir::load(Definition::call(solve.name(), solve.call(), operands), found));
}

/// The solution of a few banded systems with many columns, as that of a batch with a strip of them each. Every item
/// factors the band again, so a strip is about as wide as that.
Definition with_columns_as_batch(const Definition& solve, const Target& target) {
  constexpr std::int64_t fewest_strips = 8;
  const int row = solve.rank() - 2;
  const std::int64_t each = std::max<std::int64_t>(solve.call().below, 1);
  const double items_to_fill = target.rates.batches.threads_to_fill * target.processors * target.arithmetic_bytes() / 4;
  if (solve.component() != 0 || solve.shape().back() < fewest_strips * each ||
      points_in(ir::batch_of(solve)) >= items_to_fill)
    return solve;

  const std::int64_t m = width(solve);
  std::vector<Definition> operands;
  for (const Definition& argument : arguments_of(solve)) {
    const bool is_band = operands.empty();
    Sizes shape = argument.shape();
    shape.insert(shape.begin() + row, ir::ceil_div(m, each));
    if (!is_band) shape.back() = each;
    std::vector<Index> source = ir::axes_of(shape);
    if (!is_band) source.back() = source.back() + source[row] * each;
    source.erase(source.begin() + row);
    const Scalar is_inside = is_band ? truth(true) : ir::at_most(source.back(), m - 1);
    operands.push_back(
        simplify(Definition::map(solve.name(), shape, masked(is_inside, ir::substitute(argument.body(), source)))));
  }
  std::vector<Index> found = ir::axes_of(solve.shape());
  const Index column = std::exchange(found.back(), floor_mod(found.back(), each));
  found.insert(found.begin() + row, floor_div(column, each));
  return Definition::map(solve.name(), solve.shape(),
                         ir::load(Definition::call(solve.name(), solve.call(), operands), found));
}

/// A library may not end, or may write anything, if it is given inf or NaN. It does not clear the lower half of R.
Definition with_finite_operand(const Definition& call) {
  const Definition given = arguments_of(call).front();
  const Scalar element = ir::whole_load(given);
  const Scalar is_bad = ir::unary(Op::isnan, ir::binary(Op::sub, element, element));
  const Scalar fails = ir::whole_load(
      Definition::reduce("not finite", ir::batch_of(call), Op::maximum, {height(given), width(given)}, is_bad));
  const std::array safe{given.with_body(ir::select(fails, ir::zero(given.dtype()), element))};
  const Scalar found =
      ir::whole_load(Definition::call(call.name(), call.call(), safe).with_component(call.component()));
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const Scalar value = ir::select(fails, ir::constant(std::complex(nan, nan), call.dtype()), found);
  const std::vector<Index> axes = ir::axes_of(call.shape());
  const bool is_upper = call.calls(ir::Routine::qr) && call.component() == 1;
  return Definition::map(call.name(), call.shape(),
                         is_upper ? masked(ir::at_most(axes[call.rank() - 2], axes.back()), value) : value);
}

Definition routed(const Definition& solver, const CostModel& cost) {
  const std::optional<double> library = library_seconds(solver, cost);
  if (!solver.calls(ir::Routine::cholesky) && !solver.calls(ir::Routine::solve_triangular)) {
    const auto& [rows, columns] = solver.call().operands.front();
    if (library) return solver.calls(ir::Routine::lu) ? solver : with_finite_operand(solver);
    fail("{}: {} has no library for the routine {}, and matrices of {} by {} are too large for a kernel{}",
         solver.name(), cost.target().architecture, ir::info_of(solver.call().routine).name, rows, columns,
         solver.calls(ir::Routine::lu) ? ". That routine serves solve, inv, det and slogdet. If the matrix is positive "
                                         "definite, mark it with posdef, and any size will run"
                                       : "");
  }
  // Blocks make a long plan, and have to be well worth it.
  if (library && (!cost.target().is_gpu() || *library <= 1.5 * seconds_in_blocks(solver, cost))) return solver;
  return Blocks(solver, cost.target()).of(solver);
}

}  // namespace

ir::Program cut_solvers(const ir::Program& program, const CostModel& cost) {
  return ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    if (current.calls(ir::Routine::band_solve)) return with_columns_as_batch(current, cost.target());
    if (!current.is_call() || ir::is_sort(current.call().routine) || suits_kernel(current, cost)) return current;
    const Definition wide = current.calls(ir::Routine::solve_triangular) ? with_batch_as_columns(current) : current;
    if (wide == current) return routed(current, cost);
    return wide.with_body(ir::load(routed(wide.body().tensor(), cost), wide.body().subscripts()));
  });
}

}  // namespace tensorc::compiler
