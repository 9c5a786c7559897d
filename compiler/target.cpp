#include "compiler/target.hpp"

#include <utility>

namespace tensorc::compiler {

Target cpu_target(std::string triple, std::string processor, std::string features, int threads) {
  const auto has = [&](const std::string& feature) {
    return (features + ",").find("+" + feature + ",") != std::string::npos;
  };
  int vector_bytes = 16;
  if (has("avx2")) vector_bytes = 32;
  if (has("avx512bw") && has("avx512vl")) vector_bytes = 64;
  const int vector_registers = vector_bytes == 64 || has("neon") ? 32 : 16;
  const bool has_fast_gathers = !processor.starts_with("znver");  // AMD runs them as microcode.
  const bool has_bf16_dots = (vector_bytes == 64 && has("avx512bf16")) || (has("neon") && has("bf16"));
  return {.language = Target::Language::llvm,
          .architecture = std::move(processor),
          .triple = std::move(triple),
          .features = std::move(features),
          .vector_bytes = vector_bytes,
          .vector_registers = vector_registers,
          .processors = threads,
          .cache_bytes = std::int64_t{32} << 20,
          .launch_seconds = 1e-7,
          .local_bytes = std::int64_t{448} << 10,
          .has_half_blas = false,
          .has_fast_gathers = has_fast_gathers,
          .has_bf16_dots = has_bf16_dots,
          .rates = cpu_rates()};
}

Target cuda_target(int capability) {
  const std::int64_t shared_kilobytes = capability >= 80 ? 96 : capability >= 70 ? 64 : 48;
  return {.language = Target::Language::cuda,
          .architecture = "sm_" + std::to_string(capability),
          .triple = {},
          .features = {},
          .vector_bytes = 16,
          .vector_registers = 255,
          .processors = 132,
          .local_bytes = shared_kilobytes << 10,
          .most_threads = 1024,
          .has_subgroups = true,
          .has_atomics = true,
          .has_tensor_cores = capability >= 80,
          .has_f64_tensor_cores = capability == 90 || capability == 100,
          .has_async_copies = capability >= 80,
          .blas_widens = true,
          .most_arguments = 256,  // Before CUDA 12.1, parameters stop at 4 KiB.
          .most_sizes = 256,
          .rates = gpu_rates()};
}

Target hopper_target() {
  Target target = cuda_target(90);
  target.architecture = "sm_90a";
  target.pipeline_bytes = std::int64_t{227} << 10;
  target.has_tensor_maps = true;
  return target;
}

Target opencl_target() {
  return {.language = Target::Language::opencl,
          .architecture = "opencl",
          .triple = {},
          .features = {},
          .vector_registers = 128,
          .processors = 64,
          .local_bytes = 32 << 10,
          .has_triangular_blas = false,
          .has_lapack = false,
          .most_threads = 256,
          .blas_types = {DType::f32, DType::f64, DType::c64, DType::c128},  // CLBlast would sum f16 in f16.
          .blas_reads_scales = false,
          .most_arguments = 32,  // Only 1 KiB of parameters is promised, and each of these takes 16 bytes.
          .most_sizes = 64,
          .rates = gpu_rates()};
}

Target wgsl_target(bool has_f16) {
  const TypeSet types{DType::boolean, DType::i32, DType::u32, DType::f16, DType::f32};
  return {.language = Target::Language::wgsl,
          .architecture = has_f16 ? "wgsl-f16" : "wgsl",
          .triple = {},
          .features = {},
          .vector_registers = 128,
          .processors = 32,
          .local_bytes = 16 << 10,
          .has_blas = false,
          .has_triangular_blas = false,
          .has_lapack = false,
          .most_threads = 256,
          .types = has_f16 ? types : types.without({DType::f16}),
          .bindings = Bindings{std::int64_t{128} << 20},
          .most_arguments = 8,
          .rates = gpu_rates()};
}

}  // namespace tensorc::compiler
