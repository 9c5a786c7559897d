#pragma once

// The runtime does arithmetic on addresses, but a `cl_mem` is only a handle. So each buffer in use gets a range of
// addresses at which no process has memory, and the backend turns those back into the buffer and an offset.

#include <cstddef>

#include "runtime/opencl/loader.hpp"
#include "tensorc/opencl.hpp"

namespace tensorc::runtime::cl {

using opencl::Place;

/// The most that one buffer can hold.
inline constexpr std::size_t range_bytes = std::size_t{1} << 42U;

/// The address of a buffer's first byte. The buffer is retained, and keeps that address, until each such call has had
/// its `unmap`. It must not be a sub-buffer, or their overlaps would not show.
std::byte* map(cl_mem buffer);

/// Takes any address in the buffer.
void unmap(const void* address) noexcept;

/// Whether this is such an address, rather than one of the host's.
bool is_mapped(const void* address);

Place locate(const void* address);

}  // namespace tensorc::runtime::cl
