#include "compiler/fuse/pick.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/fuse/decisions.hpp"
#include "compiler/fuse/expand.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr double largest_picked_share = 1.0 / 16;
/// These two keep the time to plan linear.
constexpr int most_picks_of_a_tensor = 16;
constexpr int deepest_pick = 16;

/// A gather at indices that stay inside its tensor as a load. Any other node stays.
Scalar as_load(const Scalar& node) {
  if (node.op() != Op::gather) return node;
  std::vector<Index> subscripts;
  for (const Scalar& subscript : node.operands()) {
    const std::optional<Index> index = kernels::as_index(subscript);
    if (!index) return node;
    subscripts.push_back(*index);
  }
  return ir::load(node.tensor(), std::move(subscripts));
}

/// A tensor of a shape that holds what `read` gives over it, in the type that it is computed in.
Definition elements_at(const Scalar& read, const Sizes& shape) {
  const Definition& whole = read.tensor();
  // The guards around the read stay behind, with its reader.
  const auto unguarded = [](const Scalar& node) { return ir::is_read(node) ? as_load(kept_inside(node)) : node; };
  const Scalar inside = ir::rewrite(read, unguarded);
  const std::vector<Index> terms = ir::axes_of(whole.reduced(), static_cast<int>(shape.size()));
  const auto body = [&] {
    if (inside.op() == Op::load) {
      std::vector<Index> point = inside.subscripts();
      point.insert(point.end(), terms.begin(), terms.end());
      return ir::substitute(whole.body(), point);
    }
    std::vector<Scalar> point = inside.operands();
    std::ranges::transform(terms, std::back_inserter(point), ir::index_value);
    return ir::rewrite(at_subscripts(whole.body(), point), as_load);
  };
  const Scalar value = as_computed(body());
  return simplify(whole.kind() == Definition::Kind::map ? Definition::map(whole.name(), shape, value)
                                                        : whole.with_domain(shape, whole.reduced(), value));
}

/// Gives each read of a few elements a definition of its own, and so on for the reads in that.
class Picker {
 public:
  using Filter = std::function<bool(const Definition& original)>;

  Picker(const ir::Program& program, const Filter& may_pick_from, const CostModel& cost) : cost_(cost) {
    const ir::NodeSet<Definition> deciding = deciding_tensors(ir::definitions_of(program.outputs));
    program_ = ir::rewrite(program, [&](const Definition& original, const Definition& current) {
      const Definition reader = deciding.contains(original) ? current : with_picks(current, 0);
      originals_.emplace(reader, original);
      const bool has_parts = reader.kind() == Definition::Kind::map || reader.kind() == Definition::Kind::reduce;
      if (has_parts && ir::element_count(reader.shape()) > 0 && may_pick_from(original)) picks_.emplace(reader, 0);
      return reader;
    });
  }

  const ir::Program& program() const { return program_; }
  const Definition& original_of(const Definition& tensor) const { return originals_.at(tensor); }
  bool has_picked_from(const Definition& tensor) const { return picks_.contains(tensor) && picks_.at(tensor) > 0; }

 private:
  Definition with_picks(const Definition& reader, int depth) {
    const ir::NodeSet<Scalar> deciding = deciding_nodes(reader.body());
    const Sizes domain = reader.domain();
    // A tile kernel does not round a matrix of 16-bit numbers, so what may cancel against it is not rounded either.
    ir::NodeMap<Scalar, Scalar> unrounded;
    const auto widest = [&](const Scalar& node) {
      return unrounded.contains(node) ? unrounded.at(node) : as_computed(node);
    };
    const auto rule = [&](const Scalar& node) {
      if (ir::is_read(node)) {
        const std::optional<Scalar> picked = deciding.contains(node) ? std::nullopt : pick(node, domain, depth);
        if (!picked) return node;
        const Scalar rounded = ir::cast(*picked, node.dtype());
        if (rounded != *picked) unrounded.emplace(rounded, *picked);
        return rounded;
      }
      if (node.op() == Op::tuple ||
          std::ranges::none_of(node.operands(), [&](const Scalar& operand) { return unrounded.contains(operand); }))
        return node;
      if (node.op() == Op::cast) return ir::cast(widest(node.operand(0)), node.dtype());
      std::vector<Scalar> operands;
      std::ranges::transform(node.operands(), std::back_inserter(operands), widest);
      unrounded.emplace(node, ir::with_operands(node, std::move(operands)));
      return ir::is_half(node.dtype()) ? node : unrounded.at(node);
    };
    return reader.with_body(ir::rewrite(reader.body(), rule));
  }

