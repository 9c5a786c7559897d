// The caller's contexts and buffers.

#include <cstdint>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "runtime/opencl/addresses.hpp"
#include "runtime/opencl/device.hpp"
#include "runtime/opencl/opencl.hpp"
#include "tensorc/opencl.hpp"

namespace tensorc {
namespace runtime::cl {
namespace {

void require_opencl(tensorc::Device device) {
  if (device.kind() != tensorc::Device::Kind::opencl) fail("{} is not an OpenCL device", to_string(device));
}

/// The address of a place in the caller's buffer, which must hold the bytes at `reach` from there.
std::shared_ptr<std::byte> borrow(Place place, ir::Interval reach, tensorc::Device device) {
  if (place.buffer == nullptr) fail("the cl_mem is null");
  const auto query = api().buffer_info;
  if (ask<cl_context>(query, place.buffer, CL_MEM_CONTEXT) != Device::at(device.index()).context())
    fail("the cl_mem belongs to another context than that of {}", to_string(device));
  const auto size = static_cast<std::int64_t>(ask<std::size_t>(query, place.buffer, CL_MEM_SIZE));
  const auto offset = static_cast<std::int64_t>(place.offset);
  if (offset < -reach.lo || reach.hi >= size - offset) {
    fail("the cl_mem has {} bytes, but those from {} to {} around offset {} are needed", size, reach.lo, reach.hi,
         place.offset);
  }

  if (cl_mem parent = ask<cl_mem>(query, place.buffer, CL_MEM_ASSOCIATED_MEMOBJECT))
    place = {parent, place.offset + ask<std::size_t>(query, place.buffer, CL_MEM_OFFSET)};
  // A driver may use the host's memory as it is, and kernels take every buffer to start at a whole vector.
  if (reinterpret_cast<std::uintptr_t>(ask<void*>(query, place.buffer, CL_MEM_HOST_PTR)) % 16 != 0)
    fail("the cl_mem uses memory of the host that is not aligned to 16 bytes");
  return {map(place.buffer) + place.offset, unmap};
}

class AddressingAllocator final : public Allocator {
 public:
  explicit AddressingAllocator(std::shared_ptr<Allocator> source) : source_(std::move(source)) {}

  void* allocate(std::size_t bytes, tensorc::Device device, Stream stream) override {
    given_ = source_->allocate(bytes, device, stream);
    if (given_ == nullptr || is_mapped(given_)) return given_;
    try {
      address_ = borrow({static_cast<cl_mem>(given_), 0}, {0, static_cast<std::int64_t>(bytes) - 1}, device);
    } catch (const Error&) {
      source_->deallocate(given_, bytes, device, stream);
      throw;
    }
    return address_.get();
  }

  void deallocate(void* /*memory*/, std::size_t bytes, tensorc::Device device, Stream stream) noexcept override {
    address_.reset();
    source_->deallocate(given_, bytes, device, stream);
  }

 private:
  std::shared_ptr<Allocator> source_;
  void* given_ = nullptr;
  std::shared_ptr<std::byte> address_;
};

}  // namespace
}  // namespace runtime::cl

std::shared_ptr<Allocator> runtime::with_opencl_addresses(std::shared_ptr<Allocator> allocator) {
  return std::make_shared<cl::AddressingAllocator>(std::move(allocator));
}

Device opencl::device(Context context, DeviceId id) { return Device::opencl(runtime::cl::Device::adopt(context, id)); }

Tensor opencl::view(Place place, const Descriptor& descriptor, Device device) {
  runtime::cl::require_opencl(device);
  if (descriptor.size() == 0) return Tensor::view(nullptr, descriptor, device);
  const std::int64_t element = size_of(descriptor.dtype());
  const ir::Interval reach = ir::offset_range(descriptor);
  const auto address = runtime::cl::borrow(place, {reach.lo * element, (reach.hi + 1) * element - 1}, device);
  return Tensor::view(address.get(), descriptor, device, address);
}

opencl::Place opencl::place_of(const Tensor& tensor) {
  runtime::cl::require_opencl(tensor.device());
  return tensor.size() == 0 ? Place{} : runtime::cl::locate(tensor.data());
}

}  // namespace tensorc
