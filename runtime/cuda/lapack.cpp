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

using compiler::LibraryCall;

/// What turns cuSOLVER's results into those of the routines, with no wait on the host. An element is some words, and
/// is NaN in any type when all of their bits are set.
constexpr const char* helpers_source = R"(
#define FOR_EACH(at, count) \
  for (long long at = blockIdx.x * 256LL + threadIdx.x; at < count; at += gridDim.x * 256LL)

// NaN that passed for a pivot has reached the last one.
extern "C" __global__ void spoil_factor(unsigned* c, const int* info, long long n, long long leading, long long words,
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

extern "C" __global__ void spoil_values(unsigned* values, const int* info, long long words) {
  if (*info != 0) FOR_EACH(at, words) values[at] = ~0u;
}

extern "C" __global__ void copy_columns(unsigned* to, long long to_pitch, const unsigned* from, long long from_pitch,
                                        long long length, long long count) {
  FOR_EACH(at, length * count) to[at / length * to_pitch + at % length] = from[at / length * from_pitch + at % length];
}

extern "C" __global__ void copy_adjoint(unsigned* to, long long leading, const unsigned* from, long long n,
                                        long long words, long long sign_word) {
  FOR_EACH(at, n * n * words) {
    const long long word = at % words, i = at / words % n, j = at / words / n;
    to[(i * leading + j) * words + word] = from[at] ^ (word == sign_word ? 1u << 31 : 0u);
  }
}

// cuSOLVER's LU may take NaN for 0.
extern "C" __global__ void find_nan(int* has_nan, const unsigned* c, long long n, long long leading, long long words,
                                    bool is_double) {
  for (long long column = blockIdx.x; column < n; column += gridDim.x) {
    const unsigned* first = c + column * leading * words;
    bool is_found = false;
    for (long long at = threadIdx.x; at < n * words / (is_double ? 2 : 1); at += blockDim.x) {
      const double value = is_double ? ((const double*)first)[at] : ((const float*)first)[at];
      is_found |= value != value;
    }
    is_found = __syncthreads_or(is_found);
    if (threadIdx.x == 0) has_nan[column] = is_found;
  }
}

// Each thread follows one row back through the exchanges. That of the last row sees them all. NaN goes to the last
// pivot, from which it reaches each solution and the determinant.
extern "C" __global__ void undo_exchanges(int* order, unsigned* sign, const long long* exchanges, long long n,
                                          long long words, bool is_double, const int* has_nan, unsigned* c,
                                          long long leading) {
  FOR_EACH(row, n) {
    for (int word = 0; word < words && has_nan[row]; ++word) c[(n - 1) * (leading + 1) * words + word] = ~0u;
    int place = row;
    bool is_odd = false;
#pragma unroll 8
    for (int k = row; k >= 0; --k) {
      const int other = exchanges[k] - 1;
      place = place == k ? other : place == other ? k : place;
      is_odd ^= other != k;
    }
    order[row] = place;
    if (row < n - 1) continue;
    for (int word = 0; word < words; ++word) sign[word] = 0;
    if (is_double) *(double*)sign = is_odd ? -1 : 1;
    if (!is_double) *(float*)sign = is_odd ? -1 : 1;
  }
}
)";

void check_solver(cusolverStatus_t status, std::string_view action) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  const bool lacks_memory = status == CUSOLVER_STATUS_ALLOC_FAILED || status == CUSOLVER_STATUS_NOT_INITIALIZED;
  throw Error(fmt::format("cuSOLVER could not {}: status {}{}", action, static_cast<int>(status),
                          lacks_memory ? ". The GPU may be full: free some memory" : ""),
              lacks_memory ? Error::Kind::out_of_memory : Error::Kind::unavailable);
}

