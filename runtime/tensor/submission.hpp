#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/tensor/buffer.hpp"
#include "tensorc/tensor.hpp"

namespace tensorc::runtime {

/// The work that one call queues on a stream, and the memory that must last until all of it is queued.
class Submission {
 public:
  struct Workspace {
    std::byte* data = nullptr;
    Scratch scratch{};
  };

  Submission(Context& context, Stream stream, const std::shared_ptr<Allocator>& allocator = nullptr);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  Stream stream() const { return stream_; }
  /// As `Backend::queue_of`, for work on the pool's memory.
  std::uint64_t queue();
  /// Null unless the work is being recorded.
  Recording* recording() const { return recording_.get(); }
  /// The source of temporaries. Null is the pool.
  const std::shared_ptr<Allocator>& allocator() const { return allocator_; }

  /// Call this before queueing work on a tensor's memory. `buffer` is null if that is the caller's.
  void note_use(Buffer* buffer) {
    if (buffer != nullptr && context_.is_gpu() && buffer->is_pooled()) buffer->note_use(queue());
  }
  void hold(Tensor tensor) { held_.push_back(std::move(tensor)); }

  /// Call it once. Only the caller's allocator provides scratch memory: without one, the backend has its own.
  Workspace workspace(std::size_t bytes, std::size_t scratch_bytes);

 private:
  Context& context_;
  Stream stream_;
  std::shared_ptr<Recording> recording_;
  std::shared_ptr<Allocator> allocator_;
  std::optional<std::uint64_t> queue_;
  std::optional<Buffer> workspace_;
  std::vector<Tensor> held_;
};

}  // namespace tensorc::runtime
