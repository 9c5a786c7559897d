#pragma once

#include <cstdint>
#include <string>

namespace tensorc::compiler {

/// All that the compiler knows of a machine. Schedules and costs are chosen from these numbers alone.
struct Target {
  enum class Language : std::uint8_t { llvm, cuda };

  Language language = Language::llvm;
  std::string architecture;  ///< An LLVM processor name, or "sm_90".
  std::string triple;        ///< For LLVM, as are the `features`: "+avx2,+fma".
  std::string features;

  int vector_bytes = 16;            ///< The widest access that one thread makes at full speed.
  int processors = 1;               ///< Threads of a CPU; multiprocessors of a GPU.
  std::int64_t cache_bytes = 0;     ///< The last level.
  bool has_blas = true;             ///< Whether plans may call a library.
  bool has_triangular_blas = true;  ///< Whether they may call its trmm, syrk and herk too.
  bool has_lapack = true;           ///< Whether they may call potrf and trsm.

  bool is_gpu() const { return language != Language::llvm; }
};

/// A CPU, with the vector width that its features allow.
Target cpu_target(std::string triple, std::string processor, std::string features, int threads);

/// An NVIDIA GPU of compute capability `capability` / 10, sized like an H100 until the caller says otherwise.
Target cuda_target(int capability);

}  // namespace tensorc::compiler
