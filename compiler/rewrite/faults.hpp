#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Drops the checks that interval analysis proves, and those that repeat another. Each of the rest, in order, gets an
/// output after the program's own: the u32 of rank 0 that `Check` steps read. So kernels need nothing of their own to
/// report a fault, and a program that cannot have one pays nothing.
///
///     p must be from -3 to 2  ->  fault = max[i](where((p[i] < -3) | (2 < p[i]), p[i], 0))
ir::Program with_fault_outputs(const ir::Program& program);

}  // namespace tensorc::compiler
