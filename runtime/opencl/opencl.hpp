#pragma once

// OpenCL devices. The ICD loader and CLBlast are each opened at first use; a loader or driver that is missing is
// reported as an `Error` of kind `unavailable` that says what to install.

#include <memory>

#include "runtime/backend.hpp"

namespace tensorc::runtime {

/// Those of all platforms. Throws, saying why, if there is none.
int opencl_device_count();

/// Higher indices are those of `opencl::device`.
std::unique_ptr<Backend> make_opencl_backend(int index);

/// Stands for the caller's allocator in one allocation, and turns the `cl_mem` that it gives into an address.
std::shared_ptr<Allocator> with_opencl_addresses(std::shared_ptr<Allocator> allocator);

}  // namespace tensorc::runtime
