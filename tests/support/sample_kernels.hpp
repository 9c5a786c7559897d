#pragma once

// Hand-built loop kernels that cover every opcode, type and kind of access, for testing emitters and backends.
// Each has one thread a block, so it suits any target; barriers and exchanges are left to the GPU's own tests.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/loop/kernel.hpp"
#include "runtime/backend.hpp"

namespace tensorc::testing {

struct SampleKernel {
  struct Argument {
    std::vector<std::byte> content;
    std::int64_t origin = 0;  ///< The byte at which the kernel's pointer points.
  };

  std::string name;
  ir::loop::Kernel kernel;
  std::vector<Argument> arguments;
  std::vector<std::int64_t> sizes;
  std::int64_t blocks = 1;
  double ulps = 0;  ///< How far a float result may be from the simulator's.
};

/// The samples, on vectors of `lanes` lanes: a power of two up to 64. Their arguments are their first buffers.
std::vector<SampleKernel> sample_kernels(int lanes);

/// `Opcode::dot_bf16`, which only CPUs have, on numbers whose sums are exact.
SampleKernel bf16_dots(int lanes);

/// Runs a sample on a device, as emitted for `target`, and in the simulator. Describes the first difference in any
/// argument, or returns an empty string.
std::string difference_from_simulator(const SampleKernel& sample, runtime::Backend& backend,
                                      const compiler::Target& target);

inline std::string difference_from_simulator(const SampleKernel& sample, runtime::Backend& backend) {
  return difference_from_simulator(sample, backend, backend.target());
}

}  // namespace tensorc::testing
