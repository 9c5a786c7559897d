/* Calls an exported function `f` on files of raw elements, inputs first, and writes them all back.
   TENSORS is the list tensors[0], tensors[1], ...; with ON_GPU, they are copied to the device and back. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "f.h"

#ifdef ON_GPU
#include <cuda_runtime_api.h>
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

/* No better aligned than the header asks. */
static char* allocate(size_t bytes) {
  void* memory = NULL;
#ifdef ON_GPU
  REQUIRE(cudaMalloc(&memory, bytes + 16) == cudaSuccess);
  return (char*)memory + 16;
#else
  REQUIRE((memory = malloc(bytes + 8)) != NULL);
  return (char*)memory + 8;
#endif
}

static void copy(void* to, const void* from, size_t bytes) {
#ifdef ON_GPU
  REQUIRE(cudaMemcpy(to, from, bytes, cudaMemcpyDefault) == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
#else
  memcpy(to, from, bytes);
#endif
}

static int call(void* const* tensors) {
  void* workspace = f_WORKSPACE_BYTES > 0 ? allocate(f_WORKSPACE_BYTES + 1) + 1 : NULL;
#ifdef ON_GPU
  cudaStream_t stream;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  const int fault = f(TENSORS, workspace, stream);
  return fault ? fault : (int)cudaStreamSynchronize(stream);
#else
  return f(TENSORS, workspace);
#endif
}

int main(int argc, char** argv) {
  static char content[1 << 24];
  void* tensors[argc];
  size_t bytes[argc];
  for (int n = 0; n + 1 < argc; ++n) {
    FILE* file = fopen(argv[n + 1], "rb");
    REQUIRE(file != NULL);
    bytes[n] = fread(content, 1, sizeof content, file);
    REQUIRE(feof(file) && fclose(file) == 0);
    tensors[n] = allocate(bytes[n]);
    copy(tensors[n], content, bytes[n]);
  }
  const int status = call(tensors);
  if (status == f_BAD_DATA) puts("bad data");
  REQUIRE(status == 0);
  for (int n = 0; n + 1 < argc; ++n) {
    copy(content, tensors[n], bytes[n]);
    FILE* file = fopen(argv[n + 1], "wb");
    REQUIRE(file != NULL && fwrite(content, 1, bytes[n], file) == bytes[n] && fclose(file) == 0);
  }
  return 0;
}
