#include "compiler/fuse/batched/regions.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/cost/solver_route.hpp"
#include "compiler/fuse/batched/draft.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using Definitions = std::vector<Definition>;

constexpr std::int64_t longest_vector = 16;
/// This bounds the time to compile a kernel.
constexpr std::size_t most_members = 32;

/// If a tensor is a batch of solves or of small products, how many of its last axes make an item.
std::optional<int> item_rank_of_seed(const Definition& tensor) {
  if (tensor.is_call()) return tensor.rank() - static_cast<int>(ir::batch_of(tensor).size());
  const std::optional<Product> product = tensor.rank() >= 2 ? as_product(tensor) : std::nullopt;
  if (!product || (product->rows.empty() && product->columns.empty())) return std::nullopt;
  const std::span sides = std::span(tensor.shape()).last(2);
  if (!product->rows.empty() && !product->columns.empty())
    return std::min(typical(sides[0]), typical(sides[1])) <= longest_short_side ? std::optional(2) : std::nullopt;
  // A longer product with a vector fills the lanes of a kernel of its own.
  if (product->batch.empty() ||
      likely(product->extent(product->rows) * product->extent(product->columns) > longest_vector))
    return std::nullopt;
  return sides.back() == 1 || (sides.front() == 1 && tensor.rank() > 2) ? 2 : 1;
}

bool is_seed(const Definition& tensor) { return item_rank_of_seed(tensor).has_value(); }

bool can_be_member(const Definition& tensor, const Sizes& batch, const CostModel& cost) {
  const Sizes domain = tensor.domain();
  const auto rank = std::ssize(batch);
  if (tensor.kind() == Definition::Kind::input || tensor.kind() == Definition::Kind::scan || tensor.carries_tuple() ||
      tensor.is_scatter() || tensor.rank() < rank || !std::equal(batch.begin(), batch.end(), domain.begin()) ||
      std::ranges::count(domain, 0) > 0)
    return false;
  if (tensor.is_call()) return std::ssize(domain) == rank + 2 && suits_kernel(tensor, cost);
  // The kernel is made for the very extents of an item.
  if (std::any_of(domain.begin() + rank, domain.end(), std::mem_fn(&Size::is_symbolic))) return false;
  const auto gathers = [&](const Scalar& node) {
    return node.op() == Op::gather && !permutes_item(node, static_cast<int>(rank));
  };
  const bool is_reduction = tensor.kind() == Definition::Kind::reduce;
  if (is_reduction && (tensor.reduced().empty() || std::ranges::any_of(ir::nodes_of(tensor.body()), gathers)))
    return false;
  return ir::element_count(tensor.reduced()) <= longest_side &&
         ir::element_count(Sizes(domain.begin() + rank, domain.begin() + tensor.rank())) <=
             longest_short_side * longest_side;
}

/// Whether each item of `reader` reads only the same item of `operand`, and all items the same places in it.
bool reads_own_item(const Definition& reader, const Definition& operand, const Sizes& batch) {
  const std::vector<ir::Index> axes = ir::axes_of(batch);
  return std::ranges::all_of(ir::nodes_of(reader.body()), [&](const Scalar& node) {
    if (!ir::is_read(node) || representative(node.tensor()) != operand) return true;
    for (int axis = 0; axis < node.tensor().rank(); ++axis) {
      const Scalar subscript = node.op() == Op::load ? ir::index_value(node.subscripts()[axis]) : node.operand(axis);
      const bool fits = axis < std::ssize(batch)
                            ? batch[axis] == 1 || subscript == ir::index_value(axes[axis])
                            : std::countr_zero(subscript.variables()) >= std::ssize(batch) ||
                                  (node.op() == Op::gather && permutes_item(node, static_cast<int>(batch.size())));
      if (!fits) return false;
    }
    return true;
  });
}

/// What a definition reads, with one result for each call.
Definitions sources_of(const Definition& reader) {
  Definitions sources = ir::operands_of(reader);
  std::ranges::transform(sources, sources.begin(), representative);
  return sources;
}

class BatchFinder {
 public:
  BatchFinder(const ir::Program& program, std::span<const Region> streamed, const Rival& is_beaten,
              const Layouts& layouts, const CostModel& cost)
      : program_(program), streamed_(streamed), is_beaten_(is_beaten), layouts_(layouts), cost_(cost) {
    ir::NodeSet<Definition> seen;
    for (const Definition& tensor : ir::definitions_of(program.outputs)) {
      if (seen.insert(representative(tensor)).second) order_.push_back(representative(tensor));
    }
    for (const Definition& reader : order_) {
      for (const Definition& operand : sources_of(reader)) readers_[operand].push_back(reader);
    }
  }

