#pragma once

// The routines of linear algebra that a definition can call. Each takes batches of matrices of one type: f32, f64, c64
// or c128. Sorts say which they take. An operand is zero where its routine does not read it.

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/size/size.hpp"
#include "tensorc/dtype.hpp"

namespace tensorc::ir {

enum class Routine : std::uint8_t {
  /// The lower triangle L with L L^H = the lower triangle of A, whose diagonal counts as real. If a pivot is not > 0,
  /// all of that triangle is NaN, in both parts of a complex number.
  cholesky,
  /// The X with T X = B, for a `Call::triangle` T.
  solve_triangular,
  /// Elimination with partial pivoting. It gives L below the diagonal and U on and above it; `order`, an i32 vector
  /// for which row i of L U is row `order[i]` of A; and the sign of that permutation. A column with no pivot stays.
  lu,
  // These three give NaN in all of their results (in R's triangle) unless A is finite. The first and last take no wide
  // matrix.
  /// Q, in the shape of A, and the upper triangle R, with the signs that Householder's reflections give.
  qr,
  /// The rising eigenvalues of the Hermitian matrix that has A's lower triangle, and its eigenvectors as columns.
  eigh,
  /// U, in the shape of A, the falling singular values, and V, with A = U diag(s) V^H.
  svd,
  /// The places of one row's i64 in rising order. Equal ones keep their order.
  argsort,
  /// One row's real numbers of 32 or 64 bits in rising order, with NaN last. Equal ones keep their order.
  sort,
  // A band has one row for each of its matrix: element (i, j) is at (i, j - i + `Call::below`).
  /// The band of the factor, from that of a lower triangle. It fails as `cholesky` does, but all of the band is NaN.
  band_cholesky,
  /// The X with A X = B, from the band of A; and a vector of pivots, whose product is the determinant. If one of those
  /// is 0, all of X is NaN.
  band_solve,

  // The compiler writes each of the rest in those above, in the way that suits its matrix.
  /// The X with A X = B. If A is singular, all of X is NaN.
  solve,
  det,
  /// The sign of the determinant, and the logarithm of its magnitude. They are 0 and -inf if A is singular.
  slogdet,
  /// det(A) inv(A), which a singular matrix has too.
  adjugate,
  /// A itself, with the promise that it is Hermitian and positive definite.
  posdef,
};

/// What a routine reads of a triangular matrix.
struct Triangle {
  bool lower = true;
  bool unit = false;  ///< Whether the diagonal counts as ones, and is not read.
};

struct MatrixShape {
  Size rows;
  Size columns;
};

struct Call {
  Routine routine;
  std::vector<MatrixShape> operands{};
  Triangle triangle{};
  std::int64_t below = 0;  ///< The diagonals that a band has under the main one.
  bool pivots = true;      ///< Whether `band_solve` may exchange rows.
};

/// One row of the table of routines.
struct RoutineInfo {
  enum class Form : std::uint8_t { like_last_operand, square, vector, number };
  enum class Type : std::uint8_t { same, real, subscript };
  /// A square and a vector have as many rows as the last operand has columns, or for a band as it has rows.
  struct Result {
    Form form;
    Type type = Type::same;
  };

  std::string_view name;
  std::vector<Result> results;
  /// The result that libraries and kernels make in the memory of the last operand. The compiler writes a routine that
  /// has none in terms of others.
  int in_place;
  /// For one item of real numbers, from the rows and columns of the last operand.
  double (*flops)(double rows, double columns, const Call& call);

  bool is_abstract() const { return in_place < 0; }
};

/// Only a CPU's library takes these, so the compiler calls them only where it has one.
inline bool is_sort(Routine routine) { return routine == Routine::argsort || routine == Routine::sort; }

const RoutineInfo& info_of(Routine routine);

/// The extents of one item of a result, and its type if the operands have `dtype`.
Sizes item_shape_of(const Call& call, int result);
DType result_type_of(const Call& call, int result, DType dtype);

}  // namespace tensorc::ir
