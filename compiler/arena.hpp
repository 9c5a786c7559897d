#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "ir/fail.hpp"
#include "ir/interval.hpp"

namespace tensorc::compiler {

/// Of each temporary, in bytes.
inline constexpr std::int64_t workspace_alignment = 256;

/// Hands out parts of a memory that grows as needed, first fit.
class Arena {
 public:
  explicit Arena(std::int64_t alignment) : alignment_(alignment) {}

  std::int64_t take(std::int64_t size) {
    size = ir::round_up(std::max<std::int64_t>(size, 1), alignment_);
    std::int64_t start = 0;
    for (const auto& [first, end] : taken_) {
      if (first - start >= size) break;
      start = end;
    }
    if (size > (std::int64_t{1} << 62) - start) fail("the program's temporaries need more than 2^62 bytes");
    taken_.emplace(start, start + size);
    size_ = std::max(size_, start + size);
    return start;
  }

  void release(std::int64_t start) { taken_.erase(start); }
  std::int64_t size() const { return size_; }

 private:
  std::int64_t alignment_;
  std::map<std::int64_t, std::int64_t> taken_;
  std::int64_t size_ = 0;
};

}  // namespace tensorc::compiler
