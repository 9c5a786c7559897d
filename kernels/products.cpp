#include <numeric>

#include "ir/fail.hpp"
#include "kernels/build.hpp"
#include "kernels/contract.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

Labels counting(int first, int count) {
  Labels labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

Expr matrix_product(std::string_view op, const Expr& a, const Expr& b) {
  require_rank_at_least(op, a, 1);
  require_rank_at_least(op, b, 1);
  const Size inner = b.extents()[std::max(b.rank() - 2, 0)];
  if (a.extents().back() != inner) {
    fail("{}: the inner extents of {} and {} differ: {} and {}", op, describe(a), describe(b), a.extents().back(),
         inner);
  }
  const std::optional<Sizes> batch = broadcast(batch_of(a), batch_of(b));
  if (!batch) fail("{}: the batch axes of {} and {} do not broadcast", op, describe(a), describe(b));

  const int batch_rank = static_cast<int>(batch->size());
  const int row = batch_rank;
  const int column = batch_rank + 1;
  const int summed = batch_rank + 2;
  const auto matrix_labels = [&](const Expr& x, int first, int second) {
    if (x.rank() == 1) return Labels{summed};
    Labels labels = counting(batch_rank - (x.rank() - 2), x.rank() - 2);
    labels.insert(labels.end(), {first, second});
    return labels;
  };
  Labels output = counting(0, batch_rank);
  if (a.rank() > 1) output.push_back(row);
  if (b.rank() > 1) output.push_back(column);
  return contract(op, {{a, matrix_labels(a, row, summed)}, {b, matrix_labels(b, summed, column)}}, output);
}

Expr gemm_operand(const Expr& x, bool transposed, bool conjugated) {
  if (transposed) require_rank_at_least("gemm", x, 2);
  const Expr oriented = transposed ? x.mT() : x;
  return conjugated ? conj(oriented) : oriented;
}

bool is_literal(const Expr& x, double value) {
  const std::optional<ir::Number> literal = as_literal(x);
  return literal && ir::as_complex(*literal) == value;
}

}  // namespace

Expr matmul(const Expr& a, const Expr& b) { return matrix_product("matmul", a, b); }

Expr kron(const Expr& a, const Expr& b) {
  const int rank = std::max(a.rank(), b.rank());
  Sizes outer(rank - a.rank(), 1);
  Sizes inner(rank - b.rank(), 1);
  outer.insert(outer.end(), a.extents().begin(), a.extents().end());
  inner.insert(inner.end(), b.extents().begin(), b.extents().end());
  Sizes shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(checked_extent("kron", outer[axis] * inner[axis]));
  const auto spread = [&](const Expr& factor, bool is_outer) {
    return define("kron", shape, [&](Indices i) {
      for (int axis = 0; axis < rank; ++axis) {
        const Size period = max_of(inner[axis], 1);
        i[axis] = is_outer ? floor_div(i[axis], period) : floor_mod(i[axis], period);
      }
      return at(factor, {i.end() - factor.rank(), i.end()});
    });
  };
  return a.rank() == 0 || b.rank() == 0 ? a * b : spread(a, true) * spread(b, false);
}

Expr tensordot(const Expr& a, const Expr& b, int axes) {
  if (axes < 0 || axes > std::min(a.rank(), b.rank())) {
    fail("tensordot: cannot sum over {} axes of {} and {}", axes, describe(a), describe(b));
  }
  return tensordot(a, b, counting(a.rank() - axes, axes), counting(0, axes));
}

Expr tensordot(const Expr& a, const Expr& b, const std::vector<int>& axes_a, const std::vector<int>& axes_b) {
  if (axes_a.size() != axes_b.size()) {
    fail("tensordot: cannot pair {} axes of {} with {} of {}", axes_a.size(), describe(a), axes_b.size(), describe(b));
  }
  const std::vector<int> left = axes_of("tensordot", a, axes_a);
  const std::vector<int> right = axes_of("tensordot", b, axes_b);
  for (std::size_t n = 0; n < left.size(); ++n) {
    if (a.extents()[left[n]] != b.extents()[right[n]]) {
      fail("tensordot: axis {} of {} and axis {} of {} differ in extent", left[n], describe(a), right[n], describe(b));
    }
  }
  const Labels labels_a = counting(0, a.rank());
  const Labels free_b = without(counting(a.rank(), b.rank()), right);
  Labels output = without(labels_a, left);
  output.insert(output.end(), free_b.begin(), free_b.end());
  return contract("tensordot", {{a, labels_a}, {b, merged(free_b, right, left)}}, output);
}

Expr outer(const Expr& a, const Expr& b) {
  return contract("outer", {{reshape(a, {-1}), {0}}, {reshape(b, {-1}), {1}}}, {0, 1});
}

Expr cross(const Expr& a, const Expr& b, int axis) {
  const auto part = [&](const Expr& x, int n) {
    const int along = axis_of("cross", x, axis);
    if (x.extents()[along] != 3) fail("cross: needs 3 elements along axis {}, but got {}", axis, describe(x));
    return item_along(x, along, n % 3);
  };
  std::vector<Expr> parts;
  for (const int n : {0, 1, 2}) parts.push_back(part(a, n + 1) * part(b, n + 2) - part(a, n + 2) * part(b, n + 1));
  return stack(parts, axis);
}

Expr gemm(const Expr& a, const Expr& b, const std::optional<Expr>& c, const GemmOptions& options) {
  const Expr& alpha = options.alpha;
  const Expr& beta = options.beta;
  require_scalar("gemm", "alpha", alpha);
  require_scalar("gemm", "beta", beta);
  const Expr product = matrix_product("gemm", gemm_operand(a, options.trans_a, options.conj_a),
                                      gemm_operand(b, options.trans_b, options.conj_b));
  const DType dtype = c ? common_type({product, alpha, *c, beta}) : common_type({product, alpha});
  Expr scaled = is_literal(alpha, 1) ? astype(product, dtype) : alpha * astype(product, dtype);
  if (!c) return scaled;

  const std::optional<Sizes> shape = broadcast(product.extents(), c->extents());
  if (!shape) fail("gemm: the product is {}, but C is {}", describe(product), describe(*c));
  if (is_literal(beta, 0)) return broadcast_to(scaled, *shape);
  const Expr addend = beta * astype(gemm_operand(*c, false, options.conj_c), dtype);
  return scaled + (as_literal(beta) ? addend : where(beta == 0, 0, addend));
}

}  // namespace tensorc
