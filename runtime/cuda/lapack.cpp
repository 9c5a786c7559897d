#include "runtime/cuda/lapack.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <cusolverDn.h>

#include "ir/types.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/cuda/operands.hpp"

namespace tensorc::runtime::cuda {
namespace {

using compiler::Factorization;

/// Fills the triangle with NaN if the factorization failed, which spares the host a wait for `info`. NaN that passed
/// for a pivot has reached the last one. An element is `words` words, and is NaN in any type when all its bits are set.
constexpr const char* marker_source = R"(
extern "C" __global__ void mark_failure(unsigned* c, const int* info, long long n, long long leading, long long words,
                                        bool is_double, bool is_lower) {
  const unsigned* last = c + (n - 1) * (leading + 1) * words;
  if (*info == 0 && (is_double ? *(const double*)last > 0 : *(const float*)last > 0)) return;
  for (long long row = blockIdx.x; row < n; row += gridDim.x) {
    const long long end = (is_lower ? row + 1 : n) * words;
    for (long long at = (is_lower ? 0 : row) * words + threadIdx.x; at < end; at += blockDim.x) {
      c[row * leading * words + at] = ~0u;
    }
  }
}
)";

CUfunction load_marker(Device& device) {
  CUmodule module = device.load(compile_to_cubin(marker_source, device.target(), device.toolkit_major()));
  CUfunction function = nullptr;
  driver().check(driver().module_function(&function, module, "mark_failure"), "find a kernel's entry");
  return function;
}

void check_solver(cusolverStatus_t status, std::string_view action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  const bool lacks_memory = status == CUSOLVER_STATUS_ALLOC_FAILED || status == CUSOLVER_STATUS_NOT_INITIALIZED;
  throw Error(fmt::format("cuSOLVER could not {}: status {}{}", action, static_cast<int>(status),
                          lacks_memory ? ". The GPU may be full: free some memory" : ""),
              lacks_memory ? Error::Kind::out_of_memory : Error::Kind::unavailable);
}

}  // namespace

struct Lapack::Api {
  Library library;
  CUfunction marker;
  decltype(cusolverDnCreate)* create = library.find<decltype(cusolverDnCreate)>("cusolverDnCreate");
  decltype(cusolverDnDestroy)* destroy = library.find<decltype(cusolverDnDestroy)>("cusolverDnDestroy");
  decltype(cusolverDnSetStream)* set_stream = library.find<decltype(cusolverDnSetStream)>("cusolverDnSetStream");
  decltype(cusolverDnXpotrf_bufferSize)* potrf_bytes =
      library.find<decltype(cusolverDnXpotrf_bufferSize)>("cusolverDnXpotrf_bufferSize");
  decltype(cusolverDnXpotrf)* potrf = library.find<decltype(cusolverDnXpotrf)>("cusolverDnXpotrf");
};

/// The factorizations of one stream, or all recorded ones. The device's context must be current throughout.
class Lapack::Queue {
 public:
  Queue(const Api& api, Device& device) : api_(api), device_(device) { check_solver(api.create(&handle_), "start"); }
  ~Queue() { api_.destroy(handle_); }

  /// By columns it is the transpose that is factored, which gives the transpose of the factor.
  void run(const Factorization& call, std::byte* first, CUstream stream, Recording* recording) {
    const cudaDataType type = data_type(call.dtype);
    const cublasFillMode_t triangle = stored_triangle(call.c);
    const std::lock_guard lock(mutex_);
    check_solver(api_.set_stream(handle_, stream), "use the stream");
    std::size_t bytes = 0;
    std::size_t host_bytes = 0;
    check_solver(
        api_.potrf_bytes(handle_, nullptr, triangle, call.n, type, first, call.c.leading, type, &bytes, &host_bytes),
        "size its workspace");
    if (host_bytes > 0 && recording != nullptr)
      fail("this cuSOLVER factors partly on the host, which a CUDA graph cannot record");
    if (host_bytes > host_workspace_.size()) host_workspace_.resize(host_bytes);

    constexpr std::size_t info_bytes = compiler::workspace_alignment;
    void* const memory =
        recording != nullptr ? borrow(*recording, info_bytes + bytes, device_, stream) : workspace(info_bytes + bytes);
    auto* const info = static_cast<int*>(memory);
    for (std::int64_t n = 0, count = count_of(call.batch); n < count; ++n) {
      std::byte* const c = first + member_of(call.batch, n).c * size_of(call.dtype);
      check_solver(
          api_.potrf(handle_, nullptr, triangle, call.n, type, c, call.c.leading, type,
                     static_cast<std::byte*>(memory) + info_bytes, bytes, host_workspace_.data(), host_bytes, info),
          "factor");
      mark_failure(call, c, info, stream);
    }
  }

 private:
  /// Freeing waits for the work that may still be using the old one.
  void* workspace(std::size_t bytes) {
    if (bytes > workspace_bytes_) {
      device_.deallocate(std::exchange(workspace_, device_.allocate(bytes)));
      workspace_bytes_ = bytes;
    }
    return workspace_;
  }

  void mark_failure(const Factorization& call, void* c, int* info, CUstream stream) const {
    std::int64_t n = call.n;
    std::int64_t leading = call.c.leading;
    std::int64_t words = size_of(call.dtype) / 4;
    bool is_double = ir::real_type(call.dtype) == DType::f64;
    bool is_lower = call.c.form == compiler::Matrix::Form::plain;
    std::array<void*, 7> parameters{&c, &info, &n, &leading, &words, &is_double, &is_lower};
    const auto blocks = static_cast<unsigned>(std::min<std::int64_t>(n, device_.target().processors));
    driver().check(driver().launch(api_.marker, blocks, 1, 1, 256, 1, 1, 0, stream, parameters.data(), nullptr),
                   "launch a kernel");
  }

  const Api& api_;
  Device& device_;
  cusolverDnHandle_t handle_ = nullptr;
  std::mutex mutex_;
  void* workspace_ = nullptr;
  std::size_t workspace_bytes_ = 0;
  std::vector<std::byte> host_workspace_;
};

Lapack::Lapack(Device& device) : device_(device) {}

Lapack::~Lapack() = default;

void Lapack::factor(const Factorization& call, void* c, CUstream stream) {
  check_alignment(c, call.dtype);
  const ContextScope context(device_);
  const SetupScope setup;  // cuSOLVER's own cuBLAS allocates at its first call.
  const std::shared_ptr<Recording> recording = device_.recording(stream);
  queue_for(stream, recording != nullptr).run(call, static_cast<std::byte*>(c), stream, recording.get());
}

Lapack::Queue& Lapack::queue_for(CUstream stream, bool is_recorded) {
  const std::lock_guard lock(mutex_);
  if (!api_)
    api_ = std::make_unique<Api>(Api{Library::toolkit("cusolver", device_.toolkit_major(), 1), load_marker(device_)});
  std::unique_ptr<Queue>& queue = is_recorded ? recorder_ : queues_[key_of(stream)];
  if (!queue) queue = std::make_unique<Queue>(*api_, device_);
  return *queue;
}

}  // namespace tensorc::runtime::cuda
