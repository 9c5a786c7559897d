#include "runtime/cuda/driver.hpp"

#include <atomic>
#include <type_traits>

#include <fmt/core.h>
#include <pthread.h>

#include "runtime/cuda/library.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime::cuda {
namespace {

constexpr std::string_view fork_advice =
    "CUDA cannot be used in a process forked after it was started: spawn the process, or fork before using the GPU";

std::atomic<bool> forked = false;

class Resolver {
 public:
  template <typename Function>
  void operator()(Function& function, const char* name, int version) const {
    void* address = nullptr;
    if (get_address_(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) != CUDA_SUCCESS || !address) {
      throw Error(fmt::format("the NVIDIA driver lacks {}: update it", name), Error::Kind::unavailable);
    }
    function = reinterpret_cast<Function>(address);
  }

 private:
  PFN_cuGetProcAddress_v12000 get_address_ =
      Library::driver().find<std::remove_pointer_t<PFN_cuGetProcAddress_v12000>>("cuGetProcAddress_v2");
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
  resolve(api.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", 10010);
  resolve(api.capture_info, "cuStreamGetCaptureInfo", 11030);
  resolve(api.create_user_object, "cuUserObjectCreate", 11030);
  resolve(api.retain_user_object, "cuGraphRetainUserObject", 11030);
  resolve(api.allocate, "cuMemAlloc", 3020);
  resolve(api.free, "cuMemFree", 3020);
  resolve(api.fill, "cuMemsetD8Async", 3020);
  resolve(api.copy, "cuMemcpyAsync", 4000);
  resolve(api.pointer_attributes, "cuPointerGetAttributes", 7000);
  resolve(api.load_module, "cuModuleLoadData", 2000);
  resolve(api.unload_module, "cuModuleUnload", 2000);
  resolve(api.module_function, "cuModuleGetFunction", 2000);
  resolve(api.set_function_attribute, "cuFuncSetAttribute", 9000);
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

  const CUresult result = initialize(0);
  // This is the driver's answer when another library started it before the fork.
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    throw Error(fmt::format("the NVIDIA driver did not start. {}", fork_advice), Error::Kind::unavailable);
  }
  api.check(result, "start");
  api.check(get_version(&api.version), "tell its version");
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return api;
}

}  // namespace

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* text = nullptr;
  error_name(result, &name);
  error_string(result, &text);
  throw Error(fmt::format("CUDA could not {}: {} ({})", action, text ? text : "unknown error",
                          name ? name : std::to_string(result)),
              result == CUDA_ERROR_OUT_OF_MEMORY ? Error::Kind::out_of_memory : Error::Kind::unavailable);
}

const Driver& driver() {
  if (forked) throw Error(std::string(fork_advice), Error::Kind::unavailable);
  static const Driver api = start();
  return api;
}

}  // namespace tensorc::runtime::cuda
