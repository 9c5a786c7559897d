#include <algorithm>
#include <bit>
#include <utility>

#include "ir/layout.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc {
namespace {

using runtime::byte_range;
using runtime::ByteRange;
using runtime::Context;

std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

/// The greatest power of two that divides the address, up to `Allocator::alignment`.
std::int64_t alignment_of(const void* data) {
  return std::int64_t{1} << std::countr_zero(address_of(data) | Allocator::alignment);
}

/// A copy is quicker than a new descriptor, which is checked.
Descriptor realigned(const Descriptor& layout, std::int64_t alignment) {
  return alignment == layout.alignment() ? layout
                                         : Descriptor(layout.dtype(), layout.shape(), layout.strides(), alignment);
}

/// A tensor that spans all of its storage, so that its range need not be worked out again.
Tensor whole(const Descriptor& layout, std::byte* data, Tensor::Impl::Storage storage) {
  return Tensor::Impl::make({realigned(layout, alignment_of(data)), data, storage.bounds, std::move(storage)});
}

void check_pointer(const void* data, const Descriptor& descriptor) {
  if (data == nullptr) {
    fail("a tensor of {} cannot view a null pointer", ir::to_string(descriptor.dtype(), descriptor.shape()));
  }
  if (const std::int64_t needed = runtime::element_alignment(descriptor.dtype()); alignment_of(data) < needed) {
    fail("a pointer to {} must be aligned to {} bytes, and {} is not", name_of(descriptor.dtype()), needed, data);
  }
}

/// Whether memory that is declared to hold `declared` may be meant as `viewed`.
bool may_hold(DType declared, DType viewed) {
  if (declared == viewed || declared == ir::real_type(viewed)) return true;
  return ir::is_integer(declared) && (size_of(declared) == 1 || (size_of(declared) == 2 && ir::is_half(viewed)));
}

}  // namespace

Tensor Tensor::Impl::make(Impl impl) {
  Tensor tensor;
  tensor.impl_ = std::make_shared<Impl>(std::move(impl));
  return tensor;
}

Tensor Tensor::Impl::make(const Descriptor& layout, std::byte* data, Storage storage) {
  return make({realigned(layout, alignment_of(data)), data, byte_range(layout, address_of(data)), std::move(storage)});
}

Tensor Tensor::empty(const Descriptor& descriptor, Device device, Stream stream,
                     const std::shared_ptr<Allocator>& allocator) {
  Context& context = Context::of(device);
  // With negative strides, element (0, ..., 0) is not the lowest, and `around_zero.begin` has wrapped below zero.
  const ByteRange around_zero = byte_range(descriptor, 0);
  const std::size_t bytes = around_zero.end - around_zero.begin;
  const auto buffer = std::make_shared<runtime::Buffer>(context, bytes, stream, allocator);
  const ByteRange bounds = {address_of(buffer->data()), address_of(buffer->data()) + bytes};
  return whole(descriptor, buffer->data() + (0 - around_zero.begin), {&context, bounds, buffer, buffer.get()});
}

Tensor Tensor::view(void* data, const Descriptor& descriptor, Device device, std::shared_ptr<const void> owner) {
  return view_of(detail::ViewedMemory(data), descriptor, device, std::move(owner));
}

Tensor Tensor::view_of(const detail::ViewedMemory& memory, const Descriptor& descriptor, Device device,
                       std::shared_ptr<const void> owner) {
  if (memory.dtype && !may_hold(*memory.dtype, descriptor.dtype())) {
    fail("a tensor of {} cannot view elements of {}: give it their type, or cast the pointer to void* to reinterpret",
         name_of(descriptor.dtype()), name_of(*memory.dtype));
  }
  auto* data = static_cast<std::byte*>(const_cast<void*>(memory.data));
  const ByteRange bounds = byte_range(descriptor, address_of(data));
  if (bounds.begin == bounds.end) {
    data = nullptr;
  } else if (memory.bytes && (bounds.begin != address_of(data) || bounds.end - bounds.begin > *memory.bytes)) {
    fail("a view of {} with strides {} leaves the {} elements that it was given",
         ir::to_string(descriptor.dtype(), descriptor.shape()), ir::to_string(descriptor.strides()),
         *memory.bytes / size_of(descriptor.dtype()));
  } else {
    check_pointer(data, descriptor);
  }
  return whole(descriptor, data, {&Context::of(device), bounds, std::move(owner), nullptr, memory.is_const});
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, DType dtype, const Shape& shape, Device device) {
  const Descriptor descriptor(dtype, shape);
  const auto needed = static_cast<std::size_t>(descriptor.size() * size_of(dtype));
  if (bytes.size() != needed) {
    fail("a tensor of {} has {} elements in {} bytes, but {} bytes were given", ir::to_string(dtype, shape),
         descriptor.size(), needed, bytes.size());
  }
  Tensor tensor = empty(descriptor, device);
  if (needed > 0) Context::of(device).backend().copy(tensor.data(), bytes.data(), needed, nullptr);
  return tensor;
}

const Descriptor& Tensor::descriptor() const { return Impl::of(*this).descriptor; }

Device Tensor::device() const { return Impl::of(*this).context().device(); }

void* Tensor::data() const { return Impl::of_dense(*this).data; }

bool Tensor::is_read_only() const { return Impl::of(*this).storage.is_read_only; }

Tensor Tensor::strided(const Shape& shape, const Strides& strides, std::int64_t offset) const {
  const Impl& base = Impl::of_dense(*this);
  const Descriptor layout(dtype(), shape, strides);
  if (layout.size() == 0) return Impl::make(layout, base.data, base.storage);

  const std::int64_t element = size_of(dtype());
  const ByteRange bounds = base.storage.bounds;
  const std::int64_t first = static_cast<std::int64_t>(bounds.begin - address_of(base.data)) / element;
  const std::int64_t last = first + static_cast<std::int64_t>(bounds.end - bounds.begin) / element - 1;
  const ir::Interval reach = ir::offset_range(layout);
  if (offset < first - reach.lo || offset > last - reach.hi) {
    fail("a view of shape {} with strides {} at offset {} leaves its tensor's memory, which has offsets {} to {}",
         ir::to_string(shape), ir::to_string(layout.strides()), offset, first, last);
  }
  return Impl::make(layout, base.data + offset * element, base.storage);
}

}  // namespace tensorc
