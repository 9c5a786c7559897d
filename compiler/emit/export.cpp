// The C interface of an exported function: its name, its parameters and its header.

#include "compiler/emit/export.hpp"

#include <algorithm>

#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/lib-names.h>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/number.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

constexpr std::string_view keywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace"
    " new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template this thread_local"
    " throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while"
    " xor xor_eq ";

/// What compilers define, beyond the C library.
constexpr std::string_view taken_names =
    " blockDim blockIdx dim3 gridDim linux main max min NULL rsqrt rsqrtf std threadIdx unix warpSize ";

/// These are CUDA's vector types with a digit from 1 to 4 after them.
constexpr std::string_view lane_types = " char double float int long longlong short uchar uint ulong ulonglong ushort ";

bool lists(std::string_view words, std::string_view word) {
  return words.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_alphanumeric(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// A function of such a name would take the library's place, throughout the program that it is linked into.
bool is_in_c_library(std::string_view name) {
  static void* const math_and_c = dlopen(LIBM_SO, RTLD_LAZY);
  return dlsym(math_and_c, std::string(name).c_str()) != nullptr;
}

bool is_taken(std::string_view name) {
  if (name.starts_with('_') || name.ends_with("_t") || name.starts_with("cblas_")) return true;
  if (name.starts_with("cublas") || (name.starts_with("cuda") && !name.starts_with("cuda_"))) return true;
  if (name.back() >= '1' && name.back() <= '4' && lists(lane_types, name.substr(0, name.size() - 1))) return true;
  return lists(taken_names, name) || is_in_c_library(name);
}

/// Callers spell bool, 16-bit floats and complex numbers in many ways, and void takes them all.
std::string c_type(DType dtype) {
  if (ir::is_integer(dtype)) return fmt::format("{}int{}_t", ir::is_signed(dtype) ? "" : "u", 8 * size_of(dtype));
  if (dtype == DType::f32) return "float";
  return dtype == DType::f64 ? "double" : "void";
}

const Descriptor& tensor_at(const Plan& plan, std::size_t parameter) {
  return parameter < plan.inputs.size() ? plan.inputs[parameter] : plan.outputs[parameter - plan.inputs.size()];
}

std::string describe_tensors(const Export& function) {
  const std::vector<std::string> names = tensor_parameters(function);
  std::string text;
  for (std::size_t n = 0; n < names.size(); ++n) {
    const Descriptor& tensor = tensor_at(function.plan, n);
    const std::string layout = tensor.is_row_major() ? "row-major" : "strides " + ir::to_string(tensor.strides());
    text += fmt::format("     {}: {}, {}\n", names[n], ir::to_string(tensor.dtype(), tensor.shape()), layout);
  }
  return text;
}

std::string describe_use(const Export& function) {
  const bool calls_library = std::ranges::any_of(
      function.plan.steps, [](const Step& step) { return std::holds_alternative<Gemm>(step.action); });
  if (!function.target.is_gpu()) {
    return fmt::format("   Its kernels are for the processor {}, and run on the calling thread. Link {}.o with {}-lm.",
                       function.target.architecture, function.name, calls_library ? "CBLAS and " : "");
  }
  return fmt::format(
      "   All are in the current device's memory, and the tensors are aligned to 16 bytes. The work is queued on\n"
      "   `stream`, a cudaStream_t. A failure is a cudaError_t, or a negated cublasStatus_t.\n"
      "   Compile with: nvcc -arch={} --fmad=false {}.cu{}",
      function.target.architecture, function.name, calls_library ? " -lcublas" : "");
}

}  // namespace

void check_c_name(std::string_view name) {
  if (name.empty() || is_digit(name.front()) ||
      !std::ranges::all_of(name, [](char c) { return is_alphanumeric(c) || c == '_'; })) {
    fail("the name '{}' is not a C identifier: use letters, digits and _, with no digit first", name);
  }
  if (lists(keywords, name)) fail("the name '{}' is a keyword of C or C++", name);
  if (is_taken(name)) fail("the name '{}' is reserved by C, BLAS or CUDA", name);
}

std::string kernel_symbol(std::string_view name, std::size_t kernel) {
  return fmt::format("{}_kernel_{}", name, kernel);
}

std::vector<std::string> tensor_parameters(const Export& function) {
  std::vector<std::string> names;
  for (std::string name : function.input_names) {
    std::erase_if(name, [](char c) { return !is_alphanumeric(c); });
    names.push_back(fmt::format("in{}_{}", names.size(), name));
  }
  for (std::size_t n = 0; n < function.plan.outputs.size(); ++n) names.push_back(fmt::format("out{}", n));
  return names;
}

std::string c_signature(const Export& function) {
  std::vector<std::string> parameters = tensor_parameters(function);
  for (std::size_t n = 0; n < parameters.size(); ++n) {
    parameters[n] = fmt::format("{}{} *{}", n < function.plan.inputs.size() ? "const " : "",
                                c_type(tensor_at(function.plan, n).dtype()), parameters[n]);
  }
  return fmt::format("int {}({}, void *workspace{})", function.name, fmt::join(parameters, ", "),
                     function.target.is_gpu() ? ", void *stream" : "");
}

std::size_t parameter_of(const Plan& plan, const Address& address) {
  if (address.base == Address::Base::workspace) return plan.inputs.size() + plan.outputs.size();
  return (address.base == Address::Base::output ? plan.inputs.size() : 0) + address.position;
}

std::vector<unsigned char> scale_bytes(const Gemm& gemm) {
  const DType type = ir::compute_type(gemm.dtype);
  std::vector<unsigned char> bytes(2 * static_cast<std::size_t>(size_of(type)));
  ir::write_element(type, bytes.data(), gemm.alpha);
  ir::write_element(type, bytes.data() + size_of(type), gemm.beta);
  return bytes;
}

std::string export_header(const Export& function) {
  const std::int64_t needed = function.plan.workspace_bytes;
  return fmt::format(R"(/* Generated by tensorc. */

#ifndef TENSORC_EXPORT_{name}_H
#define TENSORC_EXPORT_{name}_H

#include <stdint.h>

#define {name}_WORKSPACE_BYTES {bytes}

#ifdef __cplusplus
extern "C" {{
#endif

/* Returns 0 on success. Outputs must not overlap inputs or each other.

{tensors}     workspace: {name}_WORKSPACE_BYTES bytes for this call alone, at any alignment; null if that is 0

{use} */
{signature};

#ifdef __cplusplus
}}
#endif

#endif
)",
                     fmt::arg("name", function.name), fmt::arg("bytes", needed == 0 ? 0 : needed + workspace_alignment),
                     fmt::arg("tensors", describe_tensors(function)), fmt::arg("use", describe_use(function)),
                     fmt::arg("signature", c_signature(function)));
}

}  // namespace tensorc::compiler
