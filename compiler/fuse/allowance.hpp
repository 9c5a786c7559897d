// The seconds that a draft's kernel may take, if it is to stand in for the library and the other kernels.
#pragma once

#include <span>

#include "compiler/fuse/draft.hpp"

namespace tensorc::compiler {

double bytes_in(const ir::Definition& tensor);

class Allowance {
 public:
  Allowance(const ir::Program& program, RegionCosts& costs, const CostModel& cost)
      : program_(program), costs_(costs), cost_(cost) {}

  /// For one from `draft_reductions`, and for one from `draft_matrices` that comes after these `drafts`.
  double for_reductions(const Draft& draft);
  double for_matrices(const Draft& draft, std::span<const Draft> drafts);

  /// Generated code compensates a long sum, and keeps to a narrow band better than tiles do.
  bool may_be_dot(const ir::Definition& product);

 private:
  bool has_gpu_library(const Draft& draft) const;
  /// Without tensor cores, a GPU's tile kernel multiplies more slowly than its library.
  bool trails_library(const Draft& draft) const;
  /// For products that the library takes in boxes, and so with several calls and copies.
  double for_masked(const Draft& draft, const ir::NodeSet<ir::Definition>& products);

  const ir::Program& program_;
  RegionCosts& costs_;
  const CostModel& cost_;
};

}  // namespace tensorc::compiler
