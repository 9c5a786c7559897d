#pragma once

// The ops of the language, on traced tensors. They follow NumPy 2 unless noted: negative axes count from the end,
// operands broadcast, and types promote. A fault throws an `Error` that names the op and quotes the shapes.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "tensorc/expr.hpp"

namespace tensorc {

/// One axis, several, or by default all.
struct Axes {
  Axes() = default;
  // NOLINTBEGIN(*-explicit-*)
  Axes(int axis) : listed(std::in_place, 1, axis) {}
  Axes(std::initializer_list<int> axes) : listed(axes) {}
  Axes(std::vector<int> axes) : listed(std::move(axes)) {}
  // NOLINTEND(*-explicit-*)

  std::optional<std::vector<int>> listed;
};

// Triangles

/// Keeps the elements on and below, or on and above, diagonal `k`. `axes` are the row axis and the column axis.
TENSORC_API Expr tril(const Expr& a, Size k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1});
TENSORC_API Expr triu(const Expr& a, Size k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1});
/// The same for every order of its indices along `axes`. It reads `a` only where those do not rise, or if not `lower`,
/// where they do not fall: of a matrix, one triangle.
TENSORC_API Expr symmetric(const Expr& a, bool lower = true, const Axes& axes = {-2, -1});
/// Likewise, but each swap of two of those indices changes the sign. It is 0 where two are equal, and reads nothing
/// there.
TENSORC_API Expr antisymmetric(const Expr& a, bool lower = true, const Axes& axes = {-2, -1});
/// The elements on and below diagonal `k`, row by row, as one last axis.
TENSORC_API Expr pack_tril(const Expr& a, std::int64_t k = 0);
/// The square matrices that `pack_tril` packs into `v`, with zeros above diagonal `k`.
TENSORC_API Expr unpack_tril(const Expr& v, std::int64_t k = 0);

// Diagonals

/// The two axes go, and the diagonal becomes the last axis.
TENSORC_API Expr diagonal(const Expr& a, Size offset = 0, int axis1 = -2, int axis2 = -1);
/// The last axis of `v` becomes a diagonal of the result's `axis1` and `axis2`, as in PyTorch.
TENSORC_API Expr diag_embed(const Expr& v, Size offset = 0, int axis1 = -2, int axis2 = -1);
TENSORC_API Expr trace(const Expr& a, Size offset = 0, int axis1 = -2, int axis2 = -1);
TENSORC_API Expr eye(Size n, std::optional<Size> m = std::nullopt, Size k = 0, DType dtype = DType::f64);
/// Axis `b` goes, and the diagonal stays in the place of axis `a`. Their extents must match.
TENSORC_API Expr extract_diagonal(const Expr& x, int a, int b);
/// Adds an axis at position `b` of the result, tied to axis `a` of `x`.
TENSORC_API Expr embed_diagonal(const Expr& x, int a, int b);

// Products

struct GemmOptions {
  Expr alpha = 1;  ///< A number or a tensor of rank 0, as is `beta`.
  Expr beta = 0;
  bool trans_a = false;
  bool trans_b = false;
  bool conj_a = false;
  bool conj_b = false;
  bool conj_c = false;
};

TENSORC_API Expr matmul(const Expr& a, const Expr& b);
TENSORC_API Expr einsum(std::string_view subscripts, const std::vector<Expr>& operands);
/// Sums over the last `axes` axes of `a` and the first of `b`, or over the listed pairs of axes.
TENSORC_API Expr tensordot(const Expr& a, const Expr& b, int axes = 2);
TENSORC_API Expr tensordot(const Expr& a, const Expr& b, const std::vector<int>& axes_a,
                           const std::vector<int>& axes_b);
TENSORC_API Expr outer(const Expr& a, const Expr& b);
/// The Kronecker product, along all axes. Leading axes of extent 1 make the ranks equal.
TENSORC_API Expr kron(const Expr& a, const Expr& b);
/// The cross product of the vectors of three elements that lie along an axis.
TENSORC_API Expr cross(const Expr& a, const Expr& b, int axis = -1);
/// alpha * op(a) @ op(b) + beta * op(c). Where beta is 0, `c` is not read.
TENSORC_API Expr gemm(const Expr& a, const Expr& b, const std::optional<Expr>& c = std::nullopt,
                      const GemmOptions& options = {});

