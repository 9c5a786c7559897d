#pragma once

// What a host program does with the CUDA driver.

#include <dlfcn.h>

#include "tests/runtime/devices.hpp"

namespace tensorc::test {

/// Calls the driver by name, as a host program would, so that the tests need none of CUDA's headers.
template <typename... Arguments>
void cu(const std::string& name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  CAPTURE(name);
  void* function = dlsym(driver, name.c_str());
  REQUIRE(function != nullptr);
  const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  REQUIRE(result == 0);
}

/// Makes the first GPU's context current.
struct Host {
  Host() {
    synchronize(Device::cuda(0));
    int device = 0;
    void* context = nullptr;
    cu("cuDeviceGet", &device, 0);
    cu("cuDevicePrimaryCtxRetain", &context, device);
    cu("cuCtxPushCurrent_v2", context);
  }
  ~Host() { cu("cuCtxPopCurrent_v2", static_cast<void**>(nullptr)); }
};

inline Stream new_stream() {
  constexpr unsigned non_blocking = 1;
  void* handle = nullptr;
  cu("cuStreamCreate", &handle, non_blocking);
  return Stream(handle);
}

/// The executable graph of `work`. The graph that it was made from is gone.
inline void* capture(Stream stream, const std::function<void()>& work) {
  constexpr int strictest_mode = 0;
  void* graph = nullptr;
  void* executable = nullptr;
  cu("cuStreamBeginCapture_v2", stream.handle(), strictest_mode);
  CHECK_NOTHROW(work());
  cu("cuStreamEndCapture", stream.handle(), &graph);
  cu("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  cu("cuGraphDestroy", graph);
  return executable;
}

/// Small whole numbers, whose products are exact.
inline Tensor pattern(const Shape& shape, int period) {
  Floats values(Descriptor(DType::f32, shape).size());
  for (std::size_t n = 0; n < values.size(); ++n) values[n] = static_cast<float>(n % period) - 2;
  return Tensor::from_values(values, shape, Device::cuda(0));
}

}  // namespace tensorc::test
