#include "compiler/rewrite/regroup.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <limits>
#include <map>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/occupancy.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/chunk.hpp"
#include "compiler/rewrite/distribute.hpp"
#include "compiler/rewrite/order.hpp"
#include "compiler/rewrite/parts.hpp"
#include "compiler/rewrite/widen.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// A rewrite must win by more than the model's error.
constexpr double gain_needed = 0.9;
/// Distributing nests no deeper than this, since each level tries the ones below again.
constexpr int deepest_distribution = 3;
/// For each definition, no distribution is begun once this many parts have been tried. So planning stays linear.
constexpr int most_parts_tried = 24;

/// Estimates, each made once.
class Estimates {
 public:
  explicit Estimates(const CostModel& cost) : cost_(cost), symmetries_(true) {}

  /// Infinite for a precision that the target lacks.
  double of(const Definition& definition, Precision precision) {
    if (definition.kind() == Definition::Kind::input) return 0;
    const auto [known, is_new] = seconds_[static_cast<int>(precision)].try_emplace(definition, 0);
    if (!is_new) return known->second;
    const std::optional<std::vector<Definition>> parts = widened(definition, precision, cost_.target());
    if (!parts) return known->second = std::numeric_limits<double>::infinity();
    for (const Definition& part : *parts) {
      const std::optional<LibraryRoute> route = library_route(part, cost_);
      const double share = part.kind() == Definition::Kind::map ? fused_share : route ? wedge_share(definition) : 1;
      known->second += std::min(share * (route ? route->seconds : seconds_for(part, cost_)), seconds_once_cut(part));
    }
    return known->second;
  }

 private:
  static constexpr double fused_share = 0.5;  ///< A map is usually fused into its reader.
  static constexpr double wedge_waste = 1.2;

  /// What is left of a product's work by the symmetries of its result and of its terms.
  double wedge_share(const Definition& product) {
    const std::size_t images =
        symmetries_.of(product).elements().size() * symmetries_.of_terms(product).elements().size();
    return std::min(wedge_waste / static_cast<double>(images), 1.0);
  }

  /// A later pass cuts a reduction whose mask is a thin union, if that is faster.
  double seconds_once_cut(const Definition& definition) const {
    const std::optional<Union> terms = cost_.occupancy() == nullptr ? thin_terms_of(definition) : std::nullopt;
    return terms ? parts_over(definition, *terms).seconds(cost_) : std::numeric_limits<double>::infinity();
  }

  const CostModel& cost_;
  Symmetries symmetries_;
  std::array<ir::NodeMap<Definition, double>, 3> seconds_;
};

/// What a rewrite does to the graph of definitions.
struct Change {
  std::vector<Definition> removed;
  std::vector<Definition> added;
};

/// Walks down from both only as far as they differ, so the time does not grow with the program behind them.
Change change_between(const Definition& old, const Definition& proposal, const IsFree& is_free) {
  struct Reached {
    Definition tensor;
    bool from_old = false;
    bool from_proposal = false;
  };
  std::map<std::pair<int, ir::Digest>, Reached> open;
  const auto reach = [&](const Definition& tensor) -> Reached& {
    return open.try_emplace({tensor.depth(), tensor.digest()}, Reached{tensor}).first->second;
  };
  reach(old).from_old = true;
  reach(proposal).from_proposal = true;
  Change change;
  while (!open.empty()) {
    const auto [tensor, from_old, from_proposal] = open.extract(std::prev(open.end())).mapped();
    if (from_old == from_proposal || tensor.kind() == Definition::Kind::input) continue;
    if (from_old && tensor != old && !is_free(tensor)) continue;
    (from_old ? change.removed : change.added).push_back(tensor);
    for (const Definition& operand : ir::operands_of(tensor))
      (from_old ? reach(operand).from_old : reach(operand).from_proposal) = true;
  }
  return change;
}

/// Whether a tensor is a product of matrices, or is mapped from one that is as large.
bool is_from_product(const Definition& tensor) {
  constexpr std::size_t most_maps = 32;
  std::vector<Definition> reached{tensor};
  for (std::size_t n = 0; n < std::min(reached.size(), most_maps); ++n) {
    const Definition next = reached[n];
    if (const std::optional<Product> product = as_product(next);
        product && !product->rows.empty() && !product->columns.empty())
      return true;
    if (next.kind() != Definition::Kind::map) continue;
    std::ranges::copy_if(ir::operands_of(next), std::back_inserter(reached), [&](const Definition& operand) {
      return points_in(operand.shape()) >= points_in(tensor.shape());
    });
  }
  return false;
}

