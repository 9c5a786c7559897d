#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"
#include "tensorc/options.hpp"

namespace tensorc::compiler {

/// Hears of the program after each pass that changes it.
using PassObserver = std::function<void(std::string_view pass, const ir::Program&)>;

/// Plans a program for these layouts, whose types and shapes must be the program's. A pure function.
///
/// Alignment beyond `useful_alignment` changes nothing, so callers can cap it to share plans. The plan may write over
/// the inputs at the positions `donated`.
Plan compile(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> results,
             const Target& target, const Options& options, const PassObserver& observer = {},
             std::span<const int> donated = {});

/// The same, where the program and the layouts may have symbolic sizes. Their symbols get the plan's guards.
symbolic::Plan compile_symbolic(const ir::Program& program, std::span<const TensorLayout> inputs,
                                std::span<const TensorLayout> results, const Target& target, const Options& options,
                                const PassObserver& observer = {}, std::span<const int> donated = {});

/// A CPU streams whole cache lines of an output, and its library takes a complex input only if it is aligned as a
/// whole.
inline std::int64_t useful_alignment(DType dtype, bool is_gpu, bool is_output) {
  if (is_gpu) return 16;
  return is_output ? 64 : size_of(dtype);
}

}  // namespace tensorc::compiler