// Making tensors

TENSORC_API Expr zeros(const Sizes& shape, DType dtype = DType::f64);
TENSORC_API Expr ones(const Sizes& shape, DType dtype = DType::f64);
/// By default, it has the type of the value.
TENSORC_API Expr full(const Sizes& shape, const Expr& fill_value, std::optional<DType> dtype = std::nullopt);
/// From `start` up to but not including `stop`, or from 0 up to `start`. All three are numbers or extents.
TENSORC_API Expr arange(const Expr& start, const std::optional<Expr>& stop = std::nullopt, const Expr& step = 1,
                        std::optional<DType> dtype = std::nullopt);
/// `num` evenly spaced values from `start` to `stop`, along a new first axis.
TENSORC_API Expr linspace(const Expr& start, const Expr& stop, Size num = 50, bool endpoint = true);

// Shapes

/// By default, reverses the axes.
TENSORC_API Expr transpose(const Expr& a, const Axes& axes = {});
/// One extent may be -1, for what is left.
TENSORC_API Expr reshape(const Expr& a, const Sizes& shape);
TENSORC_API Expr broadcast_to(const Expr& a, const Sizes& shape);
TENSORC_API Expr flip(const Expr& a, const Axes& axis = {});
/// With no axis, joins the flattened tensors.
TENSORC_API Expr concat(const std::vector<Expr>& arrays, std::optional<int> axis = 0);
/// Joins each row of blocks along the last axis, and those rows along the axis before it.
TENSORC_API Expr block(const std::vector<std::vector<Expr>>& rows);
/// Joins tensors of one shape along a new axis.
TENSORC_API Expr stack(const std::vector<Expr>& arrays, int axis = 0);
/// Shifts cyclically, by one shift for each axis or one for all. With no axis, shifts the flattened tensor.
TENSORC_API Expr roll(const Expr& a, const Sizes& shift, const Axes& axis = {});
inline Expr roll(const Expr& a, std::int64_t shift, const Axes& axis = {}) { return roll(a, Sizes{shift}, axis); }
/// Each element `repeats` times. With no axis, those of the flattened tensor.
TENSORC_API Expr repeat(const Expr& a, Size repeats, std::optional<int> axis = std::nullopt);
/// The whole tensor, `reps` times along each of the last axes.
TENSORC_API Expr tile(const Expr& a, const Sizes& reps);
/// Each run of `size` neighbours along an axis, as a new last axis.
TENSORC_API Expr sliding_window(const Expr& a, Size size, int axis = -1);
/// `a` after NumPy's `a[subscripts] = values`. Of values that go to one place, the last wins.
TENSORC_API Expr assigned(const Expr& a, const std::vector<AdvancedSubscript>& subscripts, const Expr& values);
/// What lies beyond the ends of an axis, under NumPy's names.
enum class PadMode : std::uint8_t { edge, reflect, symmetric, wrap };
TENSORC_API Expr pad(const Expr& a, const std::vector<std::pair<Size, Size>>& pad_width, PadMode mode);
/// Widths and values are (before, after) for each axis, or one such pair for all axes.
TENSORC_API Expr pad(const Expr& a, const std::vector<std::pair<Size, Size>>& pad_width,
                     const std::vector<std::pair<Expr, Expr>>& constant_values = {{0, 0}});
template <std::integral Integer>
Expr pad(const Expr& a, const std::vector<std::pair<Integer, Integer>>& pad_width,
         const std::vector<std::pair<Expr, Expr>>& constant_values = {{0, 0}}) {
  return pad(a, std::vector<std::pair<Size, Size>>(pad_width.begin(), pad_width.end()), constant_values);
}
/// What becomes of an index into an axis of extent n.
enum class TakeMode : std::uint8_t {
  raise,  ///< From -n to -1 it counts from the end. Any other out of range is an error, for which a GPU is waited for.
  fill,   ///< As `raise`, but gives NaN, or 0 for integers, in place of the error.
  clip,   ///< It is moved to the nearest of 0 to n - 1.
  wrap,   ///< It is taken modulo n.
};
/// With no axis, takes from the flattened tensor.
TENSORC_API Expr take(const Expr& a, const Expr& indices, std::optional<int> axis = std::nullopt,
                      TakeMode mode = TakeMode::raise);
