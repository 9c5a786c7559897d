#include "compiler/algebra/algebra.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "compiler/algebra/determinants.hpp"
#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/factors.hpp"
#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/parts.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"

namespace tensorc::compiler {
namespace algebra {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Routine;
using ir::Scalar;

bool is_solve(const Definition& tensor) {
  return tensor.calls(Routine::solve) || tensor.calls(Routine::solve_triangular);
}
bool is_abstract(const Definition& tensor) {
  return tensor.is_call() && (ir::info_of(tensor.call().routine).is_abstract() || is_any_lu(tensor));
}

/// Whether it multiplies two matrices out into all pairs of their elements.
bool may_be_kronecker(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map || tensor.body().op() != Op::mul) return false;
  return std::ranges::all_of(tensor.body().operands(), [&](const Scalar& side) {
    const bool is_smaller = 4 * bytes_read(side, tensor.shape()) <= points_in(tensor.shape()) * size_of(tensor.dtype());
    return std::popcount(side.variables()) >= 2 && is_smaller;
  });
}

Matrix operand_of(const Definition& call, int position = 0) {
  const Definition given = ir::argument_of(call, position);
  return {given.shape(), given.body()};
}

/// A product or a solve as a batch of matrices, and the way back.
class Orientation {
 public:
  explicit Orientation(const Definition& tensor) : tensor_(tensor) {
    std::optional<int> row = tensor.rank() - 2;
    std::optional<int> column = tensor.rank() - 1;
    if (const std::optional<Product> product = tensor.is_call() ? std::nullopt : as_product(tensor)) {
      row = product->rows.empty() ? std::nullopt : std::optional(product->rows.back());
      column = product->columns.empty() ? std::nullopt : std::optional(product->columns.back());
    }
    const std::vector<Index> axes = ir::axes_of(tensor.shape());
    std::vector<std::optional<int>> order;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      if (axis != row && axis != column) order.emplace_back(axis);
    }
    order.insert(order.end(), {row, column});
    subscripts_.resize(axes.size());
    for (const std::optional<int> axis : order) {
      if (axis) subscripts_[*axis] = Index::axis(static_cast<int>(shape_.size()), tensor.shape()[*axis]);
      shape_.push_back(axis ? tensor.shape()[*axis] : 1);
      back_.push_back(axis ? axes[*axis] : 0);
    }
  }

  Matrix matrix() const { return {shape_, ir::load(tensor_, subscripts_)}; }

  Definition restored(const Expr& value) const {
    const Scalar element = kernels::at(value, kernels::broadcast_subscripts(value.extents(), back_));
    return Definition::map(tensor_.name(), tensor_.shape(), element);
  }

 private:
  Definition tensor_;
  Sizes shape_;
  std::vector<Index> subscripts_;
  std::vector<Index> back_;
};

/// Finds a replacement for each product and call that the program needs. Replacements read the program's own tensors,
/// so that the forms as written stay visible, and are linked to each other at the end.
class Rewriter {
 public:
  Rewriter(ir::Program program, bool has_solves, const CostModel& cost)
      : program_(std::move(program)),
        order_(ir::definitions_of(program_.outputs)),
        has_solves_(has_solves),
        context_{cost} {
    for (const Definition& tensor : order_) positions_.emplace(tensor, positions_.size());
  }

  Algebra run() && {
    for (const Definition& tensor : order_) {
      if (is_any_lu(tensor) && !is_empty(tensor)) inverse_of(operand_of(tensor), context_, true);
    }
    // In this order, no matrix is looked at before those that it is made of.
    for (const Definition& tensor : order_) {
      if (is_abstract(tensor) && !tensor.calls(Routine::posdef) && !is_empty(tensor))
        inverse_of(operand_of(tensor), context_);
    }
    context_.products.clear();
    for (const Definition& output : program_.outputs) require(output, true);
    foresee();
    while (!waiting_.empty()) {
      const Definition tensor = waiting_.extract(waiting_.begin()).mapped();
      const Definition replacement = replacements_.emplace(tensor, replacement_for(tensor)).first->second;
      horizon_ = positions_.at(tensor);
      require_operands(replacement, needs_.at(tensor));
    }
    return linked();
  }

 private:
  static bool is_empty(const Definition& tensor) {
    return points_in(tensor.domain()) == 0 || points_in(tensor.shape()) == 0;
  }

