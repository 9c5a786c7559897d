#include "runtime/tensor/pool.hpp"

#include <algorithm>
#include <bit>

#include "runtime/system/locks.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime {
namespace {

/// Few enough to search in order.
constexpr std::size_t max_blocks = 1024;

/// What the pool may hold however little is in use.
constexpr std::size_t spare_bytes = std::size_t{32} << 20U;
/// Getting a block anew takes a small part of this.
constexpr std::chrono::seconds longest_idle_time{10};

/// Rounds up by at most an eighth, so that tensors of nearly one size share blocks.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, Allocator::alignment);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Pool::Pool(Backend& backend, std::size_t limit_bytes, Clock clock)
    : backend_(&backend), clock_(clock), info_{.limit_bytes = limit_bytes} {
  blocks_.reserve(max_blocks);
}

template <typename Choose>
void Pool::evict(const Choose& choose) noexcept {
  for (auto lock = lock_of(this);; lock.lock()) {
    const auto place = choose();
    if (place == blocks_.end()) return;
    const Block block = remove(place);
    lock.unlock();
    backend_->deallocate(block.memory, block.bytes);
  }
}

Pool::Block Pool::take(std::size_t bytes, std::uint64_t queue) {
  const std::size_t rounded = size_class(bytes);
  if (const std::optional<Block> block = reuse(rounded, queue)) return *block;
  evict(
      [&] { return has_room_for(rounded, queue) ? blocks_.end() : std::ranges::find(blocks_, queue, &Block::queue); });
  // What is too large ever to be kept gains nothing by rounding.
  try {
    return allocate(rounded <= info().limit_bytes ? rounded : bytes, queue);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::out_of_memory) throw;
  }
  release();
  return allocate(bytes, queue);
}

std::optional<Pool::Block> Pool::reuse(std::size_t bytes, std::uint64_t queue) {
  const auto lock = lock_of(this);
  // The newest block is the likeliest to be in a cache.
  auto best = blocks_.end();
  for (auto place = blocks_.end(); place != blocks_.begin();) {
    if ((--place)->queue != queue || place->bytes < bytes) continue;
    if (place->bytes == bytes) return lend(remove(place));
    if (best == blocks_.end() || place->bytes < best->bytes) best = place;
  }
  // Rather than push another out, a block serves for as little as half its size. Sizes that halve add up to twice the
  // first, so there is then room for a loop over any sizes.
  if (best == blocks_.end() || best->bytes / 2 > bytes || has_room_for(bytes, queue)) return std::nullopt;
  return lend(remove(best));
}

Pool::Block Pool::allocate(std::size_t bytes, std::uint64_t queue) {
  const Block block{backend_->allocate(bytes), bytes, queue};
  const auto lock = lock_of(this);
  return lend(block);
}

// Other queues' blocks do not count, since work on them may be running at the same time.
bool Pool::has_room_for(std::size_t bytes, std::uint64_t queue) const {
  const std::size_t used = used_bytes_ + bytes;
  std::size_t held = 0;
  for (const Block& block : blocks_) held += block.queue == queue ? block.bytes : 0;
  return used + held <= 2 * std::max(peak_bytes_, used) + spare_bytes;
}

void Pool::give_back(const Block& block) noexcept {
  const std::chrono::nanoseconds now = clock_();
  bool is_kept = false;
  evict([&] {
    if (!blocks_.empty() && now - blocks_.front().since > longest_idle_time) {
      // The program no longer needs what it once did.
      peak_bytes_ = std::min(peak_bytes_, used_bytes_ + info_.held_bytes - blocks_.front().bytes);
      return blocks_.begin();
    }
    if (block.bytes > info_.limit_bytes || block.bytes != size_class(block.bytes)) return blocks_.end();
    if (blocks_.size() == max_blocks || info_.held_bytes + block.bytes > info_.limit_bytes) return blocks_.begin();
    blocks_.push_back({block, now});
    info_.held_bytes += block.bytes;
    used_bytes_ -= block.bytes;
    is_kept = true;
    return blocks_.end();
  });
  if (!is_kept) discard(block);
}

void Pool::discard(const Block& block) noexcept {
  backend_->deallocate(block.memory, block.bytes);
  const auto lock = lock_of(this);
  used_bytes_ -= block.bytes;
}

void Pool::shrink_to(std::size_t bytes) noexcept {
  evict([&] {
    if (bytes == 0) peak_bytes_ = used_bytes_;
    return info_.held_bytes > bytes ? blocks_.begin() : blocks_.end();
  });
}

Pool::Block Pool::lend(const Block& block) {
  used_bytes_ += block.bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return block;
}

Pool::Block Pool::remove(Place place) {
  const Block block = *place;
  blocks_.erase(place);
  info_.held_bytes -= block.bytes;
  return block;
}

void Pool::set_limit(std::size_t bytes) {
  {
    const auto lock = lock_of(this);
    info_.limit_bytes = bytes;
  }
  shrink_to(bytes);
}

PoolInfo Pool::info() const {
  const auto lock = lock_of(this);
  return info_;
}

}  // namespace tensorc::runtime
