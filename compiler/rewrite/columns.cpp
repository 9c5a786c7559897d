#include "compiler/rewrite/columns.hpp"

#include <algorithm>

#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/parts.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;

bool is_sum_of_one_matrix(const Definition& tensor) {
  if (tensor.kind() != Definition::Kind::reduce || tensor.combiner() != ir::Op::add ||
      ir::compute_type(tensor.dtype()) != DType::f32)
    return false;
  const std::optional<Product> product = as_product(tensor);
  return !product || product->rows.empty() || product->columns.empty();
}

}  // namespace

ColumnsBesideRows::ColumnsBesideRows(const ir::Program& program, const Layouts& layouts, const Target& target)
    : layouts_(layouts) {
  constexpr double shortest_row = 256;
  constexpr double longest_row = 8192;
  if (!target.has_subgroups) return;
  // The sums of rows, and the maps that are made of them.
  ir::NodeMap<Definition, std::int64_t> after_sums;
  for (const Definition& tensor : ir::definitions_of(program.outputs)) {
    if (tensor.kind() == Definition::Kind::input) continue;
    const Size length = ir::element_count(tensor.reduced());
    if (is_sum_of_one_matrix(tensor) && !length.is_symbolic() && estimate(length) >= shortest_row &&
        estimate(length) <= longest_row &&
        layouts.leading_offset(tensor.body(), tensor.domain())
                .coefficient(static_cast<int>(tensor.domain().size()) - 1) == 1)
      after_sums.emplace(tensor, typical(length));
    if (tensor.kind() != Definition::Kind::map) continue;
    const std::vector<Definition> operands = ir::operands_of(tensor);
    const auto source =
        std::ranges::find_if(operands, [&](const Definition& each) { return after_sums.contains(each); });
    if (source == operands.end()) continue;
    const std::int64_t along = after_sums.at(*source);
    after_sums.emplace(tensor, along);
    lengths_.emplace(tensor, along);
    for (const Definition& operand : operands) lengths_.emplace(operand, along);
  }
}

std::optional<std::int64_t> ColumnsBesideRows::rows_in_part(const Definition& sum) const {
  constexpr double fewest_parts = 256;
  constexpr double plenty_of_parts = 2048;
  if (lengths_.empty() || !is_sum_of_one_matrix(sum)) return std::nullopt;
  const double rows = points_in(sum.reduced());
  const Size columns = ir::element_count(sum.shape());
  const auto is_beside = [&](const Definition& operand) {
    const auto found = lengths_.find(operand);
    return found != lengths_.end() && found->second == typical(columns) &&
           points_in(operand.shape()) == points_in(sum.domain());
  };
  if (rows < fewest_parts * short_column_part || columns.is_symbolic() ||
      std::ranges::none_of(ir::operands_of(sum), is_beside) ||
      layouts_.leading_offset(sum.body(), sum.domain()).coefficient(sum.rank() - 1) != 1)
    return std::nullopt;
  return rows < plenty_of_parts * short_column_part ? short_column_part : 2 * short_column_part;
}

}  // namespace tensorc::compiler
