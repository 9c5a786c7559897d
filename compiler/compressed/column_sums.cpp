#include "compiler/compressed/column_sums.hpp"

#include <algorithm>
#include <bit>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;

/// The copies never depend on the threads, and so neither does the order of a sum.
constexpr std::int64_t most_copies = 16;
constexpr std::int64_t fewest_terms_in_copy = 1 << 15;
/// Each copy but the first is worth clearing and reading if an element gets this many more terms.
constexpr double terms_for_each_copy = 4;
/// Threads share out slices of more elements than this instead, unless the result is small.
constexpr double widest_copied_slice = 8;
constexpr double most_elements_of_small_result = 1 << 15;

std::int64_t copies_of_result(const Sizes& shape, int axis, const Compressed& matrix) {
  const double elements = points_in(shape);
  const double outer = points_in(shape, first_variables(axis));
  if (points_in(shape, ~first_variables(axis + 1)) > widest_copied_slice && elements > most_elements_of_small_result)
    return 1;
  const double terms = points_in(shape, ~(VariableSet{1} << axis)) * estimate(matrix.count());
  const double wanted = std::min({most_copies / outer, terms / fewest_terms_in_copy, estimate(matrix.height()),
                                  1 + terms / elements / terms_for_each_copy});
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max(wanted, 1.0))));
}

}  // namespace

Scalar sum_of_columns(const std::string& name, const Sizes& shape, int axis, const Compressed& matrix,
                      const TermOfEntry& term_of) {
  // The variables are any copy, the axes with the row in the place of the column, and the entry.
  const std::int64_t copies = copies_of_result(shape, axis, matrix);
  const int first = copies > 1 ? 1 : 0;
  Sizes copied = shape;
  copied.insert(copied.begin(), first, copies);
  Sizes domain = copied;
  const Size share = domain[first + axis] = ir::ceil_div(matrix.height(), copies);
  domain.push_back(matrix.count());
  const std::vector<Index> variables = ir::axes_of(domain);
  const Index row = variables[first + axis] + variables[0] * share * first;
  const Scalar exists = ir::at_most(row, matrix.height() - 1);
  const auto [begin, end] = matrix.span_of(row);

  const Scalar term = term_of({variables.begin() + first, variables.end() - 1}, row, variables.back());
  const DType wide = ir::is_float(term.dtype()) ? DType::f64 : term.dtype();
  ir::Scatter parts{copied, domain, variable_values(copied), masked(exists, ir::cast(term, wide)),
                    ir::Scatter::Span{masked(exists, begin), masked(exists, end)}};
  parts.subscripts[first + axis] = matrix.column_at(variables.back());
  const ir::Definition sums = simplify(parts.defined(name, ir::Collisions::in_order));
  if (copies == 1) return ir::cast(ir::whole_load(sums), term.dtype());

  std::vector<Index> point = ir::axes_of(shape);
  point.insert(point.begin(), Index::axis(static_cast<int>(shape.size()), copies));
  return ir::cast(ir::whole_load(ir::Definition::reduce(name, shape, Op::add, {copies}, ir::load(sums, point))),
                  term.dtype());
}

}  // namespace tensorc::compiler
