#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "compiler/arena.hpp"
#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// The memory for temporaries. Where kernels bind buffers it is several, and each is only ever reused whole.
class Workspace {
 public:
  explicit Workspace(const Target& target) : is_buffers_(target.bindings.has_value()) {}

  /// Until `settle`, the position of such an address names a part, and its offset counts from that part's start.
  symbolic::Address take(const Size& bytes);
  void release(const symbolic::Address& address);

  /// Gives the parts their places, and the plan's steps their final addresses.
  void settle(symbolic::Plan& plan) &&;

 private:
  struct Part {
    Size start;
    Size bytes;
    std::size_t end_of_life = std::numeric_limits<std::size_t>::max();  ///< How many had been taken by then.
  };

  Size first_fit(const Size& bytes);
  Size repack();

  bool is_buffers_;
  Arena arena_{workspace_alignment};
  std::vector<Part> parts_;                          ///< In the order in which they are taken.
  std::map<std::int64_t, std::int64_t> buffers_;     ///< Each one's size, by its start.
  std::multimap<std::int64_t, std::int64_t> spare_;  ///< The starts of those that are free, by size.
};

}  // namespace tensorc::compiler
