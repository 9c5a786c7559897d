// Measures what a warm call through the C API adds to the same call from C++. tools/rust/examples/latency.rs has the
// same rows.

#include <algorithm>
#include <chrono>
#include <exception>
#include <limits>
#include <vector>

#include <fmt/core.h>

#include "tensorc/builder.h"
#include "tensorc/tensorc.hpp"

namespace {

namespace tc = tensorc;

using Tensors = std::vector<tc::Tensor>;

void check(tensorc_status status) {
  if (status != TENSORC_OK) throw tc::Error(tensorc_last_error());
}

/// The function that applies one op to all of its inputs.
tensorc_function* built(const char* op) {
  tensorc_program program{};
  program.size = sizeof program;
  program.context = const_cast<char*>(op);
  program.body = [](void* name, tensorc_builder* builder, const tensorc_value* inputs, size_t count) {
    return tensorc_op(builder, static_cast<const char*>(name), inputs, count);
  };
  tensorc_function* function = nullptr;
  check(tensorc_build(&program, &function));
  return function;
}

tc::Tensor filled(const tc::Shape& shape, float value) {
  return tc::Tensor::from_values(std::vector(tc::Descriptor(tc::DType::f32, shape).size(), value), shape);
}

DLTensor to_dlpack(const tc::Tensor& x) {
  return {x.data(),
          {kDLCPU, 0},
          x.rank(),
          {kDLFloat, 32, 1},
          const_cast<std::int64_t*>(x.shape().data()),
          const_cast<std::int64_t*>(x.strides().data()),
          0};
}

template <typename Call>
double microseconds_of(int batch, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int n = 0; n < batch; ++n) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / batch;
}

/// The least of many batches, in which the two take turns. Without an output, the result is new.
void report(std::int64_t n, const char* row, const char* op, const tc::Function& function, const Tensors& inputs,
            const Tensors& outputs) {
  tensorc_function* const c_function = built(op);
  std::vector<DLTensor> all;
  for (const Tensors& tensors : {inputs, outputs}) std::ranges::transform(tensors, std::back_inserter(all), to_dlpack);
  const auto from_cpp = [&] { outputs.empty() ? void(function.call(inputs)) : function.call_into(inputs, outputs); };
  const auto from_c = [&] {
    tensorc_tensors* results = nullptr;
    check(outputs.empty() ? tensorc_call(c_function, all.data(), inputs.size(), nullptr, &results)
                          : tensorc_call_into(c_function, all.data(), inputs.size(), &all.back(), 1, nullptr));
    tensorc_tensors_free(results);
  };
  const int batch = n < 100 ? 200 : 1;
  double cpp = std::numeric_limits<double>::infinity();
  double c = cpp;
  for (int round = 0; round < 500; ++round) {
    cpp = std::min(cpp, microseconds_of(batch, from_cpp));
    c = std::min(c, microseconds_of(batch, from_c));
  }
  fmt::print("{:24}{:5}{:12.2f}{:12.2f}\n", row, n, cpp, c);
  tensorc_function_free(c_function);
}

}  // namespace

int main() try {
  const tc::Function tril = tc::compile("tril(A)");
  const tc::Function gemm = tc::compile("gemm(A, B, C, alpha, beta)");
  fmt::print("{:24}{:>5}{:>12}{:>12}\n", "f32[n,n]", "n", "C++, us", "C, us");
  for (const std::int64_t n : {8, 512}) {
    const tc::Tensor a = filled({n, n}, 1);
    const tc::Tensor c = filled({n, n}, 1);
    report(n, "tril into an output", "tril", tril, {a}, {c});
    report(n, "tril with a new one", "tril", tril, {a}, {});
    report(n, "gemm in place", "gemm", gemm, {a, a, c, filled({}, 2), filled({}, 0.5)}, {c});
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "tensorc_embedding: {}\n", error.what());
  return 1;
}
