#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// A sum seen as a batch of matrix products: C[batch, rows, columns] = sum[inner](left * right) over a zone.
struct Product {
  ir::Definition definition;
  ir::Zone zone;
  ir::Scalar left;   ///< Uses no column.
  ir::Scalar right;  ///< Uses no row.
  std::vector<int> batch{};
  std::vector<int> rows{};
  std::vector<int> columns{};
  std::vector<int> inner{};

  Size extent(const std::vector<int>& variables) const;
  /// The same sum with the two sides swapped.
  Product transposed() const;
};

/// Any sum of two floating-point factors is one, however it was written, if its mask is a zone or belongs to a factor.
std::optional<Product> as_product(const ir::Definition& definition);

/// A value as `scale * rest`, with its constant factors and negations in `scale`.
struct Scaled {
  std::complex<double> scale;
  ir::Scalar rest;
};
Scaled split_scale(const ir::Scalar& value);

}  // namespace tensorc::compiler
