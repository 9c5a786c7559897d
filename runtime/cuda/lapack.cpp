#include "runtime/cuda/lapack.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <cusolverDn.h>

#include "ir/types.hpp"
#include "runtime/cuda/nvrtc.hpp"
#include "runtime/cuda/operands.hpp"
#include "runtime/cuda/toolkit.hpp"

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
  static Api open(Device& device) {
    return {open_toolkit_library("cusolver", device.toolkit_major(), 1), load_marker(device),
            device.target().processors};
  }

  SharedLibrary library;
  CUfunction marker;
  int processors;
  TENSORC_MEMBER(create, cusolverDnCreate);
  TENSORC_MEMBER(create_parameters, cusolverDnCreateParams);
  TENSORC_MEMBER(set_stream, cusolverDnSetStream);
  TENSORC_MEMBER(potrf_bytes, cusolverDnXpotrf_bufferSize);
  TENSORC_MEMBER(potrf, cusolverDnXpotrf);
};

class Lapack::Handle {
 public:
  explicit Handle(const Api& api) : api_(api) {
    const SetupScope setup;
    check_solver(api.create(&handle_), "start");
    check_solver(api.create_parameters(&parameters_), "start");
  }

  struct Needs {
    std::size_t bytes = 0;  ///< With room for `info`.
    std::size_t host_bytes = 0;
  };

  Needs needs(const Factorization& call) const {
    const SetupScope setup;
    const cudaDataType type = data_type(call.dtype);
    Needs needs;
    check_solver(api_.potrf_bytes(handle_, parameters_, stored_triangle(call.c), call.n, type, nullptr, call.c.leading,
                                  type, &needs.bytes, &needs.host_bytes),
                 "size its workspace");
    needs.bytes = info_bytes + (needs.bytes + info_bytes - 1) / info_bytes * info_bytes;
    return needs;
  }

  void aim_at(CUstream stream) {
    const SetupScope setup;
    check_solver(api_.set_stream(handle_, stream), "use the stream");
    stream_ = stream;
  }

  /// By columns it is the transpose that is factored, which gives the transpose of the factor.
  void run(const Factorization& call, std::byte* first, const Needs& needs, std::byte* workspace) {
    const SetupScope setup;  // cuSOLVER's own cuBLAS allocates at its first call.
    const cudaDataType type = data_type(call.dtype);
    if (needs.host_bytes > host_workspace_.size()) host_workspace_.resize(needs.host_bytes);
    auto* const info = reinterpret_cast<int*>(workspace);
    for (std::int64_t n = 0, count = count_of(call.batch); n < count; ++n) {
      std::byte* const c = first + member_of(call.batch, n).c * size_of(call.dtype);
      check_solver(
          api_.potrf(handle_, parameters_, stored_triangle(call.c), call.n, type, c, call.c.leading, type,
                     workspace + info_bytes, needs.bytes - info_bytes, host_workspace_.data(), needs.host_bytes, info),
          "factor");
      mark_failure(call, c, info);
    }
  }

 private:
  static constexpr std::size_t info_bytes = compiler::workspace_alignment;

  void mark_failure(const Factorization& call, void* c, int* info) const {
    std::int64_t n = call.n;
    std::int64_t leading = call.c.leading;
    std::int64_t words = size_of(call.dtype) / 4;
    bool is_double = ir::real_type(call.dtype) == DType::f64;
    bool is_lower = call.c.form == compiler::Matrix::Form::plain;
    std::array<void*, 7> parameters{&c, &info, &n, &leading, &words, &is_double, &is_lower};
    const auto blocks = static_cast<unsigned>(std::min<std::int64_t>(n, api_.processors));
    driver().check(driver().launch(api_.marker, blocks, 1, 1, 256, 1, 1, 0, stream_, parameters.data(), nullptr),
                   "launch a kernel");
  }

  const Api& api_;
  cusolverDnHandle_t handle_ = nullptr;
  cusolverDnParams_t parameters_ = nullptr;
  CUstream stream_ = nullptr;
  std::vector<std::byte> host_workspace_;
};

Lapack::Lapack(Device& device, Workspaces& workspaces) : device_(device), workspaces_(workspaces), handles_(device) {}

Lapack::~Lapack() = default;

const Lapack::Api& Lapack::api() {
  const std::lock_guard lock(mutex_);
  if (!api_) api_ = std::make_unique<Api>(Api::open(device_));
  return *api_;
}

template <typename Use>
void Lapack::with_handle(CUstream stream, const Use& use) {
  const ContextScope context(device_);
  handles_.take(stream, [&](std::unique_ptr<Handle>& handle) {
    if (!handle) handle = std::make_unique<Handle>(api());
    use(*handle);
  });
}

std::size_t Lapack::scratch_bytes(const Factorization& call) {
  std::size_t bytes = 0;
  with_handle(nullptr, [&](const Handle& handle) { bytes = handle.needs(call).bytes; });
  return bytes;
}

void Lapack::factor(const Factorization& call, void* c, Scratch scratch, CUstream stream) {
  check_alignment(c, call.dtype);
  with_handle(stream, [&](Handle& handle) {
    handle.aim_at(stream);
    const Handle::Needs needs = handle.needs(call);
    if (needs.host_bytes > 0 && device_.recording(stream)) {
      fail("this cuSOLVER factors partly on the host, which a CUDA graph cannot record");
    }
    workspaces_.with(needs.bytes, scratch, stream,
                     [&](std::byte* workspace) { handle.run(call, static_cast<std::byte*>(c), needs, workspace); });
  });
}

}  // namespace tensorc::runtime::cuda
