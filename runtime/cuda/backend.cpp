#include <algorithm>
#include <map>
#include <mutex>

#include "compiler/emit/cuda.hpp"
#include "ir/fail.hpp"
#include "ir/overloaded.hpp"
#include "runtime/cuda/blas.hpp"
#include "runtime/cuda/cuda.hpp"
#include "runtime/cuda/device.hpp"
#include "runtime/cuda/lapack.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/cuda/tensor_map.hpp"
#include "runtime/small_vector.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime {
namespace cuda {
namespace {

/// What all users of one GPU share.
struct Gpu {
  explicit Gpu(int index) : device(index), workspaces(device), blas(device, workspaces), lapack(device, workspaces) {}

  Device device;
  Workspaces workspaces;
  Blas blas;
  Lapack lapack;
};

Gpu& gpu(int index) {
  static std::mutex mutex;
  auto& gpus = lasting([] { return std::map<int, Gpu>(); });
  const std::lock_guard lock(mutex);
  return gpus.try_emplace(index, index).first->second;
}

class Module {
 public:
  Module(Device& device, const std::string& cubin) : device_(device), handle_(device.load(cubin)) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module() { device_.retire(handle_); }

  CUmodule handle() const { return handle_; }

 private:
  Device& device_;
  CUmodule handle_;
};

class CudaKernel final : public LoadedKernel {
 public:
  CudaKernel(Device& device, const ir::loop::Kernel& kernel, const std::string& cubin)
      : device_(device),
        module_(device, cubin),
        threads_(kernel.threads),
        shared_bytes_(static_cast<int>(compiler::dynamic_shared_bytes(kernel))) {
    for (const ir::loop::TensorMap& map : kernel.tensor_maps) map_makers_.emplace_back(kernel, map);
    const ContextScope api(device);
    const SetupScope setup;
    api->check(api->module_function(&function_, module_.handle(), kernel_entry), "find a kernel's entry");
    if (shared_bytes_ > 0) {
      api->check(api->set_function_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes_),
                 fmt::format("give a kernel {} bytes of shared memory", shared_bytes_));
    }
  }

  void launch(std::span<void* const> arguments, std::span<const std::int64_t> sizes, std::int64_t blocks,
              void* stream) const override {
    // The driver copies each parameter from the address given, and an int is the first half of a little-endian int64.
    SmallVector<void*, 256> parameters;
    for (void* const& argument : arguments) parameters.push_back(const_cast<void**>(&argument));
    for (const std::int64_t& size : sizes) parameters.push_back(const_cast<std::int64_t*>(&size));

    const ContextScope api(device_);
    std::vector<CUtensorMap> maps;
    maps.reserve(map_makers_.size());
    for (const TensorMapMaker& maker : map_makers_)
      parameters.push_back(&maps.emplace_back(maker.make(arguments, sizes)));
    api->check(api->launch(function_, static_cast<unsigned>(blocks), 1, 1, threads_, 1, 1, shared_bytes_,
                           static_cast<CUstream>(stream), parameters.data(), nullptr),
               "launch a kernel");
  }

