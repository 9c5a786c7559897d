#include "runtime/cache/kernel_cache.hpp"

#include <mutex>

#include "runtime/system/build_id.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime {
namespace {

constexpr std::size_t max_kernels = 1024;

/// A backend stands for its target, and for the device that holds the code.
ir::Digest key_of(const Backend& backend, const ir::loop::Kernel& kernel, const std::string& source) {
  return (ir::Hasher() << &backend << kernel.threads << ir::digest_of(source)).digest();
}

/// Options such as `strict` act through the source.
ir::Digest disk_key_of(const Backend& backend, const std::string& source) {
  ir::Hasher key;
  key << ir::digest_of(build_id()) << ir::digest_of(backend.compiler_identity()) << ir::digest_of(source);
  return key.digest();
}

/// Null if there is no code, or if the device now refuses it, as a driver may after an update that kept its version.
std::unique_ptr<LoadedKernel> load_stored(std::optional<std::string> code, Backend& backend,
                                          const ir::loop::Kernel& kernel) {
  try {
    return code ? backend.load(kernel, {std::move(*code)}) : nullptr;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::out_of_memory) throw;
    return nullptr;
  }
}

}  // namespace

struct KernelCache::Slot {
  std::mutex compiling;
  std::unique_ptr<LoadedKernel> kernel;

  ~Slot() {
    const ForkDelay no_fork;
    kernel.reset();
  }
};

KernelCache& KernelCache::global() {
  return lasting([] { return KernelCache(max_kernels, DiskCache::from_environment()); });
}

DiskCache KernelCache::disk() const {
  const auto lock = lock_of(&disk_);
  return disk_;
}

void KernelCache::set_disk(DiskCache disk) {
  const auto lock = lock_of(&disk_);
  disk_ = std::move(disk);
}

std::shared_ptr<const LoadedKernel> KernelCache::load(Backend& backend, const ir::loop::Kernel& kernel,
                                                      const std::string& source) {
  const std::shared_ptr<Slot> slot = slots_.insert(key_of(backend, kernel, source), std::make_shared<Slot>());
  const ForkDelay no_fork;
  const std::lock_guard lock(slot->compiling);
  if (slot->kernel) {
    ++hits_;
  } else {
    slot->kernel = fetch(backend, kernel, source);
  }
  return {slot, slot->kernel.get()};
}

std::unique_ptr<LoadedKernel> KernelCache::fetch(Backend& backend, const ir::loop::Kernel& kernel,
                                                 const std::string& source) {
  // Without an ID, this build could not tell its entries from those of others.
  const DiskCache stored = build_id().empty() ? DiskCache() : disk();
  const ir::Digest key = disk_key_of(backend, source);
  if (std::unique_ptr<LoadedKernel> loaded = load_stored(stored.find(key), backend, kernel)) {
    ++hits_;
    return loaded;
  }
  const Binary binary = backend.compile(source);
  ++compilations_;
  // Only what has loaded once is stored.
  std::unique_ptr<LoadedKernel> loaded = backend.load(kernel, binary);
  stored.store(key, binary.bytes);
  return loaded;
}

CacheInfo KernelCache::info() const {
  return {.compilations = compilations_, .hits = hits_, .kernels = static_cast<std::int64_t>(slots_.size())};
}

}  // namespace tensorc::runtime

tensorc::CacheInfo tensorc::cache_info() { return runtime::KernelCache::global().info(); }

tensorc::DiskCacheInfo tensorc::disk_cache_info() { return runtime::KernelCache::global().disk().info(); }

void tensorc::clear_disk_cache() { runtime::KernelCache::global().disk().clear(); }
