// Stands in for the rest of this folder in a build without OpenCL's headers.

#include "runtime/opencl/opencl.hpp"
#include "tensorc/error.hpp"
#include "tensorc/opencl.hpp"

namespace tensorc {
namespace {

[[noreturn]] void refuse() {
  throw Error(
      "this tensorc was built without OpenCL: install the headers of OpenCL and CLBlast (libclblast-dev), and rebuild "
      "with TENSORC_WITH_OPENCL=ON",
      Error::Kind::unavailable);
}

}  // namespace

int runtime::opencl_device_count() { refuse(); }

std::unique_ptr<runtime::Backend> runtime::make_opencl_backend(int /*index*/) { refuse(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::shared_ptr<Allocator> runtime::with_opencl_addresses(std::shared_ptr<Allocator> /*allocator*/) { refuse(); }

Device opencl::device(Context /*context*/, DeviceId /*id*/) { refuse(); }

Tensor opencl::view(Place /*place*/, const Descriptor& /*descriptor*/, Device /*device*/) { refuse(); }

opencl::Place opencl::place_of(const Tensor& /*tensor*/) { refuse(); }

}  // namespace tensorc
