#include "compiler/fuse/regions.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <limits>
#include <ranges>
#include <utility>

#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/allowance.hpp"
#include "compiler/fuse/crosswise.hpp"
#include "compiler/fuse/decisions.hpp"
#include "compiler/fuse/draft.hpp"
#include "compiler/fuse/fit.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;
namespace tile = ir::tile;
using Tensors = ir::NodeSet<Definition>;

/// A placement has to win clearly against a plainer one, whose memory lies better.
constexpr double least_gain_of_alternative = 0.1;
/// Of a product, against the size of its factors.
constexpr double least_growth_to_repeat = 2;

/// A kernel that writes several tensors, so that each of them depends on all its operands.
struct Writer {
  std::vector<Definition> operands;
  int deepest_operand = 0;
  int shallowest_result = std::numeric_limits<int>::max();

  Writer(std::vector<Definition> read, std::span<const Definition> results) : operands(std::move(read)) {
    for (const Definition& operand : operands) deepest_operand = std::max(deepest_operand, operand.depth());
    for (const Definition& result : results) shallowest_result = std::min(shallowest_result, result.depth());
  }
};

std::vector<Definition> tensors_of(std::span<const Scalar> loads) {
  std::vector<Definition> tensors;
  std::ranges::transform(loads, std::back_inserter(tensors), &Scalar::tensor);
  return tensors;
}

class RegionPlanner {
 public:
  RegionPlanner(const ir::Program& program, const Layouts& layouts, std::span<const OtherKernel> others,
                const CostModel& cost)
      : program_(program),
        layouts_(layouts),
        others_(others),
        cost_(cost),
        costs_(cost),
        allowance_(program, costs_, cost),
        graph_(program),
        kept_(program.outputs.begin(), program.outputs.end()) {
    for (const OtherKernel& other : others) kept_.insert(other.results.begin(), other.results.end());
    for (const Definition& residual : residuals_in(graph_)) kept_.insert(residual);
  }

  std::vector<Region> run() {
    // A matrix that turns out to be stored anyway is better read than computed again.
    for (std::size_t known = 0; known != kept_.size();) {
      known = kept_.size();
      draft_all();
      needed_ = reached_from(program_.outputs);
      std::ranges::copy_if(absorbed_, std::inserter(kept_, kept_.end()),
                           [&](const Definition& tensor) { return needed_.contains(tensor); });
      keep_repeated_products();
    }
    std::vector<Region> regions;
    int next_position = static_cast<int>(program_.inputs.size());
    std::vector<Draft> apart = join_crosswise_drafts(regions, next_position);
    for (const Draft& draft : apart) {
      if (std::optional<Region> region = finished(draft, next_position)) regions.push_back(std::move(*region));
    }
    return regions;
  }

 private:
  void draft_all() {
    drafts_.clear();
    writers_.clear();
    owners_.clear();
    absorbed_.clear();
    for (const OtherKernel& other : others_) add_writer(other.operands, other.results);
    const DraftRules sweeping = rules_with(kept_);
    for (const Definition& root : std::views::reverse(graph_.definitions())) {
      if (is_free(root) && !absorbed_.contains(root)) add_item_sum(root, sweeping);
      if (sums_a_stored_sweep(root)) continue;
      // A draft may take what the root reads and leave the root for the next one.
      while (can_be_swept(root) && is_free(root) && !absorbed_.contains(root) && add_reductions(root, sweeping)) {
      }
    }

    stored_ = stored_matrices();
    const DraftRules storing = rules_with(stored_);
    for (const Definition& root : std::views::reverse(graph_.definitions())) {
      if (!stored_.contains(root) || !is_free(root) || root.kind() == Definition::Kind::input) continue;
      if (add_matrices(root, storing) || root.kind() != Definition::Kind::map) continue;
      for (const Definition& operand : ir::operands_of(root)) stored_.insert(operand);
    }
  }

  /// Keeps a product that several kernels would compute, if it is hardly larger than its factors and quicker to read.
  /// Also if it is compared with what is made of it, since they may sum it in different orders.
  void keep_repeated_products() {
    ir::NodeMap<Definition, int> counts;
    for (const Draft& draft : drafts_) {
      for (const Definition& matrix : draft.absorbed)
        counts[matrix] += matrix.kind() == Definition::Kind::reduce ? 1 : 0;
    }
    std::erase_if(counts, [](const auto& entry) { return entry.second < 2; });
    if (counts.empty()) return;
    for (const auto& [product, count] : counts) {
      if (bytes_in(product) <= least_growth_to_repeat * bytes_read(product.body(), product.domain()) &&
          (count - 1) * costs_.multiplying(product) > (count + 1) * cost_.moving(bytes_in(product)))
        kept_.insert(product);
    }
    for (const Definition& tensor : deciding_tensors(graph_.definitions(), compares_results)) {
      if (counts.contains(tensor)) kept_.insert(tensor);
    }
  }

