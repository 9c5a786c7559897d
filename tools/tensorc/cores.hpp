#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

#include "tensorc/internal.hpp"

namespace tensorc::cli {

/// Fewer are copied or cleared sooner than a thread starts.
inline constexpr std::size_t bytes_worth_a_core = 1 << 21;

/// Shares the range [0, count) evenly among the cores that tensorc uses, in shares of at least `least`, and calls
/// `work(begin, end)` on each. A share for which no thread can be started is done by the caller. Of several errors, the
/// earliest share's is thrown.
template <class Work>
void on_all_cores(std::size_t count, const Work& work, std::size_t least = 1) {
  if (count == 0) return;
  const std::size_t cores = count / least < 2 ? 1 : std::min<std::size_t>(internal::cpu_threads(), count / least);
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < cores; ++i)
    others.push_back(std::async([&, i] { work(count * i / cores, count * (i + 1) / cores); }));
  work(0, count / cores);
  for (std::future<void>& share : others) share.get();
}

template <class Item, class Work>
void for_each_on_all_cores(std::vector<Item>& items, const Work& work) {
  on_all_cores(items.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) work(items[i]);
  });
}

}  // namespace tensorc::cli
