#pragma once

#include "tensorc/memory.hpp"

namespace tensorc {

/// An allocator that knows of CUDA graphs, as PyTorch's does. What it gives during a capture stays the graph's to use
/// after `deallocate`, for as long as the graph is replayed. A captured call takes its workspace from such an
/// allocator, where it would pass over any other.
class TENSORC_API GraphAllocator : public Allocator {
 public:
  ~GraphAllocator() override;
};

}  // namespace tensorc