/// Two products that meet element by element, as in sum(exp(A @ B) * (C @ D)), can be one tile kernel that stores
/// neither. The estimates do not see that, so another order has to do less arithmetic, and not just move less.
bool breaks_up_tiles(const Contraction& open, const Definition& sum, const Change& change) {
  const auto is_computed_matrix = [&](const Scalar& factor) {
    return points_in(open.extents, factor.variables()) == points_in(sum.domain()) &&
           std::ranges::any_of(ir::tensors_in(factor), is_from_product);
  };
  const auto terms_in = [](const std::vector<Definition>& definitions) {
    double terms = 0;
    for (const Definition& each : definitions) terms += working_zone(each).volume();
    return terms;
  };
  return std::ranges::any_of(open.factors, is_computed_matrix) &&
         terms_in(change.added) >= gain_needed * terms_in(change.removed);
}

/// The search works in the types that were written. It only notes the precision that each new definition needs, and
/// counts what that will cost.
class Regrouper {
 public:
  /// A definition with up to `most_reads` reads may be taken apart in each.
  Regrouper(const CostModel& cost, Estimates& estimates, int most_reads, Precisions known = {})
      : precisions(std::move(known)), cost_(cost), estimates_(estimates), most_reads_(most_reads) {}

  ir::Program run(const ir::Program& program) {
    ir::NodeMap<Definition, int> reads;
    for (const Definition& output : program.outputs) reads[output] = most_reads_ + 1;
    for (const Definition& reader : ir::definitions_of(program.outputs)) {
      if (reader.kind() == Definition::Kind::input) continue;
      for (const Scalar& node : ir::nodes_of(reader.body())) {
        if (ir::is_read(node)) reads[node.tensor()] += node.op() == Op::load ? 1 : most_reads_ + 1;
      }
    }
    const ir::NodeSet<Definition> outputs(program.outputs.begin(), program.outputs.end());
    return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
      const int count = reads.at(original);
      has_shared_products =
          has_shared_products || (count > 1 && as_contraction(original) && !outputs.contains(original));
      require({current}, precision_of(original));
      parts_tried_ = 0;
      const Definition improved = improve(current, 0);
      if (count > most_reads_) kept_.insert(improved);
      return improved;
    });
  }

  double seconds_of(const std::vector<Definition>& definitions, Precision least = Precision::written) {
    const std::vector<double> shares = cost_.occupancy() != nullptr ? cost_.occupancy()->shares_read(definitions)
                                                                    : std::vector<double>(definitions.size(), 1);
    double seconds = 0;
    for (std::size_t n = 0; n < definitions.size(); ++n)
      seconds += shares[n] * estimates_.of(definitions[n], std::max(least, precision_of(definitions[n])));
    return seconds;
  }

  Precisions precisions;
  bool has_shared_products = false;

 private:
  bool is_free(const Definition& definition) const {
    return definition.kind() != Definition::Kind::input && !kept_.contains(definition);
  }

  Precision precision_of(const Definition& definition) const {
    const auto found = precisions.find(definition);
    return found == precisions.end() ? Precision::written : found->second;
  }

  void require(const std::vector<Definition>& definitions, Precision precision) {
    for (const Definition& definition : definitions) {
      if (precision_of(definition) >= precision) continue;
      earlier_precisions_.emplace_back(definition, precision_of(definition));
      precisions.insert_or_assign(definition, precision);
    }
  }

  /// What is made of precise definitions stays so. bf16 has the range already, and a GPU's library is faster with it.
  Precision precision_for(const Change& change) const {
    const auto is_faster_as_bf16 = [&](const Definition& definition) {
      return definition.dtype() == DType::bf16 && cost_.target().is_gpu() && library_route(definition, cost_);
    };
    const bool has_intermediates = change.added.size() > 1 || change.added.front().kind() != Definition::Kind::reduce;
    Precision precision = has_intermediates && std::ranges::none_of(change.added, is_faster_as_bf16)
                              ? Precision::ranged
                              : Precision::written;
    for (const Definition& definition : change.removed) precision = std::max(precision, precision_of(definition));
    return precision;
  }

  /// Rewrites for as long as that pays. The operands of `definition` have been improved already.
  Definition improve(Definition definition, int depth) {
    parts_tried_ += depth > 0 ? 1 : 0;
    while (true) {
      std::optional<Definition> better = reordered(definition);
      const bool may_distribute = depth < deepest_distribution && parts_tried_ < most_parts_tried;
      if (!better && may_distribute)
        better = distributed(definition, push_factors_in(definition, is_free_, cost_.occupancy() != nullptr),
                             Precision::doubled, depth);
      if (!better && may_distribute)
        better = distributed(definition, pull_factor_out(definition, is_free_), Precision::written, depth);
      if (!better) better = if_cheaper(definition, sum_by_chunks(definition, is_free_, cost_), Precision::written);
      if (!better) return definition;
      definition = *better;
    }
  }

  /// A distribution pays only once its parts have been improved in turn.
  std::optional<Definition> distributed(const Definition& old, const std::optional<Definition>& proposal,
                                        Precision least, int depth) {
    if (!proposal) return std::nullopt;
    const std::size_t known = earlier_precisions_.size();
    const Change change = change_between(old, *proposal, is_free_);
    if (!change.added.empty()) require(change.added, std::max(least, precision_for(change)));
    const Definition improved = proposal->with_body(ir::rewrite(proposal->body(), [&](const Scalar& node) {
      return node.op() == Op::load && is_free(node.tensor())
                 ? ir::load(improve(node.tensor(), depth + 1), node.subscripts())
                 : node;
    }));
    if (std::optional<Definition> better = if_cheaper(old, improved, least)) return better;
    for (; earlier_precisions_.size() > known; earlier_precisions_.pop_back())
      precisions.insert_or_assign(earlier_precisions_.back().first, earlier_precisions_.back().second);
    return std::nullopt;
  }

  std::optional<Definition> if_cheaper(const Definition& old, const std::optional<Definition>& proposal,
                                       Precision least) {
    if (!proposal || *proposal == old) return std::nullopt;
    const Change change = change_between(old, *proposal, is_free_);
    const Precision precision = change.added.empty() ? least : std::max(least, precision_for(change));
    std::vector<Definition> fresh = change.added;
    std::erase_if(fresh, [&](const Definition& each) { return !is_free(each) && precision_of(each) >= precision; });
    if (seconds_of(fresh, precision) >= gain_needed * seconds_of(change.removed)) return std::nullopt;
    require(change.added, precision);
    return proposal;
  }

  /// Opens up the costliest free factors, and closes them again in the best order.
  std::optional<Definition> reordered(const Definition& definition) {
    std::optional<Contraction> open =
        definition.kind() == Definition::Kind::reduce ? as_contraction(definition) : std::nullopt;
    if (!open) return std::nullopt;
    ir::NodeSet<Definition> tried;
    while (open->factors.size() < most_ordered_factors) {
      std::optional<std::pair<double, std::size_t>> costliest;
      for (std::size_t factor = 0; factor < open->factors.size(); ++factor) {
        const std::optional<Definition> tensor = open->tensor_of(factor);
        if (!tensor || !is_free(*tensor) || tried.contains(*tensor)) continue;
        costliest = std::max(costliest, std::optional(std::pair(seconds_of({*tensor}), factor)));
      }
      if (!costliest) break;
      tried.insert(open->tensor_of(costliest->second).value());
      open->expand(costliest->second);
    }
    if (open->factors.size() < 2) return std::nullopt;

    const std::vector<Definition> steps = order_products(*open, cost_);
    if (steps.empty() || steps.back() == definition) return std::nullopt;
    if (breaks_up_tiles(*open, definition, change_between(definition, steps.back(), is_free_))) return std::nullopt;
    // Another order may move a triangle into one of its steps, where nothing would cut it into chunks any more.
    const double saved = seconds_saved(definition, steps.back());
    const std::optional<Definition> chunked = saved > 0 ? sum_by_chunks(definition, is_free_, cost_) : std::nullopt;
    const bool takes_chunks = chunked && seconds_saved(definition, *chunked) > saved;
    return if_cheaper(definition, takes_chunks ? chunked : steps.back(), Precision::written);
  }

  double seconds_saved(const Definition& old, const Definition& proposal) {
    const Change change = change_between(old, proposal, is_free_);
    return seconds_of(change.removed) - seconds_of(change.added);
  }

  const CostModel& cost_;
  Estimates& estimates_;
  int most_reads_;
  int parts_tried_ = 0;
  ir::NodeSet<Definition> kept_;
  IsFree is_free_ = std::bind_front(&Regrouper::is_free, this);
  std::vector<std::pair<Definition, Precision>> earlier_precisions_;  ///< To undo a proposal that is turned down.
};

}  // namespace

ir::Program regroup(const ir::Program& program, const CostModel& cost) {
  Estimates estimates(cost);
  Regrouper cautious(cost, estimates, 1);
  const ir::Program unshared = cautious.run(program);
  const double seconds = cautious.seconds_of(ir::definitions_of(unshared.outputs));
  // Opening a shared product pays only if all its readers do, which shows in the whole program's cost alone.
  if (cautious.has_shared_products) {
    Regrouper bold(cost, estimates, 4, cautious.precisions);
    const ir::Program shared = bold.run(unshared);
    if (shared.outputs != unshared.outputs &&
        bold.seconds_of(ir::definitions_of(shared.outputs)) < gain_needed * seconds)
      return widen(shared, bold.precisions, cost.target());
  }
  const bool pays = seconds < Regrouper(cost, estimates, 1).seconds_of(ir::definitions_of(program.outputs));
  return pays ? widen(unshared, cautious.precisions, cost.target()) : program;
}

}  // namespace tensorc::compiler
