#pragma once

// The one cost model. It estimates seconds from flops, bytes, launches and waves, well enough to rank choices.
// Its numbers are the target's `Rates`.

#include <cstdint>

#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"
#include "tensorc/options.hpp"

namespace tensorc::compiler {

class Occupancy;

struct GemmSize {
  /// Symbolic extents count as their typical values.
  GemmSize(const Size& rows, const Size& columns, const Size& terms, double products = 1)
      : m(typical(rows)), n(typical(columns)), k(typical(terms)), count(products) {}

  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  double count;
};

class CostModel {
 public:
  CostModel(const Target& target, const Options& options, const Occupancy* occupancy = nullptr)
      : target_(target), options_(options), occupancy_(occupancy) {}

  const Target& target() const { return target_; }
  const Options& options() const { return options_; }
  /// Null unless some tensors are block-sparse.
  const Occupancy* occupancy() const { return occupancy_; }

  /// The model for the library's calls for one sum, which may have leave of its own to use TF32.
  CostModel of(const ir::Definition& sum) const;
  /// The model for a product on whose layouts a generated kernel loses this long.
  CostModel with_gathering(double seconds) const;

  double launch() const;
  double moving(double bytes) const;
  /// For this many of the simplest operations, in generated code.
  double computing(double operations, DType dtype) const;
  /// One kernel, whose arithmetic hides behind its traffic or the other way round.
  double kernel(double operations, double bytes, DType dtype) const;
  /// The same for a sum of `terms` that cost this many operations each.
  double reduction(double terms, double operations, double bytes, DType dtype) const;
  /// The same where that sum is a product of matrices of this size.
  double generated_product(const GemmSize& size, double terms, double operations, double bytes, DType dtype) const;
  /// A kernel over a batch of small matrices, which has work for so many threads, or else for so many `lanes`.
  double local(double operations, double bytes, DType dtype, double threads, int lanes) const;
  /// For `calls` calls of the library, or for the one tile kernel that takes their place.
  double gemm(const GemmSize& size, DType dtype, double calls = 1) const;

  /// One call for each of `size.count` products in which a factor, or else the result, is a triangle.
  double triangular(const GemmSize& size, DType dtype, bool is_result) const;

  /// One call of potrf or trsm for each of `count` matrices with this many rows, which take these flops in all.
  double lapack(double rows, double count, double flops, DType dtype) const;

 private:
  double peak_flops(DType dtype) const;
  double moving_operands(const GemmSize& size, DType dtype) const;
  double generated_gemm(const GemmSize& size, DType dtype) const;
  double library_gemm(const TiledBlas& blas, const GemmSize& size, DType dtype) const;
  double library_gemm(const PanelBlas& blas, const GemmSize& size, DType dtype) const;
  double library_triangle(const TiledBlas& blas, const GemmSize& size, DType dtype, bool is_result) const;
  double library_triangle(const PanelBlas& blas, const GemmSize& size, DType dtype, bool is_result) const;

  const Target& target_;
  Options options_;
  const Occupancy* occupancy_;
  double gathering_seconds_ = 0;
};

/// What one node costs, in the simplest operations, without its operands.
double weight_of(const ir::Scalar& node);

/// What one evaluation costs, in the simplest operations, not counting loads.
double operations_of(const ir::Scalar& value);

/// The floating-point operations of one evaluation, as people count them: one for each real function or operator.
double flops_of(const ir::Scalar& value);

/// The same for one point of a definition's domain, with combining it into a reduction or a running sum.
double flops_per_point(const ir::Definition& definition);

/// The real flops in one multiply and add.
double flops_per_term(DType dtype);

/// The bytes that the loads of `value` reach, over a box of these extents.
double bytes_read(const ir::Scalar& value, const Sizes& extents);

}  // namespace tensorc::compiler
