#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "compiler/analyze/lineage.hpp"
#include "compiler/analyze/permutations.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Finds the permutations of its axes under which a definition keeps its normal form, but for a sign or a conjugation.
/// Masks are taken case by case. So X @ X.mT is symmetric, V - V.mT antisymmetric, and sum[s](X[s, a] * X[s, b] *
/// X[s, c]) symmetric in three axes; and tanh(G), G @ G and A @ G @ A.mT follow G, with no rule written for any of
/// them.
class Symmetries {
 public:
  /// With `regroups`, sums and products count as equal however they are grouped, even across definitions. Without it,
  /// no symmetry changes a sign.
  explicit Symmetries(bool regroups) : regroups_(regroups) {}

  const SymmetryGroup& of(const ir::Definition& definition);
  /// Those of a reduction's term, over all its variables, that move only the reduced ones.
  SymmetryGroup of_terms(const ir::Definition& reduction);
  /// A swap of a product's row and column, or else of the last two axes that have one.
  std::optional<Mirror> mirror_of(const ir::Definition& definition);

  /// Whether a definition's body is zero by structure where two of its variables are equal. That of `V - V.mT` is not,
  /// since inf - inf is NaN.
  bool is_hollow(const ir::Definition& definition, int a, int b);

 private:
  SymmetryGroup find(const ir::Definition& definition);
  ir::Scalar with_maps_inlined(ir::Scalar value, bool with_symmetric);

  bool regroups_;
  int depth_ = 0;
  Lineages lineages_;
  ir::NodeMap<ir::Definition, SymmetryGroup> known_;
  std::map<std::tuple<ir::Digest, int, int>, bool> hollow_;
};

}  // namespace tensorc::compiler
