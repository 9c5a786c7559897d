#pragma once

// Tile kernels are chosen by cost, which a program that is small enough to test seldom repays.

#include <functional>
#include <vector>

#include "tests/support/executors.hpp"

namespace tensorc::testing {

compiler::Target neon_target();

/// The target with launches so dear that whatever can be streamed is.
compiler::Target eager_to_stream(compiler::Target target);

/// How many of a plan's steps are tile kernels.
int streamed_steps(const compiler::Plan& plan);

/// Those of `executors` that compile plans, and a simulator for NEON beside that for AVX2, on targets that are eager to
/// stream. They show each plan to `inspect`.
std::vector<Executor> streaming_executors(const std::function<void(const Executor&, const compiler::Plan&)>& inspect);

}  // namespace tensorc::testing
