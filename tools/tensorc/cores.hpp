#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

#include "tensorc/internal.hpp"

namespace tensorc::cli {

/// Shares the range [0, count) evenly among the cores that tensorc uses, and calls `work(begin, end)` on each.
/// A share for which no thread can be started is done by the caller.
template <class Work>
void on_all_cores(std::size_t count, const Work& work) {
  const std::size_t cores = std::min<std::size_t>(internal::cpu_threads(), count);
  std::vector<std::future<void>> shares(cores);
  for (std::size_t i = 0; i < cores; ++i) {
    shares[i] = std::async([&, i] { work(count * i / cores, count * (i + 1) / cores); });
  }
  for (std::future<void>& share : shares) share.get();
}

}  // namespace tensorc::cli
