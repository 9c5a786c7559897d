#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "runtime/cuda/turns.hpp"

namespace tensorc::runtime::cuda {

/// Finds scratch memory for the calls of cuBLAS and cuSOLVER on one device.
class Workspaces {
 public:
  explicit Workspaces(Device& device) : device_(device), own_(device) {}

  /// `use` queues work on `stream` with `bytes` of memory: the caller's, if `lent` has that many. A graph may be
  /// replayed beside any stream, and so has memory of its own, which what is recorded next may reuse.
  template <typename Use>
  void with(std::size_t bytes, Scratch lent, CUstream stream, const Use& use) {
    if (bytes <= lent.size()) return use(bytes == 0 ? nullptr : lent.data());
    if (const std::shared_ptr<Recording> recording = device_.recording(stream)) {
      void* const memory = recording->allocate(bytes, device_.name(), Stream(stream));
      recording->deallocate(memory, bytes, device_.name(), Stream(stream));
      return use(static_cast<std::byte*>(memory));
    }
    own_.take(stream, [&](Scratch& own) {
      if (own.size() < bytes) {
        const Scratch old = std::exchange(own, {static_cast<std::byte*>(device_.allocate(bytes)), bytes});
        if (!old.empty()) device_.deallocate(old.data(), old.size());
      }
      use(own.data());
    });
  }

 private:
  Device& device_;
  Turns<Scratch> own_;
};

}  // namespace tensorc::runtime::cuda
