#include "compiler/fuse/batched/draft.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <utility>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/cost.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/tile/batched/routines.hpp"

namespace tensorc::compiler {
namespace {

namespace batched = ir::tile::batched;
using batched::Array;
using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// How many of a gather's first subscripts depend on the item alone.
int item_subscripts_of(const Scalar& gather, int batch_rank) {
  const auto names_item = [&](const Scalar& subscript) {
    return subscript.op() == Op::index && subscript.variables() >> batch_rank == 0;
  };
  return static_cast<int>(std::ranges::find_if_not(gather.operands(), names_item) - gather.operands().begin());
}

bool depends_on_routine(const Definition& tensor, int steps) {
  return tensor.is_call() || (steps > 0 && std::ranges::any_of(ir::operands_of(tensor), [&](const Definition& operand) {
                                return depends_on_routine(operand, steps - 1);
                              }));
}

/// Lets the last range be the one that moves an offset least, unless some do not move it at all.
void put_in_order_of(const Index& offset, std::vector<batched::Range>& ranges) {
  const auto stride_of = [&](const batched::Range& range) { return std::abs(typical(offset.coefficient(range.id))); };
  if (std::ranges::count(ranges, 0, stride_of) == 0) std::ranges::stable_sort(ranges, std::greater(), stride_of);
}

class BatchDrafter {
 public:
  BatchDrafter(const Sizes& batch, const Layouts& layouts, bool is_roomy)
      : batch_(batch), rank_(static_cast<int>(batch.size())), layouts_(layouts), is_roomy_(is_roomy), out_(batch) {}

  BatchDraft run(std::span<const Definition> members, std::span<const Definition> results) && {
    find_demands(members, results);
    for (const Definition& member : members) {
      if (member.kind() == Definition::Kind::map && !read_.contains(member)) {
        store(member, with_copies(member));
        continue;
      }
      member.is_call() ? call(member) : compute(member);
      for (const Definition& result : results) {
        if (representative(result) == member) store(result, ir::whole_load(result));
      }
    }
    return {std::move(out_).finish(), flops_, bytes_};
  }

 private:
  void find_demands(std::span<const Definition> members, std::span<const Definition> results) {
    for (const Definition& result : results) demands_.emplace(result, Zone(result.shape()));
    for (const Definition& member : members) demands_.emplace(member, Zone::nothing(member.shape()));
    for (const Definition& member : std::views::reverse(members)) {
      const Zone points = member.is_call() ? Zone(member.domain()) : domain_over(member, demands_.at(member));
      for (const Definition& operand : ir::operands_of(member)) read_.insert(operand);
      ir::for_each_read(member.body(), ir::Facts(points), [&](const Scalar& read, const ir::Facts& facts) {
        const auto demand = demands_.find(read.tensor());
        if (demand != demands_.end()) demand->second = hull(demand->second, reach_of(read, facts.zone()));
      });
      if (member.is_call()) {
        flops_ += flops_of_call(member);
      } else {
        const bool is_map = member.kind() == Definition::Kind::map;
        flops_ += (is_map ? points : intersect(points, working_zone(member))).volume() * flops_per_point(member);
      }
    }
  }

  Sizes item_of(const Sizes& shape) const { return {shape.begin() + rank_, shape.end()}; }

  static std::vector<batched::Range> ranges_of(const Sizes& extents, int first) {
    std::vector<batched::Range> ranges;
    for (const Size& extent : extents) ranges.push_back({first++, 0, std::int64_t{extent}});
    return ranges;
  }

  Scalar own_place(const Array& array, const Sizes& shape) const {
    return ir::load(array.tile, ir::axes_of(item_of(shape), rank_));
  }

  /// A value that reads tiles in place of the tensors that have them.
  Scalar in_tiles(const Scalar& value) const {
    return ir::rewrite(value, [&](const Scalar& node) {
      if (!ir::is_read(node) || !tiles_.contains(node.tensor())) return node;
      const batched::Tile& tile = tiles_.at(node.tensor()).tile;
      if (node.op() == Op::load) return ir::load(tile, {node.subscripts().begin() + rank_, node.subscripts().end()});
      const std::vector<Scalar> subscripts(node.operands().begin() + rank_, node.operands().end());
      return subscripts.empty() ? ir::load(tile, {}) : ir::gather(tile, subscripts);
    });
  }

