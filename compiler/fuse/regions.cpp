#include "compiler/fuse/regions.hpp"

#include <algorithm>
#include <deque>
#include <limits>
#include <ranges>

#include "compiler/analyze/conditions.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/fuse/fit.hpp"
#include "compiler/fuse/placement.hpp"
#include "compiler/fuse/sweep.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;
using Tensors = ir::NodeSet<Definition>;

/// Below these, most of a tile would be padding.
constexpr std::int64_t fewest_rows = 8;
constexpr std::int64_t fewest_swept = 16;
/// A matrix this large is worth some time not to store.
constexpr double large_bytes = 1 << 30;

bool can_be_swept(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::reduce && ir::is_float(tensor.dtype()) && tensor.combiner() != Op::mul &&
         tensor.reduced().size() == 1 && tensor.reduced()[0] >= fewest_swept &&
         ir::element_count(tensor.shape()) >= fewest_rows;
}

bool is_matrix_read(const Scalar& node) { return ir::is_read(node) && node.uses(tile::row) && node.uses(tile::column); }

struct Candidate {
  Reduction reduction;
  ir::NodeSet<Scalar> absorbed;

  const Definition& tensor() const { return reduction.read.tensor(); }
};

/// The reduction that `read` loads, unless its term mixes the inner variable with the row.
std::optional<Candidate> candidate_at(const Scalar& read, const tile::Extents& extents, Expander& expander) {
  const Definition& tensor = read.tensor();
  std::vector<ir::Index> point = read.subscripts();
  point.push_back(extents.column());
  Scalar term = ir::substitute(tensor.body(), point);
  std::optional<Scalar> right;
  if (read.uses(tile::inner)) {
    const auto [condition, product] = split_guard(term, 0.0);
    std::vector<Scalar> sides[2];
    for (const Scalar& factor : factors_in(product)) sides[factor.uses(tile::inner) ? 1 : 0].push_back(factor);
    right = product_of(sides[1], term.dtype());
    if (tensor.combiner() != Op::add || condition.uses(tile::inner) || right->uses(tile::row) ||
        !right->uses(tile::column) ||
        !(is_true(condition) || reads_stay_inside(*right, extents.domain(tile::width_of(read)))))
      return std::nullopt;
    // A product would spread the NaN that the condition hides.
    right = masked(in_some_row(condition, extents), *right);
    term = masked(condition, product_of(sides[0], term.dtype()));
  }
  if (!term.uses(tile::row) || !term.uses(tile::column)) return std::nullopt;
  std::optional<Expander::Expansion> expansion = expander.expand(term);
  if (!expansion) return std::nullopt;
  return Candidate{{read, expansion->value, right}, std::move(expansion->absorbed)};
}

/// Whether there is a matrix that the other kernels would store. They nest reductions without a product themselves.
bool saves_a_matrix(const Candidate& candidate) {
  const Scalar& term = candidate.reduction.term;
  if (tile::reads_tiles(term)) return true;
  return candidate.reduction.right &&
         (!candidate.absorbed.empty() || std::ranges::none_of(ir::nodes_of(term), is_matrix_read));
}

/// A region while it is not yet known which of its results are read.
struct Draft {
  SweepBuilder sweep;
  std::vector<Scalar> reads{};  ///< Of all that it can store.
  Tensors absorbed{};
  std::vector<Definition> operands{};
  int deepest_operand = 0;
  int shallowest_result = std::numeric_limits<int>::max();

  bool gives(const Definition& tensor) const { return std::ranges::count(reads, tensor, &Scalar::tensor) > 0; }
};

class RegionPlanner {
 public:
  RegionPlanner(const ir::Program& program, const Layouts& layouts, const Tensors& taken, const CostModel& cost)
      : program_(program),
        layouts_(layouts),
        taken_(taken),
        cost_(cost),
        definitions_(ir::definitions_of(program.outputs)),
        kept_(program.outputs.begin(), program.outputs.end()) {
    kept_.insert(taken.begin(), taken.end());
    for (const Definition& definition : definitions_) {
      positions_.emplace(definition, positions_.size());
      for (const Definition& operand : ir::operands_of(definition)) readers_[operand].push_back(definition);
    }
  }

