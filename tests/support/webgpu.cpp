#include "tests/support/webgpu.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include <fmt/format.h>
#include <sys/socket.h>

#include "compiler/analyze/types.hpp"
#include "compiler/parse/parse.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "compiler/rewrite/integers.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/print.hpp"
#include "tests/support/host_array.hpp"

namespace tensorc::testing {
namespace {

/// Messages, each after its length in 8 bytes.
class Channel {
 public:
  Channel() {
    const char* const descriptor = std::getenv("TENSORC_TEST_WEBGPU");
    if (descriptor == nullptr) fail("the executor webgpu needs tests/python/test_webgpu.py to start the tests");
    socket_ = std::stoi(descriptor);
  }

  void send(std::string_view message) const {
    const std::uint64_t length = message.size();
    const std::string all = std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
    if (::send(socket_, all.data(), all.size(), MSG_NOSIGNAL) != std::ssize(all)) fail("the WebGPU host is gone");
  }

  std::string receive() const {
    std::uint64_t length = 0;
    fill(&length, sizeof length);
    std::string message(length, '\0');
    fill(message.data(), length);
    return message;
  }

 private:
  void fill(void* data, std::size_t bytes) const {
    if (bytes > 0 && ::recv(socket_, data, bytes, MSG_WAITALL) != static_cast<ssize_t>(bytes))
      fail("the WebGPU host is gone");
  }

  int socket_;
};

}  // namespace

bool has_wgsl_types(const ir::Program& program) {
  try {
    const compiler::Target target = compiler::wgsl_target();
    compiler::require_types(compiler::inline_views(compiler::narrow_integers(program, target)), target);
    return true;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    return false;
  }
}

// The request is the program, its options, and each input's layout and memory. The answer is a fault or else nothing,
// and then each output in row-major order.
void run_on_webgpu(const ir::Program& program, Executor::Views inputs, Executor::Views outputs,
                   const Options& options) {
  const Channel channel;
  const std::string text = ir::to_string(program);
  const std::vector<std::string> names = compiler::parse(text).inputs;
  channel.send(text);
  channel.send(fmt::format("[{}, {}]", options.strict, names.size()));
  for (const std::string& name : names) {
    const auto& [layout, data] = inputs[std::ranges::find(program.inputs, name, &ir::Definition::name)->position()];
    const ir::Interval range = byte_range(layout);
    channel.send(fmt::format(R"(["{}", [{}], [{}], {}])", name_of(layout.dtype()), fmt::join(layout.shape(), ","),
                             fmt::join(layout.strides(), ","), -range.lo));
    channel.send({static_cast<const char*>(data) + range.lo.example(), static_cast<std::size_t>(range.size())});
  }

  if (const std::string fault = channel.receive(); !fault.empty()) fail("{}", fault);
  for (const auto& [layout, data] : outputs) {
    const std::string result = channel.receive();
    const auto size = static_cast<std::size_t>(size_of(layout.dtype()));
    std::size_t position = 0;
    for (const std::int64_t offset : byte_offsets(layout))
      position += result.copy(static_cast<char*>(data) + offset, size, position);
  }
}

}  // namespace tensorc::testing
