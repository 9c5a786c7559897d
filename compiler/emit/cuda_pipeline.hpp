// The statements of `ir/loop/pipeline.hpp` on sm_90a: mbarriers, TMA, wgmma and setmaxnreg.
#pragma once

#include <string>
#include <vector>

#include "compiler/emit/c_printer.hpp"
#include "compiler/emit/cuda_prelude.hpp"

namespace tensorc::compiler {

std::vector<std::string> cuda_statements(const ir::loop::PipelineStatement& statement, const c::Spellings& spell,
                                         CudaPrelude& prelude);

/// What a kernel has after its other parameters, and the lines that start its phase barriers. Both may be empty.
std::string tensor_map_parameters(const ir::loop::Kernel& kernel, const std::vector<std::string>& size_names);
std::string barrier_setup(const ir::loop::Kernel& kernel, CudaPrelude& prelude);

}  // namespace tensorc::compiler
