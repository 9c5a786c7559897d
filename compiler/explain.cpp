#include "compiler/explain.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/support.hpp"
#include "compiler/analyze/symmetry.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "ir/layout.hpp"
#include "ir/phrase.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Phrase;
using ir::Scalar;
using ir::Zone;
using Zones = std::vector<Zone>;

/// More zones than this are merged into their hull.
constexpr std::size_t most_zones = 8;
constexpr std::size_t longest_name = 28;

bool is_input(const Definition& tensor) { return tensor.kind() == Definition::Kind::input; }

bool swaps_last_axes(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::map || tensor.rank() < 2 || tensor.body().op() != Op::load) return false;
  std::vector<ir::Index> axes = ir::axes_of(tensor.shape());
  std::swap(axes[axes.size() - 2], axes.back());
  return tensor.body().subscripts() == axes;
}

/// Spells a tensor in terms of the variables, leaving out what is no tensor or would make it long.
Phrase spelling_of(const Definition& tensor, const ir::NodeMap<Definition, Phrase>& known) {
  if (kernels::is_named_by_user(tensor)) return {tensor.name()};
  if (ir::is_binary(tensor.body().op()) && kernels::find_op(tensor.name()) == nullptr) return {"(...)"};
  const std::vector<Definition> operands = ir::operands_of(tensor);
  Phrase brief{tensor.name() + "(...)"};
  if (operands.empty()) return brief;
  const Phrase& first = known.at(operands.front());
  Phrase full = operands.size() == 1 ? Phrase{fmt::format("{}({})", tensor.name(), first.text)} : brief;
  if (tensor.name() == "matmul") full = ir::infix(first, "@", known.at(operands.back()), ir::Precedence::product);
  if (tensor.name() == "transpose" && swaps_last_axes(tensor)) full = {first.at(ir::Precedence::atom) + ".mT"};
  return full.text.size() <= longest_name ? full : brief;
}

/// The tensors as the compiler sees them when it looks for structure, in the same order.
std::vector<Definition> analyzed(const ir::Program& program, const Options& options) {
  const ir::Program inlined = inline_views(program);
  return options.strict ? inlined.outputs : inline_views(expose_zeros(inlined)).outputs;
}

/// Once zeros are exposed, the mask on a copy of a tensor is that tensor's support.
Zones supports_of(const ir::Program& program, const Options& options) {
  ir::Program copies{program.inputs, {}};
  for (const Definition& tensor : program.outputs) {
    copies.outputs.push_back(Definition::map("copy", tensor.shape(), ir::load(tensor, ir::axes_of(tensor.shape()))));
  }
  Zones supports;
  for (const Definition& copy : analyzed(copies, options)) {
    const Scalar& body = copy.body();
    const ir::Number zero =
        body.op() == Op::select && is_constant(body.operand(2), 0) ? body.operand(2).value() : false;
    const Guarded guarded = split_guard(body, zero);
    supports.push_back(is_constant(guarded.value, 0) ? Zone::nothing(copy.shape())
                                                     : zone_of(guarded.condition, copy.shape()));
  }
  return supports;
}

void include(Zones& zones, Zone added) {
  if (added.empty() || std::ranges::any_of(zones, [&](const Zone& zone) { return zone.contains(added); })) return;
  if (zones.size() == most_zones) {
    for (const Zone& zone : zones) added = hull(added, zone);
  }
  std::erase_if(zones, [&](const Zone& zone) { return added.contains(zone); });
  zones.push_back(std::move(added));
}

/// Each read keeps its own zone, so that a row and a diagonal do not become their hull as they do in `mask_unread`.
ir::NodeMap<Definition, Zones> separate_demands(std::span<const Definition> results) {
  ir::NodeMap<Definition, Zones> demands;
  for (const Definition& result : results) include(demands[result], Zone(result.shape()));
  const auto note = [&](const Scalar& read, const ir::Facts& facts) {
    include(demands[read.tensor()], reach_of(read, facts.zone()));
  };
  const std::vector<Definition> definitions = ir::definitions_of(results);
  for (auto reader = definitions.rbegin(); reader != definitions.rend(); ++reader) {
    if (is_input(*reader)) continue;
    for (const Zone& zone : Zones(demands[*reader])) {
      ir::for_each_read(reader->body(), ir::Facts(domain_over(*reader, zone)), note);
    }
  }
  return demands;
}

/// What `results` read of each of the program's outputs, which they are among.
std::vector<Zones> demands_by(std::span<const Definition> results, const ir::Program& program, const Options& options) {
  const std::vector<Definition> masked = options.strict ? program.outputs : expose_zeros(program).outputs;
  std::vector<Definition> roots;
  for (const Definition& result : results) {
    roots.push_back(masked[std::ranges::find(program.outputs, result) - program.outputs.begin()]);
  }
  ir::NodeMap<Definition, Zones> found = separate_demands(roots);
  std::vector<Zones> demands;
  for (const Definition& tensor : masked) demands.push_back(found[tensor]);
  return demands;
}

Zone over_last_axes(const Zone& zone) { return projection(zone, {zone.rank() - 2, zone.rank() - 1}); }

bool is_product(const Definition& tensor) { return !is_input(tensor) && as_product(tensor).has_value(); }

}  // namespace

std::vector<Portrait> portraits_of(const ir::Program& program, const Options& options) {
  // With every tensor as an output, each can be found again after a pass.
  const ir::Program all{program.inputs, ir::definitions_of(program.outputs)};
  const std::vector<Definition> simplified = analyzed(all, options);
  const Zones supports = supports_of(all, options);
  const std::vector<Zones> demands = demands_by(program.outputs, all, options);

  ir::NodeMap<Definition, Phrase> spellings;
  ir::NodeSet<Definition> factors;
  for (const Definition& tensor : all.outputs) {
    spellings.emplace(tensor, spelling_of(tensor, spellings));
    if (!is_product(tensor)) continue;
    for (const Definition& factor : ir::operands_of(tensor)) factors.insert(factor);
  }

  Symmetries symmetries(!options.strict);
  std::vector<Portrait> portraits;
  for (std::size_t n = 0; n < all.outputs.size(); ++n) {
    const Definition& tensor = all.outputs[n];
    const bool is_result = std::ranges::find(program.outputs, tensor) != program.outputs.end();
    const bool has_zeros = factors.contains(tensor) && !supports[n].is_whole();
    if (!is_result && !kernels::is_named_by_user(tensor) && !is_product(tensor) && !has_zeros) continue;
    if (tensor.rank() < 2 || ir::element_count(tensor.shape()) == 0) continue;

    Zones demand;
    for (const Zone& zone : demands[n]) include(demand, over_last_axes(zone));
    const bool is_spelled_out = kernels::is_named_by_user(tensor) || is_product(tensor) || !is_result;
    portraits.push_back({is_spelled_out ? spellings.at(tensor).text : "result", tensor, over_last_axes(supports[n]),
                         std::move(demand),
                         symmetries.of(simplified[n]).sets_among(std::array{axes_from(0, tensor.rank())})});
  }
  return portraits;
}

double dense_flops(const ir::Program& program) {
  double flops = 0;
  for (const Definition& tensor : ir::definitions_of(program.outputs)) {
    if (is_input(tensor)) continue;
    flops += tensor.is_call() ? flops_of_call(tensor) : points_in(tensor.domain()) * flops_per_point(tensor);
  }
  return flops;
}

}  // namespace tensorc::compiler
