#include <array>
#include <bit>
#include <mutex>
#include <vector>

#include "ir/fail.hpp"
#include "runtime/opencl/addresses.hpp"
#include "runtime/opencl/blas.hpp"
#include "runtime/opencl/device.hpp"
#include "runtime/opencl/opencl.hpp"

namespace tensorc::runtime {
namespace cl {
namespace {

class OpenclKernel final : public LoadedKernel {
 public:
  OpenclKernel(const Device& device, const ir::loop::Kernel& kernel, const std::string& binary)
      : device_(device),
        program_(device.gains_by_binaries() ? device.from_binary(binary) : device.from_source(binary)),
        kernel_(create("find a kernel's entry", api().create_kernel, program_.get(), kernel_entry)),
        size_types_(kernel.sizes),
        threads_(kernel.threads) {
    device.require_fit(kernel_.get(), kernel.threads);
  }

  void launch(std::span<void* const> arguments, std::span<const std::int64_t> sizes, std::int64_t blocks,
              void* stream) const override {
    const Loader& loader = api();
    cl_command_queue queue = device_.queue(stream);
    const std::lock_guard lock(mutex_);
    cl_uint position = 0;
    const auto pass = [&](std::size_t bytes, const void* value) {
      check(loader.set_argument(kernel_.get(), position++, bytes, value), "pass a kernel its arguments");
    };
    for (const void* argument : arguments) {
      // An empty tensor has no buffer.
      const Place place = argument != nullptr ? locate(argument) : Place{};
      pass(sizeof(cl_mem), static_cast<const void*>(&place.buffer));
      pass(sizeof(cl_long), &place.offset);
    }
    // An int is the first half of a little-endian int64.
    for (std::size_t n = 0; n < sizes.size(); ++n) pass(size_of(size_types_[n]), &sizes[n]);
    const std::size_t all = threads_ * blocks;
    check(loader.launch(queue, kernel_.get(), 1, nullptr, &all, &threads_, 0, nullptr, nullptr), "launch a kernel");
  }

 private:
  const Device& device_;
  Owned<cl_program> program_;
  Owned<cl_kernel> kernel_;
  std::vector<DType> size_types_;
  std::size_t threads_;
  mutable std::mutex mutex_;  ///< A kernel holds its arguments from when they are set until it is enqueued.
};

class OpenclBackend final : public Backend {
 public:
  explicit OpenclBackend(const Device& device) : device_(device), blas_(device, *this) {}

  const compiler::Target& target() const override { return device_.target(); }
  std::string description() const override { return device_.description(); }

  void* allocate(std::size_t bytes) override { return map(device_.allocate(bytes).get()); }
  /// OpenCL keeps a buffer until the work on it is done.
  void deallocate(void* memory, std::size_t /*bytes*/) noexcept override { unmap(memory); }

  std::string compiler_identity() const override { return device_.compiler_identity(); }
  Binary compile(const std::string& source) const override {
    const auto turn = turn_to_build();
    return {device_.gains_by_binaries() ? device_.binary_of(device_.from_source(source).get()) : source};
  }

  std::unique_ptr<LoadedKernel> load(const ir::loop::Kernel& kernel, const Binary& binary) override {
    const auto turn = turn_to_build();
    return std::make_unique<OpenclKernel>(device_, kernel, binary.bytes);
  }

  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, Scratch /*scratch*/, void* stream) override {
    blas_.gemm(call, pointers, device_.queue(stream));
  }

  void fill_zero(void* memory, std::size_t bytes, void* stream) override {
    if (bytes == 0) return;
    static constexpr std::array<std::byte, 16> zeros{};
    const auto [buffer, offset] = locate(memory);
    // Drivers store one pattern at a time, so it is as long as it can be.
    const std::size_t pattern = std::size_t{1} << std::countr_zero(offset | bytes | zeros.size());
    check(api().fill(device_.queue(stream), buffer, zeros.data(), pattern, offset, bytes, 0, nullptr, nullptr),
          "clear memory");
  }

  void copy(void* to, const void* from, std::size_t bytes, void* stream) override {
    if (bytes > 0) check(enqueue_copy(to, from, bytes, device_.queue(stream)), "copy memory");
  }

  void synchronize(void* stream) override { check(api().finish(device_.queue(stream)), "finish its work"); }

 private:
  std::unique_lock<std::mutex> turn_to_build() const {
    return device_.builds_in_parallel() ? std::unique_lock<std::mutex>() : std::unique_lock(building_);
  }

  static cl_int enqueue_copy(void* to, const void* from, std::size_t bytes, cl_command_queue queue) {
    if (!is_mapped(from)) {
      const auto [buffer, offset] = locate(to);
      // A blocking write may return as soon as the host's side is read, before other queues can see the data.
      const cl_int status = api().write(queue, buffer, CL_FALSE, offset, bytes, from, 0, nullptr, nullptr);
      return status != CL_SUCCESS ? status : api().finish(queue);
    }
    const auto [source, start] = locate(from);
    if (!is_mapped(to)) return api().read(queue, source, CL_TRUE, start, bytes, to, 0, nullptr, nullptr);
    const auto [buffer, offset] = locate(to);
    return api().copy(queue, source, buffer, start, offset, bytes, 0, nullptr, nullptr);
  }

  const Device& device_;
  Blas blas_;
  mutable std::mutex building_;
};

}  // namespace
}  // namespace cl

int opencl_device_count() { return cl::Device::count(); }

std::unique_ptr<Backend> make_opencl_backend(int index) {
  return std::make_unique<cl::OpenclBackend>(cl::Device::at(index));
}

}  // namespace tensorc::runtime
