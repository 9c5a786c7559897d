// Each kind of row is coded as plain integers in place, which are sorted and then decoded.

#include "runtime/cpu/sort.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <limits>
#include <new>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "runtime/cpu/sorting_network.hpp"

namespace tensorc::runtime::cpu {
namespace {

/// A task has enough keys to be worth waking a thread for.
constexpr std::int64_t fewest_keys_in_task = 8192;
/// With fewer rows than one for this many keys of a row, a network does not repay the making of its steps.
constexpr std::int64_t keys_for_each_row_of_network = 4;

template <typename Integer>
struct IntegerCode {
  using Word = Integer;

  static void encode(std::span<Word> /*row*/) {}
  static void decode(std::span<Word> /*row*/, const hwy::Sorter& /*sorter*/) {}
};

/// Zeros are equal whatever their signs, and so are all NaNs. They get their own bits back, in their old order.
template <typename Float, typename Bits>
class FloatCode {
 public:
  using Word = Bits;

  void encode(std::span<Bits> row) {
    // Each test for a NaN or a negative zero leaves its answer in a sign bit, so that the loop has no branch.
    Bits is_special = 0;
    for (Bits& bits : row) {
      is_special |= (infinity - (bits & magnitude)) | (bits & ((bits & magnitude) - 1));
      bits = reflected(bits);
    }
    if (is_special >= 0) return;
    for (Bits& word : row) {
      const Bits bits = reflected(word);
      if ((bits & magnitude) == 0) zeros_.push_back(reflected(std::exchange(word, 0)));
      if ((bits & magnitude) > infinity) nans_.push_back(reflected(std::exchange(word, magnitude)));
    }
  }

  void decode(std::span<Bits> row, const hwy::Sorter& /*sorter*/) {
    const auto first_zero = zeros_.empty() ? row.end() : std::ranges::lower_bound(row, 0);
    for (Bits& bits : row) bits = reflected(bits);
    std::ranges::copy(zeros_, first_zero);
    std::ranges::copy(nans_, row.end() - std::ssize(nans_));
    zeros_.clear();
    nans_.clear();
  }

 private:
  static constexpr Bits magnitude = std::numeric_limits<Bits>::max();
  static constexpr Bits infinity = std::bit_cast<Bits>(std::numeric_limits<Float>::infinity());

  /// Turns the order of the negative numbers round. It is its own inverse.
  static Bits reflected(Bits bits) { return bits ^ ((bits >> std::numeric_limits<Bits>::digits) & magnitude); }

  std::vector<Bits> zeros_;
  std::vector<Bits> nans_;
};

/// Replaces keys of i64 with their places in sorted order. A word has a key's high bits and then its place, so the
/// sort of the words need not be stable.
class PlaceCode {
 public:
  using Word = std::uint64_t;

  void encode(std::span<Word> words) {
    const auto [least, greatest] =
        std::ranges::minmax(std::span(reinterpret_cast<const std::int64_t*>(words.data()), words.size()));
    const auto start = static_cast<Word>(least);
    const int place_bits = std::bit_width(words.size());
    const int low_bits = std::max<int>(std::bit_width(static_cast<Word>(greatest) - start) + place_bits - 64, 0);

    low_parts_.resize(low_bits > 0 ? words.size() : 0);
    for (std::size_t n = 0; n < low_parts_.size(); ++n) low_parts_[n] = (words[n] - start) & mask(low_bits);
    for (std::size_t n = 0; n < words.size(); ++n) words[n] = (words[n] - start) >> low_bits << place_bits | n;
  }

  void decode(std::span<Word> words, const hwy::Sorter& sorter) const {
    const int place_bits = std::bit_width(words.size());
    if (!low_parts_.empty()) break_ties(words, place_bits, sorter);
    for (Word& word : words) word &= mask(place_bits);
  }

 private:
  static Word mask(int bits) { return (Word{1} << bits) - 1; }

