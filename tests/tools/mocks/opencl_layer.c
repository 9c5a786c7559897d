// A layer for OpenCL's ICD loader that makes the device a lesser one.
//
// MOCK_EXTENSIONS gives it the embedded profile, with those extensions. With MOCK_KERNEL_THREADS, its kernels run only
// in work-groups up to that size. With MOCK_ONE_DIMENSION they run only along one dimension, which CLBlast's do not.
// MOCK_LOCAL_BYTES is its local memory.

#include <stdlib.h>
#include <string.h>

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

static cl_icd_dispatch driver, layer;

static cl_int answer(const void* value, size_t size, void* place, size_t* size_place) {
  if (place) memcpy(place, value, size);
  if (size_place) *size_place = size;
  return CL_SUCCESS;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void* place, size_t* size) {
  if (name == CL_DEVICE_LOCAL_MEM_SIZE && getenv("MOCK_LOCAL_BYTES")) {
    const cl_ulong bytes = strtoul(getenv("MOCK_LOCAL_BYTES"), NULL, 10);
    return answer(&bytes, sizeof bytes, place, size);
  }
  const char* text = getenv("MOCK_EXTENSIONS");
  if (!text || (name != CL_DEVICE_PROFILE && name != CL_DEVICE_EXTENSIONS))
    return driver.clGetDeviceInfo(device, name, room, place, size);
  if (name == CL_DEVICE_PROFILE) text = "EMBEDDED_PROFILE";
  return answer(text, strlen(text) + 1, place, size);
}

static size_t most_threads(void) {
  const char* text = getenv("MOCK_KERNEL_THREADS");
  return text ? strtoul(text, NULL, 10) : 4096;
}

static cl_int kernel_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t room,
                          void* place, size_t* size) {
  const size_t most = most_threads();
  if (name == CL_KERNEL_WORK_GROUP_SIZE) return answer(&most, sizeof most, place, size);
  return driver.clGetKernelWorkGroupInfo(kernel, device, name, room, place, size);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
                     const size_t* all, const size_t* group, cl_uint waits, const cl_event* earlier, cl_event* event) {
  size_t threads = 1;
  for (cl_uint n = 0; group && n < dimensions; ++n) threads *= group[n];
  if (threads > most_threads() || (dimensions > 1 && getenv("MOCK_ONE_DIMENSION"))) return CL_INVALID_WORK_GROUP_SIZE;
  return driver.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, all, group, waits, earlier, event);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void* place, size_t* size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (place && room < sizeof version)) return CL_INVALID_VALUE;
  return answer(&version, sizeof version, place, size);
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* below, cl_uint* own_count, const cl_icd_dispatch** own) {
  const size_t bytes = count * sizeof(void*) < sizeof driver ? count * sizeof(void*) : sizeof driver;
  memcpy(&driver, below, bytes);
  layer = driver;
  layer.clGetDeviceInfo = device_info;
  layer.clGetKernelWorkGroupInfo = kernel_info;
  layer.clEnqueueNDRangeKernel = launch;
  *own_count = bytes / sizeof(void*);
  *own = &layer;
  return CL_SUCCESS;
}
