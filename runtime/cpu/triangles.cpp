#include "runtime/cpu/triangles.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/number.hpp"
#include "runtime/cpu/blas.hpp"
#include "runtime/cpu/cblas.hpp"
#include "runtime/cpu/gemm.hpp"
#include "runtime/cpu/pieces.hpp"
#include "runtime/system/interrupt.hpp"

// LAPACK has no C header that every distribution ships. Fortran passes the length of a string last.
extern "C" {
using Potrf = void(const char* triangle, const int* n, void* a, const int* leading, int* info, std::size_t length);
Potrf spotrf_, dpotrf_, cpotrf_, zpotrf_;  // NOLINT(readability-*)
}

namespace tensorc::runtime::cpu {
namespace {

using compiler::LibraryCall;
using compiler::Matrix;

/// Replaces the plain matrix `c` by the x with a * x = c, or on the right side, with x * a = c. It has `m` columns, or
/// on the right side rows, which do not depend on each other.
struct SidedSolve {
  DType dtype;
  CBLAS_SIDE side;
  std::int64_t n;
  std::int64_t m;
  Matrix a;
  bool unit;
  Matrix c;
  std::span<const compiler::BatchAxis> batch{};

  /// Where the unknown `i` of the system `j` is.
  void* unknown(void* start, std::int64_t i, std::int64_t j) const {
    return side == CblasLeft ? element_of(start, dtype, c, i, j) : element_of(start, dtype, c, j, i);
  }
};

Matrix with_form(const Matrix& matrix, Matrix::Form form, Matrix::Part part = Matrix::Part::whole) {
  return {{}, matrix.leading, form, part};
}

/// Of a triangle that is not adjoint.
Matrix transposed(const Matrix& triangle) {
  return with_form(triangle, triangle.form == Matrix::Form::plain ? Matrix::Form::transposed : Matrix::Form::plain,
                   triangle.part == Matrix::Part::lower ? Matrix::Part::upper : Matrix::Part::lower);
}

/// c -= a * b, with these m, n and k.
compiler::Gemm subtraction(DType dtype, std::array<std::int64_t, 3> sides, const Matrix& a, const Matrix& b,
                           const Matrix& c) {
  return {dtype, sides[0], sides[1], sides[2], a, b, c, -1, 1, std::nullopt, {}};
}

/// NaN in any pivot reaches the last one.
bool has_failed(const LibraryCall& call, const void* c) {
  const void* const last = element_of(c, call.dtype, call.c, call.n - 1, call.n - 1);
  return std::isnan(ir::as_complex(ir::read_element(call.dtype, last)).real());
}

void fill_with_nan(const LibraryCall& call, void* c) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  std::complex<double> failed;
  ir::write_element(call.dtype, &failed, std::complex(nan, nan));
  const bool is_lower = stored_triangle(call.c) == CblasLower;
  for (std::int64_t row = 0; row < call.n; ++row) {
    for (std::int64_t column = is_lower ? 0 : row; column < (is_lower ? row + 1 : call.n); ++column)
      std::memcpy(advanced(c, call.dtype, row * call.c.leading + column), &failed, size_of(call.dtype));
  }
}

/// LAPACK goes by columns, and the factor of the transpose that it sees is the transpose of the factor.
void factor_member(Potrf* potrf, const LibraryCall& call, void* c) {
  const int n = narrow(call.n);
  const int leading = narrow(call.c.leading);
  int info = 0;
  potrf(stored_triangle(call.c) == CblasLower ? "U" : "L", &n, c, &leading, &info, 1);
  // OpenBLAS takes NaN for a good pivot.
  if (info != 0 || has_failed(call, c)) fill_with_nan(call, c);
}

template <typename Element, auto& trsm, auto& trsv>
void solve_systems(const SidedSolve& call, const void* triangle, void* first, std::int64_t systems) {
  const auto* const a = static_cast<const Element*>(triangle);
  auto* const c = static_cast<Element*>(first);
  const bool is_left = call.side == CblasLeft;
  const CBLAS_DIAG diagonal = call.unit ? CblasUnit : CblasNonUnit;
  const int n = narrow(call.n);
  const Element one = 1;
  if (call.m == 1 && is_left) {
    trsv(CblasRowMajor, stored_triangle(call.a), form_of(call.a), diagonal, n, a, narrow(call.a.leading), c,
         narrow(call.c.leading));
  } else if (call.m == 1 && call.a.form != Matrix::Form::adjoint) {
    trsv(CblasRowMajor, stored_triangle(call.a), form_of(transposed(call.a)), diagonal, n, a, narrow(call.a.leading), c,
         1);
  } else {
    trsm(CblasRowMajor, call.side, stored_triangle(call.a), form_of(call.a), diagonal, is_left ? n : narrow(systems),
         is_left ? narrow(systems) : n, as_argument(one), a, narrow(call.a.leading), c, narrow(call.c.leading));
  }
}

Potrf* potrf_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return spotrf_;
    case DType::f64: return dpotrf_;
    case DType::c64: return cpotrf_;
    case DType::c128: return zpotrf_;
    default: bug("LAPACK has no factorization of {}", name_of(dtype));
  }
}

