#pragma once

// Tile kernels are chosen by cost, which a program that is small enough to test seldom repays.

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/executors.hpp"

namespace tensorc::testing {

compiler::Target neon_target();

enum class Sweeps : std::uint8_t { whole, in_parts };

/// The target with launches and other products so dear that whatever can be streamed is.
compiler::Target eager_to_stream(compiler::Target target, Sweeps sweeps = Sweeps::whole);

/// How many of a plan's steps are tile kernels, and how many of those share out their columns.
int streamed_steps(const compiler::Plan& plan);
int steps_in_parts(const compiler::Plan& plan);

/// Those of `executors` that compile plans, and a simulator for NEON beside that for AVX2, on targets that are eager to
/// stream. They show each plan to `inspect`.
std::vector<Executor> streaming_executors(const std::function<void(const Executor&, const compiler::Plan&)>& inspect,
                                          Sweeps sweeps = Sweeps::whole);

}  // namespace tensorc::testing
