#include "compiler/plan/split.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/plan/route.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;

/// Parts start at multiples of this, so that they are as aligned as the whole.
constexpr std::int64_t part_alignment = 1024;

/// The offset of the load that reaches the most memory.
Index leading_offset(const Definition& definition, const Layouts& layouts) {
  Index offset;
  double most = 0;
  for (const Scalar& node : ir::nodes_of(definition.body())) {
    if (node.op() != ir::Op::load || bytes_read(node, definition.domain()) <= most) continue;
    most = bytes_read(node, definition.domain());
    offset = layouts.offset_of(node);
  }
  return offset;
}

/// `order` lists the reduced variables from the outermost, of which the first become axes until there are `parts`.
Definition split(const Definition& reduction, const std::vector<int>& order, std::int64_t parts) {
  const Shape domain = reduction.domain();
  Shape counts;
  Shape lengths;
  for (const int variable : order) {
    std::int64_t length = ir::ceil_div(domain[variable], parts);
    if (length >= part_alignment / 16) length = ir::round_up(length, length >= part_alignment ? part_alignment : 32);
    lengths.push_back(parts == 1 ? domain[variable] : length);
    counts.push_back(ir::ceil_div(domain[variable], lengths.back()));
    parts = lengths.back() == 1 ? ir::ceil_div(parts, domain[variable]) : 1;
  }

  const int cut = static_cast<int>(order.size());
  std::vector<Index> values = ir::axes_of(reduction.shape(), cut);
  values.resize(domain.size());
  std::vector<Index> limits;
  for (int n = 0; n < cut; ++n) {
    values[order[n]] = Index::axis(n, counts[n]) * lengths[n] + Index::axis(cut + reduction.rank() + n, lengths[n]);
    limits.push_back(domain[order[n]] - 1 - values[order[n]]);
  }
  const DType dtype = ir::compute_type(reduction.dtype());
  const Scalar term = ir::select(all_hold(limits), ir::cast(ir::substitute(reduction.body(), values), dtype),
                                 ir::constant(ir::identity_of(reduction.combiner(), dtype), dtype));
  Shape shape = counts;
  shape.insert(shape.end(), reduction.shape().begin(), reduction.shape().end());
  const Definition partial = simplify(Definition::reduce(reduction.name(), shape, reduction.combiner(), lengths, term));

  std::vector<Index> subscripts = ir::axes_of(counts, reduction.rank());
  const std::vector<Index> axes = ir::axes_of(reduction.shape());
  subscripts.insert(subscripts.end(), axes.begin(), axes.end());
  const Definition total = simplify(Definition::reduce(reduction.name(), reduction.shape(), reduction.combiner(),
                                                       counts, ir::load(partial, subscripts)));
  if (dtype == reduction.dtype()) return total;
  return Definition::map(reduction.name(), reduction.shape(), ir::cast(ir::load(total, axes), reduction.dtype()));
}

}  // namespace

std::int64_t rows_wanted(bool are_contiguous, const Target& target) {
  if (target.is_gpu()) return std::int64_t{target.processors} * (are_contiguous ? 4 : 48);
  return target.processors == 1 ? 1 : std::int64_t{target.processors} * (are_contiguous ? 4 : 64);
}

ir::Program split_reductions(const ir::Program& program, const Layouts& layouts, const CostModel& cost) {
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const bool has_room = current.rank() + 2 * current.reduced().size() <= max_rank;
    if (current.kind() != Definition::Kind::reduce || !has_room) return current;

    const Index offset = leading_offset(original, layouts);
    std::vector<int> order(current.reduced().size());
    std::iota(order.begin(), order.end(), current.rank());
    std::ranges::stable_sort(order, std::greater(),
                             [&](int variable) { return std::abs(offset.coefficient(variable)); });
    const bool is_contiguous = std::abs(offset.coefficient(order.back())) <= 1;

    const std::int64_t results = ir::element_count(current.shape());
    const std::int64_t wanted = rows_wanted(is_contiguous, cost.target());
    const std::int64_t shortest = std::max<std::int64_t>(is_contiguous ? 8192 : 256, 32768 / results);
    const std::int64_t parts =
        std::min(ir::ceil_div(4 * wanted, results), ir::element_count(current.reduced()) / shortest);
    if (results >= wanted || parts < 2 || library_route(current, cost)) return current;
    return split(current, order, parts);
  });
}

}  // namespace tensorc::compiler
