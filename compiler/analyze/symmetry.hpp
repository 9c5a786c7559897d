#pragma once

#include <cstdint>
#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// T[.., row, .., column, ..] is T[.., column, .., row, ..], or its conjugate.
struct Symmetry {
  int row;
  int column;
  bool conjugates;
};

/// Finds the definitions that equal themselves with two axes swapped, once commutative operands and the subscripts
/// of symmetric tensors are in a fixed order. So X @ X.mT is symmetric, and so are tanh(G), G @ G and A @ G @ A.mT if
/// G is, with no rule written for any of them.
class Symmetries {
 public:
  /// With `regroups`, products count as equal however they are grouped. One that `is_thorough` also looks into the maps
  /// that are read, takes sums in any order, and knows that `(a - b) ** 2` is `(b - a) ** 2`.
  explicit Symmetries(bool regroups, bool is_thorough = false) : regroups_(regroups), is_thorough_(is_thorough) {}

  std::optional<Symmetry> of(const ir::Definition& definition);

 private:
  std::optional<Symmetry> find(const ir::Definition& definition);
  bool holds(const Symmetry& symmetry, const ir::Scalar& body, const Sizes& domain, int rank);
  ir::Scalar in_fixed_order(const ir::Scalar& value);
  ir::Scalar with_maps_inlined(ir::Scalar value);

  bool regroups_;
  bool is_thorough_;
  int depth_ = 0;
  ir::NodeMap<ir::Definition, std::optional<Symmetry>> known_;
};

}  // namespace tensorc::compiler
