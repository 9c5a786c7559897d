#include "compiler/rewrite/fuse.hpp"

#include <algorithm>
#include <functional>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/rounding.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// A body larger than this is stored, which keeps kernels small and the time to plan a long program linear.
constexpr std::size_t most_nodes = 200;
constexpr std::size_t most_view_nodes = 32;

/// A gather of no more of a map than this computes its elements itself.
constexpr double largest_recomputed_share = 1.0 / 16;

bool gathers_few_of_a_map(const Scalar& node, const Sizes& domain) {
  if (node.op() != Op::gather || node.tensor().kind() != Definition::Kind::map) return false;
  const Scalar& body = node.tensor().body();
  return ir::nodes_of(body).size() <= most_nodes && !has_mask(body) &&
         points_in(domain, node.variables()) <= largest_recomputed_share * points_in(node.tensor().shape());
}

bool narrows(const Scalar& body) {
  return body.op() == Op::cast && size_of(body.dtype()) < size_of(body.operand(0).dtype()) && body.depth() > 0;
}

using Choice = std::function<bool(const Definition& original, const Definition& fused)>;

ir::Program inline_maps(const ir::Program& program, const Choice& should_inline) {
  const ir::NodeSet<Definition> results(program.outputs.begin(), program.outputs.end());
  ir::NodeSet<Definition> inlined;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const Definition fused = simplify(current.with_body(ir::rewrite(current.body(), [&](const Scalar& node) {
      if (!ir::is_read(node) || !inlined.contains(node.tensor())) return node;
      if (gathers_few_of_a_map(node, current.domain())) return at_subscripts(node.tensor().body(), node.operands());
      if (node.op() == Op::gather) return through_view(node).value_or(node);
      return ir::substitute(node.tensor().body(), node.subscripts());
    })));
    // A result that is a narrower copy is stored in any case, and has fewer bytes to read.
    if (fused.kind() == Definition::Kind::map && !(narrows(fused.body()) && results.contains(original)) &&
        should_inline(original, fused) && !has_intricate_index(fused.body()))
      inlined.insert(fused);
    return fused;
  });
}

/// A mask such as (j > i) | (doc[i] != doc[j]) has a zone, which its readers have to see.
bool is_partly_on_indices(const Scalar& value) {
  return value.dtype() == DType::boolean &&
         !(is_true(implied_on_indices(value, true)) && is_true(implied_on_indices(value, false)));
}

bool is_view(const Definition& map) {
  const Scalar& body = map.body();
  const bool is_mask =
      body.op() == Op::select && body.operand(2).op() == Op::constant && is_on_indices(body.operand(0));
  Scalar moved = split_scale(is_mask ? body.operand(1) : body).rest;
  while (moved.op() == Op::conj || moved.op() == Op::cast) moved = Scalar(moved.operand(0));
  const bool is_distance = moved.op() == Op::abs && moved.operand(0).op() == Op::index;
  return (moved.operands().empty() || is_distance || is_on_indices(moved) || is_partly_on_indices(moved)) &&
         ir::nodes_of(body).size() <= (is_on_indices(body) ? most_nodes : most_view_nodes);
}

/// The narrower copy that a result is, through moves that cancel; or else the result. Only if it is the result itself
/// do its other readers read that, and not a second copy.
Definition narrowed_behind(const Definition& result) {
  const auto is_map = [](const Definition& tensor) { return tensor.kind() == Definition::Kind::map; };
  Scalar value = ir::whole_load(result);
  while (is_map(value.tensor()) && value.tensor().body().op() == Op::load && !has_intricate_index(value))
    value = ir::substitute(value.tensor().body(), value.subscripts());
  const Definition& source = value.tensor();
  return is_map(source) && narrows(source.body()) && value == ir::whole_load(source) && source.shape() == result.shape()
             ? source
             : result;
}

/// How the rest of a program reads one tensor.
struct Reads {
  double evaluations = 0;  ///< Those that do not change along the reader's innermost loop count for less.
  double passes = 0;       ///< Over its whole box.
  bool by_library = false;
  bool is_kept = false;  ///< Whether it is stored in any case.
};