  DraftRules rules_with(const Tensors& kept) {
    return {graph_,
            kept,
            symmetries_,
            cost_.target().is_gpu(),
            std::bind_front(&RegionPlanner::is_free, this),
            std::bind_front(&RegionPlanner::settle, this),
            std::bind_front(&RegionPlanner::is_crowded, this)};
  }

  /// Whether it only adds up a stored product of a larger matrix, as the gradient of a bias does to that of attention's
  /// values. Its kernel would sweep the product's columns, and so need that matrix in memory.
  bool sums_a_stored_sweep(const Definition& root) const {
    if (root.kind() != Definition::Kind::reduce) return false;
    const std::vector<Definition> operands = ir::operands_of(root);
    if (operands.size() != 1 || operands.front().kind() != Definition::Kind::reduce ||
        graph_.readers_of(operands.front()).size() < 2)
      return false;
    return std::ranges::any_of(ir::operands_of(operands.front()), [&](const Definition& factor) {
      return factor.kind() == Definition::Kind::map &&
             points_in(factor.shape()) > 2 * points_in(operands.front().shape());
    });
  }

  bool is_free(const Definition& tensor) const { return !owners_.contains(tensor); }

  void add_writer(const std::vector<Definition>& operands, std::span<const Definition> results) {
    for (const Definition& result : results) owners_.emplace(result, writers_.size());
    writers_.emplace_back(operands, results);
  }

  /// What is needed beside the drafts so far, but for all that goes only into one map, through other maps.
  Tensors stored_matrices() const {
    Tensors stored = kept_;
    for (const Writer& writer : writers_) stored.insert(writer.operands.begin(), writer.operands.end());
    for (const auto& [tensor, owner] : owners_) stored.insert(tensor);
    ir::NodeMap<Definition, Definition> last_maps;
    for (const Definition& tensor : std::views::reverse(graph_.definitions())) {
      if (!is_free(tensor) || !(stored.contains(tensor) || last_maps.contains(tensor))) continue;
      const Definition last = stored.contains(tensor) ? tensor : last_maps.at(tensor);
      for (const Definition& operand : ir::operands_of(tensor)) {
        if (tensor.kind() != Definition::Kind::map || last_maps.emplace(operand, last).first->second != last)
          stored.insert(operand);
      }
    }
    return stored;
  }

  bool add_reductions(const Definition& root, const DraftRules& rules) {
    return std::ranges::any_of(placements_of_reduction(root, kept_), [&](const Alternatives& alternatives) {
      return add_best(alternatives, rules, draft_reductions,
                      [&](const Draft& draft) { return allowance_.for_reductions(draft); });
    });
  }

  void add_item_sum(const Definition& root, const DraftRules& rules) {
    if (!can_sum_items(root)) return;
    add_best(placements_of_terms(root, kept_), rules, std::bind_front(draft_item_sum, root),
             [&](const Draft& draft) { return allowance_.for_reductions(draft); });
  }

  bool add_matrices(const Definition& root, const DraftRules& rules) {
    const bool may_be_matrix =
        root.kind() == Definition::Kind::map ? !ir::is_complex(root.dtype()) : allowance_.may_be_dot(root);
    return may_be_matrix && ir::element_count(root.shape()) > 0 &&
           add_best(placements_of_matrix(root, stored_), rules, draft_matrices,
                    [&](const Draft& draft) { return allowance_.for_matrices(draft, drafts_); });
  }

  /// Adds the draft that gains the most time, if any does.
  bool add_best(const Alternatives& alternatives, const DraftRules& rules,
                const std::function<decltype(draft_matrices)>& make_draft,
                const std::function<double(const Draft&)>& time_allowed) {
    std::optional<Draft> best;
    double best_gain = 0;
    for (const Placement& placement : alternatives) {
      std::optional<Draft> draft =
          likely(placement.extents.columns >= fewest_swept) && !ir::tile::width_of(placement.read).is_symbolic()
              ? make_draft(placement, rules)
              : std::nullopt;
      const double allowed = draft ? time_allowed(*draft) : 0;
      if (!draft || allowed <= 0) continue;
      draft->time = time_of(*draft);
      const double gain = allowed - draft->time.seconds;
      if (gain <= (best ? best_gain + least_gain_of_alternative * (draft->time.seconds - cost_.launch()) : 0)) continue;
      best = std::move(draft);
      best_gain = gain;
    }
    if (!best) return false;
    add_consumers(*best, rules);
    add_writer(best->operands, tensors_of(best->reads));
    absorbed_.insert(best->absorbed.begin(), best->absorbed.end());
    drafts_.push_back(std::move(*best));
    return true;
  }

