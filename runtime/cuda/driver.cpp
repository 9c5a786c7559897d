#include "runtime/cuda/driver.hpp"

#include <type_traits>

#include <fmt/core.h>

#include "runtime/system/locks.hpp"
#include "runtime/system/shared_library.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime::cuda {
namespace {

constexpr std::string_view fork_advice =
    "CUDA cannot be used in a process forked after it was started: spawn the process, or fork before using the GPU";

/// What the user can do about a fault, if anything.
std::string_view advice_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return "Free memory on the GPU, or use smaller tensors; nvidia-smi shows who has it";
    case CUDA_ERROR_NOT_INITIALIZED: return fork_advice;  // Another library started it before the fork.
    case CUDA_ERROR_NO_DEVICE: return "Check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a GPU";
    case CUDA_ERROR_DEVICE_UNAVAILABLE: return "Wait for the process that has the GPU to itself, or choose another";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "Reboot if the driver was updated, or take any other libcuda.so.1 off LD_LIBRARY_PATH";
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU: return "Update the driver, or use a CUDA Toolkit that is no newer than it";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED:
      return "CUDA stays unusable until the process restarts. Check that each tensor's memory is alive and on this GPU";
    default: return "";
  }
}

class Resolver {
 public:
  template <typename Function>
  void operator()(Function& function, const char* name, int version) const {
    void* address = nullptr;
    const CUresult result = get_address_(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (result == CUDA_ERROR_STUB_LIBRARY) {
      throw Error(
          fmt::format("{} is the Toolkit's stub, not a driver: take its folder off LD_LIBRARY_PATH", library_.path()),
          Error::Kind::unavailable);
    }
    if (result != CUDA_SUCCESS || !address) library_.fail_without(name);
    function = reinterpret_cast<Function>(address);
  }

 private:
  SharedLibrary library_ =
      SharedLibrary::open("libcuda.so.1", "CUDA needs an NVIDIA GPU and its driver, version 525 or newer",
                          "update the NVIDIA driver to version 525 or newer");
  PFN_cuGetProcAddress_v12000 get_address_ =
      library_.find<std::remove_pointer_t<PFN_cuGetProcAddress_v12000>>("cuGetProcAddress_v2");
};

void resolve_all(Driver& api, const Resolver& resolve) {
  resolve(api.error_name, "cuGetErrorName", 6000);
  resolve(api.error_string, "cuGetErrorString", 6000);
  resolve(api.device_count, "cuDeviceGetCount", 2000);
  resolve(api.get_device, "cuDeviceGet", 2000);
  resolve(api.device_name, "cuDeviceGetName", 2000);
  resolve(api.device_attribute, "cuDeviceGetAttribute", 2000);
  resolve(api.device_memory, "cuDeviceTotalMem", 3020);
  resolve(api.retain_primary_context, "cuDevicePrimaryCtxRetain", 7000);
  resolve(api.current_context, "cuCtxGetCurrent", 4000);
  resolve(api.push_context, "cuCtxPushCurrent", 4000);
  resolve(api.pop_context, "cuCtxPopCurrent", 4000);
  resolve(api.synchronize_context, "cuCtxSynchronize", 2000);
  resolve(api.synchronize_stream, "cuStreamSynchronize", 2000);
  resolve(api.create_stream, "cuStreamCreate", 2000);
  resolve(api.destroy_stream, "cuStreamDestroy", 4000);
  resolve(api.stream_id, "cuStreamGetId", 12000);
  resolve(api.stream_context, "cuStreamGetCtx", 9020);
  resolve(api.wait_on_stream, "cuStreamWaitEvent", 3020);
  resolve(api.create_event, "cuEventCreate", 2000);
  resolve(api.destroy_event, "cuEventDestroy", 4000);
  resolve(api.record_event, "cuEventRecord", 2000);
  resolve(api.query_event, "cuEventQuery", 2000);
  resolve(api.synchronize_event, "cuEventSynchronize", 2000);
  resolve(api.is_capturing, "cuStreamIsCapturing", 10000);
  resolve(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", 10010);
  resolve(api.capture_info, "cuStreamGetCaptureInfo", 11030);
  resolve(api.create_user_object, "cuUserObjectCreate", 11030);
  resolve(api.retain_user_object, "cuGraphRetainUserObject", 11030);
  resolve(api.allocate, "cuMemAlloc", 3020);
  resolve(api.free, "cuMemFree", 3020);
  resolve(api.fill, "cuMemsetD8Async", 3020);
  resolve(api.copy, "cuMemcpyAsync", 4000);
  resolve(api.upload, "cuMemcpyHtoDAsync", 3020);
  resolve(api.pointer_attributes, "cuPointerGetAttributes", 7000);
  resolve(api.load_module, "cuModuleLoadData", 2000);
  resolve(api.unload_module, "cuModuleUnload", 2000);
  resolve(api.module_function, "cuModuleGetFunction", 2000);
  resolve(api.set_function_attribute, "cuFuncSetAttribute", 9000);
  resolve(api.encode_tensor_map, "cuTensorMapEncodeTiled", 12000);
  resolve(api.launch, "cuLaunchKernel", 4000);
}

Driver start() {
  const Resolver resolve;
  Driver api;
  resolve_all(api, resolve);
  PFN_cuInit_v2000 initialize = nullptr;
  PFN_cuDriverGetVersion_v2020 get_version = nullptr;
  resolve(initialize, "cuInit", 2000);
  resolve(get_version, "cuDriverGetVersion", 2020);

  api.check(initialize(0), "start");
  api.check(get_version(&api.version), "tell its version");
  api.generation = process_generation();
  return api;
}

}  // namespace

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* text = nullptr;
  error_name(result, &name);
  error_string(result, &text);
  const std::string_view advice = advice_for(result);
  throw Error(fmt::format("CUDA could not {}: {} ({}){}{}", action, text ? text : "unknown error",
                          name ? name : std::to_string(result), advice.empty() ? "" : ". ", advice),
              result == CUDA_ERROR_OUT_OF_MEMORY ? Error::Kind::out_of_memory : Error::Kind::unavailable);
}

const Driver& driver() {
  const Driver& api = lasting([] { return start(); });
  if (api.generation != process_generation()) throw Error(std::string(fork_advice), Error::Kind::unavailable);
  return api;
}

}  // namespace tensorc::runtime::cuda
