#include "runtime/cpu/sort.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <new>
#include <span>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>

#include "ir/fail.hpp"
#include "ir/interval.hpp"

namespace tensorc::runtime::cpu {
namespace {

/// A task has enough keys to be worth waking a thread for.
constexpr std::int64_t fewest_keys_in_task = 8192;

/// Highway's sort is not stable, and is quickest on plain words. So a word has a key's high bits, and then its place.
class RowSorter {
 public:
  /// Replaces the keys with their places in sorted order.
  void sort(std::span<std::int64_t> row) {
    const std::span words(reinterpret_cast<std::uint64_t*>(row.data()), row.size());
    const auto [least, greatest] = std::ranges::minmax(row);
    const auto start = static_cast<std::uint64_t>(least);
    const int place_bits = std::bit_width(row.size());
    const int low_bits =
        std::max<int>(std::bit_width(static_cast<std::uint64_t>(greatest) - start) + place_bits - 64, 0);

    low_parts_.resize(low_bits > 0 ? row.size() : 0);
    for (std::size_t n = 0; n < low_parts_.size(); ++n) low_parts_[n] = (words[n] - start) & mask(low_bits);
    for (std::size_t n = 0; n < words.size(); ++n) words[n] = (words[n] - start) >> low_bits << place_bits | n;
    sort_words(words);
    if (low_bits > 0) break_ties(words, place_bits);
    for (std::uint64_t& word : words) word &= mask(place_bits);
  }

 private:
  static std::uint64_t mask(int bits) { return (std::uint64_t{1} << bits) - 1; }

  void sort_words(std::span<std::uint64_t> words) const { sorter_(words.data(), words.size(), hwy::SortAscending()); }

  /// Orders each run of words with the same high bits by the low bits of their keys.
  void break_ties(std::span<std::uint64_t> words, int place_bits) const {
    const auto are_tied = [&](std::uint64_t a, std::uint64_t b) { return (a ^ b) >> place_bits == 0; };
    for (auto first = words.begin(); (first = std::adjacent_find(first, words.end(), are_tied)) != words.end();) {
      const std::span run(first, std::find_if_not(first, words.end(), std::bind_front(are_tied, *first)));
      for (std::uint64_t& word : run) {
        const std::uint64_t place = word & mask(place_bits);
        word = std::uint64_t{low_parts_[place]} << place_bits | place;
      }
      if (!std::ranges::is_sorted(run)) sort_words(run);
      first += std::ssize(run);
    }
  }

  hwy::Sorter sorter_;
  std::vector<std::uint32_t> low_parts_;  ///< They have no more bits than a place has.
};

}  // namespace

void sort_rows(const compiler::LibraryCall& call, const CallPointers& pointers, ThreadPool& pool) {
  const std::int64_t rows = count_of(call.batch);
  const std::int64_t together = ir::ceil_div(fewest_keys_in_task, call.n);
  std::atomic<bool> lacks_memory = false;
  pool.run(ir::ceil_div(rows, together), [&](std::int64_t first, std::int64_t end) {
    try {
      RowSorter sorter;
      for (std::int64_t row = first * together; row < std::min(end * together, rows); ++row)
        sorter.sort({static_cast<std::int64_t*>(member_of(call, pointers, row).c), static_cast<std::size_t>(call.n)});
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  });
  if (lacks_memory) throw Error(fmt::format("a sort of {} elements has no memory", call.n), Error::Kind::out_of_memory);
}

}  // namespace tensorc::runtime::cpu