/// The definitions that read others. A call reads through its operands, each of which has a size of its own.
std::vector<Definition> readers_in(const ir::Program& program) {
  std::vector<Definition> readers;
  ir::NodeSet<Definition> calls;

  for (const Definition& definition : ir::definitions_of(program.outputs)) {
    if (definition.is_call()) {
      if (calls.insert(in_place_result(definition)).second)
        std::ranges::copy(arguments_of(definition), std::back_inserter(readers));
    } else if (definition.kind() != Definition::Kind::input) {
      readers.push_back(definition);
    }
  }
  return readers;
}

ir::NodeMap<Definition, Reads> count_reads(const ir::Program& program, const CostModel& cost) {
  ir::NodeMap<Definition, Reads> reads;
  for (const Definition& output : program.outputs) reads[output].is_kept = true;
  for (const Definition& reader : readers_in(program)) {
    const bool is_library = library_route(reader, cost).has_value();
    const Sizes domain = reader.domain();
    const double points = working_zone(reader).volume();
    for (const Scalar& node : ir::nodes_of(reader.body())) {
      if (node.op() == Op::gather && !gathers_few_of_a_map(node, domain)) reads[node.tensor()].is_kept = true;
      if (node.op() != Op::load) continue;
      Reads& of_tensor = reads[node.tensor()];
      const double size = std::max(estimate(ir::element_count(node.tensor().shape())), 1.0);
      const bool is_hoisted =
          !domain.empty() && upper_bound(domain.back()) > 1 && !node.uses(static_cast<int>(domain.size()) - 1);
      of_tensor.evaluations += is_library ? size : is_hoisted ? points / estimate(domain.back()) : points;
      of_tensor.passes += std::min(points / size, 1.0);
      of_tensor.by_library = of_tensor.by_library || is_library;
    }
  }
  return reads;
}

/// One pass gives all the components of a fold, but only to one kernel.
bool reads_components_together(const Definition& map) {
  ir::NodeSet<Definition> folds;
  return std::ranges::any_of(ir::operands_of(map), [&](const Definition& operand) {
    return operand.kind() == Definition::Kind::fold && !folds.insert(operand.with_component(0)).second;
  });
}

/// All who read the keys of a sort must see the same bits, which two computations might not give.
bool has_sort_keys(const Definition& map) {
  return std::ranges::any_of(ir::nodes_of(map.body()), [](const Scalar& node) { return node.op() == Op::ordinal; });
}

bool is_cheaper_inlined(const Definition& map, const Reads& reads, const CostModel& cost) {
  if (is_view(map)) return true;
  // The library reads from memory, so its operand is stored anyway: by its packing if it has no other reader.
  if (reads.is_kept || (reads.by_library && reads.passes > 1)) return false;
  if (ir::nodes_of(map.body()).size() > most_nodes || reads_components_together(map) || has_sort_keys(map))
    return false;

  const auto size = estimate(ir::element_count(map.shape()));
  // Much of the arithmetic hides behind the waits for memory.
  const double each = 0.5 * cost.computing(operations_of(map.body()), map.dtype());
  const double reading = cost.moving(bytes_read(map.body(), map.shape()));
  const double stored =
      cost.launch() + size * each + reading + (1 + reads.passes) * cost.moving(size * size_of(map.dtype()));
  return reads.evaluations * each + reads.passes * reading <= stored;
}

}  // namespace

ir::Program inline_views(const ir::Program& program) {
  ir::Program direct = program;
  for (Definition& result : direct.outputs) result = narrowed_behind(result);
  return inline_maps(direct, [](const Definition& /*original*/, const Definition& fused) { return is_view(fused); });
}

ir::Program fuse(const ir::Program& given, const CostModel& cost) {
  const ir::Program program = round_before_storing(given);
  ir::NodeMap<Definition, Reads> reads = count_reads(program, cost);
  return inline_maps(program, [&](const Definition& original, const Definition& fused) {
    return is_cheaper_inlined(fused, reads[original], cost);
  });
}

}  // namespace tensorc::compiler
