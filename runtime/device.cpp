#include "tensorc/device.hpp"

#include <charconv>

#include "ir/fail.hpp"
#include "runtime/context.hpp"

namespace tensorc {

using runtime::Context;

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const char* const end = text.data() + text.size();
    int index = 0;
    const auto [stop, fault] = std::from_chars(text.data() + prefix.size(), end, index);
    if (fault == std::errc() && stop == end && index >= 0) return cuda(index);
  }
  fail("unknown device '{}': expected cpu, cuda or cuda:N", text);
}

std::string to_string(Device device) {
  return device.kind() == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.index());
}

DeviceList devices() {
  DeviceList list;
  const auto add = [&](Device device) {
    try {
      list.available.push_back({device, Context::of(device).backend().description()});
    } catch (const Error& error) {
      list.unavailable.push_back({device, error.what()});
    }
  };
  add(Device::cpu());
  add(Device::cuda());  // If there is none, this gives the reason.
  for (int index = 1; index < runtime::gpu_count(); ++index) add(Device::cuda(index));
  return list;
}

void synchronize(Device device, Stream stream) { Context::of(device).backend().synchronize(stream.handle()); }

}  // namespace tensorc
