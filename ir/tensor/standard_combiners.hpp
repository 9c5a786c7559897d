#pragma once

// The combiners that ops are made of, each with the term that one element brings to it. `dtype` is never f16 or bf16.

#include "ir/tensor/combiner.hpp"

namespace tensorc::ir {

/// (value, place): the greatest or least value, or a NaN, and the first place where it is.
Combiner extremum_with_place(Op extremum, DType dtype, DType place);

/// (count, mean, the sum of squared distances from the mean), merged as by Chan, Golub and LeVeque.
Combiner moments(DType dtype);
Scalar moments_term(const Scalar& x);

/// Its first component is the product of the terms.
Combiner running_product(DType dtype);
Scalar running_product_term(const Scalar& factor);

/// Composes the maps h -> a * h + b. Its first component is the image of 0.
Combiner affine_maps(DType dtype);
Scalar affine_map_term(const Scalar& a, const Scalar& b);

}  // namespace tensorc::ir
