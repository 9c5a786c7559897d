#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/fail.hpp"
#include "ir/interval.hpp"

namespace tensorc::compiler {

/// Of each temporary, in bytes.
inline constexpr std::int64_t workspace_alignment = 256;

/// Hands out parts of a memory that grows as needed, first fit.
class Arena {
 public:
  explicit Arena(std::int64_t alignment) : alignment_(alignment) {}

  Size take(Size size) {
    size = ir::round_up(max_of(size, 1), alignment_);
    Size start = 0;
    auto next = taken_.begin();
    for (; next != taken_.end() && !surely(next->start - start >= size); ++next) start = next->end;
    if (size.example() > (std::int64_t{1} << 62) - start.example())
      fail("the program's temporaries need more than 2^62 bytes");
    taken_.insert(next, {start, start + size});
    size_ = max_of(start + size, size_);
    return start;
  }

  void release(const Size& start) {
    std::erase_if(taken_, [&](const Part& part) { return is_zero(part.start - start); });
  }

  const Size& size() const { return size_; }

 private:
  struct Part {
    Size start;
    Size end;
  };

  std::int64_t alignment_;
  std::vector<Part> taken_;  ///< In the order of their addresses.
  Size size_ = 0;
};

}  // namespace tensorc::compiler
