#pragma once

#include <memory>
#include <string>

#include "tensorc/tensorc.h"
#include "tests/runtime/devices.hpp"

namespace tensorc::test {

inline constexpr DLDataType f32 = {kDLFloat, 32, 1};
inline constexpr DLDevice cpu = {kDLCPU, 0};

using FunctionHandle = std::unique_ptr<tensorc_function, void (*)(tensorc_function*)>;

inline FunctionHandle compiled(const char* text) {
  tensorc_function* function = nullptr;
  REQUIRE(tensorc_compile(text, 0, &function) == TENSORC_OK);
  return {function, tensorc_function_free};
}

inline DLTensor dl_tensor(void* data, Shape& shape, DLDevice device = cpu) {
  return {data, device, static_cast<int>(shape.size()), f32, shape.data(), nullptr, 0};
}

inline void check_invalid(tensorc_status status, const std::string& cause) {
  const std::string message = tensorc_last_error();
  CAPTURE(message);
  CAPTURE(cause);
  CHECK(status == TENSORC_INVALID);
  CHECK(message.find(cause) != std::string::npos);
}

}  // namespace tensorc::test