  /// What a draft is likely to store.
  std::vector<Scalar> results_of(const Draft& draft) const {
    const Tensors members = draft.members();
    std::vector<Scalar> results = draft.reads;
    std::erase_if(results, [&](const Scalar& read) {
      return !kept_.contains(read.tensor()) &&
             std::ranges::all_of(graph_.readers_of(read.tensor()),
                                 [&](const Definition& reader) { return members.contains(reader); });
    });
    return results;
  }

  SweepTime time_of(const Draft& draft) const {
    const tile::Kernel kernel = draft.sweep.finish(results_of(draft));
    const bool can_merge =
        draft.sweep.can_have_parts() &&
        std::ssize(draft.operands) + std::ssize(draft.sweep.merge_rules()) <= cost_.target().most_arguments;
    const std::optional<Tiling> tiling = choose_tiling(kernel, cost_.target());
    return tiling ? costs_.time_of(kernel, *tiling, can_merge) : SweepTime{1, std::numeric_limits<double>::infinity()};
  }

  // Such a sweep would have at most the dots of the larger draft, less the sums of the smaller, at the pace of that.
  bool is_crowded(const Draft& larger, const Draft& smaller) const {
    if (smaller.reads.empty()) return false;
    const Footprint before(smaller.sweep.finish(smaller.reads));
    if (before.sums == 0) return false;
    const Footprint after(larger.sweep.finish(larger.reads));
    const double growth = static_cast<double>(after.factors + after.sums - before.sums) /
                          static_cast<double>(before.factors + before.sums);
    return time_of(larger).seconds > time_of(smaller).seconds * (1 + growth);
  }

  bool settle(Draft& draft) const {
    const tile::Kernel kernel = draft.sweep.finish(draft.reads);
    draft.operands = operands_of(kernel);
    if (std::ssize(draft.operands) >= cost_.target().most_arguments || !choose_tiling(kernel, cost_.target()))
      return false;
    // What is shallower than the results can come to depend on them only through another kernel with several.
    int floor = Writer({}, tensors_of(draft.reads)).shallowest_result;
    for (int former = -1; std::exchange(former, floor) != floor;) {
      for (const Writer& other : writers_)
        floor = other.deepest_operand >= floor ? std::min(floor, other.shallowest_result) : floor;
    }
    return std::ranges::none_of(reached_from(draft.operands, floor),
                                [&](const Definition& tensor) { return draft.gives(tensor); });
  }

  /// All that has to be computed for some tensors, given the drafts so far, down to a depth.
  Tensors reached_from(std::vector<Definition> waiting, int floor = 0) const {
    Tensors reached;
    while (!waiting.empty()) {
      const Definition tensor = waiting.back();
      waiting.pop_back();
      if (tensor.depth() < floor || !reached.insert(tensor).second) continue;
      const auto owner = owners_.find(tensor);
      std::ranges::copy(owner == owners_.end() ? ir::operands_of(tensor) : writers_[owner->second].operands,
                        std::back_inserter(waiting));
    }
    return reached;
  }

  std::vector<Scalar> needed_of(const Draft& draft) const {
    std::vector<Scalar> stored = draft.reads;
    std::erase_if(stored, [&](const Scalar& read) { return !needed_.contains(read.tensor()); });
    return stored;
  }

  std::vector<Definition> spared_of(const Tensors& members) const {
    std::vector<Definition> spared;
    std::ranges::copy_if(members, std::back_inserter(spared),
                         [&](const Definition& member) { return !needed_.contains(member); });
    return spared;
  }

  /// Makes one region of each two drafts that gain by it, and returns the others.
  std::vector<Draft> join_crosswise_drafts(std::vector<Region>& regions, int& next_position) {
    std::vector<Draft> apart;
    for (const Draft& draft : drafts_) {
      const auto partner = std::ranges::find_if(apart, [&](const Draft& other) {
        const auto is_shared = [&](const Definition& matrix) { return other.absorbed.contains(matrix); };
        if (cost_.target().is_gpu() || std::ranges::none_of(draft.absorbed, is_shared)) return false;
        // The guest's sums go through memory, so it should be the one with fewer.
        const bool hosts = draft.time.seconds > other.time.seconds;
        std::optional<Region> region = joined(hosts ? draft : other, hosts ? other : draft, next_position);
        if (region) regions.push_back(std::move(*region));
        return region.has_value();
      });
      partner == apart.end() ? apart.push_back(draft) : void(apart.erase(partner));
    }
    return apart;
  }

