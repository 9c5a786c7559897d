#include "runtime/c/boundary.hpp"

#include <bit>

#include "ir/layout.hpp"
#include "runtime/tensor/tensor_impl.hpp"
#include "tensorc/opencl.hpp"

namespace tensorc::runtime::c {
namespace {

/// kDLBool, which older headers lack.
constexpr std::uint8_t bool_code = 6;

std::uint8_t code_of(DType dtype) {
  if (dtype == DType::boolean) return bool_code;
  if (dtype == DType::bf16) return kDLBfloat;
  if (ir::is_integer(dtype)) return ir::is_signed(dtype) ? kDLInt : kDLUInt;
  return ir::is_complex(dtype) ? kDLComplex : kDLFloat;
}

/// `address` gives the alignment, where 1 says nothing of it.
Descriptor descriptor_at(const DLTensor& tensor, std::uintptr_t address) {
  if (tensor.ndim < 0 || tensor.ndim > max_rank) fail("rank {} is not from 0 to {}", tensor.ndim, max_rank);
  if (tensor.ndim > 0) required(tensor.shape, "shape");
  const DType dtype = dtype_of(tensor.dtype);
  Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  Strides strides;
  if (tensor.strides != nullptr && std::ranges::all_of(shape, [](std::int64_t extent) { return extent > 0; })) {
    // Producers put anything in the stride of an axis of one element.
    strides = ir::row_major_strides(shape);
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (shape[axis] != 1) strides[axis] = tensor.strides[axis];
    }
  }
  const std::int64_t alignment = std::int64_t{1} << std::countr_zero(address | Allocator::alignment);
  return {dtype, std::move(shape), std::move(strides), std::max(alignment, element_alignment(dtype))};
}

Descriptor descriptor_of(const DLTensor& tensor) { return descriptor_at(tensor, 1); }

/// On OpenCL, `data` is the handle of a buffer, which is itself aligned.
Descriptor aligned_descriptor_of(const DLTensor& tensor) {
  const bool is_handle = device_of(tensor.device).kind() == Device::Kind::opencl;
  return descriptor_at(tensor, (is_handle ? 0 : reinterpret_cast<std::uintptr_t>(tensor.data)) + tensor.byte_offset);
}

Tensor view_of_operand(const tensorc_operand& operand) {
  if ((operand.dense == nullptr) == (operand.blocks == nullptr)) fail("just one of `dense` and `blocks` must be set");
  return operand.dense != nullptr ? view_of(*operand.dense) : operand.blocks->tensor();
}

template <typename Given, typename Result>
std::vector<Result> convert_all(const Given* tensors, std::size_t count, std::string_view role,
                                Result (*convert)(const Given&)) {
  if (count > 0 && tensors == nullptr) fail("`{}s` is null, but their count is {}", role, count);
  std::vector<Result> results;
  results.reserve(count);
  for (const Given& tensor : std::span(tensors, count))
    blaming(role, results.size(), [&] { results.push_back(convert(tensor)); });
  return results;
}

}  // namespace

Options options_of(std::uint32_t flags) {
  if ((flags & ~std::uint32_t{TENSORC_STRICT | TENSORC_TF32}) != 0) fail("unknown flags in {:#x}", flags);
  return {.strict = (flags & TENSORC_STRICT) != 0, .tf32 = (flags & TENSORC_TF32) != 0};
}

DLDataType to_dlpack(DType dtype) { return {code_of(dtype), static_cast<std::uint8_t>(8 * size_of(dtype)), 1}; }

DLDevice to_dlpack(Device device) {
  if (device.kind() == Device::Kind::opencl) return {kDLOpenCL, device.index()};
  return {device.kind() == Device::Kind::cuda ? kDLCUDA : kDLCPU, device.index()};
}

DLTensor to_dlpack(const Descriptor& layout, void* data, DLDevice device) {
  return {.data = data,
          .device = device,
          .ndim = layout.rank(),
          .dtype = to_dlpack(layout.dtype()),
          .shape = const_cast<std::int64_t*>(layout.shape().data()),
          .strides = const_cast<std::int64_t*>(layout.strides().data()),
          .byte_offset = 0};
}

DLTensor to_dlpack(const Tensor& tensor) {
  DLTensor result = to_dlpack(tensor.descriptor(), tensor.data(), to_dlpack(tensor.device()));
  if (tensor.device().kind() != Device::Kind::opencl) return result;
  const tensorc::opencl::Place place = tensorc::opencl::place_of(tensor);
  result.data = place.buffer;
  result.byte_offset = place.offset;
  return result;
}

DType dtype_of(DLDataType type) {
  for (int n = 0; n <= static_cast<int>(DType::c128); ++n) {
    const auto dtype = static_cast<DType>(n);
    if (type.code == code_of(dtype) && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  fail("there is no element type with DLPack's code {}, bits {} and lanes {}", type.code, type.bits, type.lanes);
}

Device device_of(DLDevice device) {
  const auto type = std::bit_cast<std::int32_t>(device.device_type);
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kDLCUDAManaged) return Device::cuda(device.device_id);
  if (type == kDLOpenCL) return Device::opencl(device.device_id);
  fail("DLPack's device type {} is neither the CPU, CUDA nor OpenCL", type);
}

Tensor view_of(const DLTensor& tensor) {
  if (const Device device = device_of(tensor.device); device.kind() == Device::Kind::opencl) {
    return tensorc::opencl::view({static_cast<tensorc::opencl::Buffer>(tensor.data), tensor.byte_offset},
                                 descriptor_of(tensor), device);
  }
  void* const data = tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
  return Tensor::view(data, aligned_descriptor_of(tensor), device_of(tensor.device));
}

std::vector<Descriptor> descriptors_of(const DLTensor* tensors, std::size_t count, std::string_view role) {
  return convert_all(tensors, count, role, descriptor_of);
}

std::vector<Descriptor> aligned_descriptors_of(const DLTensor* tensors, std::size_t count, std::string_view role) {
  return convert_all(tensors, count, role, aligned_descriptor_of);
}

std::vector<Tensor> views_of(const tensorc_operand* operands, std::size_t count, std::string_view role) {
  return convert_all(operands, count, role, view_of_operand);
}

}  // namespace tensorc::runtime::c
