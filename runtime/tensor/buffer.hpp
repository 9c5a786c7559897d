#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/context.hpp"
#include "tensorc/memory.hpp"

namespace tensorc::runtime {

/// Owns memory for use on one stream, from the caller's allocator or else the device's pool. None if `bytes` is 0.
class Buffer {
 public:
  Buffer(Context& context, std::size_t bytes, Stream stream, const std::shared_ptr<Allocator>& allocator);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return static_cast<std::byte*>(block_.memory); }

  bool is_pooled() const { return allocator_ == nullptr; }

  /// Memory that was also used on another queue is safe to reuse on neither, and so does not go back to the pool.
  void note_use(std::uint64_t queue) {
    if (queue != block_.queue) crossed_streams_.store(true, std::memory_order_relaxed);
  }

 private:
  Context* context_;
  Stream stream_;
  std::shared_ptr<Allocator> allocator_;
  Pool::Block block_;
  std::atomic<bool> crossed_streams_ = false;
};

}  // namespace tensorc::runtime
