#pragma once

// A whole plan as one C function:
//
//     int name(inputs..., outputs..., void* workspace)      and, for CUDA, void* stream
//
// The workspace may have any alignment: the function asks for more than the plan needs, and aligns it.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

struct Export {
  Plan plan;
  Target target;
  std::string name;                      ///< One that `check_c_name` accepts.
  std::vector<std::string> input_names;  ///< Any text.
};

/// Refuses a name that C or C++ could not declare beside what generated code calls.
void check_c_name(std::string_view name);

std::string export_header(const Export& function);

/// A module of LLVM IR whose only visible symbol is the function. It calls CBLAS, and runs kernels on one thread.
std::string export_llvm(const Export& function);

/// CUDA C++ for nvcc. It calls the CUDA runtime and cuBLAS.
std::string export_cuda(const Export& function);

// What those three share.

/// The status for data that fails a check. No cudaError_t is this large.
inline constexpr int bad_data_status = 1'000'000;

std::string kernel_symbol(std::string_view name, std::size_t kernel);

/// The parameters for the inputs and then the outputs. None can be a keyword or a macro.
std::vector<std::string> tensor_parameters(const Export& function);

/// "int name(...)" in C.
std::string c_signature(const Export& function);

/// The start of the command that compiles the source for a CUDA target.
std::string nvcc_command(const Target& target);

template <typename Action>
bool has_step(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const Step& step) { return std::holds_alternative<Action>(step.action); });
}

/// What cuBLAS gets of the function's workspace, after the plan's own part.
std::int64_t library_workspace_bytes(const Export& function);

/// The position of an address's base among the inputs, the outputs and the workspace.
std::size_t parameter_of(const Plan& plan, const Address& address);

/// alpha and beta as a library reads them: two numbers of the type that the product accumulates in.
std::vector<unsigned char> scale_bytes(const Gemm& gemm);

/// Visits a step of an exported plan, whose target has no LAPACK.
template <typename Visitor>
auto visit_exported(const Visitor& visitor, const Step& step) {
  if (const auto* launch = std::get_if<Launch>(&step.action)) return visitor(*launch);
  if (const auto* gemm = std::get_if<Gemm>(&step.action)) return visitor(*gemm);
  if (const auto* check = std::get_if<Check>(&step.action)) return visitor(*check);
  return visitor(std::get<Fill>(step.action));
}

}  // namespace tensorc::compiler
