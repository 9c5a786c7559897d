#pragma once

// Programs on a real WebGPU device. That is reached through `tensorc.webgpu`, so tests/python/test_webgpu.py starts
// these tests, and answers them on the socket whose descriptor is in TENSORC_TEST_WEBGPU.

#include "tests/support/executors.hpp"

namespace tensorc::testing {

/// Whether WGSL, with f16, has the types that the program needs.
bool has_wgsl_types(const ir::Program& program);

void run_on_webgpu(const ir::Program& program, Executor::Views inputs, Executor::Views outputs, const Options& options);

}  // namespace tensorc::testing
