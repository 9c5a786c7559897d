#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/loop/kernel.hpp"
#include "runtime/cuda/driver.hpp"

namespace tensorc::runtime::cuda {

/// Makes one of a kernel's tensor maps from the arguments and sizes of a launch.
class TensorMapMaker {
 public:
  TensorMapMaker(const ir::loop::Kernel& kernel, const ir::loop::TensorMap& map);

  CUtensorMap make(std::span<void* const> arguments, std::span<const std::int64_t> sizes) const;

 private:
  /// The size at a position, or else a constant.
  struct Number {
    std::optional<int> size;
    std::int64_t constant;
  };

  int argument_;
  int element_bytes_;
  int line_;
  int lines_;
  std::vector<Number> numbers_;  ///< The offset, the extents and the strides.
};

}  // namespace tensorc::runtime::cuda