  std::vector<Region> run() {
    // A matrix that turns out to be stored anyway is better read than computed again.
    for (std::size_t known = 0; known != kept_.size();) {
      known = kept_.size();
      draft_all();
      needed_ = reached_from(program_.outputs);
      std::ranges::copy_if(absorbed_, std::inserter(kept_, kept_.end()),
                           [&](const Definition& tensor) { return needed_.contains(tensor); });
    }
    std::vector<Region> regions;
    for (const Draft& draft : drafts_) {
      std::vector<Scalar> stored = draft.reads;
      std::erase_if(stored, [&](const Scalar& read) { return !needed_.contains(read.tensor()); });
      if (stored.empty()) continue;
      const tile::Kernel kernel = draft.sweep.finish(stored);
      const Tiling tiling = choose_tiling(kernel, cost_.target()).value();
      Region region{{fitted_to(kernel, tiling, layouts_), tiling},
                    {draft.absorbed.begin(), draft.absorbed.end()},
                    flops_of(kernel, points_of(kernel))};
      // Only now is it known what is stored. The other kernels can compute whatever no region does.
      if (std::ssize(operands_of(region.nest.kernel)) + std::ssize(stored) > cost_.target().most_arguments) continue;
      std::ranges::transform(draft.reads, std::back_inserter(region.members), &Scalar::tensor);
      regions.push_back(std::move(region));
    }
    return regions;
  }

 private:
  void draft_all() {
    drafts_.clear();
    owners_.clear();
    absorbed_.clear();
    for (const Definition& root : std::views::reverse(definitions_)) {
      // A draft may take what the root reads and leave the root for the next one.
      while (can_be_swept(root) && is_free(root) && !absorbed_.contains(root) && add_draft(root)) {
      }
    }
  }

  bool is_free(const Definition& tensor) const { return !owners_.contains(tensor) && !taken_.contains(tensor); }

  bool add_draft(const Definition& root) {
    for (const Placement& placement : placements_of(root, false)) {
      if (placement.rows < fewest_rows) continue;
      const tile::Extents extents{placement.batch, placement.rows, root.reduced()[0]};
      Expander& expander = expanders_.emplace_back(extents, kept_);
      const std::optional<Candidate> candidate = candidate_at(placement.read, extents, expander);
      if (candidate && saves_a_matrix(*candidate)) {
        if (std::optional<Draft> draft = draft_of(with_siblings(*candidate, extents, expander), extents, expander)) {
          for (const Scalar& read : draft->reads) owners_.emplace(read.tensor(), drafts_.size());
          absorbed_.insert(draft->absorbed.begin(), draft->absorbed.end());
          drafts_.push_back(std::move(*draft));
          return true;
        }
      }
      expanders_.pop_back();
    }
    return false;
  }

  /// The reductions that read one of the same matrices at the same point, in an order in which they can be computed.
  std::vector<Candidate> with_siblings(const Candidate& first, const tile::Extents& extents, Expander& expander) {
    std::vector<Candidate> found{first};
    ir::NodeSet<Scalar> shared = first.absorbed;
    Tensors seen{first.tensor()};
    std::vector<Definition> waiting;
    std::ranges::transform(shared, std::back_inserter(waiting), &Scalar::tensor);
    std::ranges::sort(waiting, {}, [&](const Definition& matrix) { return positions_.at(matrix); });
    constexpr std::size_t most_seen = 32;
    while (!waiting.empty() && seen.size() < most_seen) {
      const Definition matrix = waiting.back();
      waiting.pop_back();
      for (const Definition& reader : readers_[matrix]) {
        if (!seen.insert(reader).second || !is_free(reader)) continue;
        if (reader.kind() == Definition::Kind::map && !kept_.contains(reader)) waiting.push_back(reader);
        if (!can_be_swept(reader) || reader.reduced()[0] != extents.columns) continue;
        for (const Scalar& read : reads_within(reader, extents)) {
          std::optional<Candidate> sibling = candidate_at(read, extents, expander);
          if (!sibling ||
              std::ranges::none_of(sibling->absorbed, [&](const Scalar& load) { return shared.contains(load); }))
            continue;
          found.push_back(std::move(*sibling));
          break;
        }
      }
    }
    std::ranges::sort(found, {}, [&](const Candidate& candidate) { return positions_.at(candidate.tensor()); });
    return found;
  }

  static std::vector<Scalar> reads_within(const Definition& tensor, const tile::Extents& extents) {
    std::vector<Scalar> reads;
    for (const Placement& placement : placements_of(tensor, true)) {
      if (placement.batch == extents.batch && placement.rows == extents.rows) reads.push_back(placement.read);
    }
    return reads;
  }

