#pragma once

#include <string>
#include <vector>

#include "compiler/algebra/chain.hpp"
#include "compiler/algebra/sparsity.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/cost/cost.hpp"

namespace tensorc::compiler::algebra {

/// What goes with a tensor that an identity has made. It counts only if the program comes to use that tensor.
struct Remark {
  ir::Definition subject;
  std::string note;  ///< For `explain`.
  /// True anywhere if the identity does not hold for the data, or would lose accuracy.
  std::optional<ir::Definition> doubt{};
};

/// What the parts of the pass share, for one program.
struct Context {
  const CostModel& cost;
  Sparsity sparsity{};
  Symmetries symmetries{true};
  ir::NodeMap<ir::Digest, Inverse> inverses{};
  /// The products that have been made so far, by `key_of`. Another chain gets them for nothing.
  ir::NodeMap<ir::Digest, Expr> products{};
  std::vector<Remark> remarks{};

  /// Whether a plan may take an identity on trial, and give way to another if its check fails.
  bool may_speculate() const {
    return cost.target().can_fall_back && !cost.options().strict &&
           !(cost.options().never_wait && cost.target().is_gpu());
  }
  /// For so many steps, which do these flops in all and move these bytes.
  double seconds_for(double steps, double flops, double bytes, DType dtype) const;

  /// Returns `subject`.
  Expr remark(const Expr& subject, std::string note, const std::optional<Expr>& doubt = std::nullopt);
};

}  // namespace tensorc::compiler::algebra
