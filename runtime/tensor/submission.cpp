#include "runtime/tensor/submission.hpp"

#include "tensorc/graph_allocator.hpp"

namespace tensorc {

GraphAllocator::~GraphAllocator() = default;

namespace runtime {

Submission::Submission(Context& context, Stream stream, const std::shared_ptr<Allocator>& allocator)
    : context_(context),
      stream_(stream),
      recording_(context.backend().recording(stream.handle())),
      allocator_(recording_ && dynamic_cast<GraphAllocator*>(allocator.get()) == nullptr ? recording_ : allocator) {}

Submission::~Submission() {
  if (queue_) context_.backend().mark(stream_.handle(), *queue_);
}

std::uint64_t Submission::queue() {
  if (!queue_) queue_ = context_.backend().queue_of(stream_.handle());
  return *queue_;
}

Submission::Workspace Submission::workspace(std::size_t bytes, std::size_t scratch_bytes) {
  if (!allocator_ || allocator_ == recording_) scratch_bytes = 0;
  if (bytes + scratch_bytes == 0) return {};
  // Both are aligned, since the scratch memory's size is.
  Buffer& buffer = workspace_.emplace(context_, scratch_bytes + bytes, stream_, allocator_);
  note_use(&buffer);
  return {buffer.data() + scratch_bytes, {buffer.data(), scratch_bytes}};
}

}  // namespace runtime
}  // namespace tensorc