/// `indices` has the rank of `a`, and they broadcast along the other axes. With no axis, `a` is flattened.
TENSORC_API Expr take_along_axis(const Expr& a, const Expr& indices, std::optional<int> axis = -1,
                                 TakeMode mode = TakeMode::raise);
/// `a`, with each of `values` added where `take(a, indices, axis)` would read: `np.add.at` on a copy, with the same
/// bits every time. With `TakeMode::fill`, a value whose index is out of range is dropped.
TENSORC_API Expr scatter_add(const Expr& a, const Expr& indices, const Expr& values, int axis = 0,
                             TakeMode mode = TakeMode::raise);
/// The same with indices that broadcast together, for `axis` and those after it: `{rows, columns}` assembles a matrix.
TENSORC_API Expr scatter_add(const Expr& a, const std::vector<Expr>& indices, const Expr& values, int axis = 0,
                             TakeMode mode = TakeMode::raise);

// Order

/// NaN counts as greater than all numbers, and equal elements keep their order. With no axis, `a` is flattened.
TENSORC_API Expr sort(const Expr& a, std::optional<int> axis = -1, bool descending = false);
/// The places that `sort` takes its elements from.
TENSORC_API Expr argsort(const Expr& a, std::optional<int> axis = -1, bool descending = false);
/// The first `k` elements of `sort`, and of `argsort`.
TENSORC_API std::pair<Expr, Expr> topk(const Expr& a, std::int64_t k, int axis = -1, bool largest = true);
/// For each of `values`, the first place in the sorted vector `a` at which it keeps the order, or with `right` the
/// last.
TENSORC_API Expr searchsorted(const Expr& a, const Expr& values, bool right = false);
/// The value below which the fraction `q` of the elements lies, interpolated linearly. The axes of `q` come first.
TENSORC_API Expr quantile(const Expr& a, const Expr& q, const Axes& axis = {}, bool keepdims = false);
/// The line through the points (`xp`, `fp`) at `x`, and level beyond the ends. `xp` rises.
TENSORC_API Expr interp(const Expr& x, const Expr& xp, const Expr& fp);

// Elementwise

/// A float becomes an integer by truncation, saturating at the type's limits; NaN becomes 0.
TENSORC_API Expr astype(const Expr& x, DType dtype);
/// The same values. As a result it is a `BlockSparse`, with the blocks that can be non-zero.
TENSORC_API Expr to_blocks(const Expr& a);
/// The side not chosen has no effect, even if it is NaN.
TENSORC_API Expr where(const Expr& condition, const Expr& x, const Expr& y);
/// The language's `**` and `//`.
TENSORC_API Expr pow(const Expr& x, const Expr& y);
TENSORC_API Expr floor_divide(const Expr& x, const Expr& y);
TENSORC_API Expr minimum(const Expr& x, const Expr& y);
TENSORC_API Expr maximum(const Expr& x, const Expr& y);
TENSORC_API Expr abs(const Expr& x);
TENSORC_API Expr sign(const Expr& x);
TENSORC_API Expr sqrt(const Expr& x);
TENSORC_API Expr rsqrt(const Expr& x);
TENSORC_API Expr exp(const Expr& x);
TENSORC_API Expr expm1(const Expr& x);
TENSORC_API Expr log(const Expr& x);
TENSORC_API Expr log1p(const Expr& x);
TENSORC_API Expr sin(const Expr& x);
TENSORC_API Expr cos(const Expr& x);
TENSORC_API Expr tanh(const Expr& x);
TENSORC_API Expr erf(const Expr& x);
TENSORC_API Expr sigmoid(const Expr& x);
TENSORC_API Expr floor(const Expr& x);
TENSORC_API Expr ceil(const Expr& x);
TENSORC_API Expr tan(const Expr& x);
TENSORC_API Expr sinh(const Expr& x);
TENSORC_API Expr cosh(const Expr& x);
TENSORC_API Expr asin(const Expr& x);
TENSORC_API Expr acos(const Expr& x);
TENSORC_API Expr atan(const Expr& x);
TENSORC_API Expr asinh(const Expr& x);
TENSORC_API Expr acosh(const Expr& x);
TENSORC_API Expr atanh(const Expr& x);
TENSORC_API Expr log2(const Expr& x);
TENSORC_API Expr log10(const Expr& x);
TENSORC_API Expr cbrt(const Expr& x);
TENSORC_API Expr trunc(const Expr& x);
/// Halves go to the even side.
TENSORC_API Expr round(const Expr& x, int decimals = 0);
TENSORC_API Expr atan2(const Expr& y, const Expr& x);
TENSORC_API Expr hypot(const Expr& x, const Expr& y);
TENSORC_API Expr logaddexp(const Expr& x, const Expr& y);
TENSORC_API Expr copysign(const Expr& x, const Expr& y);
/// The neighbour of `x` in its type that lies toward `y`.
TENSORC_API Expr nextafter(const Expr& x, const Expr& y);
/// Where the limits cross, `max` wins.
TENSORC_API Expr clip(const Expr& x, const std::optional<Expr>& min = std::nullopt,
                      const std::optional<Expr>& max = std::nullopt);
