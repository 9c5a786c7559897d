#pragma once

// A plan's matrices and numbers, as CBLAS takes them.

#include <type_traits>

#include <cblas.h>

#include "compiler/plan/plan.hpp"

namespace tensorc::runtime::cpu {

inline int narrow(std::int64_t size) { return static_cast<int>(size); }

inline CBLAS_TRANSPOSE form_of(const compiler::Matrix& matrix) {
  if (matrix.form == compiler::Matrix::Form::plain) return CblasNoTrans;
  return matrix.form == compiler::Matrix::Form::transposed ? CblasTrans : CblasConjTrans;
}

/// The triangle that `matrix.part` is in memory.
inline CBLAS_UPLO stored_triangle(const compiler::Matrix& matrix) {
  const bool is_plain = matrix.form == compiler::Matrix::Form::plain;
  return (matrix.part == compiler::Matrix::Part::lower) == is_plain ? CblasLower : CblasUpper;
}

/// CBLAS takes a real scale by value, and a complex one by address.
template <typename Element>
auto as_argument(const Element& scale) {
  if constexpr (std::is_floating_point_v<Element>) {
    return scale;
  } else {
    return &scale;
  }
}

}  // namespace tensorc::runtime::cpu
