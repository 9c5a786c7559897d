// A host that loads tensorc's PTX itself, through the driver API and with no BLAS. It computes tril(A) @ B + 1.

#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda.h>
#include <tensorc/codegen.hpp>

namespace {

namespace tc = tensorc;
namespace cg = tensorc::codegen;

constexpr int n = 200;
constexpr std::size_t matrix_bytes = sizeof(float) * n * n;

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

CUdeviceptr upload(const std::vector<float>& matrix) {
  const CUdeviceptr memory = allocate(matrix_bytes);
  check(cuMemcpyHtoD(memory, matrix.data(), matrix_bytes));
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

int count_wrong(const std::vector<float>& a, const std::vector<float>& b, const std::vector<float>& c) {
  int wrong = 0;
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) {
      float sum = 1;
      for (int k = 0; k <= i; ++k) sum += a[i * n + k] * b[k * n + j];
      wrong += c[i * n + j] != sum;
    }
  }
  return wrong;
}

}  // namespace

int main() try {
  const tc::Descriptor matrix(tc::DType::f32, {n, n});
  const cg::Plan plan = cg::generate(tc::compile("tril(A) @ B + 1"), {matrix, matrix},
                                     {.target = open_gpu(), .library_calls = false, .alignment = 256});

  std::vector<float> a(matrix.size());
  std::vector<float> b(matrix.size());
  std::vector<float> c(matrix.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    a[i] = static_cast<float>(i % 7);
    b[i] = static_cast<float>(i % 11);
  }
  const Memory memory{{upload(a), upload(b)}, {upload(c)}, allocate(plan.workspace_bytes)};
  run(plan, memory);
  check(cuMemcpyDtoH(c.data(), memory.outputs[0], matrix_bytes));
  std::cout << count_wrong(a, b, c) << " wrong\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
