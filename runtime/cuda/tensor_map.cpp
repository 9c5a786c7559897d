#include "runtime/cuda/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace tensorc::runtime::cuda {

TensorMapMaker::TensorMapMaker(const ir::loop::Kernel& kernel, const ir::loop::TensorMap& map)
    : argument_(static_cast<int>(std::ranges::count(std::span(kernel.buffers).first(map.buffer),
                                                    ir::loop::Buffer::Space::argument, &ir::loop::Buffer::space))),
      element_bytes_(size_of(kernel.buffers[map.buffer].element)),
      line_(map.line),
      lines_(map.lines) {
  ir::loop::TensorMap copy = map;
  for (const ir::loop::ValueId* id : references_of(copy).values) {
    const ir::loop::Value& value = kernel.values[*id];
    numbers_.push_back(value.opcode == ir::loop::Opcode::size
                           ? Number{value.target, 0}
                           : Number{std::nullopt, std::get<std::int64_t>(value.constant)});
  }
}

CUtensorMap TensorMapMaker::make(std::span<void* const> arguments, std::span<const std::int64_t> sizes) const {
  constexpr std::size_t most_axes = 5;
  const auto number = [&](std::size_t n) {
    const auto& [size, constant] = numbers_[n];
    return size ? sizes[*size] : constant;
  };
  const std::size_t rank = numbers_.size() / 2;
  std::array<cuuint64_t, most_axes> extents{};
  std::array<cuuint64_t, most_axes> strides{};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = number(1 + axis);
    if (axis > 0) strides[axis - 1] = number(rank + axis) * element_bytes_;
  }
  const std::array<cuuint32_t, most_axes> box{static_cast<cuuint32_t>(line_), static_cast<cuuint32_t>(lines_), 1, 1, 1};
  constexpr std::array<cuuint32_t, most_axes> steps{1, 1, 1, 1, 1};
  const int line_bytes = line_ * element_bytes_;
  const CUtensorMapSwizzle swizzle = lines_ == 1         ? CU_TENSOR_MAP_SWIZZLE_NONE
                                     : line_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : line_bytes == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                                                         : CU_TENSOR_MAP_SWIZZLE_32B;
  constexpr std::array types{CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                             CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  CUtensorMap map;
  const Driver& api = driver();
  api.check(api.encode_tensor_map(
                &map, types.at(std::countr_zero(static_cast<unsigned>(element_bytes_))), static_cast<cuuint32_t>(rank),
                static_cast<std::byte*>(arguments[argument_]) + number(0) * element_bytes_, extents.data(),
                strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
            "describe a tensor to its copy engine");
  return map;
}

}  // namespace tensorc::runtime::cuda
