#include "runtime/tensor/buffer.hpp"

#include <cstdint>

#include "ir/fail.hpp"
#include "runtime/opencl/opencl.hpp"

namespace tensorc::runtime {
namespace {

void* allocate_from(Allocator& allocator, std::size_t bytes, Device device, Stream stream) {
  void* memory = allocator.allocate(bytes, device, stream);
  if (memory == nullptr) {
    throw Error(fmt::format("the given allocator could not provide {} bytes on {}", bytes, to_string(device)),
                Error::Kind::out_of_memory);
  }
  if (reinterpret_cast<std::uintptr_t>(memory) % Allocator::alignment != 0) {
    allocator.deallocate(memory, bytes, device, stream);
    fail("the given allocator returned memory that is not aligned to {} bytes", Allocator::alignment);
  }
  return memory;
}

}  // namespace

Buffer::Buffer(Context& context, std::size_t bytes, Stream stream, const std::shared_ptr<Allocator>& allocator)
    : context_(&context), stream_(stream) {
  if (bytes == 0) return;
  if (allocator) {
    allocator_ = context.device().kind() == Device::Kind::opencl ? with_opencl_addresses(allocator) : allocator;
    block_ = {allocate_from(*allocator_, bytes, context.device(), stream), bytes};
  } else {
    block_ = context.pool().take(bytes, context.backend().queue_of(stream.handle()));
  }
}

Buffer::~Buffer() {
  if (block_.memory == nullptr) return;
  if (allocator_) {
    allocator_->deallocate(block_.memory, block_.bytes, context_->device(), stream_);
  } else if (crossed_streams_.load(std::memory_order_relaxed)) {
    context_->pool().discard(block_);
  } else {
    context_->pool().give_back(block_);
  }
}

}  // namespace tensorc::runtime
