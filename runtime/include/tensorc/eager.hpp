#pragma once

// The operators of `Expr` and the ops of <tensorc/ops.hpp>, but for derivatives, run at once on tensors. Each takes a
// tensor or a number wherever its original takes an `Expr`, and `CallOptions` after all of its parameters. It is a
// cached Function, and returns new row-major tensors on its operands' device.

#include <cstdint>
#include <optional>
#include <utility>

#include "tensorc/eager_call.hpp"
#include "tensorc/function.hpp"
#include "tensorc/ops.hpp"

namespace tensorc {

TENSORC_EAGER(tril);
TENSORC_EAGER(triu);
TENSORC_EAGER(symmetric);
TENSORC_EAGER(antisymmetric);
TENSORC_EAGER(pack_tril);
TENSORC_EAGER(unpack_tril);
TENSORC_EAGER(diagonal);
TENSORC_EAGER(diag_embed);
TENSORC_EAGER(trace);
TENSORC_EAGER(eye);
TENSORC_EAGER(extract_diagonal);
TENSORC_EAGER(embed_diagonal);
TENSORC_EAGER(matmul);
TENSORC_EAGER(einsum);
TENSORC_EAGER(outer);
TENSORC_EAGER(kron);
TENSORC_EAGER(cross);
TENSORC_EAGER(zeros);
TENSORC_EAGER(ones);
TENSORC_EAGER(full);
TENSORC_EAGER(arange);
TENSORC_EAGER(linspace);
TENSORC_EAGER(transpose);
TENSORC_EAGER(reshape);
TENSORC_EAGER(broadcast_to);
TENSORC_EAGER(flip);
TENSORC_EAGER(concat);
TENSORC_EAGER(block);
TENSORC_EAGER(stack);
TENSORC_EAGER(repeat);
TENSORC_EAGER(tile);
TENSORC_EAGER(sliding_window);
TENSORC_EAGER(assigned);
TENSORC_EAGER(take);
TENSORC_EAGER(take_along_axis);
TENSORC_EAGER(sort);
TENSORC_EAGER(argsort);
TENSORC_EAGER(topk);
TENSORC_EAGER(searchsorted);
TENSORC_EAGER(quantile);
TENSORC_EAGER(interp);
TENSORC_EAGER(astype);
TENSORC_EAGER(to_blocks);
TENSORC_EAGER(where);
TENSORC_EAGER(pow);
TENSORC_EAGER(floor_divide);
TENSORC_EAGER(minimum);
TENSORC_EAGER(maximum);
TENSORC_EAGER(abs);
TENSORC_EAGER(sign);
TENSORC_EAGER(sqrt);
TENSORC_EAGER(rsqrt);
TENSORC_EAGER(exp);
TENSORC_EAGER(expm1);
TENSORC_EAGER(log);
TENSORC_EAGER(log1p);
TENSORC_EAGER(sin);
TENSORC_EAGER(cos);
TENSORC_EAGER(tanh);
TENSORC_EAGER(erf);
TENSORC_EAGER(sigmoid);
TENSORC_EAGER(floor);
TENSORC_EAGER(ceil);
TENSORC_EAGER(tan);
TENSORC_EAGER(sinh);
TENSORC_EAGER(cosh);
TENSORC_EAGER(asin);
TENSORC_EAGER(acos);
TENSORC_EAGER(atan);
TENSORC_EAGER(asinh);
TENSORC_EAGER(acosh);
TENSORC_EAGER(atanh);
TENSORC_EAGER(log2);
TENSORC_EAGER(log10);
TENSORC_EAGER(cbrt);
TENSORC_EAGER(trunc);
TENSORC_EAGER(round);
TENSORC_EAGER(atan2);
TENSORC_EAGER(hypot);
TENSORC_EAGER(logaddexp);
TENSORC_EAGER(copysign);
TENSORC_EAGER(nextafter);
TENSORC_EAGER(clip);
TENSORC_EAGER(signbit);
TENSORC_EAGER(isinf);
TENSORC_EAGER(isfinite);
TENSORC_EAGER(isnan);
TENSORC_EAGER(conj);
TENSORC_EAGER(real);
TENSORC_EAGER(imag);
TENSORC_EAGER(sum);
TENSORC_EAGER(prod);
TENSORC_EAGER(max);
TENSORC_EAGER(min);
TENSORC_EAGER(mean);
TENSORC_EAGER(cumsum);
TENSORC_EAGER(cumprod);
TENSORC_EAGER(diff);
TENSORC_EAGER(recurrence);
TENSORC_EAGER(softmax);
TENSORC_EAGER(log_softmax);
TENSORC_EAGER(logsumexp);
TENSORC_EAGER(argmax);
TENSORC_EAGER(argmin);
TENSORC_EAGER(var);
TENSORC_EAGER(std);
TENSORC_EAGER(any);
TENSORC_EAGER(all);
TENSORC_EAGER(cholesky);
TENSORC_EAGER(solve_triangular);
TENSORC_EAGER(solve);
TENSORC_EAGER(inv);
TENSORC_EAGER(det);
TENSORC_EAGER(slogdet);
TENSORC_EAGER(adjugate);
TENSORC_EAGER(posdef);
TENSORC_EAGER(qr);
TENSORC_EAGER(eigh);
TENSORC_EAGER(eigvalsh);
TENSORC_EAGER(svd);
TENSORC_EAGER(svdvals);
TENSORC_EAGER(matrix_power);
TENSORC_EAGER(pinv);
TENSORC_EAGER(matrix_rank);
TENSORC_EAGER(norm);

TENSORC_EAGER_OVERLOAD(tensordot, tensordot_count, 2, Expr(const Expr&, const Expr&, int));
TENSORC_EAGER_OVERLOAD(tensordot, tensordot_axes, 4,
                       Expr(const Expr&, const Expr&, const std::vector<int>&, const std::vector<int>&));
TENSORC_EAGER_OVERLOAD(roll, roll_shifts, 2, Expr(const Expr&, const Sizes&, const Axes&));
TENSORC_EAGER_OVERLOAD(roll, roll_shift, 2, Expr(const Expr&, std::int64_t, const Axes&));
TENSORC_EAGER_OVERLOAD(pad, pad_mode, 3, Expr(const Expr&, const std::vector<std::pair<Size, Size>>&, PadMode));
TENSORC_EAGER_OVERLOAD(pad, pad_values, 2,
                       Expr(const Expr&, const std::vector<std::pair<Size, Size>>&,
                            const std::vector<std::pair<Expr, Expr>>&));
TENSORC_EAGER_OVERLOAD(scatter_add, scatter_add_one, 3, Expr(const Expr&, const Expr&, const Expr&, int, TakeMode));
TENSORC_EAGER_OVERLOAD(scatter_add, scatter_add_several, 3,
                       Expr(const Expr&, const std::vector<Expr>&, const Expr&, int, TakeMode));

TENSORC_EAGER_UNARY(+, positive);
TENSORC_EAGER_UNARY(-, negative);
TENSORC_EAGER_UNARY(~, invert);
TENSORC_EAGER_ARITHMETIC(+, +=, add);
TENSORC_EAGER_ARITHMETIC(-, -=, subtract);
TENSORC_EAGER_ARITHMETIC(*, *=, multiply);
TENSORC_EAGER_ARITHMETIC(/, /=, divide);
TENSORC_EAGER_ARITHMETIC(%, %=, remainder);
TENSORC_EAGER_ARITHMETIC(&, &=, bit_and);
TENSORC_EAGER_ARITHMETIC(|, |=, bit_or);
TENSORC_EAGER_ARITHMETIC(^, ^=, bit_xor);
TENSORC_EAGER_ARITHMETIC(<<, <<=, shift_left);
TENSORC_EAGER_ARITHMETIC(>>, >>=, shift_right);
TENSORC_EAGER_BINARY(==, equal);
TENSORC_EAGER_BINARY(!=, unequal);
TENSORC_EAGER_BINARY(<, less);
TENSORC_EAGER_BINARY(<=, at_most);
TENSORC_EAGER_BINARY(>, greater);
TENSORC_EAGER_BINARY(>=, at_least);

// These are compiled into the library, and take precedence.

TENSORC_API Tensor tril(const Tensor& a, std::int64_t k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1},
                        const CallOptions& call = {});
TENSORC_API Tensor triu(const Tensor& a, std::int64_t k = 0, const Expr& fill = 0, std::pair<int, int> axes = {-2, -1},
                        const CallOptions& call = {});
TENSORC_API Tensor symmetric(const Tensor& a, bool lower = true, const CallOptions& call = {});

TENSORC_API Tensor diagonal(const Tensor& a, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                            const CallOptions& call = {});
TENSORC_API Tensor diag_embed(const Tensor& v, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                              const CallOptions& call = {});
TENSORC_API Tensor trace(const Tensor& a, std::int64_t offset = 0, int axis1 = -2, int axis2 = -1,
                         const CallOptions& call = {});
TENSORC_API Tensor extract_diagonal(const Tensor& x, int a, int b, const CallOptions& call = {});
TENSORC_API Tensor embed_diagonal(const Tensor& x, int a, int b, const CallOptions& call = {});

TENSORC_API Tensor matmul(const Tensor& a, const Tensor& b, const CallOptions& call = {});
/// Here alpha and beta are plain numbers. New values of them compile nothing new.
TENSORC_API Tensor gemm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c = std::nullopt,
                        const GemmOptions& options = {}, const CallOptions& call = {});

}  // namespace tensorc
