#include "runtime/c/call_views.hpp"

#include <bit>

#include "compiler/compile.hpp"
#include "runtime/c/boundary.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc::runtime::c {
namespace {

bool has_layout(const DLTensor& tensor, const Descriptor& layout) {
  const bool is_alike =
      tensor.ndim == layout.rank() && (tensor.ndim == 0 || tensor.shape != nullptr) &&
      std::bit_cast<std::uint32_t>(tensor.dtype) == std::bit_cast<std::uint32_t>(to_dlpack(layout.dtype()));
  if (!is_alike) return false;
  std::int64_t row_major = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const std::int64_t extent = layout.shape()[axis];
    const std::int64_t stride = tensor.strides ? tensor.strides[axis] : row_major;
    if (tensor.shape[axis] != extent || (extent != 1 && stride != layout.strides()[axis])) return false;
    row_major *= extent;
  }
  return true;
}

/// Points a view at the memory of `tensor`, unless that is not laid out and aligned alike.
bool repoint(Tensor& view, const DLTensor& tensor, bool is_output) {
  Tensor::Impl* const impl = Tensor::Impl::unshared(view);
  if (impl == nullptr || impl->data == nullptr || tensor.data == nullptr) return false;
  const Device device = device_of(tensor.device);
  if (device != impl->context().device() || device.kind() == Device::Kind::opencl) return false;
  const Descriptor& layout = impl->descriptor;
  if (!has_layout(tensor, layout)) return false;

  std::byte* const data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const auto old_address = reinterpret_cast<std::uintptr_t>(impl->data);
  // A call looks at no more of the alignment than this.
  const std::uintptr_t most = std::max(compiler::useful_alignment(layout.dtype(), impl->context().is_gpu(), is_output),
                                       element_alignment(layout.dtype()));
  if (std::countr_zero(address | most) != std::countr_zero(old_address | most)) return false;
  if (address % layout.alignment() != 0) cap_alignment(impl->descriptor, impl->context().is_gpu(), is_output);

  const std::uintptr_t shift = address - old_address;
  impl->data = data;
  impl->range = impl->storage.bounds = {impl->range.begin + shift, impl->range.end + shift};
  return true;
}

Tensors refreshed(std::vector<Tensor>& views, const DLTensor* tensors, std::size_t count, bool is_output) {
  const std::span given = array_of(tensors, count, is_output ? "outputs" : "inputs");
  views.resize(count);
  for (std::size_t n = 0; n < count; ++n) {
    blaming(is_output ? "output" : "input", n, [&] {
      if (!repoint(views[n], given[n], is_output)) views[n] = view_of(given[n]);
    });
  }
  return views;
}

}  // namespace

Tensors CallViews::inputs(const DLTensor* tensors, std::size_t count) {
  return refreshed(inputs_, tensors, count, false);
}

Tensors CallViews::outputs(const DLTensor* tensors, std::size_t count) {
  return refreshed(outputs_, tensors, count, true);
}

bool CallViews::retain_memory() const {
  // All tensors of a call are on one device.
  const std::vector<Tensor>& some = inputs_.empty() ? outputs_ : inputs_;
  return !some.empty() && some.front().device().kind() == Device::Kind::opencl;
}

}  // namespace tensorc::runtime::c