  /// Orders each run of words with the same high bits by the low bits of their keys.
  void break_ties(std::span<Word> words, int place_bits, const hwy::Sorter& sorter) const {
    const auto are_tied = [&](Word a, Word b) { return (a ^ b) >> place_bits == 0; };
    for (auto first = words.begin(); (first = std::adjacent_find(first, words.end(), are_tied)) != words.end();) {
      const std::span run(first, std::find_if_not(first, words.end(), std::bind_front(are_tied, *first)));
      for (Word& word : run) {
        const Word place = word & mask(place_bits);
        word = Word{low_parts_[place]} << place_bits | place;
      }
      if (!std::ranges::is_sorted(run)) sorter(run.data(), run.size(), hwy::SortAscending());
      first += std::ssize(run);
    }
  }

  std::vector<std::uint32_t> low_parts_;  ///< They have no more bits than a place has.
};

/// Sorts the rows from `first` up to `end`. `words` is the type of the code's words.
template <typename Code>
void sort_some_rows(const compiler::LibraryCall& call, const CallPointers& pointers, std::int64_t first,
                    std::int64_t end, DType words, const std::optional<SortingNetwork>& network) {
  const hwy::Sorter sorter;
  std::array<Code, SortingNetwork::most_rows> codes;
  std::array<void*, SortingNetwork::most_rows> starts{};
  const auto row = [&](std::int64_t n) { return std::span(static_cast<typename Code::Word*>(starts[n]), call.n); };
  while (first < end) {
    const std::int64_t count = network ? std::min(end - first, std::ssize(codes)) : 1;
    for (std::int64_t n = 0; n < count; ++n) {
      starts[n] = static_cast<typename Code::Word*>(pointers.c) + member_of(call.batch, first++).c;
      codes[n].encode(row(n));
    }
    if (network) {
      network->sort(words, std::span(starts).first(count));
    } else {
      sorter(row(0).data(), row(0).size(), hwy::SortAscending());
    }
    for (std::int64_t n = 0; n < count; ++n) codes[n].decode(row(n), sorter);
  }
}

template <typename Code>
void sort_all_rows(const compiler::LibraryCall& call, const CallPointers& pointers, DType words, ThreadPool& pool) {
  const std::int64_t rows = count_of(call.batch);
  const std::int64_t together = ir::ceil_div(fewest_keys_in_task, call.n);
  std::optional<SortingNetwork> network;
  if (std::cmp_less_equal(call.n, SortingNetwork::longest_row) && rows * keys_for_each_row_of_network >= call.n)
    network.emplace(call.n);
  std::atomic<bool> lacks_memory = false;
  pool.run(ir::ceil_div(rows, together), [&](std::int64_t first, std::int64_t end) {
    try {
      sort_some_rows<Code>(call, pointers, first * together, std::min(end * together, rows), words, network);
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  });
  if (lacks_memory) throw Error(fmt::format("a sort of {} elements has no memory", call.n), Error::Kind::out_of_memory);
}

}  // namespace

void sort_rows(const compiler::LibraryCall& call, const CallPointers& pointers, ThreadPool& pool) {
  using enum DType;
  if (call.routine == ir::Routine::argsort) return sort_all_rows<PlaceCode>(call, pointers, u64, pool);
  switch (call.dtype) {
    case i32: return sort_all_rows<IntegerCode<std::int32_t>>(call, pointers, i32, pool);
    case i64: return sort_all_rows<IntegerCode<std::int64_t>>(call, pointers, i64, pool);
    case u32: return sort_all_rows<IntegerCode<std::uint32_t>>(call, pointers, u32, pool);
    case u64: return sort_all_rows<IntegerCode<std::uint64_t>>(call, pointers, u64, pool);
    case f32: return sort_all_rows<FloatCode<float, std::int32_t>>(call, pointers, i32, pool);
    case f64: return sort_all_rows<FloatCode<double, std::int64_t>>(call, pointers, i64, pool);
    default: bug("the library sorts no {}", name_of(call.dtype));
  }
}

}  // namespace tensorc::runtime::cpu