  bool is_candidate(const Definition& tensor) const {
    if (!positions_.contains(tensor) || tensor.calls(Routine::posdef)) return false;
    if (is_abstract(tensor)) return true;
    if (context_.cost.options().strict || is_empty(tensor) || ir::is_half(tensor.dtype())) return false;
    return is_solve(tensor) || tensor.calls(Routine::cholesky) || (tensor.reduced().size() == 1 && as_product(tensor));
  }

  /// Notes that a tensor is read, and whether all of it is. It goes on down to the candidates.
  void require(const Definition& first, bool is_first_whole) {
    for (std::vector<std::pair<Definition, bool>> open{{first, is_first_whole}}; !open.empty();) {
      const auto [tensor, is_whole] = open.back();
      open.pop_back();
      if (is_candidate(tensor) && positions_.at(tensor) >= horizon_) {
        std::ranges::copy(reads_of(tensor, is_whole), std::back_inserter(open));
        continue;
      }
      const auto [known, is_new] = needs_.try_emplace(tensor, is_whole);
      if (!is_new && (known->second || !is_whole)) continue;
      known->second = is_whole;
      if (!is_candidate(tensor)) {
        std::ranges::copy(reads_of(tensor, is_whole), std::back_inserter(open));
      } else if (!replacements_.contains(tensor)) {
        waiting_.emplace(std::pair(tensor.depth(), tensor.digest()), tensor);
      }
    }
  }

  static std::vector<std::pair<Definition, bool>> reads_of(const Definition& reader, bool is_whole) {
    std::vector<std::pair<Definition, bool>> reads;
    if (reader.kind() == Definition::Kind::input) return reads;
    for (const Scalar& node : ir::nodes_of(reader.body())) {
      if (!ir::is_read(node)) continue;
      const bool reaches_all = points_in(reader.domain(), node.variables()) >= points_in(node.tensor().shape());
      reads.emplace_back(node.tensor(), reaches_all && (is_whole || reader.kind() != Definition::Kind::map));
    }
    return reads;
  }

  void require_operands(const Definition& reader, bool is_whole) {
    for (const auto& [operand, is_operand_whole] : reads_of(reader, is_whole)) require(operand, is_operand_whole);
  }

  void require(const Chain& chain) {
    for (const Inverse* inverse : chain.inverses) require(kernels::to_definition(inverse->pivots()), true);
    for (const Expr& scale : chain.scales) require(kernels::to_definition(scale), true);
    for (const Factor& factor : chain.factors) {
      if (factor.matrix && !factor.action && factor.terms.empty())
        require(kernels::to_definition(factor.matrix->expr()), true);
      for (const Chain& term : factor.terms) require(term);
    }
  }

  /// Finds the tensors that are stored however chains are ordered. Those are not taken apart, and come first.
  void foresee() {
    decltype(waiting_) seen;
    while (!waiting_.empty()) {
      const Definition tensor = seen.insert(waiting_.extract(std::prev(waiting_.end()))).position->second;
      if (tensor.calls(Routine::solve) || !tensor.is_call()) {
        require(chain_for(tensor));
      } else if (is_abstract(tensor) && !is_empty(tensor)) {
        require(kernels::to_definition(inverse_of(operand_of(tensor), context_).pivots()), true);
      } else {
        require_operands(tensor, true);
      }
    }
    waiting_ = std::move(seen);
  }

  Chain chain_for(const Definition& tensor) {
    if (is_empty(tensor)) return {};
    const auto is_open = [&](const Definition& part) {
      const auto need = needs_.find(part);
      return part == tensor || (!context_.cost.options().strict && (need == needs_.end() || !need->second));
    };
    return chain_of(Orientation(tensor).matrix(), is_open, context_);
  }

  Definition replacement_for(const Definition& tensor) {
    if (is_empty(tensor)) return Definition::map(tensor.name(), tensor.shape(), ir::zero(tensor.dtype()));
    const auto spread = [&](const Expr& value) {
      return Definition::map(
          tensor.name(), tensor.shape(),
          kernels::at(value, kernels::broadcast_subscripts(value.extents(), ir::axes_of(tensor.shape()))));
    };
    if (tensor.calls(Routine::cholesky)) {
      const std::optional<Expr> banded = band_cholesky(operand_of(tensor), context_);
      return banded ? spread(*banded) : tensor;
    }
    if (is_any_lu(tensor)) return spread(any_lu_for(tensor, operand_of(tensor), context_));
    if (tensor.is_call() && !is_solve(tensor)) return spread(determinant_for(tensor, operand_of(tensor), context_));
    if (context_.cost.options().strict)
      return spread(applied(inverse_of(operand_of(tensor), context_).chain, operand_of(tensor, 1).expr()));

    const Chain chain = chain_for(tensor);
    const Orientation orientation(tensor);
    const bool has_sum = std::ranges::any_of(chain.factors, [](const Factor& factor) { return !factor.terms.empty(); });
    if (chain.has_operator() || (has_solves_ && needs_.at(tensor) && (chain.factors.size() > 2 || has_sum)))
      return orientation.restored(evaluate(chain, orientation.matrix(), context_));
    if (chain.factors.size() == 2 && chain.scales.empty() && needs_.at(tensor))
      context_.products.emplace(key_of(chain.factors), orientation.matrix().expr());
    return tensor;
  }