std::size_t padded(std::size_t bytes) {
  constexpr std::size_t unit = compiler::workspace_alignment;
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

struct Lapack::Api {
  static Api open(Device& device) {
    return {open_toolkit_library("cusolver", device.toolkit_major()),
            device.load(compile_to_cubin(helpers_source, device.target(), device.toolkit_major())),
            device.target().processors};
  }

  CUfunction helper(const char* name) const {
    CUfunction function = nullptr;
    driver().check(driver().module_function(&function, helpers, name), "find a kernel's entry");
    return function;
  }

  SharedLibrary library;
  CUmodule helpers;
  int processors;
  CUfunction spoil_factor = helper("spoil_factor");
  CUfunction spoil_values = helper("spoil_values");
  CUfunction copy_columns = helper("copy_columns");
  CUfunction copy_adjoint = helper("copy_adjoint");
  CUfunction find_nan = helper("find_nan");
  CUfunction undo_exchanges = helper("undo_exchanges");
  TENSORC_MEMBER(create, cusolverDnCreate);
  TENSORC_MEMBER(create_parameters, cusolverDnCreateParams);
  TENSORC_MEMBER(set_stream, cusolverDnSetStream);
  TENSORC_MEMBER(potrf_bytes, cusolverDnXpotrf_bufferSize);
  TENSORC_MEMBER(potrf, cusolverDnXpotrf);
  TENSORC_MEMBER(getrf_bytes, cusolverDnXgetrf_bufferSize);
  TENSORC_MEMBER(getrf, cusolverDnXgetrf);
  TENSORC_MEMBER(geqrf_bytes, cusolverDnXgeqrf_bufferSize);
  TENSORC_MEMBER(geqrf, cusolverDnXgeqrf);
  TENSORC_MEMBER(syevd_bytes, cusolverDnXsyevd_bufferSize);
  TENSORC_MEMBER(syevd, cusolverDnXsyevd);
  TENSORC_MEMBER(gesvdp_bytes, cusolverDnXgesvdp_bufferSize);
  TENSORC_MEMBER(gesvdp, cusolverDnXgesvdp);
  TENSORC_MEMBER(gesvd_bytes, cusolverDnXgesvd_bufferSize);
  TENSORC_MEMBER(gesvd, cusolverDnXgesvd);
  TENSORC_MEMBER(sorgqr_size, cusolverDnSorgqr_bufferSize);
  TENSORC_MEMBER(dorgqr_size, cusolverDnDorgqr_bufferSize);
  TENSORC_MEMBER(cungqr_size, cusolverDnCungqr_bufferSize);
  TENSORC_MEMBER(zungqr_size, cusolverDnZungqr_bufferSize);
  TENSORC_MEMBER(sorgqr, cusolverDnSorgqr);
  TENSORC_MEMBER(dorgqr, cusolverDnDorgqr);
  TENSORC_MEMBER(cungqr, cusolverDnCungqr);
  TENSORC_MEMBER(zungqr, cusolverDnZungqr);
};

class Lapack::Handle {
 public:
  explicit Handle(const Api& api) : api_(api) {
    const SetupScope setup;
    check_solver(api.create(&handle_), "start");
    check_solver(api.create_parameters(&parameters_), "start");
  }

  /// The workspace holds `info`, then what a routine keeps between its steps, and then what cuSOLVER asks for.
  struct Needs {
    std::size_t kept_bytes = 0;
    std::size_t own_bytes = 0;
    std::size_t host_bytes = 0;

    std::size_t bytes() const { return padded(sizeof(int)) + padded(kept_bytes) + padded(own_bytes); }
  };

  Needs needs(const LibraryCall& call) {
    const SetupScope setup;
    Needs needs;
    Member{*this, call, needs, {}, nullptr}.take();
    return needs;
  }

  void aim_at(CUstream stream) {
    const SetupScope setup;
    check_solver(api_.set_stream(handle_, stream), "use the stream");
    stream_ = stream;
  }

  void run(const LibraryCall& call, const CallPointers& first, Needs needs, std::byte* workspace) {
    const SetupScope setup;  // cuSOLVER's own cuBLAS allocates at its first call.
    if (needs.host_bytes > host_workspace_.size()) host_workspace_.resize(needs.host_bytes);
    for (std::int64_t n = 0, count = count_of(call.batch); n < count; ++n)
      Member{*this, call, needs, member_of(call, first, n), workspace}.take();
  }

 private:
  /// One member of a batch. Without a workspace, it only notes what it would need.
  struct Member {
    static constexpr int block = 256;

    Handle& owner;
    const LibraryCall& call;
    Needs& needs;
    CallPointers at;
    std::byte* workspace;
    const Api& api = owner.api_;
    cudaDataType type = data_type(call.dtype);
    cudaDataType real_type = data_type(ir::real_type(call.dtype));
    cusolverEigMode_t vectors = call.has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    std::int64_t words = size_of(call.dtype) / 4;
    bool is_double = ir::real_type(call.dtype) == DType::f64;

    int* info() const { return reinterpret_cast<int*>(workspace); }
    void* own() const { return workspace + padded(sizeof(int)) + padded(needs.kept_bytes); }
    void* kept(std::size_t bytes) const {
      needs.kept_bytes = bytes;
      return workspace != nullptr ? workspace + padded(sizeof(int)) : nullptr;
    }

    /// One of cuSOLVER's functions for any type, whose arguments start as those of its `sizer` do.
    void step(const auto& sizer, const auto& function, auto... arguments) const {
      if (workspace == nullptr) {
        std::size_t own_bytes = 0;
        std::size_t host_bytes = 0;
        check_solver(sizer(owner.handle_, owner.parameters_, arguments..., &own_bytes, &host_bytes),
                     "size its workspace");
        needs.own_bytes = std::max(needs.own_bytes, own_bytes);
        needs.host_bytes = std::max(needs.host_bytes, host_bytes);
      } else {
        check_solver(function(owner.handle_, owner.parameters_, arguments..., own(), needs.own_bytes,
                              owner.host_workspace_.data(), needs.host_bytes, info()),
                     "factor");
      }
    }

    void launch(CUfunction helper, std::int64_t threads, auto... arguments) const {
      if (workspace == nullptr) return;
      std::array<void*, sizeof...(arguments)> parameters{static_cast<void*>(&arguments)...};
      const auto blocks = static_cast<unsigned>(std::min<std::int64_t>(threads / block + 1, 8 * api.processors));
      driver().check(driver().launch(helper, blocks, 1, 1, block, 1, 1, 0, owner.stream_, parameters.data(), nullptr),
                     "launch a kernel");
    }

    void copy(void* to, std::int64_t leading, const void* from, std::int64_t from_leading, std::int64_t rows) const {
      launch(api.copy_columns, rows * call.n * words, to, leading * words, from, from_leading * words, rows * words,
             call.n);
    }

    void take() const {
      switch (call.routine) {
        case ir::Routine::cholesky: return cholesky();
        case ir::Routine::lu: return lu();
        case ir::Routine::qr: return qr();
        case ir::Routine::eigh: eigh(); break;
        case ir::Routine::svd: svd(); break;
        default: bug("cuSOLVER has no {}", ir::info_of(call.routine).name);
      }
      launch(api.spoil_values, call.n, at.a, info(), call.n * (is_double ? 2 : 1));
    }

    /// By columns it is the transpose that is factored, which gives the transpose of the factor.
    void cholesky() const {
      step(api.potrf_bytes, api.potrf, stored_triangle(call.c), call.n, type, at.c, call.c.leading, type);
      launch(api.spoil_factor, call.n * call.n, at.c, info(), call.n, call.c.leading, words, is_double,
             call.c.form == compiler::Matrix::Form::plain);
    }

    void lu() const {
      auto* const exchanges = static_cast<std::int64_t*>(kept(call.n * (sizeof(std::int64_t) + sizeof(int))));
      void* const has_nan = exchanges != nullptr ? exchanges + call.n : nullptr;
      launch(api.find_nan, call.n * block, has_nan, at.c, call.n, call.c.leading, words, is_double);
      const auto getrf = [&](auto handle, auto parameters, auto m, auto n, auto of, auto a, auto leading,
                             auto... rest) {
        return api.getrf(handle, parameters, m, n, of, a, leading, exchanges, rest...);
      };
      step(api.getrf_bytes, getrf, call.n, call.n, type, at.c, call.c.leading, type);
      launch(api.undo_exchanges, call.n, at.a, at.b, exchanges, call.n, words, is_double, has_nan, at.c,
             call.c.leading);
    }

    void qr() const {
      void* const scales = kept(call.n * size_of(call.dtype));
      step(api.geqrf_bytes, api.geqrf, call.m, call.n, type, at.c, call.c.leading, type, scales, type);
      copy(at.a, call.a.leading, at.c, call.c.leading, call.n);
      if (!call.has_vectors) return;
      if (call.dtype == DType::f32) form_q<float>(api.sorgqr_size, api.sorgqr, scales);
      if (call.dtype == DType::f64) form_q<double>(api.dorgqr_size, api.dorgqr, scales);
      if (call.dtype == DType::c64) form_q<cuComplex>(api.cungqr_size, api.cungqr, scales);
      if (call.dtype == DType::c128) form_q<cuDoubleComplex>(api.zungqr_size, api.zungqr, scales);
    }

    template <typename T>
    void form_q(const auto& sizer, const auto& function, const void* scales) const {
      const auto with = [&](const auto& callee, auto... rest) {
        return callee(owner.handle_, static_cast<int>(call.m), static_cast<int>(call.n), static_cast<int>(call.n),
                      static_cast<T*>(at.c), static_cast<int>(call.c.leading), static_cast<const T*>(scales), rest...);
      };
      int length = 0;
      check_solver(with(sizer, &length), "size its workspace");
      if (workspace == nullptr) needs.own_bytes = std::max(needs.own_bytes, length * sizeof(T));
      if (workspace != nullptr) check_solver(with(function, static_cast<T*>(own()), length, info()), "form Q");
    }

    void eigh() const {
      step(api.syevd_bytes, api.syevd, vectors, CUBLAS_FILL_MODE_LOWER, call.n, type, at.c, call.c.leading, real_type,
           at.a, type);
    }

    /// The polar method is twice as fast as cuSOLVER's others. But it shifts a matrix that is close to singular, by
    /// far more than rounding would, and then the QR method has to start again.
    void svd() const {
      const std::size_t bytes = padded(call.m * call.n * size_of(call.dtype));
      auto* const u = static_cast<std::byte*>(kept(2 * bytes));
      void* const spare = u != nullptr ? u + bytes : nullptr;
      double shift = 0;
      const auto gesvdp = [&](auto... arguments) { return api.gesvdp(arguments..., &shift); };
      copy(spare, call.m, at.c, call.c.leading, call.m);
      step(api.gesvdp_bytes, gesvdp, vectors, 1, call.m, call.n, type, spare, call.m, real_type, at.a, type, u, call.m,
           type, at.b, call.b.leading, type);
      if (shift != 0 || workspace == nullptr) {
        const signed char job = call.has_vectors ? 'S' : 'N';
        step(api.gesvd_bytes, api.gesvd, job, job, call.m, call.n, type, at.c, call.c.leading, real_type, at.a, type, u,
             call.m, type, spare, call.n, type);
        const std::int64_t sign_word = ir::is_complex(call.dtype) ? words - 1 : -1;
        if (call.has_vectors)
          launch(api.copy_adjoint, call.n * call.n * words, at.b, call.b.leading, spare, call.n, words, sign_word);
      }
      if (call.has_vectors) copy(at.c, call.c.leading, u, call.m, call.m);
    }
  };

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

std::size_t Lapack::scratch_bytes(const LibraryCall& call) {
  std::size_t bytes = 0;
  with_handle(nullptr, [&](Handle& handle) { bytes = handle.needs(call).bytes(); });
  return bytes;
}

void Lapack::run(const LibraryCall& call, const CallPointers& pointers, Scratch scratch, CUstream stream) {
  check_alignment(pointers.c, call.dtype);
  with_handle(stream, [&](Handle& handle) {
    handle.aim_at(stream);
    const Handle::Needs needs = handle.needs(call);
    const bool iterates = call.routine == ir::Routine::eigh || call.routine == ir::Routine::svd;
    if ((needs.host_bytes > 0 || iterates) && device_.recording(stream)) {
      fail("cuSOLVER's {} works partly on the host, which a CUDA graph cannot record", ir::info_of(call.routine).name);
    }
    workspaces_.with(needs.bytes(), scratch, stream,
                     [&](std::byte* workspace) { handle.run(call, pointers, needs, workspace); });
  });
}

}  // namespace tensorc::runtime::cuda
