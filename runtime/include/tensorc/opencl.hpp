#pragma once

// Running on the caller's OpenCL context and buffers. A queue of that context is passed to a call as its `Stream`.

#include <cstddef>

#include "tensorc/tensor.hpp"

// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming): as <CL/cl.h> declares them
struct _cl_context;
struct _cl_device_id;
struct _cl_mem;
// NOLINTEND(*-reserved-identifier, readability-identifier-naming)

namespace tensorc::opencl {

using Context = _cl_context*;     ///< cl_context
using DeviceId = _cl_device_id*;  ///< cl_device_id
using Buffer = _cl_mem*;          ///< cl_mem

/// The device that stands for `id` in the caller's context, which is retained from then on. The same pair always gives
/// the same device. Its index comes after those of `devices()`, which have contexts of tensorc's own.
TENSORC_API Device device(Context context, DeviceId id);

/// Where element (0, ..., 0) of a tensor is. An empty tensor needs no buffer.
struct Place {
  Buffer buffer = nullptr;
  std::size_t offset = 0;  ///< In bytes.
};

/// Views a buffer of the device's context, and retains it as long as any view lives.
TENSORC_API Tensor view(Place place, const Descriptor& descriptor, Device device);

/// The buffer is the tensor's for as long as the tensor lives. For a view of a sub-buffer it is the parent.
TENSORC_API Place place_of(const Tensor& tensor);

}  // namespace tensorc::opencl