  std::optional<Region> joined(const Draft& host, const Draft& guest, int& next_position) {
    std::vector<Definition> operands = host.operands;
    operands.insert(operands.end(), guest.operands.begin(), guest.operands.end());
    const auto is_given = [&](const Definition& tensor) { return host.gives(tensor) || guest.gives(tensor); };
    if (needed_of(host).empty() || needed_of(guest).empty() || std::ranges::any_of(reached_from(operands), is_given))
      return std::nullopt;
    int position = next_position;
    std::optional<Crosswise> both =
        join_crosswise(host.sweep.finish(needed_of(host)), guest.sweep.finish(needed_of(guest)),
                       guest.sweep.merge_rules(), cost_.target(), position);
    const double seconds = both ? both->slowing * (host.time.seconds - cost_.launch()) + 2 * cost_.launch() : 0;
    if (!both || seconds >= host.time.seconds + guest.time.seconds) return std::nullopt;
    const std::optional<Tiling> tiling = choose_tiling(both->kernel, cost_.target());
    if (!tiling) return std::nullopt;

    next_position = position;
    for (const Draft* draft : {&host, &guest}) writers_[owners_.at(draft->reads.front().tensor())].operands = operands;
    Tensors members = host.members();
    members.merge(guest.members());
    return Region{{fitted_to(both->kernel, *tiling, layouts_), *tiling},
                  {members.begin(), members.end()},
                  spared_of(members),
                  std::move(both->merged),
                  std::nullopt,
                  flops_of(both->kernel, points_of(both->kernel, *tiling, cost_)),
                  seconds};
  }

  /// None if the draft is of no use, or has too many arguments. The other kernels can compute whatever no region does.
  std::optional<Region> finished(const Draft& draft, int& next_position) const {
    const std::vector<Scalar> stored = needed_of(draft);
    if (stored.empty()) return std::nullopt;
    const tile::Kernel whole = draft.sweep.finish(stored);
    const std::optional<Tiling> tiling = choose_tiling(whole, cost_.target());
    if (!tiling) return std::nullopt;

    const Tensors members = draft.members();
    const std::optional<Coverage>& coverage = draft.sweep.coverage();
    const int most = cost_.target().most_arguments;
    for (const Size& parts : {draft.time.parts, Size(1)}) {
      tile::Kernel kernel = whole;
      kernel.parts = parts;
      MergedValues merged;
      if (upper_bound(parts) > 1 && carries_values(kernel))
        merged = store_parts(kernel, draft.sweep.merge_rules(), next_position);
      kernel = fitted_to(std::move(kernel), *tiling, layouts_);
      if (std::ssize(operands_of(kernel)) + std::ssize(tile::results_of(kernel)) > most ||
          std::ranges::any_of(merged, [&](const auto& entry) { return std::ssize(tensors_in(entry.second)) >= most; }))
        continue;
      return Region{{std::move(kernel), *tiling},
                    {members.begin(), members.end()},
                    spared_of(members),
                    std::move(merged),
                    coverage ? coverage->remainder : std::nullopt,
                    flops_of(whole, points_of(whole, *tiling, cost_)),
                    draft.time.seconds};
    }
    return std::nullopt;
  }

  const ir::Program& program_;
  const Layouts& layouts_;
  std::span<const OtherKernel> others_;
  const CostModel& cost_;
  RegionCosts costs_;
  Allowance allowance_;
  ReaderGraph graph_;
  Symmetries symmetries_{false};
  Tensors kept_;
  Tensors stored_;  ///< Once the reductions are drafted: the roots of the other drafts, and what those read.
  std::vector<Draft> drafts_;
  std::vector<Writer> writers_;
  ir::NodeMap<Definition, std::size_t> owners_;  ///< The writer of a tensor.
  Tensors absorbed_;
  Tensors needed_;
};

}  // namespace

std::vector<Region> find_regions(const ir::Program& program, const Layouts& layouts,
                                 std::span<const OtherKernel> others, const CostModel& cost) {
  if (cost.options().strict) return {};
  return RegionPlanner(program, layouts, others, cost).run();
}

const std::vector<Region>& RegionFinder::regions_of(const ir::Program& program) {
  const auto known = std::ranges::find(versions_, program.outputs, &Version::outputs);
  if (known != versions_.end()) return known->regions;
  versions_.push_back({program.outputs, find_regions(program, Layouts(program, inputs_, outputs_), {}, cost_)});
  return versions_.back().regions;
}

double RegionFinder::elements_spared(const ir::Program& program) {
  Tensors matrices;
  double elements = 0;
  for (const Region& region : regions_of(program)) {
    for (const Definition& tensor : region.spared)
      elements += matrices.insert(tensor).second ? points_in(tensor.shape()) : 0;
  }
  return elements;
}

}  // namespace tensorc::compiler