  /// A load of just the elements that `read` gives over a domain, if they are few.
  std::optional<Scalar> pick(const Scalar& read, const Sizes& domain, int depth) {
    const Definition& whole = read.tensor();
    const auto count = picks_.find(whole);
    if (count == picks_.end() || depth >= deepest_pick) return std::nullopt;
    const auto [shape, subscripts, renaming] = ChosenAxes(members_of(read.variables()), domain);
    if (points_in(shape) > largest_picked_share * points_in(whole.shape()) ||
        shape.size() + whole.reduced().size() > max_rank || has_intricate_index(read))
      return std::nullopt;

    const Scalar renamed = ir::substitute(read, renaming);
    if (const auto known = parts_.find(renamed); known != parts_.end()) return ir::load(known->second, subscripts);
    if (count->second >= most_picks_of_a_tensor) return std::nullopt;
    const Definition part = elements_at(renamed, shape);
    if (seconds_for(part, cost_) > seconds_for(whole, cost_)) return std::nullopt;
    ++count->second;
    return ir::load(parts_.emplace(renamed, with_picks(part, depth + 1)).first->second, subscripts);
  }

  const CostModel& cost_;
  ir::Program program_;
  ir::NodeMap<Definition, Definition> originals_;
  ir::NodeMap<Definition, int> picks_;  ///< How many parts there are of each tensor that may have any.
  ir::NodeMap<Scalar, Definition> parts_;
};

}  // namespace

ir::Program pick_elements(const ir::Program& program, RegionFinder& finder, const CostModel& cost) {
  const auto unstored_in = [&](const ir::Program& candidate) {
    ir::NodeSet<Definition> unstored;
    const std::vector<Region>& regions = finder.regions_of(candidate);
    for (const Region& region : regions) unstored.insert(region.spared.begin(), region.spared.end());
    // A kernel that stores a map of the matrix has not done without it.
    const auto is_store = [](const ir::tile::Statement& step) { return std::holds_alternative<ir::tile::Store>(step); };
    for (const Region& region : regions) {
      if (std::ranges::none_of(region.nest.kernel.sweep, is_store)) continue;
      for (const Definition& tensor : region.spared) unstored.erase(tensor);
    }
    return unstored;
  };
  // The tensors of `program` that are picked from, and that tile kernels then do without.
  const auto spared_by = [&](const Picker& picker) {
    std::vector<Definition> sources = ir::definitions_of(picker.program().outputs);
    std::erase_if(sources, [&](const Definition& tensor) { return !picker.has_picked_from(tensor); });
    ir::NodeSet<Definition> spared;
    if (sources.empty()) return spared;
    const ir::NodeSet<Definition> unstored = unstored_in(picker.program());
    for (const Definition& source : sources) {
      if (unstored.contains(source)) spared.insert(picker.original_of(source));
    }
    return spared;
  };

  // Picking from everything shows where it helps.
  ir::NodeSet<Definition> chosen = spared_by(Picker(program, [](const Definition&) { return true; }, cost));
  if (chosen.empty()) return program;
  for (const Definition& tensor : unstored_in(program)) chosen.erase(tensor);
  const auto is_chosen = [&](const Definition& tensor) { return chosen.contains(tensor); };
  for (const Definition& tensor : ir::definitions_of(program.outputs)) {
    if (tensor.kind() == Definition::Kind::map && std::ranges::any_of(ir::operands_of(tensor), is_chosen))
      chosen.insert(tensor);
  }
  const Picker picker(program, is_chosen, cost);
  return spared_by(picker).empty() ? program : picker.program();
}

}  // namespace tensorc::compiler
