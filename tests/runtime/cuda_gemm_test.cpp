#include <array>
#include <complex>
#include <future>
#include <limits>
#include <random>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/types.hpp"
#include "tests/support/gpu.hpp"

namespace tensorc {
namespace {

using compiler::BatchAxis;
using compiler::Gemm;
using compiler::Matrix;
using Complex = std::complex<double>;
using Numbers = std::vector<Complex>;

constexpr std::array all_types{DType::f16, DType::bf16, DType::f32, DType::f64, DType::c64, DType::c128};
constexpr std::array all_forms{Matrix::Form::plain, Matrix::Form::transposed, Matrix::Form::adjoint};

/// Numbers in a GPU's memory, `shift` elements past an aligned address.
class DeviceArray {
 public:
  DeviceArray(runtime::Backend& gpu, DType dtype, const Numbers& numbers, std::size_t shift = 0)
      : gpu_(gpu), dtype_(dtype), bytes_(numbers.size() * size_of(dtype)), shift_(shift * size_of(dtype)) {
    memory_ = static_cast<std::byte*>(gpu.allocate(shift_ + bytes_));
    std::vector<std::byte> host(bytes_);
    for (std::size_t n = 0; n < numbers.size(); ++n) ir::write_element(dtype, &host[n * size_of(dtype)], numbers[n]);
    gpu.copy(data(), host.data(), bytes_, nullptr);
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { gpu_.deallocate(memory_, shift_ + bytes_); }

  void* data() const { return memory_ + shift_; }

  Numbers read() const {
    std::vector<std::byte> host(bytes_);
    gpu_.copy(host.data(), data(), bytes_, nullptr);
    Numbers numbers;
    for (std::size_t at = 0; at < bytes_; at += size_of(dtype_)) {
      numbers.push_back(ir::as_complex(ir::read_element(dtype_, &host[at])));
    }
    return numbers;
  }

 private:
  runtime::Backend& gpu_;
  DType dtype_;
  std::size_t bytes_;
  std::size_t shift_;
  std::byte* memory_ = nullptr;
};

/// Each part is -1, 0 or 1, so that short products are exact in every type.
Numbers small_integers(DType dtype, std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  const auto part = [&] { return static_cast<double>(random() % 3) - 1; };
  Numbers numbers(count);
  for (Complex& number : numbers) number = {part(), ir::is_complex(dtype) ? part() : 0};
  return numbers;
}

Complex entry(const Matrix& matrix, const Complex* data, std::int64_t row, std::int64_t column) {
  if (matrix.form == Matrix::Form::plain) return data[row * matrix.leading + column];
  const Complex stored = data[column * matrix.leading + row];
  return matrix.form == Matrix::Form::adjoint ? std::conj(stored) : stored;
}

void multiply_by_loops(const Gemm& call, std::size_t axis, const Complex* a, const Complex* b, Complex* c) {
  if (axis < call.batch.size()) {
    const BatchAxis& batch = call.batch[axis];
    for (std::int64_t n = 0; n < batch.count; ++n) {
      multiply_by_loops(call, axis + 1, a + n * batch.a, b + n * batch.b, c + n * batch.c);
    }
    return;
  }
  for (std::int64_t i = 0; i < call.m; ++i) {
    for (std::int64_t j = 0; j < call.n; ++j) {
      Complex sum = 0;
      for (std::int64_t k = 0; k < call.k; ++k) sum += entry(call.a, a, i, k) * entry(call.b, b, k, j);
      Complex& result = c[i * call.c.leading + j];
      result = call.alpha * sum + (call.beta == 0.0 ? 0 : call.beta * result);
    }
  }
}

/// A product whose matrices each fit in a square of `side`.
Gemm product(DType dtype, std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t side) {
  Gemm call;
  call.dtype = dtype;
  call.m = m;
  call.n = n;
  call.k = k;
  call.a.leading = call.b.leading = call.c.leading = side;
  return call;
}

/// Whether the GPU gives what plain loops do, and leaves the rest of c alone. Each operand has `count` elements.
bool agrees_with_loops(runtime::Backend& gpu, Gemm call, std::int64_t count, std::size_t shift = 0) {
  const Numbers a = small_integers(call.dtype, count, 1);
  const Numbers b = small_integers(call.dtype, count, 2);
  Numbers c = small_integers(call.dtype, count, 3);
  const DeviceArray device_a(gpu, call.dtype, a, shift);
  const DeviceArray device_b(gpu, call.dtype, b, shift);
  const DeviceArray device_c(gpu, call.dtype, c, shift);
  const DeviceArray scales(gpu, ir::compute_type(call.dtype), {call.alpha, call.beta}, shift);

  multiply_by_loops(call, 0, a.data(), b.data(), c.data());
  if (call.scales) call.alpha = call.beta = 99;
  gpu.gemm(call, {device_a.data(), device_b.data(), device_c.data(), call.scales ? scales.data() : nullptr}, {},
           nullptr);
  return device_c.read() == c;
}

}  // namespace

TEST_SUITE("gpu" * doctest::skip(!testing::has_gpu())) {
  TEST_CASE("cuBLAS multiplies every type in every form") {
    const auto gpu = runtime::make_cuda_backend(0);
    for (const DType dtype : all_types) {
      for (const Matrix::Form form_a : all_forms) {
        for (const Matrix::Form form_b : all_forms) {
          Gemm call = product(dtype, 7, 5, 9, 11);
          call.a.form = form_a;
          call.b.form = form_b;
          INFO(fmt::format("{}, forms {} and {}", name_of(dtype), static_cast<int>(form_a), static_cast<int>(form_b)));
          CHECK(agrees_with_loops(*gpu, call, 121));
        }
      }
    }
  }

  TEST_CASE("cuBLAS takes scales from the host or the device, and pointers of any alignment") {
    const auto gpu = runtime::make_cuda_backend(0);
    for (const DType dtype : all_types) {
      for (const std::size_t shift : {0, 1, 2, 4}) {
        for (const bool on_device : {true, false}) {
          Gemm call = product(dtype, 64, 48, 32, 64);
          call.alpha = {2, ir::is_complex(dtype) ? 1.0 : 0.0};
          call.beta = -3;
          if (on_device) call.scales.emplace();
          INFO(fmt::format("{}, shift {}, scales on device: {}", name_of(dtype), shift, on_device));
          CHECK(agrees_with_loops(*gpu, call, 4096, shift));
        }
      }
    }
  }

  TEST_CASE("cuBLAS runs batches with broadcast and oddly strided axes") {
    const auto gpu = runtime::make_cuda_backend(0);
    const std::vector<std::vector<BatchAxis>> batches{
        {{1, 0, 0, 0}},
        {{5, 256, 0, 256}},
        {{5, 257, 259, 261}},
        {{2, 0, 256, 3072}, {4, 256, 0, 768}, {3, 1024, 512, 256}},
    };
    for (const DType dtype : all_types) {
      for (std::size_t n = 0; n < batches.size(); ++n) {
        Gemm call = product(dtype, 16, 8, 16, 16);
        call.batch = batches[n];
        call.beta = 1;
        INFO(fmt::format("{}, batch {}", name_of(dtype), n));
        CHECK(agrees_with_loops(*gpu, call, 6144));
      }
    }
    Gemm many = product(DType::f32, 2, 2, 2, 2);
    many.batch = {{70'000, 4, 4, 4}};
    CHECK(agrees_with_loops(*gpu, many, 280'000));
  }

  TEST_CASE("cuBLAS keeps f32's precision, and does not read c when beta is zero") {
    const auto gpu = runtime::make_cuda_backend(0);
    const double past_tf32 = 1 + 0x1p-14;
    const DeviceArray a(*gpu, DType::f32, Numbers(16384, past_tf32));
    const DeviceArray b(*gpu, DType::f32, Numbers(16384, 1));
    const DeviceArray c(*gpu, DType::f32, Numbers(16384, std::numeric_limits<double>::quiet_NaN()));
    gpu->gemm(product(DType::f32, 128, 128, 128, 128), {a.data(), b.data(), c.data(), nullptr}, {}, nullptr);
    CHECK(c.read() == Numbers(16384, 128 * past_tf32));
  }

  TEST_CASE("several threads can multiply on one stream") {
    const auto gpu = runtime::make_cuda_backend(0);
    std::vector<std::future<bool>> results;
    for (const DType dtype : all_types) {
      results.push_back(std::async(
          std::launch::async, [&gpu, dtype] { return agrees_with_loops(*gpu, product(dtype, 33, 17, 40, 40), 1600); }));
    }
    for (std::future<bool>& result : results) CHECK(result.get());
  }
}

}  // namespace tensorc
