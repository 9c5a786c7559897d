#include "compiler/scatter/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/ranges.hpp"
#include "compiler/scatter/entries.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/order.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr int most_digit_bits = 8;
/// The keys of a tile are ranked together, and it has a count for each digit.
constexpr std::int64_t fewest_keys_in_tile = 32;
constexpr std::int64_t most_keys_in_tile = 128;
constexpr int launches_in_pass = 5;
/// Up to here, each place of a sorted row may as well look for the element with its rank.
constexpr std::int64_t longest_searched_row = 16;
/// Up to here, comparing each key with all the others is quicker than a CPU's library: for the elements of many rows,
/// and for the elements or the places of a few.
constexpr std::int64_t longest_gathered_row = 6;
constexpr std::int64_t longest_of_few_ranked_rows = 64;
constexpr std::int64_t fewest_of_many_rows = 16;

bool suits_library_sort(const Definition& sorted, std::int64_t longest_without_it, const Target& target) {
  const std::int64_t count = sorted.shape().back();
  const bool has_many_rows = ir::element_count(sorted.shape()) >= fewest_of_many_rows * count;
  return target.has_library_sort() && count > (has_many_rows ? longest_without_it : longest_of_few_ranked_rows);
}

int key_bits(std::int64_t bound) { return std::max<int>(std::bit_width<std::uint64_t>(bound - 1), 1); }
int radix_passes(int bits) { return static_cast<int>(ir::ceil_div(bits, most_digit_bits)); }
int digit_bits(int bits) { return static_cast<int>(ir::ceil_div(bits, radix_passes(bits))); }

/// Whether digits are counted by comparing each with all the keys, which takes as long for any size of tile.
bool counts_by_comparing(const Target& target) { return target.is_gpu() && !target.has_atomics; }

std::int64_t tile_length(int bits, const Target& target) {
  if (counts_by_comparing(target)) return most_keys_in_tile;
  return std::clamp(std::int64_t{1} << (bits - 1), fewest_keys_in_tile, most_keys_in_tile);
}

double seconds_by_digits(double keys, int bits, const CostModel& cost) {
  const ScatterRates& rates = cost.target().rates.scatters;
  const double each =
      rates.sorting_seconds + rates.ranking_seconds * static_cast<double>(tile_length(digit_bits(bits), cost.target()));
  return radix_passes(bits) * (launches_in_pass * cost.launch() + keys * each);
}

double seconds_by_ranks(double keys, std::int64_t count, const CostModel& cost) {
  return 2 * cost.launch() + keys * static_cast<double>(count) * cost.target().rates.scatters.ranking_seconds;
}

/// Rows of keys, each with the place that it came from.
class KeyRows {
 public:
  explicit KeyRows(Definition keys) : tensor_(std::move(keys)) {}

  const Definition& tensor() const { return tensor_; }
  std::int64_t rows() const { return tensor_.shape()[tensor_.rank() - 2]; }
  std::int64_t count() const { return tensor_.shape().back(); }

  Scalar key(const Index& row, const Index& n) const {
    return has_origins() ? ir::load(tensor_, {0, row, n}) : ir::load(tensor_, {row, n});
  }

  /// Where each key goes if the rows are sorted by whole keys.
  Definition ranks() const {
    const std::vector<Index> i = ir::axes_of(Sizes{rows(), count(), count()});
    const Scalar is_earlier = ir::cast(ir::at_most(i[2], i[1] - 1), tensor_.dtype());
    const Scalar precedes = ir::binary(Op::less, key(i[0], i[2]), ir::binary(Op::add, key(i[0], i[1]), is_earlier));
    return Definition::reduce("ranks", {rows(), count()}, Op::add, {count()}, ir::cast(precedes, tensor_.dtype()));
  }

