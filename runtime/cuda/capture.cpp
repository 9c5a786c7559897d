#include "runtime/cuda/capture.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/cuda/device.hpp"

namespace tensorc::runtime::cuda {
namespace {

/// It has finished on return. A stream of its own keeps it out of the graph, and ahead of all other work.
void upload_beside_capture(Device& device, void* to, const void* from, std::size_t bytes) {
  const ContextScope api(device);
  const SetupScope setup;
  CUstream stream = nullptr;
  api->check(api->create_stream(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  const std::unique_ptr<CUstream_st, PFN_cuStreamDestroy_v4000> owner(stream, api->destroy_stream);
  api->check(api->upload(device_pointer(to), from, bytes, stream), "copy memory");
  api->check(api->synchronize_stream(stream), "copy memory");
}

}  // namespace

/// What one stream has put into one graph. Its memory is never the pool's, where earlier work may still be using it.
class Captures::Holdings final : public Recording {
 public:
  explicit Holdings(Captures& captures) : captures_(captures) {}
  ~Holdings() override { free_memory(); }

  void* allocate(std::size_t bytes, tensorc::Device /*device*/, Stream /*stream*/) override {
    const std::lock_guard lock(mutex_);
    auto block = std::ranges::find_if(blocks_, [&](const Block& old) { return !old.is_taken && old.bytes >= bytes; });
    if (block == blocks_.end()) block = blocks_.insert(block, {captures_.device_.allocate(bytes), bytes});
    block->is_taken = true;
    return block->memory;
  }

  void deallocate(void* memory, std::size_t /*bytes*/, tensorc::Device /*device*/,
                  Stream /*stream*/) noexcept override {
    const std::lock_guard lock(mutex_);
    // It is gone already if the graph was destroyed first.
    if (const auto block = std::ranges::find(blocks_, memory, &Block::memory); block != blocks_.end()) {
      block->is_taken = false;
    }
  }

  void keep(std::shared_ptr<const void> code) override {
    const std::lock_guard lock(mutex_);
    code_.insert(std::move(code));
  }

  void* constant(const std::shared_ptr<const void>& on_host, std::size_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (const auto known = constants_.find(on_host); known != constants_.end()) return known->second;
    // Not a block that was used before, which each replay would overwrite.
    void* const memory = blocks_.emplace_back(Block{captures_.device_.allocate(bytes), bytes, true}).memory;
    upload_beside_capture(captures_.device_, memory, on_host.get(), bytes);
    return constants_[on_host] = memory;
  }

  void free_memory() {
    const std::lock_guard lock(mutex_);
    for (const Block& block : std::exchange(blocks_, {})) captures_.device_.deallocate_idle(block.memory);
  }

  /// What is kept may hold memory from here, and with it this very object.
  void drop_code() {
    std::set<std::shared_ptr<const void>> code;
    const std::lock_guard lock(mutex_);
    code.swap(code_);
  }

  bool is_abandoned() const { return is_abandoned_; }

  /// The driver calls this once the graph and all made from it are destroyed, and have finished running.
  /// It must neither block nor call CUDA.
  static void abandon(void* address) {
    auto& holdings = *static_cast<Holdings*>(address);
    Captures& captures = holdings.captures_;
    holdings.is_abandoned_ = true;
    captures.has_abandoned_ = true;
  }

 private:
  struct Block {
    void* memory = nullptr;
    std::size_t bytes = 0;
    bool is_taken = false;
  };

  Captures& captures_;
  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::set<std::shared_ptr<const void>> code_;
  std::map<std::shared_ptr<const void>, void*> constants_;
  std::atomic<bool> is_abandoned_ = false;
};

std::shared_ptr<Recording> Captures::recording(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  if (stream != nullptr && stream != CU_STREAM_LEGACY) {  // That one cannot be captured.
    const ContextScope api(device_);
    api->check(api->capture_info(stream, &status, &capture, &graph, nullptr, nullptr), "inspect the stream");
  }
  if (has_abandoned_) free_abandoned(status != CU_STREAM_CAPTURE_STATUS_NONE);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return nullptr;
  return join(graph, {capture, stream});
}

std::shared_ptr<Recording> Captures::join(CUgraph graph, const Key& key) {
  const ContextScope api(device_);
  const std::lock_guard lock(mutex_);
  if (const auto known = holdings_.find(key); known != holdings_.end()) return known->second;

  const auto holdings = std::make_shared<Holdings>(*this);
  CUuserObject token = nullptr;
  api->check(api->create_user_object(&token, holdings.get(), Holdings::abandon, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
             "make an object for a graph");
  api->check(api->retain_user_object(graph, token, 1, CU_GRAPH_USER_OBJECT_MOVE), "tie memory to a graph");
  return holdings_.emplace(key, holdings).first->second;
}

void Captures::free_abandoned(bool is_capturing) {
  const std::lock_guard lock(mutex_);
  if (is_capturing) {
    // The code must wait: unloading it synchronizes the device, which would spoil the capture.
    for (const auto& [key, holdings] : holdings_) {
      if (holdings->is_abandoned()) holdings->free_memory();
    }
  } else {
    has_abandoned_ = false;
    std::erase_if(holdings_, [](const auto& entry) {
      if (!entry.second->is_abandoned()) return false;
      entry.second->drop_code();
      return true;
    });
  }
}

}  // namespace tensorc::runtime::cuda
