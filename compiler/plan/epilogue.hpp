#pragma once

#include <complex>
#include <functional>
#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A map that a library call can write in place of the product that it reads:
///
///     where(condition, scale * factor * product[axes, maybe split, in any order] + addend, otherwise)
struct Epilogue {
  ir::Scalar condition;
  std::complex<double> scale;
  std::optional<ir::Scalar> factor;  ///< A number that is known only when the program runs.
  ir::Scalar product;                ///< The load.
  std::optional<ir::Scalar> addend;
  /// It reads the product only if that is not scaled or added to, and then only where `condition` holds.
  std::optional<ir::Scalar> otherwise;
};

/// The layout that a product has if an epilogue's `load` of it is what a tensor with `layout` holds.
TensorLayout layout_through(const TensorLayout& layout, const ir::Scalar& load);

/// Looks in `value`, over a box of this shape, for one that `accepts`, which sees it without its condition.
std::optional<Epilogue> find_epilogue(const ir::Scalar& value, const Sizes& shape, bool allows_factor,
                                      const std::function<bool(const Epilogue&)>& accepts);

/// What is left of a map once its insets are written: `value`, where `condition` holds.
struct AroundInsets {
  ir::Scalar condition;
  ir::Scalar value;
};

/// An inset is a box of a map that is just a product, maybe scaled, as a part of a concatenation is. Offers each to
/// `takes`, as an epilogue over the box, whose variables count from its corner.
AroundInsets offer_insets(const ir::Scalar& value, const Sizes& shape,
                          const std::function<bool(const Epilogue&, const Sizes& corner)>& takes);

/// Whether a load reads each element of its tensor at just one point of the box.
bool is_permutation(const ir::Scalar& load, const Sizes& shape);

}  // namespace tensorc::compiler
