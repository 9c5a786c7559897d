// Stands for the CUDA driver, NVRTC and cuBLAS at once. It runs no kernels, and its device memory is the host's.
//
// MOCK_FAULTS lists what goes wrong, as in " cuMemAlloc=2 cuInit=100": the status that a function returns.
// With a status of -1 the driver lacks the function, and "version=12040" is the driver's version.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int setting(const char* name, int otherwise) {
  char key[64];
  snprintf(key, sizeof key, " %s=", name);
  const char* faults = getenv("MOCK_FAULTS");
  const char* found = faults ? strstr(faults, key) : NULL;
  return found ? atoi(found + strlen(key)) : otherwise;
}

// A function that leaves out parameters ignores them.
#define MOCK(name, parameters, effect)    \
  int name parameters {                   \
    const int status = setting(#name, 0); \
    if (status == 0) effect;              \
    return status;                        \
  }
#define IDLE(name) MOCK(name, (void), (void)0)

static char handle;

static int attribute_value(int attribute) {
  enum { processors = 16, cache_bytes = 38, major_capability = 75 };
  if (attribute == major_capability) return setting("capability", 9);
  return attribute == processors ? 100 : attribute == cache_bytes ? 1 << 25 : 0;
}

MOCK(cuDriverGetVersion, (int* version), *version = setting("version", 13000))
MOCK(cuDeviceGetCount, (int* count), *count = 1)
MOCK(cuDeviceGetName, (char* name), strcpy(name, "Mock"))
MOCK(cuDeviceGetAttribute, (int* value, int attribute), *value = attribute_value(attribute))
MOCK(cuDevicePrimaryCtxRetain, (void** context), *context = &handle)
MOCK(cuMemAlloc, (void** memory, size_t bytes), *memory = aligned_alloc(256, (bytes + 255) / 256 * 256))
MOCK(cuMemFree, (void* memory), free(memory))
MOCK(cuMemcpyAsync, (void* to, const void* from, size_t bytes), memmove(to, from, bytes))
IDLE(cuInit)
IDLE(cuModuleLoadData)
IDLE(cuLaunchKernel)
IDLE(cuTensorMapEncodeTiled)
IDLE(cuStreamSynchronize)
IDLE(succeed)

MOCK(nvrtcVersion, (int* major, int* minor), (*major = 13, *minor = 0))
MOCK(nvrtcCreateProgram, (void** program), *program = &handle)
IDLE(nvrtcCompileProgram)
IDLE(nvrtcDestroyProgram)
IDLE(nvrtcGetCUBIN)
IDLE(nvrtcGetCUBINSize)
IDLE(nvrtcGetPTX)
IDLE(nvrtcGetPTXSize)
IDLE(nvrtcGetProgramLog)
IDLE(nvrtcGetProgramLogSize)
const char* nvrtcGetErrorString(void) { return "a mock fault"; }

#define IDLE_FOR_ALL_TYPES(routine) \
  IDLE(cublasS##routine##_v2) IDLE(cublasD##routine##_v2) IDLE(cublasC##routine##_v2) IDLE(cublasZ##routine##_v2)

IDLE(cublasCreate_v2)
IDLE(cublasSetStream_v2)
IDLE(cublasSetWorkspace_v2)
IDLE(cublasSetMathMode)
IDLE(cublasSetPointerMode_v2)
IDLE(cublasGemmEx)
IDLE(cublasGemmStridedBatchedEx)
IDLE(cublasCherk_v2)
IDLE(cublasZherk_v2)
IDLE_FOR_ALL_TYPES(trmm)
IDLE_FOR_ALL_TYPES(syrk)
IDLE_FOR_ALL_TYPES(trsm)
IDLE_FOR_ALL_TYPES(trsv)
const char* cublasGetStatusString(void) { return "a mock fault"; }

typedef void (*Function)(void);

int cuGetProcAddress_v2(const char* name, Function* address) {
#define OFFER(function) \
  if (strcmp(name, #function) == 0) *address = (Function)function
  *address = (Function)succeed;
  OFFER(cuDriverGetVersion);
  OFFER(cuDeviceGetCount);
  OFFER(cuDeviceGetName);
  OFFER(cuDeviceGetAttribute);
  OFFER(cuDevicePrimaryCtxRetain);
  OFFER(cuMemAlloc);
  OFFER(cuMemFree);
  OFFER(cuMemcpyAsync);
  OFFER(cuInit);
  OFFER(cuModuleLoadData);
  OFFER(cuLaunchKernel);
  OFFER(cuTensorMapEncodeTiled);
  OFFER(cuStreamSynchronize);
  if (setting(name, 0) == -1) *address = NULL;
  return setting("cuGetProcAddress", 0);
}
