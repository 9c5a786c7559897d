/* Results that another library can own, by the rules of DLPack 1. C99. */

#ifndef TENSORC_MANAGED_H
#define TENSORC_MANAGED_H

#include "tensorc/tensorc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

/* DLPack's headers before 1.0, such as Debian 12's, lack these two. If you have a newer one, include it first. */
#ifndef DLPACK_MAJOR_VERSION
typedef struct {
  uint32_t major;
  uint32_t minor;
} DLPackVersion;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;
#endif

/* One dense result of `tensorc_call`, with no copy. Its memory lasts until `tensors` is freed and its `deleter` has
   been called, in any order and on any thread. On a GPU, its values are ready in the order of the call's stream. */
TENSORC_API tensorc_status tensorc_tensors_share(const tensorc_tensors* tensors, size_t position,
                                                 struct DLManagedTensorVersioned** managed);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
