#pragma once

#include "tensorc/dtype.hpp"

namespace tensorc::ir {

constexpr bool is_signed(DType t) { return t >= DType::i8 && t <= DType::i64; }
constexpr bool is_unsigned(DType t) { return t >= DType::u8 && t <= DType::u64; }
constexpr bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
constexpr bool is_half(DType t) { return t == DType::f16 || t == DType::bf16; }
constexpr bool is_float(DType t) { return t >= DType::f16 && t <= DType::f64; }
constexpr bool is_complex(DType t) { return t == DType::c64 || t == DType::c128; }
constexpr bool is_inexact(DType t) { return is_float(t) || is_complex(t); }

/// The type of a complex number's parts; any other type is its own.
constexpr DType real_type(DType t) {
  if (!is_complex(t)) return t;
  return t == DType::c64 ? DType::f32 : DType::f64;
}

/// The type in which arithmetic on `t` is done.
constexpr DType compute_type(DType t) { return is_half(t) ? DType::f32 : t; }

/// The most by which rounding changes a number of f32, f64 or their complex types, relative to its size.
constexpr double unit_roundoff(DType t) { return real_type(t) == DType::f64 ? 0x1p-53 : 0x1p-24; }

}  // namespace tensorc::ir
