#include "compiler/compressed/extremes.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Op;
using ir::Scalar;

// A scatter's maximum is of numbers that are not negative. So the best term that is not 0 is found by a key.
Scalar extremum_over_entries(Op extremum, const EntrySum& terms, const Compressed& matrix, const CostModel& cost) {
  const DType dtype = terms.term.dtype();
  const Scalar term = ir::cast(terms.term, ir::compute_type(dtype));
  const Scalar counts = with_number(Op::not_equal, term, false);
  const auto combined = [&](Op combiner, const Scalar& value) {
    EntrySum each = terms;
    each.term = masked(counts, value);
    each.combiner = combiner;
    return each.over_entries(matrix, cost);
  };
  const auto directed = [&](const Scalar& key) { return extremum == Op::maximum ? key : ir::unary(Op::bit_not, key); };

  Scalar best = term;
  if (ir::is_float(dtype)) {
    const auto key_of = [&](const Scalar& x) {
      const Scalar ordinal = ir::unary(Op::ordinal, x);
      return ir::select(ir::unary(Op::isnan, x), ordinal, directed(ordinal));
    };
    const Scalar key = combined(Op::maximum, key_of(term));
    const Scalar size =
        combined(Op::maximum, masked(ir::binary(Op::equal, key_of(term), key), ir::unary(Op::abs, term)));
    best = ir::select(ir::binary(Op::equal, key_of(ir::unary(Op::neg, size)), key), ir::unary(Op::neg, size), size);
  } else {
    const std::uint64_t sign = ir::is_signed(dtype) ? std::uint64_t{1} << 63 : 0;
    const auto flipped = [&](const Scalar& x) { return with_number(Op::bit_xor, ir::cast(x, DType::u64), sign); };
    best = ir::cast(flipped(directed(combined(Op::maximum, directed(flipped(term))))), term.dtype());
  }
  const Scalar count = combined(Op::add, ir::constant(true, DType::i64));
  const Sizes reduced(terms.domain.begin() + std::ssize(terms.shape), terms.domain.end());
  const Scalar is_full = ir::binary(Op::equal, count, ir::size_value(ir::element_count(reduced)));
  const Scalar value = ir::select(is_full, best, ir::binary(extremum, best, ir::zero(best.dtype())));
  return ir::cast(masked(with_number(Op::not_equal, count, false), value), dtype);
}

}  // namespace tensorc::compiler