  /// The same, if they are sorted by the digit that starts at bit `shift`.
  Definition ranks(int shift, int bits, const Target& target) const {
    const std::int64_t radix = std::int64_t{1} << bits;
    const std::int64_t keys_in_tile = tile_length(bits, target);
    const std::int64_t tiles = ir::ceil_div(count(), keys_in_tile);
    const DType type = counting_type(count());
    const auto bits_at = [&](const Index& row, const Index& n) {
      return with_number(Op::bit_and, key(row, n), static_cast<std::uint64_t>(radix - 1) << shift);
    };
    const auto digit = [&](const Index& row, const Index& n) {
      const Scalar own = ir::cast(bits_at(row, n), size_of(tensor_.dtype()) == 4 ? DType::u32 : DType::u64);
      return ir::cast(with_number(Op::floor_div, own, std::uint64_t{1} << shift), DType::i64);
    };

    const Sizes tiled{rows(), tiles, keys_in_tile};
    const std::vector<Index> t = ir::axes_of(tiled);
    const Index n = t[1] * keys_in_tile + t[2];
    const Scalar exists = ir::at_most(n, count() - 1);
    const ir::Scatter histogram{{rows(), radix, tiles},
                                tiled,
                                {ir::index_value(t[0]), masked(exists, digit(t[0], n)), ir::index_value(t[1])},
                                ir::cast(exists, type)};
    const Definition counts =
        counts_by_comparing(target)
            ? histogram.as_reduction("digits")
            : histogram.defined("digits", target.has_atomics ? ir::Collisions::atomic : ir::Collisions::in_order);
    const Definition in_tiles = Definition::scan("digits so far", counts.shape(), 2, ir::whole_load(counts));
    const std::vector<Index> c = ir::axes_of(counts.shape());
    // As a gather, since the offsets of a load this short with a stride this long could seem to pass 32 bits.
    const Scalar previous = ir::clamped(ir::index_value(c[1] - 1), radix);
    const Scalar total = element_at(in_tiles, {ir::index_value(c[0]), previous, ir::index_value(tiles - 1)});
    const Scalar of_previous = masked(ir::at_most(1, c[1]), total);
    const Definition starts = Definition::scan("starts of digits", {rows(), radix}, 1, of_previous);

    // Counting back from the end of its tile's run, a key comes before the later ones with its digit.
    const std::vector<Index> k = ir::axes_of(Sizes{rows(), tiles, keys_in_tile, keys_in_tile});
    const Index other = k[1] * keys_in_tile + k[3];
    const Scalar is_alike = ir::binary(Op::equal, bits_at(k[0], other), bits_at(k[0], n));
    // Compared as values: a mask would split so short a loop into pieces, between which a GPU's threads diverge.
    const auto position = [](const Index& index) { return ir::cast(ir::index_value(index), DType::u32); };
    const Scalar follows =
        ir::binary(Op::bit_and, is_alike, ir::binary(Op::less_equal, position(k[2]), position(k[3])));
    const Scalar term = masked(conjoin(exists, ir::at_most(other, count() - 1)), ir::cast(follows, type));
    const Definition later = Definition::reduce("later keys", tiled, Op::add, {keys_in_tile}, term);
    const Scalar row = ir::index_value(t[0]);
    const Scalar end = ir::binary(Op::add, element_at(starts, {row, digit(t[0], n)}),
                                  element_at(in_tiles, {row, digit(t[0], n), ir::index_value(t[1])}));
    const Scalar rank = ir::binary(Op::sub, end, ir::whole_load(later));
    return Definition::map("ranks", tiled, masked(exists, rank));
  }