  std::optional<Draft> draft_of(const std::vector<Candidate>& candidates, const tile::Extents& extents,
                                Expander& expander) {
    Draft draft{SweepBuilder(extents, expander)};
    for (const Candidate& candidate : candidates) {
      Draft larger = draft;
      if (!larger.sweep.add(candidate.reduction)) continue;
      larger.reads.push_back(candidate.reduction.read);
      std::ranges::transform(candidate.absorbed, std::inserter(larger.absorbed, larger.absorbed.end()),
                             &Scalar::tensor);
      if (settle(larger)) draft = std::move(larger);
    }
    if (draft.reads.empty() || !is_faster(draft)) return std::nullopt;
    for (std::size_t n = 0; n < draft.reads.size(); ++n) {
      const Scalar read = draft.reads[n];
      for (const Definition& reader : readers_[read.tensor()]) add_consumer(draft, reader, read, extents, expander);
    }
    return draft;
  }

  /// Takes in a map that reads each element of a result once.
  void add_consumer(Draft& draft, const Definition& map, const Scalar& result, const tile::Extents& extents,
                    Expander& expander) {
    constexpr std::size_t most_results = 24;
    if (map.kind() != Definition::Kind::map || ir::is_complex(map.dtype()) || draft.gives(map) || !is_free(map) ||
        ir::element_count(map.shape()) != ir::element_count(result.tensor().shape()) ||
        draft.reads.size() >= most_results)
      return;
    for (const Scalar& read : reads_within(map, extents)) {
      const Scalar body = ir::substitute(map.body(), read.subscripts());
      const std::optional<Expander::Expansion> expansion = expander.expand(body);
      if (!expansion || std::ranges::count(ir::nodes_of(body), result) == 0) continue;
      Draft larger = draft;
      larger.sweep.add_map(read, expansion->value);
      larger.reads.push_back(read);
      if (settle(larger)) draft = std::move(larger);
      return;
    }
  }

  /// Finds the operands of a draft, and says whether it can run.
  bool settle(Draft& draft) const {
    const tile::Kernel kernel = draft.sweep.finish(draft.reads);
    draft.operands = operands_of(kernel);
    if (std::ssize(draft.operands) >= cost_.target().most_arguments || !choose_tiling(kernel, cost_.target()))
      return false;
    for (const Definition& operand : draft.operands)
      draft.deepest_operand = std::max(draft.deepest_operand, operand.depth());
    for (const Scalar& read : draft.reads)
      draft.shallowest_result = std::min(draft.shallowest_result, read.tensor().depth());
    // What is shallower than the results can come to depend on them only through another draft.
    int floor = draft.shallowest_result;
    for (int former = -1; std::exchange(former, floor) != floor;) {
      for (const Draft& other : drafts_)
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
      std::ranges::copy(owner == owners_.end() ? ir::operands_of(tensor) : drafts_[owner->second].operands,
                        std::back_inserter(waiting));
    }
    return reached;
  }

  static double points_of(const tile::Kernel& kernel) {
    Scalar condition = truth(true);
    for (const tile::Literal& literal : kernel.tiles.literals)
      condition = conjoin(condition, implied_on_indices(literal.condition, literal.truth));
    return zone_of(condition, kernel.extents.domain(1)).volume();
  }

  bool is_faster(const Draft& draft) const {
    double separately = 0;
    double bytes = 0;
    for (const Scalar& read : draft.reads) separately += seconds_for(read.tensor(), cost_);
    for (const Definition& matrix : draft.absorbed) {
      separately += seconds_for(matrix, cost_);
      bytes += static_cast<double>(ir::element_count(matrix.shape())) * size_of(matrix.dtype());
    }
    const tile::Kernel kernel = draft.sweep.finish({});
    const double fused = seconds_for(kernel, choose_tiling(kernel, cost_.target()).value(), points_of(kernel), cost_);
    return fused < separately * (bytes >= large_bytes ? 1.5 : 1);
  }

  const ir::Program& program_;
  const Layouts& layouts_;
  const Tensors& taken_;
  const CostModel& cost_;
  std::vector<Definition> definitions_;
  ir::NodeMap<Definition, std::size_t> positions_;
  ir::NodeMap<Definition, std::vector<Definition>> readers_;
  Tensors kept_;
  std::deque<Expander> expanders_;
  std::vector<Draft> drafts_;
  ir::NodeMap<Definition, std::size_t> owners_;  ///< The draft that gives a tensor.
  Tensors absorbed_;
  Tensors needed_;
};

}  // namespace

std::vector<Region> find_regions(const ir::Program& program, const Layouts& layouts,
                                 const ir::NodeSet<ir::Definition>& taken, const CostModel& cost) {
  if (cost.options().strict) return {};
  return RegionPlanner(program, layouts, taken, cost).run();
}

}  // namespace tensorc::compiler