auto solver_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return &solve_systems<float, cblas_strsm, cblas_strsv>;
    case DType::f64: return &solve_systems<double, cblas_dtrsm, cblas_dtrsv>;
    case DType::c64: return &solve_systems<std::complex<float>, cblas_ctrsm, cblas_ctrsv>;
    case DType::c128: return &solve_systems<std::complex<double>, cblas_ztrsm, cblas_ztrsv>;
    default: bug("BLAS has no solve of {}", name_of(dtype));
  }
}

/// Strips of systems keep the threads busy that the batch does not.
void solve_at_once(const SidedSolve& call, const void* a, void* c, ThreadPool& pool) {
  const auto solver = solver_of(call.dtype);
  const std::int64_t members = count_of(call.batch);
  const std::int64_t width = ir::round_up(ir::ceil_div(call.m, ir::ceil_div(blas_threads(pool), members)), 16);
  const std::int64_t strips = ir::ceil_div(call.m, width);
  const double each = std::pow(call.n, 2) * static_cast<double>(std::min(width, call.m)) / 2;
  share_out(members * strips, each, pool, [&](std::int64_t task) {
    const compiler::BatchAxis offsets = member_of(call.batch, task / strips);
    const std::int64_t first = task % strips * width;
    solver(call, advanced(a, call.dtype, offsets.a), call.unknown(advanced(c, call.dtype, offsets.c), 0, first),
           std::min(width, call.m - first));
  });
}

void solve_in_pieces(const SidedSolve& call, const void* a, void* c, ThreadPool& pool, double piece_cost);

/// Solves for the half of the unknowns that needs no others, takes those out of the rest, and solves for the rest.
void solve_halves(const SidedSolve& call, const void* a, void* c, ThreadPool& pool, double piece_cost) {
  const bool is_left = call.side == CblasLeft;
  auto [early, late] = halves_of(call.n);
  if ((call.a.part == Matrix::Part::lower) != is_left) std::swap(early, late);
  const auto at = [&](Stretch rows, Stretch columns) {
    return element_of(a, call.dtype, call.a, rows.start, columns.start);
  };
  const auto solve_for = [&](Stretch unknowns) {
    SidedSolve half = call;
    half.n = unknowns.length;
    solve_in_pieces(half, at(unknowns, unknowns), call.unknown(c, unknowns.start, 0), pool, piece_cost);
  };

  solve_for(early);
  const Matrix beside = with_form(call.a, call.a.form);
  void* const known = call.unknown(c, early.start, 0);
  void* const rest = call.unknown(c, late.start, 0);
  if (is_left) {
    gemm(subtraction(call.dtype, {late.length, call.m, early.length}, beside, call.c, call.c),
         {at(late, early), known, rest, nullptr}, pool, piece_cost);
  } else {
    gemm(subtraction(call.dtype, {call.m, late.length, early.length}, call.c, beside, call.c),
         {known, at(early, late), rest, nullptr}, pool, piece_cost);
  }
  solve_for(late);
}

