// An exported function as one file of CUDA C++: the kernels, what launches them and calls cuBLAS, and the entry point.

#include <algorithm>

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "compiler/emit/cuda.hpp"
#include "compiler/emit/emit.hpp"
#include "compiler/emit/export.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

constexpr std::string_view launch_helper = R"(template <typename... Parameters, typename... Arguments>
int launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, int shared_bytes, cudaStream_t stream,
           Arguments... arguments) {
  if (shared_bytes > 0) {
    if (int fault = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes)) return fault;
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = blocks;
  config.blockDim = threads;
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, (Parameters)arguments...);
}

)";

constexpr std::string_view check_helper = R"(// Waits for a word that kernels have set to 0 if the data is good.
static int check(const char* word, int status, cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (int fault = cudaStreamIsCapturing(stream, &capture)) return fault;
  if (capture != cudaStreamCaptureStatusNone) return cudaErrorStreamCaptureUnsupported;
  int found = 0;
  if (int fault = cudaMemcpyAsync(&found, word, sizeof found, cudaMemcpyDeviceToHost, stream)) return fault;
  if (int fault = cudaStreamSynchronize(stream)) return fault;
  return found == 0 ? 0 : status;
}

)";

// Calls on different streams may run at once, so they cannot share cuBLAS's own workspace. Each has one in the memory
// that its caller gave. A handle then holds nothing that queued work still needs.
constexpr std::string_view blas_helper = R"(// Calls cuBLAS on the stream, with this call's own workspace.
template <typename Call>
int with_blas(cudaStream_t stream, char* workspace, size_t bytes, cublasPointerMode_t mode, Call call) {
  static std::mutex mutex;
  static std::map<int, cublasHandle_t> handles;
  int device = 0;
  if (int fault = cudaGetDevice(&device)) return fault;
  const std::lock_guard<std::mutex> lock(mutex);
  cublasHandle_t& handle = handles[device];
  int fault = handle ? CUBLAS_STATUS_SUCCESS : cublasCreate(&handle);
  if (!fault) fault = cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  if (!fault) fault = cublasSetStream(handle, stream);
  if (!fault) fault = cublasSetWorkspace(handle, workspace, bytes);
  if (!fault) fault = cublasSetPointerMode(handle, mode);
  return -(fault ? fault : call(handle));
}

)";

std::string data_type(DType dtype) {
  if (dtype == DType::bf16) return "CUDA_R_16BF";
  return fmt::format("CUDA_{}_{}F", ir::is_complex(dtype) ? 'C' : 'R', 8 * size_of(ir::real_type(dtype)));
}

std::string_view compute_type(const Gemm& gemm) {
  const DType real = ir::real_type(gemm.dtype);
  if (real == DType::f64) return "CUBLAS_COMPUTE_64F";
  return real == DType::f32 && gemm.tf32 ? "CUBLAS_COMPUTE_32F_FAST_TF32" : "CUBLAS_COMPUTE_32F";
}

std::string_view operation(const Matrix& matrix, DType dtype) {
  if (matrix.form == Matrix::Form::plain) return "CUBLAS_OP_N";
  return matrix.form == Matrix::Form::adjoint && ir::is_complex(dtype) ? "CUBLAS_OP_C" : "CUBLAS_OP_T";
}

std::string checked(std::string_view call) { return fmt::format("  if (int fault = {}) return fault;\n", call); }

/// The statements that take a step.
struct StepWriter {
  const Export& function;

  std::string at(const Address& address) const {
    return fmt::format("base[{}] + {}", parameter_of(function.plan, address), address.offset);
  }

  std::string operator()(const Launch& launch) const {
    const ir::loop::Kernel& kernel = function.plan.kernels[launch.kernel];
    std::string arguments;
    for (const Address& address : launch.arguments) arguments += ", " + at(address);
    for (const std::int64_t size : launch.sizes) arguments += ", " + c::integer_literal(size, DType::i64, "ll").text;
    return checked(fmt::format("launch(kernel{}::{}, {}, {}, {}, stream{})", launch.kernel,
                               kernel_symbol(function.name, launch.kernel), launch.blocks, kernel.threads,
                               dynamic_shared_bytes(kernel), arguments));
  }

  std::string operator()(const Fill& fill) const {
    return checked(fmt::format("cudaMemsetAsync({}, 0, {}, stream)", at(fill.address), fill.bytes));
  }

  std::string operator()(const Check& check) const {
    return checked(fmt::format("check({}, {}, stream)", at(check.address), bad_data_status));
  }