  /// `ranks` has a row for each of these, which may be in tiles.
  KeyRows permuted(const Definition& ranks) const {
    const Sizes shape{2, rows(), count()};
    const std::vector<Index> i = ir::axes_of(shape);
    const Sizes in_row(ranks.shape().begin() + 1, ranks.shape().end());
    std::vector<Index> place = ir::unflatten(i[2], in_row);
    place.insert(place.begin(), i[1]);
    const Scalar rank = ir::load(ranks, place);
    const Scalar moved = has_origins() ? ir::whole_load(tensor_)
                                       : ir::select(ir::at_most(i[0], 0), key(i[1], i[2]),
                                                    ir::cast(ir::index_value(i[2]), tensor_.dtype()));
    const Entries entries{"sorted", shape, 2, count(), ir::cast(rank, DType::i64), moved};
    return KeyRows(entries.as_scatter().defined("sorted", ir::Collisions::permutation));
  }

 private:
  bool has_origins() const { return tensor_.rank() == 3; }

  Definition tensor_;
};

/// As `sorted_keys`, for keys of any integer type of 32 or 64 bits that are not negative.
Definition sorted_by_digits(const Definition& keys, int bits, const Target& target) {
  KeyRows sorted(keys);
  const int step = digit_bits(bits);
  for (int shift = 0; shift < bits; shift += step)
    sorted = sorted.permuted(sorted.ranks(shift, std::min(step, bits - shift), target));
  return sorted.tensor();
}

/// Bounds on keys, which are a map, by the ranges of the integer maps that they are made from.
kernels::WideRange range_of_keys(const Definition& keys) {
  TensorRanges known;
  for (const Definition& tensor : ir::definitions_of(std::vector{keys})) {
    if (tensor.kind() == Definition::Kind::map && ir::is_integer(tensor.dtype()))
      known.emplace(tensor, range_of(tensor, known));
  }
  return known.contains(keys) ? known.at(keys) : kernels::range_of(keys.dtype());
}

/// The result of a sorting routine at `at`, for the tensor of this shape that has `element` at each point.
Scalar sorted_by_library(ir::Routine routine, const Sizes& shape,
                         const std::function<Scalar(std::vector<Index>)>& element, std::vector<Index> at) {
  Sizes rows = shape;
  rows.insert(rows.end() - 1, 1);
  std::vector<Index> in_rows = ir::axes_of(rows);
  in_rows.erase(in_rows.end() - 2);
  const std::array operands{Definition::map("keys", rows, element(std::move(in_rows)))};
  at.insert(at.end() - 1, 0);
  return ir::load(Definition::call("sorted", {routine}, operands), at);
}

/// `places` are the `sorting_places` of `keys`.
Definition places_by_library(const Definition& places, const Definition& keys) {
  const auto signed_key = [&](const std::vector<Index>& i) {
    const Scalar key = ir::load(keys, i);
    return ir::cast(key.dtype() == DType::u64 ? with_number(Op::sub, key, std::uint64_t{1} << 63) : key, DType::i64);
  };
  const Scalar place = sorted_by_library(ir::Routine::argsort, keys.shape(), signed_key, ir::axes_of(keys.shape()));
  return Definition::map(places.name(), keys.shape(), ir::cast(place, places.dtype()));
}

/// A falling sort goes through the row backwards and is read backwards, so that equal elements keep their order.
Definition elements_by_library(const kernels::SortedRows& sort) {
  const Sizes& shape = sort.rows.shape();
  const DType dtype = sort.rows.dtype();
  const DType wide = size_of(dtype) >= size_of(DType::i32) ? dtype : ir::is_float(dtype) ? DType::f32 : DType::i32;
  const auto in_turn = [&](std::vector<Index> i) {
    if (sort.descending) i.back() = shape.back() - 1 - i.back();
    return i;
  };
  const auto element = [&](const std::vector<Index>& i) { return ir::cast(ir::load(sort.rows, in_turn(i)), wide); };
  const Scalar sorted = sorted_by_library(ir::Routine::sort, shape, element, in_turn(ir::axes_of(shape)));
  return Definition::map("sort", shape, ir::cast(sorted, dtype));
}

