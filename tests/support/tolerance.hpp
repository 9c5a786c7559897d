#pragma once

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"
#include "tensorc/options.hpp"
#include "tests/support/host_array.hpp"

namespace tensorc::testing {

/// What a correct run of a program on given inputs may do. Elements are in row-major order.
struct Tolerance {
  /// How far each element of each output may be from the interpreter's: 0 where it must be exact, and `unbounded`
  /// where nothing is promised.
  std::vector<std::vector<double>> errors;
  /// Which elements of each input the results depend on. The rest are masked, and may hold anything.
  std::vector<std::vector<bool>> needed;
};

/// It does not allow for `Options::tf32`, which is exact on small integers.
Tolerance tolerance_of(const ir::Program& program, std::span<const HostArray> inputs, const Options& options);

}  // namespace tensorc::testing