  std::vector<BatchRegion> run() && {
    for (const Definition& tensor : order_) {
      const std::optional<int> item_rank = regions_.contains(tensor) ? std::nullopt : item_rank_of_seed(tensor);
      if (item_rank) spread_from(tensor, *item_rank);
    }
    for (const auto& [place, layer] : layers()) {
      for (const Definitions& part : connected_parts(layer)) cut_into_kernels(batches_[place.first], part);
    }
    return std::move(found_);
  }

 private:
  /// Makes a region of all that is joined to a seed by reads within an item.
  void spread_from(const Definition& seed, int item_rank) {
    const Sizes batch(seed.shape().begin(), seed.shape().end() - item_rank);
    if (!can_be_member(seed, batch, cost_)) return;
    regions_.emplace(seed, batches_.size());
    for (Definitions open{seed}; !open.empty();) {
      const Definition member = open.back();
      open.pop_back();
      const auto consider = [&](const Definition& other, const Definition& reader, const Definition& operand) {
        if (regions_.contains(other) || !can_be_member(other, batch, cost_) || !reads_own_item(reader, operand, batch))
          return;
        regions_.emplace(other, batches_.size());
        open.push_back(other);
      };
      for (const Definition& operand : sources_of(member)) consider(operand, member, operand);
      for (const Definition& reader : readers_[member]) consider(reader, reader, member);
    }
    batches_.push_back(batch);
  }

  /// The members of each region, by how many times a path to them has left a kernel. So no path leaves a layer and
  /// comes back.
  std::map<std::pair<std::size_t, int>, Definitions> layers() const {
    std::map<std::pair<std::size_t, int>, Definitions> found;
    ir::NodeMap<Definition, int> depths;
    for (const Definition& tensor : order_) {
      const auto region = regions_.find(tensor);
      int depth = 0;
      for (const Definition& operand : sources_of(tensor)) {
        const auto source = regions_.find(operand);
        const bool leaves = source != regions_.end() && (region == regions_.end() || region->second != source->second ||
                                                         !reads_own_item(tensor, operand, batches_[source->second]));
        depth = std::max(depth, depths.at(operand) + (leaves ? 1 : 0));
      }
      depths.emplace(tensor, depth);
      if (region != regions_.end()) found[{region->second, depth}].push_back(tensor);
    }
    return found;
  }

  static std::vector<Definitions> connected_parts(const Definitions& layer) {
    ir::NodeMap<Definition, std::size_t> positions;
    std::vector<std::size_t> parents;
    const auto root = [&](std::size_t n) {
      while (parents[n] != n) n = parents[n] = parents[parents[n]];
      return n;
    };
    for (const Definition& member : layer) {
      const std::size_t own = parents.emplace_back(parents.size());
      positions.emplace(member, own);
      for (const Definition& operand : sources_of(member)) {
        if (positions.contains(operand)) parents[root(positions.at(operand))] = own;
      }
    }
    std::vector<Definitions> parts(layer.size());
    for (std::size_t n = 0; n < layer.size(); ++n) parts[root(n)].push_back(layer[n]);
    return parts;
  }

  /// Takes the longest runs that fit. Where a run does not pay, its calls may still do so alone.
  void cut_into_kernels(const Sizes& batch, std::span<const Definition> members) {
    while (!members.empty()) {
      std::span run = members.first(std::min(members.size(), most_members));
      std::optional<BatchRegion> found = scheduled(batch, run);
      while (!found && run.size() > 1) {
        run = run.first(run.size() - 1);
        found = scheduled(batch, run);
      }
      if (found && is_faster(run, *found)) {
        found_.push_back(std::move(*found));
      } else {
        for (const Definition& member : run) {
          if (member.is_call()) add_alone(member);
        }
      }
      members = members.subspan(run.size());
    }
  }

  void add_alone(const Definition& call) {
    std::optional<BatchRegion> found = scheduled(ir::batch_of(call), {&call, 1});
    if (found && is_faster({&call, 1}, *found)) return found_.push_back(std::move(*found));
    if (!can_leave_to_library(call, cost_)) {
      fail("{}: a kernel for the routine {} needs more local memory or arguments than {} has", call.name(),
           ir::info_of(call.call().routine).name, cost_.target().architecture);
    }
  }

  /// An output that only shares an operand with the others gains nothing from them. It may also be the very copy that
  /// the library needs for a product that they read, and must then be written before them.
  Definitions without_bystanders(std::span<const Definition> run) {
    Definitions members(run.begin(), run.end());
    const auto is_in_run = [&](const Definition& tensor) { return std::ranges::count(run, tensor) > 0; };
    std::erase_if(members, [&](const Definition& member) {
      return member.kind() == Definition::Kind::map && readers_[member].empty() &&
             std::ranges::none_of(sources_of(member), is_in_run);
    });
    return members;
  }

