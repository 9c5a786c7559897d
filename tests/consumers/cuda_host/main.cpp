// A host that loads tensorc's PTX itself, through the driver API and with no BLAS. It computes a triangular product
// and causal attention.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda.h>
#include <tensorc/codegen.hpp>

namespace {

namespace tc = tensorc;
namespace cg = tensorc::codegen;

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuGetErrorName(result, &name);
  throw std::runtime_error(std::string("CUDA: ") + name);
}

/// Makes the first GPU current, and returns its target.
std::string open_gpu() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  int major = 0;
  int minor = 0;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  return "sm_" + std::to_string(10 * major + minor);
}

/// The driver aligns it to 256 bytes.
CUdeviceptr allocate(std::size_t bytes) {
  CUdeviceptr memory = 0;
  if (bytes > 0) check(cuMemAlloc(&memory, bytes));
  return memory;
}

template <typename Element>
CUdeviceptr upload(const std::vector<Element>& tensor) {
  const CUdeviceptr memory = allocate(sizeof(Element) * tensor.size());
  check(cuMemcpyHtoD(memory, tensor.data(), sizeof(Element) * tensor.size()));
  return memory;
}

struct Memory {
  std::vector<CUdeviceptr> inputs;
  std::vector<CUdeviceptr> outputs;
  CUdeviceptr workspace = 0;

  CUdeviceptr at(const cg::Address& address) const {
    if (address.base == cg::Address::Base::workspace) return workspace + address.offset;
    return (address.base == cg::Address::Base::input ? inputs : outputs)[address.position] + address.offset;
  }
};

CUfunction load(const cg::Kernel& kernel) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&module, kernel.code.c_str()));
  check(cuModuleGetFunction(&function, module, kernel.name.c_str()));
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes));
  return function;
}

void launch(const cg::Launch& step, const cg::Kernel& kernel, CUfunction function, const Memory& memory) {
  // The driver copies each parameter from an address, and an int is the first half of a little-endian int64.
  std::vector<std::uint64_t> values;
  for (const cg::Address& address : step.arguments) values.push_back(memory.at(address));
  values.insert(values.end(), step.sizes.begin(), step.sizes.end());
  std::vector<void*> parameters;
  for (std::uint64_t& value : values) parameters.push_back(&value);
  check(cuLaunchKernel(function, step.blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes, nullptr,
                       parameters.data(), nullptr));
}

void run(const cg::Plan& plan, const Memory& memory) {
  std::vector<CUfunction> functions;
  for (const cg::Kernel& kernel : plan.kernels) functions.push_back(load(kernel));
  for (const cg::Step& step : plan.steps) {
    if (step.launch) launch(*step.launch, plan.kernels[step.launch->kernel], functions[step.launch->kernel], memory);
    if (step.fill) check(cuMemsetD8Async(memory.at(step.fill->address), 0, step.fill->bytes, nullptr));
  }
}

/// Runs a plan with one result, whose type is that of its inputs.
template <typename Element>
std::vector<Element> result_of(const cg::Plan& plan, const std::vector<std::vector<Element>>& inputs) {
  std::vector<Element> result(plan.outputs[0].size());
  Memory memory{{}, {upload(result)}, allocate(plan.workspace_bytes)};
  for (const std::vector<Element>& input : inputs) memory.inputs.push_back(upload(input));
  run(plan, memory);
  check(cuMemcpyDtoH(result.data(), memory.outputs[0], sizeof(Element) * result.size()));
  return result;
}

cg::Plan plan_for(const char* program, const std::vector<tc::Descriptor>& inputs, const std::string& target) {
  return cg::generate(tc::compile(program), inputs, {.target = target, .library_calls = false, .alignment = 256});
}

void try_product(const std::string& target) {
  constexpr int n = 200;
  const tc::Descriptor matrix(tc::DType::f32, {n, n});
  std::vector<float> a(matrix.size());
  std::vector<float> b(matrix.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    a[i] = static_cast<float>(i % 7);
    b[i] = static_cast<float>(i % 11);
  }
  const std::vector<float> c = result_of<float>(plan_for("tril(A) @ B + 1", {matrix, matrix}, target), {a, b});

  int wrong = 0;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      float sum = 1;
      for (int k = 0; k <= i; ++k) sum += a[i * n + k] * b[k * n + j];
      wrong += c[i * n + j] != sum;
    }
  }
  std::cout << "product: " << wrong << " wrong\n";
}

/// The upper half of a float.
using Bf16 = std::uint16_t;

float widened(Bf16 value) { return std::bit_cast<float>(std::uint32_t{value} << 16); }

constexpr int heads = 128;
constexpr int length = 250;
constexpr int width = 64;

/// A row of the result, counted through all heads.
std::vector<double> attend(const std::vector<std::vector<Bf16>>& qkv, int row) {
  std::vector<double> sums(width);
  double total = 0;
  for (int key = row - row % length; key <= row; ++key) {
    double score = 0;
    for (int d = 0; d < width; ++d) score += widened(qkv[0][row * width + d]) * widened(qkv[1][key * width + d]);
    const double weight = std::exp(score / 8);
    total += weight;
    for (int d = 0; d < width; ++d) sums[d] += weight * widened(qkv[2][key * width + d]);
  }
  for (double& sum : sums) sum /= total;
  return sums;
}

void try_attention(const std::string& target) {
  const tc::Descriptor tensor(tc::DType::bf16, {heads, length, width});
  const cg::Plan plan = plan_for("softmax(tril(Q @ K.mT / 8, fill=-inf), -1) @ V", {tensor, tensor, tensor}, target);
  std::vector qkv(3, std::vector<Bf16>(tensor.size()));
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-2, 2);
  for (std::vector<Bf16>& input : qkv) {
    for (Bf16& element : input) element = static_cast<Bf16>(std::bit_cast<std::uint32_t>(uniform(random)) >> 16);
  }
  const std::vector<Bf16> result = result_of(plan, qkv);

  constexpr int rows_apart = 7;  // The plain loops are slow.
  constexpr double tolerance = 0.04;
  int wrong = 0;
  for (int row = 0; row < heads * length; row += rows_apart) {
    const std::vector<double> wanted = attend(qkv, row);
    for (int d = 0; d < width; ++d) wrong += !(std::abs(widened(result[row * width + d]) - wanted[d]) <= tolerance);
  }
  const bool has_wgmma = std::ranges::any_of(
      plan.kernels, [](const cg::Kernel& kernel) { return kernel.code.find("wgmma") != std::string::npos; });
  std::cout << "attention" << (has_wgmma ? " with wgmma: " : ": ") << wrong << " wrong\n";
}

}  // namespace

/// The one argument, if there is one, is a target to use in place of the GPU's portable one, such as sm_90a.
int main(int argc, char** argv) try {
  const std::string portable = open_gpu();
  const std::string target = argc > 1 ? argv[1] : portable;
  try_product(target);
  try_attention(target);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
