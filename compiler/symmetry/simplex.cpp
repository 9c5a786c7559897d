#include "compiler/symmetry/simplex.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

// A strict tuple, less the number of indices after each, is one that does not rise. So all is worked out for those, and
// for the order in which the first index leads. The other order is that of the reflected tuples, backwards.

constexpr std::int64_t most_words = std::int64_t{1} << 30;
/// Follows from that for any tuple of two or more.
constexpr std::int64_t longest_axis = std::int64_t{1} << 15;

Scalar word(const Size& size) { return ir::size_value(size, DType::u32); }
Scalar plus(const Scalar& a, const Scalar& b) { return ir::binary(Op::add, a, b); }
Scalar minus(const Scalar& a, const Scalar& b) { return ir::binary(Op::sub, a, b); }

/// The number of tuples of this rank whose indices are below `limit`.
Size tuples_below(const Size& limit, int rank) {
  Size product = 1;
  std::int64_t orders = 1;
  for (int n = 0; n < rank; ++n) {
    product *= limit + n;
    orders *= n + 1;
  }
  return ir::floor_div(product, orders);
}

Scalar tuples_below(const Scalar& limit, int rank) {
  Scalar count = limit;
  for (int n = 1; n < rank; ++n)
    count = ir::binary(Op::floor_div, ir::binary(Op::mul, count, plus(limit, word(n))), word(n + 1));
  return count;
}

/// The first index of the tuple at a place, by bisection.
Scalar first_index_at(const Scalar& place, int rank, const Size& extent) {
  if (rank == 1) return place;
  const Scalar last = word(extent - 1);
  Scalar index = word(0);
  for (auto step = std::bit_floor<std::uint64_t>(std::min(upper_bound(extent), longest_axis)); step > 0; step /= 2) {
    const Scalar next = ir::binary(Op::minimum, plus(index, word(step)), last);
    index = ir::select(ir::binary(Op::less_equal, tuples_below(next, rank), place), next, index);
  }
  return index;
}

int gap_after(const Simplex& simplex, int position) { return simplex.is_strict ? simplex.rank - 1 - position : 0; }

}  // namespace

bool Simplex::is_workable() const {
  constexpr int most_indices = 7;
  if (rank == 1) return extent > 0 && extent < most_words;
  // The first test keeps the second within 64 bits.
  const auto longest = static_cast<std::int64_t>(std::pow(0x1p60, 1.0 / rank)) - rank;
  return rank <= most_indices && extent > gap_after(*this, 0) && extent < std::min(longest, longest_axis) &&
         rank * tuples_below(extent, rank) < most_words;
}

Size Simplex::size() const { return tuples_below(extent - gap_after(*this, 0), rank); }

Size Simplex::count_below(const Size& index) const {
  // Where the limit is negative, one factor of the count is 0.
  const auto below = [&](const Size& limit) { return tuples_below(limit - gap_after(*this, 0), rank); };
  return last_leads ? size() - below(extent - index) : below(index);
}

Scalar Simplex::place_of(std::span<const Scalar> tuple, const Size& first, const Size& count) const {
  Scalar place = word(0);
  for (int n = 0; n < rank; ++n) {
    const Scalar given = ir::cast(tuple[last_leads ? rank - 1 - n : n], DType::u32);
    const Scalar index = last_leads ? minus(word(extent - 1), given) : given;
    place = plus(place, tuples_below(minus(index, word(gap_after(*this, n))), rank - n));
  }
  place = last_leads ? minus(word(size() - 1 - first), place) : minus(place, word(first));
  return ir::cast(ir::binary(Op::minimum, place, word(count - 1)), DType::i64);
}

std::vector<Scalar> Simplex::tuple_at(const ir::Index& place) const {
  if (rank == 1) return {ir::index_value(place)};
  const ir::Index own = ir::Index::axis(0, size());
  Scalar rest = ir::cast(ir::index_value(last_leads ? size() - 1 - own : own), DType::u32);
  std::vector<Scalar> tuple;
  for (int n = 0; n < rank; ++n) {
    const Scalar found = first_index_at(rest, rank - n, extent - gap_after(*this, 0));
    rest = minus(rest, tuples_below(found, rank - n));
    const Scalar index = plus(found, word(gap_after(*this, n)));
    const Scalar last = word(extent - 1);
    const auto table = ir::Definition::map("indices", {size()}, last_leads ? minus(last, index) : index);
    // The bound is for targets that must prove that 32 bits hold what is made of it.
    tuple.push_back(ir::cast(ir::binary(Op::minimum, ir::load(table, {place}), last), DType::i64));
  }
  if (last_leads) std::ranges::reverse(tuple);
  return tuple;
}

}  // namespace tensorc::compiler