void solve_in_pieces(const SidedSolve& call, const void* a, void* c, ThreadPool& pool, double piece_cost) {
  const std::int64_t members = count_of(call.batch);
  if (cost_of(call.dtype, call.n, call.m, call.n) / 2 * static_cast<double>(members) <= piece_cost) {
    solve_at_once(call, a, c, pool);
    allow_interrupt();
  } else if (members > 1) {
    halve_batch(call, pool.threads(), [&](const SidedSolve& half, const compiler::BatchAxis& offsets) {
      solve_in_pieces(half, advanced(a, call.dtype, offsets.a), advanced(c, call.dtype, offsets.c), pool, piece_cost);
    });
  } else if (cuts_sum(call.n, call.m)) {
    solve_halves(call, a, c, pool, piece_cost);
  } else {
    for (const Stretch systems : halves_of(call.m)) {
      SidedSolve half = call;
      half.m = systems.length;
      solve_in_pieces(half, a, call.unknown(c, 0, systems.start), pool, piece_cost);
    }
  }
}

/// Factors the first half, solves for the block below it, and factors what that leaves of the second half.
void factor_halves(const LibraryCall& call, void* c, ThreadPool& pool, double piece_cost) {
  using enum Matrix::Form;
  const auto [first, second] = halves_of(call.n);
  void* const below = element_of(c, call.dtype, call.c, second.start, 0);
  void* const corner = element_of(c, call.dtype, call.c, second.start, second.start);
  const auto factors = [&](std::int64_t n, void* start) {
    const LibraryCall half{.dtype = call.dtype, .m = n, .n = n, .c = call.c};
    factor(half, start, pool, piece_cost);
    return !has_failed(half, start);
  };
  if (!factors(first.length, c)) return fill_with_nan(call, c);

  // A transposed factor lies in memory as the u with u^H * u, and a plain one as the l with l * l^H.
  const bool is_plain = call.c.form == plain;
  const Matrix block = with_form(call.c, plain);
  const Matrix flipped = with_form(call.c, adjoint);
  const Matrix triangle = with_form(call.c, adjoint, is_plain ? Matrix::Part::upper : Matrix::Part::lower);
  solve_in_pieces({call.dtype, is_plain ? CblasRight : CblasLeft, first.length, second.length, triangle, false, block},
                  c, below, pool, piece_cost);
  gemm(subtraction(call.dtype, {second.length, second.length, first.length}, is_plain ? block : flipped,
                   is_plain ? flipped : block,
                   with_form(call.c, plain, is_plain ? Matrix::Part::lower : Matrix::Part::upper)),
       {below, below, corner, nullptr}, pool, piece_cost);
  if (!factors(second.length, corner)) fill_with_nan(call, c);
}

}  // namespace

void factor(const LibraryCall& call, void* c, ThreadPool& pool, double piece_cost) {
  const std::int64_t members = count_of(call.batch);
  if (cost_of(call.dtype, call.n, call.n, call.n) / 6 * static_cast<double>(members) <= piece_cost) {
    Potrf* const potrf = potrf_of(call.dtype);
    share_out(members, std::pow(call.n, 3) / 6, pool, [&](std::int64_t member) {
      factor_member(potrf, call, advanced(c, call.dtype, member_of(call.batch, member).c));
    });
    allow_interrupt();
  } else if (members == 1) {
    factor_halves(call, c, pool, piece_cost);
  } else {
    halve_batch(call, pool.threads(), [&](const LibraryCall& half, const compiler::BatchAxis& offsets) {
      factor(half, advanced(c, call.dtype, offsets.c), pool, piece_cost);
    });
  }
}

void solve(const LibraryCall& call, const void* a, void* c, ThreadPool& pool, double piece_cost) {
  // A transposed `c` lies in memory as that of x^T * a^T = c^T.
  const bool is_plain = call.c.form == Matrix::Form::plain;
  solve_in_pieces(
      {call.dtype, is_plain ? CblasLeft : CblasRight, call.m, call.n, is_plain ? call.a : transposed(call.a), call.unit,
       with_form(call.c, Matrix::Form::plain), call.batch},
      a, c, pool, piece_cost);
}

}  // namespace tensorc::runtime::cpu
