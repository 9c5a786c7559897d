#include "kernels/table.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ir/fail.hpp"
#include "kernels/argument.hpp"
#include "tensorc/csr.hpp"

namespace tensorc {
namespace kernels {
namespace {

template <typename T>
T read_argument(const Operation& op, std::span<const Value> values, std::size_t slot) {
  if (std::optional<T> argument = Argument<T>::read(values[slot])) return std::move(*argument);
  fail("{}: {} must be {}, but is {}", op.name, op.parameters[slot].name, Argument<T>::kind(), to_string(values[slot]));
}

Value value_of_result(const Expr& result) { return {result}; }
Value value_of_result(const Value& result) { return result; }
template <typename Results>
  requires(std::tuple_size<Results>::value > 1)
Value value_of_result(const Results& results) {
  return std::apply([](const auto&... each) { return Value{Tuple{{each}...}}; }, results);
}

template <typename Result, typename... Types, std::size_t... slots>
Value call_with(Result (*function)(Types...), const Operation& op, std::span<const Value> values,
                std::index_sequence<slots...>) {
  // Braces evaluate in order, so the first bad argument is the one reported.
  const std::tuple<std::decay_t<Types>...> arguments{read_argument<std::decay_t<Types>>(op, values, slots)...};
  return value_of_result(std::apply(function, arguments));
}

/// The kinds of the parameters are those of `function`.
template <typename Result, typename... Types>
Operation row(std::string_view family, std::string_view name, Result (*function)(Types...),
              std::vector<Parameter> parameters, std::string_view summary = {}) {
  if (parameters.size() != sizeof...(Types)) bug("the row of '{}' does not match its function", name);
  const auto adapter = [function](const Operation& op, std::span<const Value> values) {
    return call_with(function, op, values, std::index_sequence_for<Types...>());
  };
  return {name, family, std::move(parameters), summary, adapter};
}

// Ops whose C++ form differs from the language's.

Expr gemm_by_name(const Expr& a, const Expr& b, const std::optional<Expr>& c, const Expr& alpha, const Expr& beta,
                  bool trans_a, bool trans_b, bool conj_a, bool conj_b, bool conj_c) {
  return gemm(a, b, c, {alpha, beta, trans_a, trans_b, conj_a, conj_b, conj_c});
}

using AxisLists = std::pair<std::vector<int>, std::vector<int>>;

Expr tensordot_by_name(const Expr& a, const Expr& b, const std::variant<int, AxisLists>& axes) {
  if (const int* count = std::get_if<int>(&axes)) return tensordot(a, b, *count);
  return tensordot(a, b, std::get<AxisLists>(axes).first, std::get<AxisLists>(axes).second);
}

Expr pad_by_name(const Expr& a, const std::vector<std::pair<Size, Size>>& pad_width, std::string_view mode,
                 const std::vector<std::pair<Expr, Expr>>& constant_values) {
  if (mode == "constant") return pad(a, pad_width, constant_values);
  const std::array<std::string_view, 4> modes{"edge", "reflect", "symmetric", "wrap"};
  const auto* const found = std::ranges::find(modes, mode);
  if (found == modes.end())
    fail(R"(pad: mode must be "constant", "edge", "reflect", "symmetric" or "wrap", not "{}")", mode);
  return pad(a, pad_width, static_cast<PadMode>(found - modes.begin()));
}

Expr searchsorted_by_name(const Expr& a, const Expr& values, std::string_view side) {
  if (side != "left" && side != "right") fail(R"(searchsorted: side must be "left" or "right", not "{}")", side);
  return searchsorted(a, values, side == "right");
}

/// One row of blocks needs no second pair of brackets.
Expr block_by_name(const std::variant<std::vector<Expr>, std::vector<std::vector<Expr>>>& arrays) {
  const auto* const row = std::get_if<0>(&arrays);
  if (row == nullptr) return block(std::get<1>(arrays));
  const Expr joined = block({*row});
  return std::ranges::all_of(*row, [](const Expr& each) { return each.rank() < 2; }) ? joined[0] : joined;
}

Value qr_by_name(const Expr& a, std::string_view mode) {
  if (mode == "r") return {qr(a).second};
  if (mode != "reduced" && mode != "complete") fail(R"(qr: mode must be "reduced", "complete" or "r", not "{}")", mode);
  return value_of_result(qr(a, mode == "complete" ? QrMode::complete : QrMode::reduced));
}

template <auto op>
auto with_triangle_named(const Expr& a, std::string_view triangle) {
  const bool lower = triangle == "L" || triangle == "l";
  if (!lower && triangle != "U" && triangle != "u") fail(R"(eigh: UPLO must be "L" or "U", not "{}")", triangle);
  return op(a, lower);
}

Value svd_by_name(const Expr& a, bool full_matrices, bool compute_uv) {
  return compute_uv ? value_of_result(svd(a, full_matrices)) : Value{svdvals(a)};
}

/// `leaves_out` is the op's name for `TakeMode::fill`.
TakeMode mode_named(std::string_view op, std::string_view mode, std::string_view leaves_out = "fill") {
  const std::array<std::string_view, 4> modes{"raise", leaves_out, "clip", "wrap"};
  const auto* const found = std::ranges::find(modes, mode);
  if (found == modes.end()) fail(R"({}: mode must be "raise", "{}", "clip" or "wrap", not "{}")", op, leaves_out, mode);
  return static_cast<TakeMode>(found - modes.begin());
}

Expr take_by_name(const Expr& a, const Expr& indices, std::optional<int> axis, std::string_view mode) {
  return take(a, indices, axis, mode_named("take", mode));
}

Expr take_along_axis_by_name(const Expr& a, const Expr& indices, std::optional<int> axis, std::string_view mode) {
  return take_along_axis(a, indices, axis, mode_named("take_along_axis", mode));
}

Expr scatter_add_by_name(const Expr& a, const std::variant<Expr, std::vector<Expr>>& indices, const Expr& values,
                         int axis, std::string_view mode) {
  // NumPy takes a list of numbers for one array and a tuple for one element, and here the two are the same.
  const auto* several = std::get_if<std::vector<Expr>>(&indices);
  if (several != nullptr &&
      std::ranges::all_of(*several, [](const Expr& each) { return as_literal(each).has_value(); }))
    fail("scatter_add: indices must be a tensor, or a tuple with one for each axis, and not a list of numbers");
  return std::visit(
      [&](const auto& given) { return scatter_add(a, given, values, axis, mode_named("scatter_add", mode, "drop")); },
      indices);
}

/// `correction` is the array API's name for `ddof`.
template <auto op>
Expr with_correction(const Expr& a, const Axes& axis, const Expr& ddof, bool keepdims,
                     const std::optional<Expr>& correction) {
  const std::optional<ir::Number> literal = as_literal(ddof);
  if (correction && (!literal || ir::as_complex(*literal) != 0.0))
    fail("{}: takes ddof or correction, but not both", op == var ? "var" : "std");
  return op(a, axis, correction.value_or(ddof), keepdims);
}

/// Every sort is stable.
template <auto op>
Expr with_stability(const Expr& a, std::optional<int> axis, bool descending, bool /*stable*/) {
  return op(a, axis, descending);
}

// These pick among overloads.
using OfTwo = Expr (*)(const Expr&, const Expr&);
using Roll = Expr (*)(const Expr&, const Sizes&, const Axes&);
using OfThree = Expr (*)(const Expr&, const Expr&, const Expr&);

constexpr std::string_view elementwise = "elementwise";
constexpr std::string_view derivatives = "derivatives";

std::vector<Operation> make_named_ops() {
  const Value none;
  const Value last_two{Tuple{{Expr(-2)}, {Expr(-1)}}};
  const std::vector<Parameter> triangle{"A", {"k", 0}, {"fill", 0}, {"axes", last_two}};
  const std::vector<Parameter> reflection{"A", {"lower", true}, {"axes", last_two}};
  const std::vector<Parameter> ordering{"A", {"axis", -1}, {"descending", false}, {"stable", true}};
  const auto diagonal_of = [](const char* tensor) {
    return std::vector<Parameter>{tensor, {"offset", 0}, {"axis1", -2}, {"axis2", -1}};
  };
  const std::vector<Parameter> reduction{"A", {"axis", none}, {"keepdims", false}};
  const std::vector<Parameter> spread{"A", {"axis", none}, {"ddof", 0}, {"keepdims", false}, {"correction", none}};
  // clang-format off
  return {
      row("triangles", "tril", tril, triangle, "Keeps what is on and below diagonal k"),
      row("triangles", "triu", triu, triangle, "Keeps what is on and above diagonal k"),
      row("triangles", "symmetric", symmetric, reflection, "One triangle and its mirror images, in two or more axes"),
      row("triangles", "antisymmetric", antisymmetric, reflection, "The same, but each swap of axes changes the sign"),
      row("triangles", "pack_tril", pack_tril, {"A", {"k", 0}}, "The elements of tril(A, k), row by row, as one axis"),
      row("triangles", "unpack_tril", unpack_tril, {"v", {"k", 0}}, "The square triangle that pack_tril packs into v"),

      row("diagonals", "diagonal", diagonal, diagonal_of("A"), "A diagonal, as a new last axis"),
      row("diagonals", "diag_embed", diag_embed, diagonal_of("v"), "Puts the last axis on a diagonal of zeros"),
      row("diagonals", "trace", tensorc::trace, diagonal_of("A"), "The sum of a diagonal"),
      row("diagonals", "eye", eye, {"n", {"m", none}, {"k", 0}, {"dtype", Value{DType::f64}}},
          "Ones on diagonal k of an n by m matrix, square by default"),
      row("diagonals", "extract_diagonal", extract_diagonal, {"A", "a", "b"},
          "The diagonal of axes a and b, in the place of a"),
      row("diagonals", "embed_diagonal", embed_diagonal, {"A", "a", "b"}, "Adds an axis at position b, tied to axis a"),

      row("products", "matmul", matmul, {"A", "B"}, "The matrix product A @ B"),
      row("products", "einsum", einsum, {"subscripts", "*operands"}, "A sum of products, in Einstein's notation"),
      row("products", "tensordot", tensordot_by_name, {"A", "B", {"axes", 2}}, "Sums products over pairs of axes"),
      row("products", "kron", kron, {"A", "B"}, "The Kronecker product"),
      row("products", "outer", outer, {"A", "B"}, "The outer product of the flattened tensors"),
      row("products", "cross", cross, {"A", "B", {"axis", -1}}, "The cross product of vectors of three elements"),
      row("products", "gemm", gemm_by_name,
          {"A", "B", {"C", none}, {"alpha", 1}, {"beta", 0}, {"trans_a", false}, {"trans_b", false},
           {"conj_a", false}, {"conj_b", false}, {"conj_c", false}},
          "alpha * op(A) @ op(B) + beta * op(C)"),

      row("making", "zeros", zeros, {"shape", {"dtype", Value{DType::f64}}}, "A tensor that is zero by structure"),
      row("making", "ones", ones, {"shape", {"dtype", Value{DType::f64}}}, "A tensor of ones"),
      row("making", "full", full, {"shape", "fill_value", {"dtype", none}}, "A tensor with one value throughout"),
      row("making", "arange", arange, {"start", {"stop", none}, {"step", 1}, {"dtype", none}},
          "From start up to but not including stop, or from 0 up to start"),
      row("making", "linspace", linspace, {"start", "stop", {"num", 50}, {"endpoint", true}},
          "Evenly spaced values from start to stop"),

      row("shape", "transpose", transpose, {"A", {"axes", none}}, "Reorders the axes; by default, reverses them"),
      row("shape", "reshape", reshape, {"A", "shape"}, "The same elements, in row-major order, in another shape"),
      row("shape", "broadcast_to", broadcast_to, {"A", "shape"}, "Repeats along new axes and those of extent 1"),
      row("shape", "flip", flip, {"A", {"axis", none}}, "Reverses the elements along axes"),
      row("shape", "concat", concat, {"arrays", {"axis", 0}}, "Joins a tuple of tensors along an axis"),
      row("shape", "stack", stack, {"arrays", {"axis", 0}}, "Joins a tuple of tensors along a new axis"),
      row("shape", "block", block_by_name, {"arrays"}, "Assembles a matrix from rows of blocks"),
      row("shape", "roll", static_cast<Roll>(roll), {"A", "shift", {"axis", none}}, "Shifts cyclically along axes"),
      row("shape", "repeat", repeat, {"A", "repeats", {"axis", none}}, "Repeats each element along an axis"),
      row("shape", "tile", tile, {"A", "reps"}, "Repeats the whole tensor along each axis"),
      row("shape", "sliding_window", sliding_window, {"A", "size", {"axis", -1}},
          "Each run of neighbours along an axis, as a new last axis"),
      row("shape", "pad", pad_by_name,
          {"A", "pad_width", {"mode", Value{std::string("constant")}}, {"constant_values", 0}},
          "Adds constants, or mirrored or repeated elements, before and after each axis"),
      row("shape", "take", take_by_name, {"A", "indices", {"axis", none}, {"mode", Value{std::string("raise")}}},
          "The elements at indices along an axis"),
      row("shape", "take_along_axis", take_along_axis_by_name,
          {"A", "indices", {"axis", -1}, {"mode", Value{std::string("raise")}}},
          "The elements at indices along an axis, with their own indices for each place on the others"),
      row("shape", "scatter_add", scatter_add_by_name,
          {"A", "indices", "values", {"axis", 0}, {"mode", Value{std::string("raise")}}},
          "A with values added at indices along an axis, with the same bits every time"),
      row("shape", "csr", csr, {"values", "indices", "indptr", "columns", {"check", true}},
          "The matrix that has these entries, in compressed rows as in SciPy"),

      row(elementwise, "astype", astype, {"A", "dtype"}, "Converts to another type"),
      row(elementwise, "where", where, {"condition", "x", "y"}, "x where the condition holds, and y elsewhere"),
      row(elementwise, "abs", abs, {"x"}, "The absolute value"),
      row(elementwise, "sign", sign, {"x"}, "x / abs(x), and 0 at 0"),
      row(elementwise, "sqrt", sqrt, {"x"}, "The square root"),
      row(elementwise, "rsqrt", rsqrt, {"x"}, "1 / sqrt(x)"),
      row(elementwise, "cbrt", cbrt, {"x"}, "The cube root"),
      row(elementwise, "hypot", hypot, {"x", "y"}, "sqrt(x**2 + y**2), without overflow"),
      row(elementwise, "exp", exp, {"x"}, "The exponential"),
      row(elementwise, "expm1", expm1, {"x"}, "exp(x) - 1, accurate near 0"),
      row(elementwise, "log", log, {"x"}, "The natural logarithm"),
      row(elementwise, "log1p", log1p, {"x"}, "log(1 + x), accurate near 0"),
      row(elementwise, "log2", log2, {"x"}, "The logarithm to base 2"),
      row(elementwise, "log10", log10, {"x"}, "The logarithm to base 10"),
      row(elementwise, "logaddexp", logaddexp, {"x", "y"}, "log(exp(x) + exp(y)), without overflow"),
      row(elementwise, "sin", sin, {"x"}, "The sine"),
      row(elementwise, "cos", cos, {"x"}, "The cosine"),
      row(elementwise, "tan", tan, {"x"}, "The tangent"),
      row(elementwise, "asin", asin, {"x"}, "The inverse sine"),
      row(elementwise, "acos", acos, {"x"}, "The inverse cosine"),
      row(elementwise, "atan", atan, {"x"}, "The inverse tangent"),
      row(elementwise, "atan2", atan2, {"y", "x"}, "The angle of the point (x, y), from -pi to pi"),
      row(elementwise, "sinh", sinh, {"x"}, "The hyperbolic sine"),
      row(elementwise, "cosh", cosh, {"x"}, "The hyperbolic cosine"),
      row(elementwise, "tanh", tanh, {"x"}, "The hyperbolic tangent"),
      row(elementwise, "asinh", asinh, {"x"}, "The inverse hyperbolic sine"),
      row(elementwise, "acosh", acosh, {"x"}, "The inverse hyperbolic cosine"),
      row(elementwise, "atanh", atanh, {"x"}, "The inverse hyperbolic tangent"),
      row(elementwise, "erf", erf, {"x"}, "The error function"),
      row(elementwise, "sigmoid", sigmoid, {"x"}, "1 / (1 + exp(-x))"),
      row(elementwise, "floor", floor, {"x"}, "Rounds down"),
      row(elementwise, "ceil", ceil, {"x"}, "Rounds up"),
      row(elementwise, "trunc", trunc, {"x"}, "Rounds toward zero"),
      row(elementwise, "round", round, {"x", {"decimals", 0}}, "Rounds to the nearest, and halves to the even side"),
      row(elementwise, "copysign", copysign, {"x", "y"}, "The magnitude of x with the sign of y"),
      row(elementwise, "nextafter", nextafter, {"x", "y"}, "The neighbour of x in its type that lies toward y"),
      row(elementwise, "clip", clip, {"x", {"min", none}, {"max", none}}, "x, moved to within the limits"),
      row(elementwise, "minimum", minimum, {"x", "y"}, "The lesser of two; NaN wins"),
      row(elementwise, "maximum", maximum, {"x", "y"}, "The greater of two; NaN wins"),
      row(elementwise, "isnan", isnan, {"x"}, "Whether x is NaN"),
      row(elementwise, "isinf", isinf, {"x"}, "Whether x is infinite"),
      row(elementwise, "isfinite", isfinite, {"x"}, "Whether x is neither infinite nor NaN"),
      row(elementwise, "signbit", signbit, {"x"}, "Whether x has a minus sign, as -0.0 has"),
      row(elementwise, "conj", conj, {"x"}, "The complex conjugate"),
      row(elementwise, "real", real, {"x"}, "The real part"),
      row(elementwise, "imag", imag, {"x"}, "The imaginary part"),
      row(elementwise, "stop_gradient", stop_gradient, {"x"}, "The same values, which derivatives take for constants"),

      row("reductions", "sum", sum, reduction, "The sum over axes"),
      row("reductions", "prod", prod, reduction, "The product over axes"),
      row("reductions", "max", max, reduction, "The greatest element over axes"),
      row("reductions", "min", min, reduction, "The least element over axes"),
      row("reductions", "mean", mean, reduction, "The average over axes"),
      row("reductions", "var", with_correction<var>, spread, "The variance over axes"),
      row("reductions", "std", with_correction<tensorc::std>, spread, "The standard deviation over axes"),
      row("reductions", "any", any, reduction, "Whether any element over axes is true"),
      row("reductions", "all", all, reduction, "Whether all elements over axes are true"),
      row("reductions", "argmax", argmax, reduction, "The first place of the greatest element along an axis"),
      row("reductions", "argmin", argmin, reduction, "The first place of the least element along an axis"),
      row("reductions", "logsumexp", logsumexp, reduction, "log(sum(exp(A))) over axes, without overflow"),
      row("reductions", "cumsum", cumsum, {"A", {"axis", none}}, "Running sums along an axis"),
      row("reductions", "cumprod", cumprod, {"A", {"axis", none}}, "Running products along an axis"),
      row("reductions", "diff", diff, {"A", {"n", 1}, {"axis", -1}}, "The differences of neighbours along an axis"),
      row("reductions", "recurrence", recurrence, {"a", "b", {"axis", -1}},
          "h[t] = a[t] * h[t - 1] + b[t] along an axis, from h[-1] = 0"),
      row("reductions", "softmax", softmax, {"A", {"axis", -1}}, "exp(A), scaled to sum to 1 along an axis"),
      row("reductions", "log_softmax", log_softmax, {"A", {"axis", -1}}, "log(softmax(A)), without underflow"),

      row("order", "sort", with_stability<sort>, ordering, "The elements in order along an axis, with NaN as the greatest"),
      row("order", "argsort", with_stability<argsort>, ordering, "The places that sort takes its elements from"),
      row("order", "topk", topk, {"A", "k", {"axis", -1}, {"largest", true}},
          "The k largest elements along an axis, largest first, and their places"),
      row("order", "searchsorted", searchsorted_by_name, {"A", "values", {"side", Value{std::string("left")}}},
          "The places in a sorted vector at which the values would keep its order"),
      row("order", "quantile", quantile, {"A", "q", {"axis", none}, {"keepdims", false}},
          "The value below which the fraction q of the elements lies"),
      row("order", "interp", interp, {"x", "xp", "fp"}, "Linear interpolation between the points (xp, fp)"),

      row("linear algebra", "cholesky", cholesky, {"A"}, "The lower triangle L for which L @ L.mH is A"),
      row("linear algebra", "solve_triangular", solve_triangular, {"T", "B", {"lower", true}, {"unit", false}},
          "The X for which a triangle of T, times X, is B"),
      row("linear algebra", "solve", solve, {"A", "B"}, "The X for which A @ X is B"),
      row("linear algebra", "inv", inv, {"A"}, "The inverse, which in a product becomes a solve"),
      row("linear algebra", "det", det, {"A"}, "The determinant"),
      row("linear algebra", "slogdet", slogdet, {"A"}, "The determinant's sign, and the logarithm of its magnitude"),
      row("linear algebra", "adjugate", adjugate, {"A"}, "det(A) * inv(A), which a singular matrix has too"),
      row("linear algebra", "posdef", posdef, {"A"}, "The lower triangle and its mirror image, promised to be positive definite"),
      row("linear algebra", "qr", qr_by_name, {"A", {"mode", Value{std::string("reduced")}}}, "Orthonormal columns Q and an upper triangle R, for which Q @ R is A"),
      row("linear algebra", "eigh", with_triangle_named<eigh>, {"A", {"UPLO", Value{std::string("L")}}}, "The rising eigenvalues of a Hermitian matrix, and its eigenvectors"),
      row("linear algebra", "eigvalsh", with_triangle_named<eigvalsh>, {"A", {"UPLO", Value{std::string("L")}}}, "The rising eigenvalues of a Hermitian matrix"),
      row("linear algebra", "svd", svd_by_name, {"A", {"full_matrices", true}, {"compute_uv", true}}, "U, the falling singular values, and V.mH"),
      row("linear algebra", "svdvals", svdvals, {"A"}, "The falling singular values"),
      row("linear algebra", "matrix_power", matrix_power, {"A", "n"}, "A times itself n times"),
      row("linear algebra", "pinv", pinv, {"A", {"rtol", none}}, "The pseudoinverse"),
      row("linear algebra", "matrix_rank", matrix_rank, {"A", {"rtol", none}}, "How many singular values are not next to 0"),
      row("linear algebra", "norm", norm, {"x", {"ord", none}, {"axis", none}, {"keepdims", false}}, "The norm of vectors or of matrices"),

      row(derivatives, "grad", static_cast<OfTwo>(grad), {"y", "x"}, "The derivative of a number y by each element of x"),
      row(derivatives, "vjp", static_cast<OfThree>(vjp), {"y", "x", "cotangent"},
          "The gradient of sum(y * cotangent) by x"),
      row(derivatives, "jvp", static_cast<OfThree>(jvp), {"y", "x", "tangent"},
          "How fast y changes as x moves along the tangent"),
      row(derivatives, "variable", variable, {"x"}, "The same values, whose uses a derivative tells from those of x"),

      row("blocks", "to_blocks", to_blocks, {"A"}, "As a result, is block-sparse with the blocks that can be non-zero"),
  };
  // clang-format on
}

template <typename Function>
Operation prefix(std::string_view symbol) {
  return row(elementwise, symbol, +[](const Expr& x) { return Function{}(x); }, {"the operand"});
}

template <typename Function>
Operation infix(std::string_view symbol) {
  return row(elementwise, symbol, +[](const Expr& x, const Expr& y) { return Function{}(x, y); },
             {"the left side", "the right side"});
}

std::vector<Operation> make_operators() {
  return {
      row(elementwise, "+", +[](const Expr& x) { return +x; }, {"the operand"}),
      prefix<std::negate<>>("-"),
      prefix<std::bit_not<>>("~"),
      infix<std::plus<>>("+"),
      infix<std::minus<>>("-"),
      infix<std::multiplies<>>("*"),
      infix<std::divides<>>("/"),
      infix<std::modulus<>>("%"),
      infix<std::bit_and<>>("&"),
      infix<std::bit_or<>>("|"),
      infix<std::bit_xor<>>("^"),
      row(elementwise, "<<", +[](const Expr& x, const Expr& y) { return x << y; }, {"the left side", "the right side"}),
      row(elementwise, ">>", +[](const Expr& x, const Expr& y) { return x >> y; }, {"the left side", "the right side"}),
      infix<std::equal_to<>>("=="),
      infix<std::not_equal_to<>>("!="),
      infix<std::less<>>("<"),
      infix<std::less_equal<>>("<="),
      infix<std::greater<>>(">"),
      infix<std::greater_equal<>>(">="),
      row(elementwise, "//", floor_divide, {"the left side", "the right side"}),
      row(elementwise, "**", pow, {"the left side", "the right side"}),
      row("products", "@", matmul, {"the left side", "the right side"}),
      row("shape", ".T", +[](const Expr& a) { return a.T(); }, {"the operand"}),
      row("shape", ".mT", +[](const Expr& a) { return a.mT(); }, {"the operand"}),
      row("shape", ".mH", +[](const Expr& a) { return a.mH(); }, {"the operand"}),
  };
}

// Made at load: a child of `fork` would wait forever for a local static that another thread was making.
const std::vector<Operation> op_table = make_named_ops();
const std::vector<Operation> operator_table = make_operators();

}  // namespace

std::span<const Operation> named_ops() { return op_table; }
std::span<const Operation> operators() { return operator_table; }

const Operation* find_op(std::string_view name) {
  const auto found = std::ranges::find(named_ops(), name, &Operation::name);
  return found == named_ops().end() ? nullptr : &*found;
}

const Operation* find_operator(std::string_view symbol, std::size_t operands) {
  const auto found = std::ranges::find_if(
      operator_table, [&](const Operation& op) { return op.name == symbol && op.parameters.size() == operands; });
  return found == operator_table.end() ? nullptr : &*found;
}

bool is_named_by_user(const ir::Definition& tensor) {
  if (tensor.kind() == ir::Definition::Kind::input) return true;
  const std::string& name = tensor.name();
  const bool names_operator = name == ir::name_of(tensor.body().op()) || name == "slice" || name == "scalar";
  return !names_operator && find_op(name) == nullptr;
}

bool is_elementwise(const Operation& op) { return op.family == elementwise; }

bool is_differentiated_by(const Operation& op, std::size_t slot) { return op.family == derivatives && slot == 1; }

}  // namespace kernels

std::vector<OpInfo> list_ops() {
  std::vector<OpInfo> list;
  for (const kernels::Operation& op : kernels::named_ops()) {
    list.push_back({std::string(op.name), std::string(op.family), signature_of(op), std::string(op.summary)});
  }
  return list;
}

}  // namespace tensorc