  void assign(const Scalar& place, const Scalar& value, const Sizes& shape, std::vector<batched::Range> over) {
    const Scalar local = in_tiles(value);
    double share = 1;
    for (const batched::Range& range : over) share *= static_cast<double>(range.longest()) / estimate(shape[range.id]);
    std::optional<Scalar> largest = batched::is_tile(place.tensor()) ? std::nullopt : std::optional(place);
    for (const Scalar& node : ir::nodes_of(local)) {
      if (!ir::is_read(node) || batched::is_tile(node.tensor())) continue;
      bytes_ += share * bytes_read(node, shape);
      if (node.op() == Op::load && (!largest || bytes_read(node, shape) > bytes_read(*largest, shape))) largest = node;
    }
    if (largest) put_in_order_of(layouts_.offset_of(*largest), over);
    if (share > 0) out_.add({.over = std::move(over), .assignments = {{place, local}}});
  }

  void fill(const Array& array, const Scalar& value, const Sizes& shape) {
    assign(own_place(array, shape), value, shape, ranges_of(item_of(shape), rank_));
  }

  void store(const Definition& result, const Scalar& value) {
    bytes_ += points_in(result.shape()) * size_of(result.dtype());
    assign(ir::whole_load(result), value, result.shape(), ranges_of(item_of(result.shape()), rank_));
  }

  Array new_tile_for(const Definition& tensor) {
    return tiles_.emplace(tensor, out_.array(tensor.name(), tensor.dtype(), item_of(tensor.shape()))).first->second;
  }

  void compute(const Definition& member) {
    if (tiles_.contains(member)) return;
    const Scalar value = with_copies(member);
    const Array array = new_tile_for(member);
    if (member.kind() == Definition::Kind::map) {
      const batched::Map map{.over = ranges_of(array.tile.shape(), rank_),
                             .assignments = {{own_place(array, member.shape()), in_tiles(value)}},
                             .demand = demands_.at(member)};
      return batched::touches_memory(map) ? fill(array, value, member.shape()) : out_.add(map);
    }
    const Scalar total = out_.array("total", member.dtype(), {})();
    out_.add({.over = ranges_of(array.tile.shape(), rank_),
              .assignments = {{own_place(array, member.shape()), total}},
              .along = ranges_of(member.reduced(), member.rank()),
              .folds = {{total, member.combiner(), in_tiles(value)}},
              .demand = demands_.at(member)});
  }

  void call(const Definition& member) {
    std::vector<Array> operands;
    for (const Definition& argument : arguments_of(member))
      operands.push_back(operand_of(member, static_cast<int>(operands.size()), argument));
    const std::vector<Array> results = batched::write_call(out_, member.call(), operands);
    for (int n = 0; n < std::ssize(results); ++n) tiles_.emplace(member.with_component(n), results[n]);
  }

  Array operand_of(const Definition& member, int position, const Definition& argument) {
    const ir::Call& call = member.call();
    const Sizes room = batched::room_for(call, position);
    if (room != item_of(argument.shape())) {
      Array band = out_.array(argument.name(), argument.dtype(), room);
      fill_band(band, argument, call);
      return band;
    }
    // What a routine does not read needs no mask.
    const bool is_triangle = member.calls(ir::Routine::cholesky) || member.calls(ir::Routine::eigh) ||
                             (member.calls(ir::Routine::solve_triangular) && position == 0);
    const std::vector<Index> axes = ir::axes_of(argument.shape());
    const Zone read = is_triangle ? zone_of(ir::in_triangle(call.triangle, axes[rank_], axes.back()), argument.shape())
                                  : Zone(argument.shape());
    const Scalar inside = read.empty() ? argument.body() : simplify(argument.body(), ir::Facts(read));
    const Scalar value = with_copies(ir::reads_only_inside(inside) ? argument.with_body(inside) : argument);
    if (!batched::overwrites(call, position) && ir::is_whole_load(value, argument.shape()) &&
        tiles_.contains(value.tensor()) && tiles_.at(value.tensor()).tile.shape() == room)
      return tiles_.at(value.tensor());
    Array array = out_.array(argument.name(), argument.dtype(), room);
    fill(array, value, argument.shape());
    return array;
  }

  /// Only the first rows and the last reach outside the matrix, so the others need no masks for that.
  void fill_band(const Array& band, const Definition& argument, const ir::Call& call) {
    const std::int64_t n = call.operands.front().rows;
    const bool is_plain = ir::reads_only_inside(argument.body());
    const std::int64_t top = is_plain ? 0 : std::min(call.below, n);
    const std::int64_t bottom =
        is_plain ? n : std::max(top, n - (std::int64_t{call.operands.front().columns} - 1 - call.below));
    for (const auto& [begin, end] : {std::pair<std::int64_t, std::int64_t>{0, top}, {top, bottom}, {bottom, n}}) {
      if (begin == end) continue;
      Zone rows(argument.shape());
      rows.restrict(rank_, {begin, end - 1});
      std::vector<batched::Range> over = ranges_of(item_of(argument.shape()), rank_);
      over.front() = {rank_, begin, end};
      assign(own_place(band, argument.shape()), simplify(argument.body(), ir::Facts(rows)), argument.shape(), over);
    }
  }