 private:
  Device& device_;
  Module module_;
  CUfunction function_ = nullptr;
  int threads_;
  int shared_bytes_;
  std::vector<TensorMapMaker> map_makers_;
};

bool is_device_memory(const ContextScope& api, const void* memory) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;  // Stays so for memory that CUDA does not know.
  void* answer = &type;
  api->check(api->pointer_attributes(1, &attribute, &answer, device_pointer(memory)), "locate memory");
  return type == CU_MEMORYTYPE_DEVICE;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Gpu& gpu) : device_(gpu.device), blas_(gpu.blas), lapack_(gpu.lapack) {}

  const compiler::Target& target() const override { return device_.target(); }
  std::string description() const override { return device_.description(); }

  void* allocate(std::size_t bytes) override { return device_.allocate(bytes); }
  void deallocate(void* memory, std::size_t bytes) noexcept override { device_.deallocate(memory, bytes); }

  std::string compiler_identity() const override { return nvrtc_identity(target(), device_.toolkit_major()); }

  Binary compile(const std::string& source) const override {
    return {compile_to_cubin(source, target(), device_.toolkit_major())};
  }

  std::unique_ptr<LoadedKernel> load(const ir::loop::Kernel& kernel, const Binary& binary) override {
    return std::make_unique<CudaKernel>(device_, kernel, binary.bytes);
  }

  std::shared_ptr<Recording> recording(void* stream) override {
    return device_.recording(static_cast<CUstream>(stream));
  }

  std::uint64_t queue_of(void* stream) override { return device_.queue_of(static_cast<CUstream>(stream)); }
  void mark(void* stream, std::uint64_t queue) noexcept override { device_.mark(static_cast<CUstream>(stream), queue); }

  std::size_t scratch_bytes(const compiler::Plan& plan) override {
    const Overloaded needs{[](const compiler::Gemm& call) { return Blas::scratch_bytes(call); },
                           [&](const compiler::LibraryCall& call) {
                             return call.routine == ir::Routine::solve_triangular ? Blas::most_scratch_bytes
                                                                                  : lapack_.scratch_bytes(call);
                           },
                           [](const auto&) { return std::size_t{0}; }};
    std::size_t bytes = 0;
    for (const compiler::Step& step : plan.steps) bytes = std::max(bytes, std::visit(needs, step.action));
    return bytes;
  }

  void gemm(const compiler::Gemm& call, const GemmPointers& pointers, Scratch scratch, void* stream) override {
    blas_.gemm(call, pointers, scratch, static_cast<CUstream>(stream));
  }

  void call(const compiler::LibraryCall& call, const CallPointers& pointers, Scratch scratch, void* stream) override {
    if (call.routine == ir::Routine::solve_triangular)
      return blas_.solve(call, pointers.a, pointers.c, scratch, static_cast<CUstream>(stream));
    lapack_.run(call, pointers, scratch, static_cast<CUstream>(stream));
  }

  void fill_zero(void* memory, std::size_t bytes, void* stream) override {
    if (bytes == 0) return;
    const ContextScope api(device_);
    api->check(api->fill(device_pointer(memory), 0, bytes, static_cast<CUstream>(stream)), "clear memory");
  }

  /// A copy to or from the host has finished when this returns.
  void copy(void* to, const void* from, std::size_t bytes, void* stream) override {
    if (bytes == 0) return;
    const ContextScope api(device_);
    api->check(api->copy(device_pointer(to), device_pointer(from), bytes, static_cast<CUstream>(stream)),
               "copy memory");
    if (!is_device_memory(api, to) || !is_device_memory(api, from)) synchronize(stream);
  }

  void upload(void* to, const void* from, std::size_t bytes, void* stream) override {
    constexpr std::size_t most = 64 << 10;  // The Programming Guide promises no wait up to this size.
    const ContextScope api(device_);
    const SetupScope setup;
    for (std::size_t done = 0; done < bytes; done += most) {
      api->check(api->upload(device_pointer(to) + done, static_cast<const std::byte*>(from) + done,
                             std::min(most, bytes - done), static_cast<CUstream>(stream)),
                 "copy memory");
    }
  }

  void synchronize(void* stream) override {
    const ContextScope api(device_);
    api->check(api->synchronize_stream(static_cast<CUstream>(stream)), "finish its work");
  }

 private:
  Device& device_;
  Blas& blas_;
  Lapack& lapack_;
};

}  // namespace
}  // namespace cuda

int cuda_device_count() {
  const cuda::Driver& api = cuda::driver();
  int count = 0;
  api.check(api.device_count(&count), "count devices");
  return count;
}

std::unique_ptr<Backend> make_cuda_backend(int index) {
  const int count = cuda_device_count();
  if (index < 0 || index >= count) {
    throw Error(fmt::format("there is no cuda:{}: CUDA sees {} device{}", index, count, count == 1 ? "" : "s"),
                Error::Kind::unavailable);
  }
  return std::make_unique<cuda::CudaBackend>(cuda::gpu(index));
}

}  // namespace tensorc::runtime
