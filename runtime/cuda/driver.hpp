#pragma once

#include <string_view>

#include <cudaTypedefs.h>

namespace tensorc::runtime::cuda {

/// The driver API. Each function is looked up at the version in its type's name, since later ones may differ.
struct Driver {
  int version = 0;     ///< Of the newest CUDA that it runs: 12040 for 12.4.
  int generation = 0;  ///< Of the process that started it.

  PFN_cuGetErrorName_v6000 error_name = nullptr;
  PFN_cuGetErrorString_v6000 error_string = nullptr;
  PFN_cuDeviceGetCount_v2000 device_count = nullptr;
  PFN_cuDeviceGet_v2000 get_device = nullptr;
  PFN_cuDeviceGetName_v2000 device_name = nullptr;
  PFN_cuDeviceGetAttribute_v2000 device_attribute = nullptr;
  PFN_cuDeviceTotalMem_v3020 device_memory = nullptr;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain_primary_context = nullptr;
  PFN_cuCtxGetCurrent_v4000 current_context = nullptr;
  PFN_cuCtxPushCurrent_v4000 push_context = nullptr;
  PFN_cuCtxPopCurrent_v4000 pop_context = nullptr;
  PFN_cuCtxSynchronize_v2000 synchronize_context = nullptr;
  PFN_cuStreamSynchronize_v2000 synchronize_stream = nullptr;
  PFN_cuStreamCreate_v2000 create_stream = nullptr;
  PFN_cuStreamDestroy_v4000 destroy_stream = nullptr;
  PFN_cuStreamGetId_v12000 stream_id = nullptr;
  PFN_cuStreamGetCtx_v9020 stream_context = nullptr;
  PFN_cuStreamWaitEvent_v3020 wait_on_stream = nullptr;
  PFN_cuEventCreate_v2000 create_event = nullptr;
  PFN_cuEventDestroy_v4000 destroy_event = nullptr;
  PFN_cuEventRecord_v2000 record_event = nullptr;
  PFN_cuEventQuery_v2000 query_event = nullptr;
  PFN_cuEventSynchronize_v2000 synchronize_event = nullptr;
  PFN_cuStreamIsCapturing_v10000 is_capturing = nullptr;
  PFN_cuThreadExchangeStreamCaptureMode_v10010 exchange_capture_mode = nullptr;
  PFN_cuStreamGetCaptureInfo_v11030 capture_info = nullptr;
  PFN_cuUserObjectCreate_v11030 create_user_object = nullptr;
  PFN_cuGraphRetainUserObject_v11030 retain_user_object = nullptr;
  PFN_cuMemAlloc_v3020 allocate = nullptr;
  PFN_cuMemFree_v3020 free = nullptr;
  PFN_cuMemsetD8Async_v3020 fill = nullptr;
  PFN_cuMemcpyAsync_v4000 copy = nullptr;
  PFN_cuMemcpyHtoDAsync_v3020 upload = nullptr;
  PFN_cuPointerGetAttributes_v7000 pointer_attributes = nullptr;
  PFN_cuModuleLoadData_v2000 load_module = nullptr;
  PFN_cuModuleUnload_v2000 unload_module = nullptr;
  PFN_cuModuleGetFunction_v2000 module_function = nullptr;
  PFN_cuFuncSetAttribute_v9000 set_function_attribute = nullptr;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tensor_map = nullptr;
  PFN_cuLaunchKernel_v4000 launch = nullptr;

  /// Throws unless `result` is success. `action` completes "CUDA could not".
  void check(CUresult result, std::string_view action) const;
};

/// The driver, started at the first call. Throws if there is none, or if this process was forked after that call.
const Driver& driver();

}  // namespace tensorc::runtime::cuda
