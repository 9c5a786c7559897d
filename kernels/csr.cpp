// A matrix in compressed rows is a scatter of its values. The row of each entry is a scatter too, with a span.

#include "tensorc/csr.hpp"

#include <limits>

#include "ir/fail.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/trace.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Op;
using ir::Scalar;

void require_compressed_rows(const Expr& values, const Expr& indices, const Expr& indptr) {
  for (const auto& [name, part] : {std::pair{"indices", &indices}, {"indptr", &indptr}}) {
    if (part->rank() != 1 || (part->dtype() != DType::i32 && part->dtype() != DType::i64))
      fail("csr: {} must be a vector of i32 or i64, but is {}", name, describe(*part));
  }
  if (values.extents() != indices.extents())
    fail("csr: needs one value for each index, but got {} and {}", describe(values), describe(indices));
  if (indptr.extents()[0] == 0) fail("csr: indptr needs one more element than there are rows, but is empty");
}

/// The places in `indptr` that are at fault, counted from 1, and 0 at the others.
ir::Definition misplaced_starts(const Expr& indptr, const Size& count) {
  const Size length = indptr.extents()[0];
  const ir::Index i = ir::Index::axis(0, length);
  const bool is_narrow = indptr.dtype() == DType::i32 && upper_bound(count + length) < (1 << 30);
  const DType dtype = is_narrow ? DType::i32 : DType::i64;
  const auto start = [&](const ir::Index& row) { return ir::cast(at(indptr, {row}), dtype); };
  const Scalar falls = ir::select(ir::at_most(1, i), ir::binary(Op::less, start(i), start(i - 1)),
                                  ir::binary(Op::not_equal, start(i), ir::zero(dtype)));
  const Scalar ends_badly = ir::binary(Op::bit_and, ir::at_most(length - 1, i),
                                       ir::binary(Op::not_equal, start(i), ir::size_value(count, dtype)));
  return ir::Definition::map(
      "misplaced", {length},
      ir::select(ir::binary(Op::bit_or, falls, ends_badly), ir::cast(ir::index_value(i + 1), dtype), ir::zero(dtype)));
}

ir::Definition rows_of_entries(const Expr& indptr, const Sizes& rows_and_entries) {
  const Indices i = ir::axes_of(rows_and_entries);
  const DType dtype = upper_bound(rows_and_entries[0]) < (1 << 30) ? DType::i32 : DType::i64;
  const auto start = [&](const ir::Index& row) { return ir::cast(at(indptr, {row}), DType::i64); };
  return ir::Scatter{{rows_and_entries[1]},
                     rows_and_entries,
                     {ir::index_value(i[1])},
                     ir::cast(ir::index_value(i[0]), dtype),
                     ir::Scatter::Span{start(i[0]), start(i[0] + 1)}}
      .defined("rows", ir::Collisions::none);
}

}  // namespace

Expr csr(const Expr& values, const Expr& indices, const Expr& indptr, Size columns, bool check) {
  require_compressed_rows(values, indices, indptr);
  const Size count = indices.extents()[0];
  const Sizes shape{indptr.extents()[0] - 1, checked_extent("csr", columns)};
  check_shape("csr", shape);
  if (check) {
    add_check({misplaced_starts(indptr, count),
               {0, 0},
               "csr: indptr must start at 0, never fall, and end at the number of entries. Numbered from 1, each of "
               "its elements must lie between its neighbours"});
  }
  if (count == 0) return zeros(shape, values.dtype());
  if (shape[0] == 0 || columns == 0)
    fail("csr: a matrix of shape {} has no room for {} entries", ir::to_string(shape), count);
  if (check)
    add_check(
        {to_definition(indices), {0, columns - 1}, fmt::format("csr: indices must be from 0 to {}", columns - 1)});

  // Without a sign, one comparison keeps a column inside.
  const ir::Index entry = ir::Index::axis(0, count);
  const bool is_narrow = indices.dtype() == DType::i32 && upper_bound(columns) < (1 << 30);
  const Scalar given = ir::cast(at(indices, {entry}), is_narrow ? DType::u32 : DType::u64);
  const Scalar column = ir::binary(Op::minimum, given, ir::size_value(columns - 1, given.dtype()));

  // Entries at one place are rounded once. The sum of bools is a count.
  const DType wide = values.dtype() == DType::boolean ? DType::u32 : ir::compute_type(values.dtype());
  Scalar value = ir::cast(at(values, {entry}), wide);
  if (!check && ir::is_inexact(wide))
    value = ir::select(ir::binary(Op::equal, column, given), value,
                       ir::constant(std::numeric_limits<double>::quiet_NaN(), wide));
  const Scalar row = ir::load(rows_of_entries(indptr, {shape[0], count}), {entry});
  const ir::Scatter matrix{shape, {count}, {ir::cast(row, DType::i64), ir::cast(column, DType::i64)}, value};
  return astype(to_expr(matrix.defined("csr")), values.dtype());
}

}  // namespace tensorc
