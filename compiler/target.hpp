#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>

#include "compiler/rates.hpp"
#include "tensorc/dtype.hpp"

namespace tensorc::compiler {

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DType> types) {
    for (const DType type : types) bits_ |= bit(type);
  }

  static constexpr TypeSet all() { return TypeSet(2 * bit(DType::c128) - 1); }

  constexpr bool has(DType type) const { return (bits_ & bit(type)) != 0; }
  constexpr TypeSet without(TypeSet other) const { return TypeSet(bits_ & ~other.bits_); }
  friend bool operator==(TypeSet, TypeSet) = default;

 private:
  constexpr explicit TypeSet(unsigned bits) : bits_(bits) {}
  static constexpr unsigned bit(DType type) { return 1U << static_cast<unsigned>(type); }

  unsigned bits_ = 0;
};

/// The limits of a device whose kernels bind whole buffers instead of taking pointers. Each tensor is then a buffer of
/// its own, which starts at its lowest element.
struct Bindings {
  std::int64_t most_bytes;  ///< In one buffer.
};

/// All that the compiler knows of a machine. Schedules and costs are chosen from these numbers alone.
struct Target {
  enum class Language : std::uint8_t { llvm, cuda, opencl, wgsl };

  Language language = Language::llvm;
  std::string architecture;  ///< An LLVM processor name, "sm_90", or else what messages call the device.
  std::string triple;        ///< For LLVM, as are the `features`: "+avx2,+fma".
  std::string features;

  int vector_bytes = 16;            ///< The widest access that one thread makes at full speed.
  int vector_registers = 16;        ///< What one thread has. On a GPU, the 32-bit registers that a kernel may plan on.
  int processors = 1;               ///< Threads of a CPU; multiprocessors of a GPU.
  std::int64_t cache_bytes = 0;     ///< The last level of a CPU.
  double launch_seconds = 3e-6;     ///< What a kernel costs, however small.
  std::int64_t local_bytes = 0;     ///< What one block may keep: on the stack, or in shared memory.
  bool has_blas = true;             ///< Whether plans may call a library.
  bool has_triangular_blas = true;  ///< Whether they may call its trmm, syrk and herk too.
  bool has_half_blas = true;        ///< Whether its gemm takes f16 and bf16. If not, they are widened to f32 first.
  bool has_lapack = true;           ///< Whether they may make a `LibraryCall`.
  bool can_fall_back =
      false;  ///< Whether a plan may end at a check, for its host to run one that was made without this.
  bool has_fast_gathers = true;  ///< Whether one gather beats a load for each lane, if the lanes are evenly spaced.
  bool has_bf16_dots = false;    ///< Whether a CPU's vectors can sum the products of pairs of bf16.

  int most_threads = 1;               ///< In a block: a power of two.
  bool has_subgroups = false;         ///< Whether threads can `exchange` values without shared memory.
  bool has_atomics = false;           ///< Whether a store may be an atomic update.
  bool has_tensor_cores = false;      ///< Whether subgroups can multiply matrices of f16 and bf16.
  bool has_f64_tensor_cores = false;  ///< Whether they can those of f64, and gain by it.
  bool has_async_copies = false;      ///< Whether threads can copy to shared memory without waiting.
  /// If not 0, kernels may be pipelines (`ir/loop/pipeline.hpp`), which have this much shared memory.
  std::int64_t pipeline_bytes = 0;
  bool has_tensor_maps = false;         ///< Whether a launch can hand such kernels tensor maps.
  TypeSet types = TypeSet::all();       ///< Those that programs may use.
  TypeSet blas_types = TypeSet::all();  ///< Those whose products may go to the library, if it has one.
  bool blas_reads_scales = true;        ///< Whether the library can take alpha and beta from the device's memory.
  bool blas_widens = false;             ///< Whether it can write a product of f16 or bf16 as f32.
  std::optional<Bindings> bindings{};
  int most_arguments = std::numeric_limits<int>::max();  ///< The tensors that one kernel may take.
  int most_sizes = std::numeric_limits<int>::max();      ///< The numbers that it may take beside them.
  Rates rates{};

  bool has_blas_for(DType type) const { return has_blas && blas_types.has(type); }
  /// The bytes that a processor's thread computes on at once: a vector on a CPU, and a word on a GPU.
  int arithmetic_bytes() const { return is_gpu() ? 4 : vector_bytes; }
  /// Of all processors together, as is the peak for real numbers of this size.
  double bytes_per_second() const { return std::min(rates.bytes_per_second * processors, rates.most_bytes_per_second); }
  double peak_flops(int real_bytes) const {
    return rates.flops_per_second * processors * arithmetic_bytes() / std::max(real_bytes, 4);
  }
  bool has_library_sort() const { return has_lapack && !is_gpu(); }
  bool is_gpu() const { return language != Language::llvm; }
};

/// A CPU, with the vector width that its features allow.
Target cpu_target(std::string triple, std::string processor, std::string features, int threads);

/// An NVIDIA GPU of compute capability `capability` / 10, sized like an H100 until the caller says otherwise.
Target cuda_target(int capability);

/// sm_90a: compute capability 9.0, with the instructions that no later GPU has.
Target hopper_target();

/// An OpenCL device with f64 and CLBlast, sized like a large GPU until the caller says otherwise.
Target opencl_target();

/// A WebGPU device with the default limits.
Target wgsl_target(bool has_f16 = true);

}  // namespace tensorc::compiler