  /// The tensor, reading the linked forms of its operands. Only new tensors are not linked yet, and those are shallow.
  Definition with_linked_operands(const Definition& tensor) {
    if (tensor.kind() == Definition::Kind::input) return tensor;
    const Definition current = tensor.with_body(ir::rewrite(tensor.body(), [&](const Scalar& node) {
      if (!ir::is_read(node)) return node;
      return node.op() == Op::load ? ir::load(link(node.tensor()), node.subscripts())
                                   : ir::gather(link(node.tensor()), node.operands());
    }));
    return current.calls(Routine::posdef) ? arguments_of(current).front() : current;
  }

  Definition link(const Definition& tensor) {
    if (const auto known = linked_.find(tensor); known != linked_.end()) return known->second;
    return linked_.emplace(tensor, with_linked_operands(tensor)).first->second;
  }

  Definition link_replacement(const Definition& tensor) {
    const auto replaced = replacements_.find(tensor);
    if (replaced == replacements_.end()) return with_linked_operands(tensor);
    // An output that only copies a result of the library would keep that from being written in place.
    const Definition found = with_linked_operands(replaced->second);
    const bool is_copy = found.kind() == Definition::Kind::map && ir::is_whole_load(found.body(), found.shape());
    return is_copy && found.body().tensor().depth() > 1 ? found.body().tensor().renamed(tensor.name()) : found;
  }

  Algebra linked() {
    for (const Definition& tensor : order_) linked_.insert_or_assign(tensor, link_replacement(tensor));
    Algebra result{{program_.inputs, {}}};
    for (const Definition& output : program_.outputs) result.program.outputs.push_back(link(output));
    const std::vector<Definition> all = ir::definitions_of(result.program.outputs);
    const ir::NodeSet<Definition> used(all.begin(), all.end());
    ir::NodeSet<Definition> doubts;
    std::optional<Expr> any_doubt;
    for (const auto& [subject, note, doubt] : context_.remarks) {
      if (!used.contains(link(subject))) continue;
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
      if (!doubt || !doubts.insert(*doubt).second) continue;
      const Expr fails = any(kernels::to_expr(link(*doubt)));
      any_doubt = any_doubt ? *any_doubt | fails : fails;
    }
    if (std::ranges::any_of(all, is_abstract)) bug("a solve or a determinant has been left as it was written");
    if (any_doubt) result.doubt = kernels::to_definition(astype(*any_doubt, DType::u32)).renamed("doubt");
    return result;
  }

  ir::Program program_;
  std::vector<Definition> order_;
  ir::NodeMap<Definition, std::size_t> positions_;
  /// Of the tensor that is being replaced. Its replacement may make that very tensor, or a later one, on its way.
  std::size_t horizon_ = SIZE_MAX;
  bool has_solves_;
  Context context_;
  ir::NodeMap<Definition, bool> needs_;  ///< For each tensor that is read, whether all of it is.
  std::map<std::pair<int, ir::Digest>, Definition> waiting_;
  ir::NodeMap<Definition, Definition> replacements_;
  ir::NodeMap<Definition, Definition> linked_;
};

}  // namespace
}  // namespace algebra

Algebra apply_algebra(const ir::Program& program, const CostModel& cost) {
  const std::vector<ir::Definition> all = ir::definitions_of(program.outputs);
  if (std::ranges::none_of(all, &ir::Definition::is_call) && std::ranges::none_of(all, algebra::may_be_kronecker))
    return {program};
  const bool has_solves = std::ranges::any_of(all, algebra::is_abstract);
  const bool picks = has_solves && !cost.options().strict;
  return algebra::Rewriter(picks ? algebra::with_read_parts_picked(program) : program, has_solves, cost).run();
}

}  // namespace tensorc::compiler