  /// Those that are read from outside.
  Definitions results_of(const Definitions& members) {
    Definitions results;
    for (const Definition& member : members) {
      for (const Definition& result : member.is_call() ? ir::results_of(member) : Definitions{member}) {
        const auto reads_it = [&](const Definition& reader) {
          return std::ranges::count(members, reader) == 0 && ir::reads(reader.body(), result);
        };
        if (std::ranges::count(program_.outputs, result) > 0 || std::ranges::any_of(readers_[member], reads_it))
          results.push_back(result);
      }
    }
    return results;
  }

  /// The members as one kernel, if they fit in one. The workspace is for bands, and for a call that is too large alone.
  std::optional<BatchRegion> scheduled(const Sizes& batch, std::span<const Definition> run) {
    const Definitions members = without_bystanders(run);
    if (members.empty()) return std::nullopt;
    const Definitions results = results_of(members);
    const bool may_spill = std::ranges::any_of(members, is_band) || (members.size() == 1 && members[0].is_call());
    for (const bool is_roomy : {true, false}) {
      BatchDraft draft = draft_batch(batch, members, results, layouts_, is_roomy);
      std::optional<BatchSchedule> schedule = choose_schedule(draft.kernel, may_spill, cost_.target());
      if (!schedule) continue;
      BatchNest nest{std::move(draft.kernel), std::move(*schedule)};
      if (std::cmp_greater(operands_of(nest.kernel).size() + results.size() + nest.scratch().size(),
                           cost_.target().most_arguments))
        break;
      return BatchRegion{std::move(nest), draft.flops, draft.bytes};
    }
    return std::nullopt;
  }

  double seconds_of(const BatchRegion& region, DType dtype) const {
    const BatchSchedule& schedule = region.nest.schedule;
    const auto count = estimate(ir::element_count(region.nest.kernel.batch));
    return cost_.local(count * schedule.operations, region.bytes, dtype, count * schedule.team, schedule.items);
  }

  double seconds_apart(std::span<const Definition> members) {
    // A call that needs a kernel in any case must not keep its neighbours out by the noise in its own estimate.
    constexpr double doubt = 1.4;
    double seconds = 0;
    for (const Definition& member : members) {
      if (!member.is_call()) {
        seconds += seconds_for(member, cost_);
      } else if (can_leave_to_library(member, cost_)) {
        seconds += library_seconds(member, cost_).value();
      } else {
        const std::optional<BatchRegion> alone = scheduled(ir::batch_of(member), {&member, 1});
        seconds += alone ? doubt * seconds_of(*alone, member.dtype()) : std::numeric_limits<double>::infinity();
      }
    }
    return seconds;
  }

  /// The same where tile kernels take those that they can. Their estimates know nothing of how short a sweep is.
  double seconds_streamed(std::span<const Definition> members) {
    constexpr double doubt = 1.5;
    Definitions others(members.begin(), members.end());
    double seconds = 0;
    for (const Region& region : streamed_) {
      const auto is_member = [&](const Definition& tensor) { return std::ranges::count(region.members, tensor) > 0; };
      if (std::erase_if(others, is_member) > 0) seconds += doubt * region.seconds;
    }
    return seconds > 0 ? seconds + seconds_apart(others) : std::numeric_limits<double>::infinity();
  }

  /// However few the items, a GPU's thread goes through the terms of each sum one by one.
  double seconds_for_one_item(std::span<const Definition> members) const {
    constexpr double terms_in_a_launch = 40;
    double terms = 0;
    for (const Definition& member : members) terms += points_in(member.reduced());
    return cost_.target().is_gpu() ? cost_.launch() * (1 + terms / terms_in_a_launch) : 0;
  }

  bool is_faster(std::span<const Definition> members, const BatchRegion& region) {
    if (std::ranges::none_of(members, is_seed)) return false;
    // The estimates for separate kernels know nothing of what those could fuse, so a region has to win clearly.
    constexpr double gain_needed = 0.9;
    const auto call = std::ranges::find_if(members, &Definition::is_call);
    const DType dtype = call == members.end() ? members.front().dtype() : call->dtype();
    const double together = std::max(seconds_of(region, dtype), seconds_for_one_item(members));
    return together < gain_needed * seconds_apart(members) && together < seconds_streamed(members) &&
           !is_beaten_(members, together);
  }

  const ir::Program& program_;
  std::span<const Region> streamed_;
  const Rival& is_beaten_;
  const Layouts& layouts_;
  const CostModel& cost_;
  Definitions order_;
  ir::NodeMap<Definition, Definitions> readers_;
  ir::NodeMap<Definition, std::size_t> regions_;
  std::vector<Sizes> batches_;  ///< Of each region.
  std::vector<BatchRegion> found_;
};

}  // namespace

std::vector<BatchRegion> find_batch_regions(const ir::Program& program, std::span<const Region> streamed,
                                            const Rival& is_beaten, const Layouts& layouts, const CostModel& cost) {
  return BatchFinder(program, streamed, is_beaten, layouts, cost).run();
}

}  // namespace tensorc::compiler
