#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// A sum of products with no grouping: T[axes] = sum[the other variables](where(all conditions, all factors, 0)).
struct Contraction {
  std::string name;
  DType dtype;
  int rank;
  Sizes extents;
  std::vector<ir::Scalar> factors{};
  std::vector<ir::Scalar> conditions{};

  /// Multiplies by a value in this contraction's variables. A mask that is still on one factor, and not around
  /// all of them, is not meant to hide the NaNs of the others, and so stays there.
  void multiply(const ir::Scalar& value);

  /// The tensor that a factor reads, if it is one load, maybe conjugated.
  std::optional<ir::Definition> tensor_of(std::size_t factor) const;
  /// Replaces such a factor by the contraction that defines its tensor. Fails if there is none, or no room for it.
  bool expand(std::size_t factor);

  ir::Scalar body() const;
  /// Holds every point at which the conditions do.
  ir::Zone zone() const;
  ir::Definition definition() const;
};

/// Any sum is a contraction, and so is a map that multiplies.
std::optional<Contraction> as_contraction(const ir::Definition& definition);

/// The complex conjugate, with the conjugation moved as far inward as it goes.
ir::Scalar conjugated(const ir::Scalar& value);

}  // namespace tensorc::compiler