  Scalar with_copies(const Definition& reader) {
    const ir::NodeMap<Scalar, Scalar> guards = guards_of_reads(reader.body());
    return ir::rewrite(reader.body(), [&](const Scalar& node) {
      if (!ir::is_read(node) || tiles_.contains(node.tensor())) return node;
      const bool is_reduction = reader.kind() == Definition::Kind::reduce;
      if (node.op() == Op::gather) return is_reduction || permutes_item(node, rank_) ? gathered_from_copy(node) : node;
      const bool varies_with_item = std::countr_zero(node.variables()) < rank_;
      const bool is_masked = is_roomy_ && varies_with_item && !is_true(guards.at(node));
      return is_masked || is_reduction ? through_copy(node, reader.domain()) : node;
    });
  }

  void add_copy(const Definition& copy) {
    if (!tiles_.contains(copy)) fill(new_tile_for(copy), copy.body(), copy.shape());
  }

  /// The copy has an axis for each variable of the load, in the order of memory, so that T[i, k] and T[j, k] share it.
  Scalar through_copy(const Scalar& load, const Sizes& domain) {
    std::vector<int> variables = members_of(first_variables(rank_));
    std::ranges::copy(by_stride(members_of(load.variables() & ~first_variables(rank_)), layouts_.offset_of(load)),
                      std::back_inserter(variables));
    const ChosenAxes axes(variables, domain);
    const Scalar renamed = ir::substitute(load, axes.renaming);
    const Definition copy = Definition::map(load.tensor().name(), axes.shape, masked(within_bounds(renamed), renamed));
    add_copy(copy);
    return ir::load(copy, axes.subscripts);
  }

  /// A tensor that follows from its subscripts, as the identity does, needs no copy.
  Scalar gathered_from_copy(const Scalar& gather) {
    const Definition& tensor = gather.tensor();
    if (tensor.kind() == Definition::Kind::map && ir::operands_of(tensor).empty())
      return at_subscripts(tensor.body(), gather.operands());
    const int fixed = item_subscripts_of(gather, rank_);
    const Sizes item(tensor.shape().begin() + fixed, tensor.shape().end());
    Sizes shape = batch_;
    shape.insert(shape.end(), item.begin(), item.end());
    std::vector<Index> source;
    for (int axis = 0; axis < fixed; ++axis) source.push_back(gather.operand(axis).index());
    std::ranges::copy(ir::axes_of(item, rank_), std::back_inserter(source));
    const Scalar element = ir::load(tensor, source);
    const Definition copy = Definition::map(tensor.name(), shape, masked(within_bounds(element), element));
    add_copy(copy);
    std::vector<Scalar> subscripts;
    std::ranges::transform(ir::axes_of(batch_), std::back_inserter(subscripts), ir::index_value);
    subscripts.insert(subscripts.end(), gather.operands().begin() + fixed, gather.operands().end());
    return ir::gather(copy, subscripts);
  }

  Sizes batch_;
  int rank_;
  const Layouts& layouts_;
  bool is_roomy_;
  batched::Writer out_;
  ir::NodeMap<Definition, Array> tiles_;
  ir::NodeMap<Definition, Zone> demands_;
  ir::NodeSet<Definition> read_;
  double flops_ = 0;
  double bytes_ = 0;
};

}  // namespace

BatchDraft draft_batch(const Sizes& batch, std::span<const Definition> members, std::span<const Definition> results,
                       const Layouts& layouts, bool is_roomy) {
  return BatchDrafter(batch, layouts, is_roomy).run(members, results);
}

Definition representative(const Definition& tensor) { return tensor.is_call() ? in_place_result(tensor) : tensor; }

bool permutes_item(const Scalar& gather, int batch_rank) {
  const Sizes& shape = gather.tensor().shape();
  const Size elements = ir::element_count(Sizes(shape.begin() + item_subscripts_of(gather, batch_rank), shape.end()));
  const std::vector<Definition> places = ir::tensors_in(ir::tuple(gather.operands()));
  const auto is_order = [](const Definition& tensor) { return depends_on_routine(tensor, 1); };
  return !elements.is_symbolic() && elements <= longest_short_side * longest_side &&
         std::ranges::any_of(places, is_order);
}

}  // namespace tensorc::compiler
