/* What tensorc holds between calls: memory in pools, and kernels in the process and on disk. C99.

   Before a `tensorc_get_` function fills a struct, zero it and set `size` to its sizeof. */

#ifndef TENSORC_CACHES_H
#define TENSORC_CACHES_H

#include "tensorc/tensorc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

/* A device's pool keeps freed results and workspaces for reuse. */
typedef struct tensorc_pool_info {
  size_t size;
  size_t held_bytes;  /* Free, and waiting for reuse. */
  size_t limit_bytes; /* The most that is held. */
} tensorc_pool_info;

TENSORC_API tensorc_status tensorc_get_pool_info(DLDevice device, tensorc_pool_info* info);
/* A limit of 0 turns reuse off. */
TENSORC_API tensorc_status tensorc_set_pool_limit(DLDevice device, size_t bytes);
/* Gives all that the pool holds back to the system. */
TENSORC_API tensorc_status tensorc_release_pool(DLDevice device);

/* The kernels in this process, which all functions share. */
typedef struct tensorc_cache_info {
  size_t size;
  int64_t compilations;
  int64_t hits;    /* The times that a new plan found a kernel already compiled, here or on disk. */
  int64_t kernels; /* In the cache now. */
} tensorc_cache_info;

TENSORC_API tensorc_status tensorc_get_cache_info(tensorc_cache_info* info);
/* Empties the cache. A function keeps the kernels of its plans until it is freed. */
TENSORC_API tensorc_status tensorc_clear_cache(void);

/* The kernels on disk, which later processes need not compile again. */
typedef struct tensorc_disk_cache_info {
  size_t size;
  int64_t entries;
  int64_t bytes;
  int64_t limit_bytes;
  char folder[4096]; /* Empty if the cache is turned off. */
} tensorc_disk_cache_info;

TENSORC_API tensorc_status tensorc_get_disk_cache_info(tensorc_disk_cache_info* info);
/* From now on, these count in the place of TENSORC_CACHE_DIR and TENSORC_CACHE_MIB. An empty folder turns the cache
   off. A null folder, or a limit of 0, stays as it is. */
TENSORC_API tensorc_status tensorc_set_disk_cache(const char* folder, int64_t limit_bytes);
/* Removes tensorc's entries, and nothing else that the folder holds. */
TENSORC_API tensorc_status tensorc_clear_disk_cache(void);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
