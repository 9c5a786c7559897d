#include <algorithm>
#include <cmath>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// Its derivative at 0 is 0.
Expr root_of(const Expr& power, double order) {
  return where(order > 0 ? power == 0 : Expr(false), 0, order == 2 ? sqrt(power) : pow(power, 1 / order));
}

Expr vector_norm(const Expr& x, double order, const std::vector<int>& axes) {
  const auto is_empty = [&](int axis) { return x.extents()[axis] == 0; };
  if (order == 2) return root_of(sum(real(x * conj(x)), axes), order);
  if (order == 1 || (order == INFINITY && std::ranges::any_of(axes, is_empty))) return sum(abs(x), axes);
  if (order == 0) return sum(astype(x != 0, ir::real_type(x.dtype())), axes);
  if (std::isinf(order)) return order > 0 ? max(abs(x), axes) : min(abs(x), axes);
  return root_of(sum(pow(abs(x), order), axes), order);
}

Expr matrix_norm(const Expr& x, const NormOrder& order, const std::vector<int>& axes) {
  if (order == NormOrder("fro")) return vector_norm(x, 2, axes);
  std::vector<int> last = without(axes_of("norm", x, {}), axes);
  last.insert(last.end(), axes.begin(), axes.end());
  const Expr matrices = transpose(x, last);
  if (order == NormOrder("nuc")) return sum(svdvals(matrices), -1);
  const double* const number = std::get_if<double>(&order);
  const double size = number != nullptr ? std::abs(*number) : 0;
  if (size != 1 && size != 2 && size != INFINITY)
    fail(R"(norm: the ord of a matrix must be "fro", "nuc", 1, 2, inf or the negative of one of those numbers)");
  const Expr lengths = size == 2 ? svdvals(matrices) : sum(abs(matrices), size == 1 ? -2 : -1);
  return vector_norm(lengths, std::copysign(INFINITY, *number), {lengths.rank() - 1});
}

}  // namespace

Expr norm(const Expr& x, const std::optional<NormOrder>& ord, const Axes& axis, bool keepdims) {
  const DType dtype = ir::is_inexact(x.dtype()) ? x.dtype() : DType::f64;
  const Expr wide = astype(x, ir::compute_type(dtype));
  const std::vector<int> axes = axes_of("norm", x, axis);
  if ((ord || axis.listed) && axes.size() != 1 && axes.size() != 2)
    fail("norm: is taken over one axis or two, but got {} of {}", axes.size(), describe(x));
  if (ord && axes.size() == 1 && !std::holds_alternative<double>(*ord))
    fail(R"(norm: the ord of a vector must be a number, but is "{}")", std::get<std::string_view>(*ord));

  const Expr value = !ord               ? vector_norm(wide, 2, axes)
                     : axes.size() == 1 ? vector_norm(wide, std::get<double>(*ord), axes)
                                        : matrix_norm(wide, *ord, axes);
  const Expr result = astype(value, ir::real_type(dtype));
  return keepdims ? reshape(result, merged<Size>(value.extents(), axes, Sizes(axes.size(), 1))) : result;
}

}  // namespace tensorc