  /// cuBLAS takes the longest batch axis, and the others are loops. It is column-major, so it computes c^T = b^T a^T.
  std::string operator()(const Gemm& gemm) const {
    std::vector<BatchAxis> loops = gemm.batch;
    if (loops.empty()) loops.emplace_back();
    std::ranges::iter_swap(std::ranges::max_element(loops, {}, &BatchAxis::count), loops.end() - 1);
    const BatchAxis batch = loops.back();
    loops.pop_back();

    const auto operand = [&](const Matrix& matrix, std::int64_t BatchAxis::* stride) {
      std::string pointer = at(matrix.address);
      for (std::size_t n = 0; n < loops.size(); ++n) {
        pointer += fmt::format(" + i{} * {}", n, loops[n].*stride * size_of(gemm.dtype));
      }
      return fmt::format("{}, {}, {}, {}", pointer, data_type(gemm.dtype), matrix.leading, batch.*stride);
    };
    std::string text;
    for (std::size_t n = 0; n < loops.size(); ++n) {
      text += fmt::format("  for (long long i{0} = 0; i{0} < {1}; ++i{0})\n", n, loops[n].count);
    }
    const std::string scales = gemm.scales ? fmt::format("const char* const scales = {}", at(*gemm.scales))
                                           : fmt::format("alignas(16) const unsigned char scales[] = {{{}}}",
                                                         fmt::join(scale_bytes(gemm), ", "));
    return text +
           checked(fmt::format(R"(with_blas(stream, {}, {}, CUBLAS_POINTER_MODE_{}, [&](cublasHandle_t handle) {{
    {};
    return cublasGemmStridedBatchedEx(handle, {}, {}, {}, {}, {},
        scales, {}, {},
        scales + {}, {}, {}, {}, CUBLAS_GEMM_DEFAULT);
  }}))",
                               at({.offset = function.plan.workspace_bytes}), library_workspace_bytes(function),
                               gemm.scales ? "DEVICE" : "HOST", scales, operation(gemm.b, gemm.dtype),
                               operation(gemm.a, gemm.dtype), gemm.n, gemm.m, gemm.k, operand(gemm.b, &BatchAxis::b),
                               operand(gemm.a, &BatchAxis::a), size_of(ir::compute_type(gemm.dtype)),
                               operand(gemm.c, &BatchAxis::c), batch.count, compute_type(gemm)));
  }
};

/// Each in a namespace, since each brings its own helpers.
std::string kernels(const Export& function) {
  std::string text;
  for (std::size_t n = 0; n < function.plan.kernels.size(); ++n) {
    text += fmt::format("namespace kernel{} {{\n\n{}\n}}\n\n", n,
                        emit_cuda(function.plan.kernels[n], function.target, kernel_symbol(function.name, n)));
  }
  return text;
}

std::string entry_point(const Export& function) {
  const std::vector<std::string> tensors = tensor_parameters(function);
  return fmt::format(R"(extern "C" {0} {{
  // A misaligned access would end CUDA for the whole process.
  if (((uintptr_t){1}) % 16 != 0) return cudaErrorInvalidValue;
  char* const base[] = {{(char*){2}, (char*)workspace + -(uintptr_t)workspace % {3}}};
  return {4}_code::run(base, (cudaStream_t)stream);
}}
)",
                     c_signature(function), fmt::join(tensors, " | (uintptr_t)"), fmt::join(tensors, ", (char*)"),
                     workspace_alignment, function.name);
}

}  // namespace

std::string export_cuda(const Export& function) {
  std::string steps;
  for (const Step& step : function.plan.steps) steps += visit_exported(StepWriter{function}, step);
  const bool needs_cublas = has_step<Gemm>(function.plan);
  return fmt::format(
      R"(// Generated by tensorc. Compile with: {nvcc}

#include <cuda_runtime.h>
#include <stdint.h>
{includes}
// Kernels may name values that they do not use.
#pragma nv_diag_suppress 177, 550

namespace {name}_code {{

{kernels}{launch}{check}{blas}static int run(char* const* base, cudaStream_t stream) {{
{steps}  return 0;
}}

}}

{entry})",
      fmt::arg("nvcc", nvcc_command(function.target)), fmt::arg("name", function.name),
      fmt::arg("includes", needs_cublas ? "#include <cublas_v2.h>\n#include <map>\n#include <mutex>\n" : ""),
      fmt::arg("kernels", kernels(function)), fmt::arg("launch", launch_helper),
      fmt::arg("check", has_step<Check>(function.plan) ? check_helper : ""),
      fmt::arg("blas", needs_cublas ? blas_helper : ""), fmt::arg("steps", steps),
      fmt::arg("entry", entry_point(function)));
}

}  // namespace tensorc::compiler
