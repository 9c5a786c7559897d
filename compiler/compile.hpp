#pragma once

#include <span>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"
#include "tensorc/options.hpp"

namespace tensorc::compiler {

/// Plans a program for these layouts, whose types and shapes must be the program's. A pure function.
///
/// Alignment beyond `useful_alignment` changes nothing, so callers can cap it to share plans.
Plan compile(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> outputs,
             const Target& target, const Options& options);

constexpr std::int64_t useful_alignment(bool is_gpu, bool is_output) {
  if (is_gpu) return 16;
  return is_output ? 64 : 1;
}

}  // namespace tensorc::compiler
