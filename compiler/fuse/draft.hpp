// Grows one region from its root.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/fuse/estimate.hpp"
#include "compiler/fuse/members.hpp"
#include "compiler/fuse/placement.hpp"

namespace tensorc::compiler {

/// A region while it is not yet known which of its results are read.
struct Draft {
  SweepBuilder sweep;
  std::vector<ir::Scalar> reads{};  ///< Of all that it can store.
  ir::NodeSet<ir::Definition> absorbed{};
  std::vector<ir::Definition> operands{};
  SweepTime time{};

  bool gives(const ir::Definition& tensor) const;
  /// What it gives, and what it has absorbed.
  ir::NodeSet<ir::Definition> members() const;
};

/// What a draft has to know of the program, and of the regions so far.
struct DraftRules {
  const ReaderGraph& graph;
  const ir::NodeSet<ir::Definition>& kept;  ///< Tensors that are read from memory, unless the draft itself gives them.
  Symmetries& symmetries;
  bool takes_masked_terms;  ///< Whether the target's dots skip them.
  std::function<bool(const ir::Definition&)> is_free;
  /// Finds the operands of a draft, and says whether it can run.
  std::function<bool(Draft&)> settle;
  /// Whether a draft has slowed so much by growing that its newest sums are better in a sweep of their own.
  std::function<bool(const Draft& larger, const Draft& smaller)> is_crowded;
};

/// The reduction, if it spares a matrix, with those that read one of the same matrices at the same point. The root
/// itself is left out if it reads them in a way that does not factor.
std::optional<Draft> draft_reductions(const Placement& root, const DraftRules& rules);

/// The product or the map of products, with the other maps and the folds of the same matrices, unless only a part of it
/// has to be computed.
std::optional<Draft> draft_matrices(const Placement& root, const DraftRules& rules);

/// A sum of matrices over the items of a batch, as a bias's gradient is, from a placement of its terms.
std::optional<Draft> draft_item_sum(const ir::Definition& sum, const Placement& terms, const DraftRules& rules);

/// Takes in the maps that read each element of a reduction once.
void add_consumers(Draft& draft, const DraftRules& rules);

}  // namespace tensorc::compiler
