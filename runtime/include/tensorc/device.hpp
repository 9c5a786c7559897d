#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorc/visibility.h"

namespace tensorc {

/// Names a device, which need not be present until it is used. The default is the CPU.
class TENSORC_API Device {
 public:
  enum class Kind : std::uint8_t { cpu, cuda, opencl };

  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// The devices of all platforms are numbered together, GPUs first.
  static constexpr Device opencl(int index = 0) { return {Kind::opencl, index}; }

  /// Reads "cpu", "cuda", "cuda:N", "opencl" or "opencl:N".
  static Device parse(std::string_view text);

  constexpr Kind kind() const { return kind_; }
  constexpr int index() const { return index_; }

  friend bool operator==(Device, Device) = default;

 private:
  constexpr Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_ = Kind::cpu;
  int index_ = 0;
};

/// "cpu", "cuda:N" or "opencl:N".
TENSORC_API std::string to_string(Device device);

struct DeviceInfo {
  Device device;
  std::string description;  ///< One line for people.
};

struct DeviceList {
  std::vector<DeviceInfo> available;    ///< The CPU comes first.
  std::vector<DeviceInfo> unavailable;  ///< Described by the reason why they cannot be used.
};

TENSORC_API DeviceList devices();

/// The caller's queue of work on a device: a `cudaStream_t` for CUDA, where null is the default stream, or an in-order
/// `cl_command_queue` for OpenCL, where null is tensorc's own. The CPU ignores it, and finishes each call before it
/// returns.
class Stream {
 public:
  constexpr Stream() = default;
  constexpr explicit Stream(void* handle) : handle_(handle) {}

  constexpr void* handle() const { return handle_; }

  friend bool operator==(Stream, Stream) = default;

 private:
  void* handle_ = nullptr;
};

/// Waits for all work on the stream.
TENSORC_API void synchronize(Device device, Stream stream = {});

}  // namespace tensorc
