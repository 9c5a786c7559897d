// <tensorc/caches.h>.

#include "tensorc/caches.h"

#include "runtime/c/boundary.hpp"
#include "runtime/cache/kernel_cache.hpp"

namespace tc = tensorc;
namespace c = tensorc::runtime::c;

tensorc_status tensorc_get_pool_info(DLDevice device, tensorc_pool_info* info) {
  return c::guarded([&] {
    const tc::PoolInfo pool = tc::pool_info(c::device_of(device));
    c::write_sized(c::required(info, "info"), {0, pool.held_bytes, pool.limit_bytes});
  });
}

tensorc_status tensorc_set_pool_limit(DLDevice device, size_t bytes) {
  return c::guarded([&] { tc::set_pool_limit(c::device_of(device), bytes); });
}

tensorc_status tensorc_release_pool(DLDevice device) {
  return c::guarded([&] { tc::release_pool(c::device_of(device)); });
}

tensorc_status tensorc_get_cache_info(tensorc_cache_info* info) {
  return c::guarded([&] {
    const tc::CacheInfo cache = tc::cache_info();
    c::write_sized(c::required(info, "info"), {0, cache.compilations, cache.hits, cache.kernels});
  });
}

tensorc_status tensorc_clear_cache() {
  return c::guarded([] { tc::runtime::KernelCache::global().clear(); });
}

tensorc_status tensorc_get_disk_cache_info(tensorc_disk_cache_info* info) {
  return c::guarded([&] {
    const tc::DiskCacheInfo cache = tc::disk_cache_info();
    tensorc_disk_cache_info whole{0, cache.entries, cache.bytes, cache.limit_bytes, {}};
    if (cache.folder.size() >= sizeof whole.folder)
      tc::fail("the cache's folder has a longer name than a path may have");
    cache.folder.copy(whole.folder, cache.folder.size());
    c::write_sized(c::required(info, "info"), whole);
  });
}

tensorc_status tensorc_set_disk_cache(const char* folder, int64_t limit_bytes) {
  return c::guarded([&] {
    if (limit_bytes < 0) tc::fail("the cache's limit is negative: {}", limit_bytes);
    tc::runtime::KernelCache& cache = tc::runtime::KernelCache::global();
    const tc::runtime::DiskCache old = cache.disk();
    cache.set_disk({folder ? folder : old.folder(), limit_bytes > 0 ? limit_bytes : old.limit_bytes()});
  });
}

tensorc_status tensorc_clear_disk_cache() { return c::guarded(tc::clear_disk_cache); }
