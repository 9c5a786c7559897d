#pragma once

// The combiners that ops are made of, each with the term that one element brings to it. `dtype` is never f16 or bf16.

#include "ir/tensor/combiner.hpp"

namespace tensorc::ir {

/// (value, place): the greatest or least value, or a NaN, and the first place where it is.
Combiner extremum_with_place(Op extremum, DType dtype, DType place);

/// (count, mean, the sum of squared distances from the mean), merged as by Chan, Golub and LeVeque.
Combiner moments(DType dtype);
Scalar moments_term(const Scalar& x);

/// Its first component is the product of the terms. No run of them overflows or underflows on the way.
Combiner running_product(DType dtype);
Scalar running_product_term(const Scalar& factor);

/// Composes the maps h -> a * h + b. Its first component is the image of 0.
Combiner affine_maps(DType dtype);
Scalar affine_map_term(const Scalar& a, const Scalar& b);

/// The same, for slopes of which a run may have a product that is out of range.
Combiner scaled_affine_maps(DType dtype);
Scalar scaled_affine_map_term(const Scalar& a, const Scalar& b);

/// A scan by `running_product` or `scaled_affine_maps` as one of plain numbers, with the same first component where
/// nothing leaves the range. Any other scan stays as it is.
Definition without_scaling(const Definition& scan);

/// Composes the maps h -> maximum(a + h, b), whose terms are those of affine maps. It gives the image of -inf.
Combiner max_plus_maps(DType dtype);

}  // namespace tensorc::ir
