#pragma once

// A matrix expression as a textbook has it: a scaled product of matrices, inverses and sums, with no grouping.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/algebra/matrix.hpp"

namespace tensorc::compiler::algebra {

/// A matrix that is best applied to others without being stored, such as the inverse of a triangle.
struct Operator {
  /// Gives it, or its adjoint, times `b`.
  std::function<Expr(const Expr& b, bool is_adjoint)> apply;
  double flops_per_column;
  /// Gives its elements. By default, it is applied to the identity.
  std::function<Expr()> elements{};
  std::optional<double> flops_of_elements{};
};

struct Chain;
struct Inverse;

struct Factor {
  Sizes shape;
  /// Factors with one key are equal. A Hermitian one is its own adjoint.
  ir::Digest key;
  ir::Digest adjoint_key;
  double density = 1;
  std::optional<Matrix> matrix{};  ///< What it is as written, unless it is only an operator.
  std::shared_ptr<const Operator> action{};
  bool is_adjoint = false;   ///< Of `action`.
  std::vector<Chain> terms;  ///< Those of a sum with products in it.

  /// `name` and `subject` tell it from other operators.
  static Factor of(Operator action, std::string_view name, const Matrix& subject, bool is_hermitian = false);

  const Size& rows() const { return shape[shape.size() - 2]; }
  const Size& columns() const { return shape.back(); }
  double count() const;
  Factor adjoint() const;
};

struct Chain {
  std::vector<Factor> factors{};           ///< None for the identity.
  std::vector<Expr> scales{};              ///< Batches of matrices of one element.
  std::vector<const Inverse*> inverses{};  ///< Those that some of the factors are part of.

  /// Multiplies by another on the right.
  void append(const Chain& other);
  Chain adjoint() const;
  /// Whether it is no more than one stored matrix.
  bool is_plain() const;
  bool has_operator() const;
};

/// Stands for the product of the factors, or for its adjoint.
ir::Digest key_of(std::span<const Factor> factors, bool is_adjoint = false);

/// How a square matrix is inverted.
struct Inverse {
  Chain chain;
  /// Gives a vector of as many numbers as the matrix has rows, whose product is the determinant.
  std::function<Expr()> pivots;
  /// About what it takes to factor the matrix, and to solve for one vector.
  double seconds;
  enum class Method : std::uint8_t { by_parts, lu, cholesky } method = Method::by_parts;
};

}  // namespace tensorc::compiler::algebra
