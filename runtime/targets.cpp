#include "runtime/targets.hpp"

#include <array>
#include <variant>

#include "ir/fail.hpp"
#include "runtime/context.hpp"
#include "runtime/cpu/cpu.hpp"
#include "runtime/system/settings.hpp"
#include "tensorc/internal.hpp"

namespace tensorc::runtime {
namespace {

struct CpuFamily {
  std::string_view name;
  const char* triple;
  const char* processor;
  const char* features;  ///< The processor implies them to LLVM, but not to the emitter.
};

constexpr const char* x86 = "x86_64-unknown-linux-gnu";
constexpr std::array cpu_families{
    CpuFamily{"x86-64", x86, "x86-64", "+sse2"},
    CpuFamily{"x86-64-v3", x86, "x86-64-v3", "+avx,+avx2,+f16c,+fma"},
    CpuFamily{"x86-64-v4", x86, "x86-64-v4", "+avx,+avx2,+avx512bw,+avx512dq,+avx512f,+avx512vl,+f16c,+fma"},
    CpuFamily{"aarch64", "aarch64-unknown-linux-gnu", "generic", "+neon"},
};

/// For a machine that is not this one.
constexpr int assumed_threads = 8;

}  // namespace

compiler::Target fixed_target(std::string_view name) {
  if (name == "cpu") return host_target();
  if (name == "cuda") return compiler::cuda_target(90);
  if (name == "sm_90a") return compiler::hopper_target();
  if (name == "opencl") return compiler::opencl_target();
  if (name == "wgsl" || name == "wgsl-f16") return compiler::wgsl_target(name == "wgsl-f16");
  for (const auto& [family, triple, processor, features] : cpu_families) {
    if (name == family) return compiler::cpu_target(triple, processor, features, assumed_threads);
  }
  if (constexpr std::string_view prefix = "sm_"; name.starts_with(prefix)) {
    if (const auto capability = whole_number(name.substr(prefix.size()), 50, 999))
      return compiler::cuda_target(*capability);
  }
  fail(
      "unknown target '{}': expected cpu, x86-64, x86-64-v3, x86-64-v4, aarch64, opencl, wgsl, wgsl-f16, cuda, or a "
      "GPU architecture from sm_50 on, such as sm_90 or sm_90a",
      name);
}

compiler::Target target_named(std::string_view name) {
  const bool is_device = name.starts_with("cuda:") || name.starts_with("opencl:") ||
                         ((name == "cuda" || name == "opencl") && device_count(Device::parse(name).kind()) > 0);
  return is_device ? Context::of(Device::parse(name)).backend().target() : fixed_target(name);
}

}  // namespace tensorc::runtime

std::map<std::string, double> tensorc::internal::assumed_rates(std::string_view target) {
  const compiler::Target machine = runtime::target_named(target);
  const compiler::Rates& rates = machine.rates;
  std::map<std::string, double> named{{"launch_seconds", machine.launch_seconds},
                                      {"bytes_per_second", machine.bytes_per_second()},
                                      {"flops_per_second", machine.peak_flops(size_of(DType::f32))},
                                      {"kernels.share_of_peak", rates.kernels.share_of_peak}};
  if (const auto* blas = std::get_if<compiler::TiledBlas>(&rates.blas)) {
    if (machine.has_blas_for(DType::f64) && machine.types.has(DType::f64)) named["blas.f64_speed"] = blas->f64_speed;
    if (machine.has_tensor_cores)
      named.insert({{"blas.tf32_speed", blas->tf32_speed}, {"blas.half_speed", blas->half_speed}});
  }
  if (machine.has_bf16_dots) named["tiles.cpu.bf16_speed"] = rates.tiles.cpu.bf16_speed;
  if (machine.has_lapack) {
    named.insert(
        {{"lapack.row_seconds", rates.lapack.row_seconds}, {"lapack.share_of_peak", rates.lapack.share_of_peak}});
  }
  return named;
}