TENSORC_API Expr signbit(const Expr& x);
TENSORC_API Expr isinf(const Expr& x);
TENSORC_API Expr isfinite(const Expr& x);
TENSORC_API Expr isnan(const Expr& x);
TENSORC_API Expr conj(const Expr& x);
TENSORC_API Expr real(const Expr& x);
TENSORC_API Expr imag(const Expr& x);

// Reductions

TENSORC_API Expr sum(const Expr& a, const Axes& axis = {}, bool keepdims = false);
TENSORC_API Expr prod(const Expr& a, const Axes& axis = {}, bool keepdims = false);
TENSORC_API Expr max(const Expr& a, const Axes& axis = {}, bool keepdims = false);
TENSORC_API Expr min(const Expr& a, const Axes& axis = {}, bool keepdims = false);
TENSORC_API Expr mean(const Expr& a, const Axes& axis = {}, bool keepdims = false);
/// With no axis, runs over the flattened tensor.
TENSORC_API Expr cumsum(const Expr& a, std::optional<int> axis = std::nullopt);
TENSORC_API Expr cumprod(const Expr& a, std::optional<int> axis = std::nullopt);
/// The differences of neighbours along an axis, taken `n` times.
TENSORC_API Expr diff(const Expr& a, int n = 1, int axis = -1);
/// h[t] = a[t] * h[t - 1] + b[t] along an axis, from h[-1] = 0.
TENSORC_API Expr recurrence(const Expr& a, const Expr& b, int axis = -1);
/// A row of only -inf gives NaN.
TENSORC_API Expr softmax(const Expr& a, const Axes& axis = -1);
TENSORC_API Expr log_softmax(const Expr& a, const Axes& axis = -1);
/// log(sum(exp(a))), without overflow.
TENSORC_API Expr logsumexp(const Expr& a, const Axes& axis = {}, bool keepdims = false);
/// The first place of the extremum, or of a NaN. With no axis, it is a place in the flattened tensor.
TENSORC_API Expr argmax(const Expr& a, std::optional<int> axis = std::nullopt, bool keepdims = false);
TENSORC_API Expr argmin(const Expr& a, std::optional<int> axis = std::nullopt, bool keepdims = false);
/// The squared distances from the mean, summed and divided by their number less `ddof`; and the root of that.
TENSORC_API Expr var(const Expr& a, const Axes& axis = {}, const Expr& ddof = 0, bool keepdims = false);
TENSORC_API Expr std(const Expr& a, const Axes& axis = {}, const Expr& ddof = 0, bool keepdims = false);
TENSORC_API Expr any(const Expr& a, const Axes& axis = {}, bool keepdims = false);
TENSORC_API Expr all(const Expr& a, const Axes& axis = {}, bool keepdims = false);

// Linear algebra. Matrices are the last two axes. One that cannot be factored gives NaN in all of its own result.

