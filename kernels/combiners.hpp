#pragma once

// The combiners that ops are made of, each with the term that one element brings to it. `dtype` is never f16 or bf16.

#include "ir/tensor/combiner.hpp"

namespace tensorc::kernels {

/// (value, place): the greatest or least value, or a NaN, and the first place where it is.
ir::Combiner extremum_with_place(ir::Op extremum, DType dtype, DType place);

/// (count, mean, the sum of squared distances from the mean), merged as by Chan, Golub and LeVeque.
ir::Combiner moments(DType dtype);
ir::Scalar moments_term(const ir::Scalar& x);

/// Its first component is the product of the terms.
ir::Combiner running_product(DType dtype);
ir::Scalar running_product_term(const ir::Scalar& factor);

/// Composes the maps h -> a * h + b. Its first component is the image of 0.
ir::Combiner affine_maps(DType dtype);
ir::Scalar affine_map_term(const ir::Scalar& a, const ir::Scalar& b);

}  // namespace tensorc::kernels
