#pragma once

// Functions of one complex element. They keep the digits of each part, and on a branch cut the sign of a zero chooses
// the side.

#include <functional>

#include "tensorc/expr.hpp"

namespace tensorc::kernels {

using Formula = std::function<Expr(const Expr&)>;

/// `x + i * y`. Unlike that arithmetic, it keeps infinities, NaN and the signs of zeros each in its own part.
Expr from_parts(const Expr& x, const Expr& y);

/// `-i * f(i * z)`, for an odd `f` that commutes with `conj`. It turns `sin` into `sinh`, and back.
Formula turned(const Formula& f);

Expr complex_cosh(const Expr& z);
Expr complex_asin(const Expr& z);
Expr complex_acos(const Expr& z);
Expr complex_acosh(const Expr& z);
Expr complex_atanh(const Expr& z);

/// The sign of a real `x` as 1 or -1, also at zero. `x * side_of(x)` is `abs(x)` with a derivative there.
Expr side_of(const Expr& x);

/// Whether `x` is so large that 1 is lost beside it.
Expr dwarfs_one(const Expr& x);

}  // namespace tensorc::kernels