/// Reads and returns the lower triangle. A matrix that is not positive definite gives NaN in all of its own.
TENSORC_API Expr cholesky(const Expr& a);
/// The x with t @ x = b, where a `b` of rank 1 is a vector. Reads one triangle of `t`; with `unit`, its diagonal counts
/// as ones and is not read.
TENSORC_API Expr solve_triangular(const Expr& t, const Expr& b, bool lower = true, bool unit = false);
/// The x with a @ x = b, where a `b` of rank 1 is a vector.
TENSORC_API Expr solve(const Expr& a, const Expr& b);
/// It is computed only if its elements are read. In a product it becomes a solve.
TENSORC_API Expr inv(const Expr& a);
TENSORC_API Expr det(const Expr& a);
/// The sign of the determinant, and the logarithm of its magnitude.
TENSORC_API std::pair<Expr, Expr> slogdet(const Expr& a);
/// det(a) * inv(a), which a singular matrix has too.
TENSORC_API Expr adjugate(const Expr& a);
/// The Hermitian matrix that has the lower triangle of `a`, with the promise that it is positive definite.
TENSORC_API Expr posdef(const Expr& a);
enum class QrMode : std::uint8_t { reduced, complete };
TENSORC_API std::pair<Expr, Expr> qr(const Expr& a, QrMode mode = QrMode::reduced);
/// The rising eigenvalues of the Hermitian matrix that has one triangle of `a`, and its eigenvectors as columns.
TENSORC_API std::pair<Expr, Expr> eigh(const Expr& a, bool lower = true);
TENSORC_API Expr eigvalsh(const Expr& a, bool lower = true);
/// U, the falling singular values, and V^H.
TENSORC_API std::tuple<Expr, Expr, Expr> svd(const Expr& a, bool full_matrices = true);
TENSORC_API Expr svdvals(const Expr& a);
/// `a` times itself `n` times, or its inverse so for a negative `n`.
TENSORC_API Expr matrix_power(const Expr& a, std::int64_t n);
/// Singular values up to `rtol` times the greatest count as 0. By default that is the longer side times the type's
/// epsilon.
TENSORC_API Expr pinv(const Expr& a, const std::optional<Expr>& rtol = std::nullopt);
TENSORC_API Expr matrix_rank(const Expr& a, const std::optional<Expr>& rtol = std::nullopt);
/// A number, "fro" or "nuc".
struct NormOrder : std::variant<double, std::string_view> {
  using Kinds = std::variant<double, std::string_view>;
  using Kinds::Kinds;
  explicit NormOrder(Kinds order) : Kinds(order) {}
  template <std::integral Integer>
  NormOrder(Integer order) : Kinds(static_cast<double>(order)) {}  // NOLINT(*-explicit-*)
};
/// Of vectors over one axis, or of matrices over two. By default it is the root of the sum of all squares.
TENSORC_API Expr norm(const Expr& x, const std::optional<NormOrder>& ord = std::nullopt, const Axes& axis = {},
                      bool keepdims = false);

// Derivatives. They nest to any order. `x` is an input, or a tensor that `y` is computed from. For a complex `x`, the
// gradient is the derivative by the real part plus i times that by the imaginary part, as in PyTorch.

/// The derivative of a real `y` of rank 0 by each element of `x`.
TENSORC_API Expr grad(const Expr& y, const Expr& x);
TENSORC_API std::vector<Expr> grad(const Expr& y, const std::vector<Expr>& xs);
/// The gradient of `sum(y * cotangent)`, with the cotangent held fixed.
TENSORC_API Expr vjp(const Expr& y, const Expr& x, const Expr& cotangent);
TENSORC_API std::vector<Expr> vjp(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                  const std::vector<Expr>& cotangents);
/// How fast `y` changes as `x` moves along `tangent`.
TENSORC_API Expr jvp(const Expr& y, const Expr& x, const Expr& tangent);
TENSORC_API std::vector<Expr> jvp(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                  const std::vector<Expr>& tangents);
/// The same values, which every derivative takes for constants.
TENSORC_API Expr stop_gradient(const Expr& x);
/// The same values. A derivative by the result counts its uses alone, and no other use of `x`.
TENSORC_API Expr variable(const Expr& x);

// The catalogue

struct OpInfo {
  std::string name;
  std::string family;
  std::string signature;  ///< As a program would call it: "tril(A, k=0, fill=0, axes=(-2, -1))".
  std::string summary;
};

/// Every op that a program can call by name, family by family.
TENSORC_API std::vector<OpInfo> list_ops();

}  // namespace tensorc