Definition expanded_sort(const Definition& places, const Definition& keys, const CostModel& cost) {
  const std::int64_t count = keys.shape().back();
  if (count <= longest_searched_row) return places;
  if (suits_library_sort(keys, longest_searched_row, cost.target()) && places.dtype() == DType::i32)
    return places_by_library(places, keys);
  const kernels::WideRange range = range_of_keys(keys);
  const int bits = std::max<int>(std::bit_width(static_cast<std::uint64_t>(range.hi - range.lo)), 1);
  const std::int64_t all = ir::element_count(keys.shape());
  if (seconds_by_ranks(static_cast<double>(all), count, cost) <=
      seconds_by_digits(static_cast<double>(all), bits, cost))
    return ir::Scatter::of(places).defined(places.name(), ir::Collisions::permutation);

  const Sizes batch(keys.shape().begin(), keys.shape().end() - 1);
  const Sizes matrix{all / count, count};
  const std::vector<Index> m = ir::axes_of(matrix);
  std::vector<Index> given = ir::unflatten(m[0], batch);
  given.push_back(m[1]);
  const DType type = bits <= 32 && places.dtype() == DType::i32 ? DType::u32 : DType::u64;
  const Scalar from_least =
      with_number(Op::sub, ir::cast(ir::load(keys, given), type), static_cast<std::uint64_t>(range.lo));
  const Definition sorted = sorted_by_digits(Definition::map("keys", matrix, from_least), bits, cost.target());

  const std::vector<Index> i = ir::axes_of(keys.shape());
  const Index row = ir::offset_of(std::vector(i.begin(), i.end() - 1), ir::row_major_strides(batch));
  return Definition::map(places.name(), keys.shape(), ir::cast(ir::load(sorted, {1, row, i.back()}), places.dtype()));
}

/// A sort of which only the first or the last few places are read is a search for those.
ir::Program shorten_sorts(const ir::Program& program) {
  const ir::NodeMap<Definition, ir::Zone> demands = demands_of(program);
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const std::optional<Definition> keys = kernels::sorted_by(current);
    if (!keys || demands.at(original).empty()) return current;
    const auto read = demands.at(original).range(original.rank() - 1);
    return kernels::few_sorting_places(*keys, read.lo, read.hi).value_or(current);
  });
}

/// The library moves the elements themselves, with no places to gather them from.
ir::Program sort_elements(const ir::Program& program, const Target& target) {
  if (!target.has_library_sort()) return program;
  return ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    const std::optional<kernels::SortedRows> sort = kernels::rows_sorted_by(current);
    return sort && suits_library_sort(current, longest_gathered_row, target) ? elements_by_library(*sort) : current;
  });
}

}  // namespace

Definition sorted_keys(const Definition& keys, std::int64_t bound, const CostModel& cost) {
  const KeyRows sorted(keys);
  const double all = static_cast<double>(sorted.rows()) * static_cast<double>(sorted.count());
  if (seconds_by_ranks(all, sorted.count(), cost) <= seconds_by_digits(all, key_bits(bound), cost))
    return sorted.permuted(sorted.ranks()).tensor();
  return sorted_by_digits(keys, key_bits(bound), cost.target());
}

double seconds_to_sort(std::int64_t rows, std::int64_t count, std::int64_t bound, const CostModel& cost) {
  const double all = static_cast<double>(rows) * static_cast<double>(count);
  return std::min(seconds_by_ranks(all, count, cost), seconds_by_digits(all, key_bits(bound), cost));
}

ir::Program expand_sorts(const ir::Program& program, const CostModel& cost) {
  const auto is_sort = [](const Definition& definition) { return kernels::sorted_by(definition).has_value(); };
  if (std::ranges::none_of(ir::definitions_of(program.outputs), is_sort)) return program;
  return ir::rewrite(sort_elements(shorten_sorts(program), cost.target()),
                     [&](const Definition& /*original*/, const Definition& current) {
                       const std::optional<Definition> keys = kernels::sorted_by(current);
                       return keys ? expanded_sort(current, *keys, cost) : current;
                     });
}

}  // namespace tensorc::compiler
