#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// The most steps that a CPU or a GPU takes for a program whose inputs all have one shape.
std::size_t most_steps(std::string_view text, std::size_t inputs, const Shape& shape) {
  const std::vector<Descriptor> given(inputs, f32(shape));
  return std::max(plan_of(text, given, avx2_target()).steps.size(),
                  plan_of(text, given, compiler::cuda_target(90)).steps.size());
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("results at the same points come from one kernel") {
    CHECK(most_steps("m = 0.9 * A + B; v = C + B * B; A - m / sqrt(v), m, v", 3, {4096, 1000}) == 1);
    CHECK(most_steps("exp(A), reshape(A * B, (64, 64, 1000))", 2, {4096, 1000}) == 1);
    CHECK(most_steps("s = A + B; y = softmax(s, -1); s, y, astype(y, bf16)", 2, {4096, 1000}) == 1);
    CHECK(most_steps("sum(A * B, 1), max(A, 1), sum(B, 1, True)", 2, {4096, 1000}) == 1);
  }

  TEST_CASE("a map and its sums take one pass, and then one for the parts") {
    const std::vector inputs(2, f32({40000, 200}));
    CHECK(plan_of("d = tanh(A) * B; d, sum(d, 0), sum(d * A, 0)", inputs, compiler::cuda_target(90)).steps.size() == 2);
    CHECK(most_steps("d = A - B; d, sum(d * d), max(d)", 2, {40000, 91}) <= 2);
  }

  TEST_CASE("a map that needs totals over a reshape of its input makes rows of their terms") {
    const char* text = "g = reshape(A, (4096, 4, 250)); reshape(g - mean(g, 2, True), (4096, 1000)), mean(g, 2)";
    CHECK(most_steps(text, 1, {4096, 1000}) == 1);
  }

  TEST_CASE("a GPU sums the columns of a norm's gradient as it goes along the rows") {
    const char* text = "d = B - A * mean(A * B, 1, True); d, sum(A * B, 0), sum(d, 0)";
    const compiler::Plan plan = plan_of(text, {f32({8192, 768}), f32({8192, 768})}, compiler::cuda_target(90));
    double bytes = 0;
    for (const compiler::Step& step : plan.steps) bytes += step.bytes;
    CHECK(bytes < 3.5 * 8192 * 768 * 4);
    check_against_interpreter(text, {f32({4099, 260}), f32({4099, 260}, {263, 1})});
  }

  TEST_CASE("kernels stay apart if they run different ways, share nothing, or have a step between them") {
    CHECK(most_steps("A + 1, A.mT * 2", 1, {2048, 2048}) == 2);
    CHECK(most_steps("exp(A), exp(B)", 2, {2048, 2048}) == 2);
    CHECK(most_steps("e = exp(A); e, cumsum(e, 0) * e", 1, {64, 1 << 18}) == 3);
  }

  TEST_CASE("a temporary that only its own kernel reads is not stored") {
    const char* text = "t = exp(sin(A) * cos(B)) ** B * tanh(A); t + A, t * B, t - 1";
    CHECK(plan_of(text, {f32({2048, 512}), f32({2048, 512})}, avx2_target()).workspace_bytes == 0);
  }

  TEST_CASE("a map is stored at the terms of a sum that the kernel needs only in another order") {
    check_against_interpreter("d = exp(A); t = sum(d, -1)[::-1]; d, t * 2, t + 1", {f32({40, 70})});
    check_against_interpreter("d = A + 1; t = sum(d, -1)[::-1]; d, t * 2, t + 1", {f32({6, 20})});
  }

  TEST_CASE("joint kernels are right") {
    for (const char* text : {
             "m = 0.9 * A + B; A - m, m, astype(m, f64) * 2, A < B",
             "s = A + B; s, softmax(s, -1), sum(s, 1), max(s, 1, True) * 2",
             "d = tanh(A) * B; d, sum(d, 0), max(A, 0), sum(d * A, 0, True)",
             "d = A - B; d, sum(d * d), min(d)",
             "s = A * B; s, s[::-1] + s, s[:, ::-1] * 2",
             "m = mean(A, 0); v = mean((A - m) ** 2, 0); (A - m) * v, m, v, argmax(B, 0)",
             "t = reshape(A + B, (-1,)); t, sum(t), concat([sum(A, 0), sum(B, 0)])",
         }) {
      for (const Descriptor& x : {f32({300, 70}), f32({66, 129}, {1, 66}), Descriptor(DType::bf16, {41, 24})})
        check_against_interpreter(text, {x, x});
    }
  }

  TEST_CASE("the library writes a product of 16 bits straight into a result in f32") {
    const Descriptor large(DType::bf16, {2048, 2048});
    const char* text = "astype((A.mT @ B).mT, f32)";
    CHECK(plan_of(text, {large, large}, compiler::cuda_target(90)).steps.size() == 1);
    check_against_interpreter(text, {{DType::bf16, {3, 150, 70}}, {DType::bf16, {3, 150, 90}}});
  }

  TEST_CASE("interleaved and repeated elements are right") {
    for (const char* text :
         {"reshape(concat([(A - B)[:, ::2, None], (A * B)[:, 1::2, None]], -1), (70, 200))",
          "grad(sum(A[:, ::2] * A[:, 1::2] * B[:, :100]), A)", "C[i < 70, j < 200] = A[i, j // 2] * B[i, j // 3]"})
      check_against_interpreter(text, {f32({70, 200}), f32({70, 200})});
  }

  TEST_CASE("a small operand that would be gathered is copied first") {
    const char* text = "Y[n < 40000, c] = sum[a](X[n + a, c] * W[c, a])";
    CHECK(plan_of(text, {f32({40006, 96}), f32({96, 7})}, avx2_target()).steps.size() == 2);
    CHECK(plan_of(text, {f32({40006, 96}), f32({96, 7}, {1, 96})}, avx2_target()).steps.size() == 1);
    check_against_interpreter("Y[n < 3000, c] = sum[a](X[n + a, c] * W[c, a])", {f32({3002, 32}), f32({32, 3})});
  }

  TEST_CASE("temporaries of an image with channels last are right") {
    const Descriptor image = f32({4, 24, 9, 11}, {2376, 1, 264, 24});
    check_against_interpreter("t = exp(sin(A)) ** cos(A); t * sum(t, (0, 2, 3), True), cumsum(t, 2)", {image});
  }

  TEST_CASE("long rows that are not aligned, and stencils, are right") {
    check_against_interpreter("log_softmax(A, -1)", {Descriptor(DType::bf16, {3, 5003})});
    check_against_interpreter("A[2:, 1:-1] + A[:-2, 1:-1] + A[1:-1, 2:] + A[1:-1, :-2]", {f32({71, 135})});
  }

  TEST_CASE("quick functions of 16-bit data, and scales that all rows share, are right") {
    for (const DType dtype : {DType::f16, DType::bf16})
      check_against_interpreter("erf(A * 3), erf(A / 100), exp(A) / B", {{dtype, {130, 72}}, {dtype, {72}}});
    check_against_interpreter("(A - B) * C < B", {{DType::bf16, {4099, 136}}, f32({136}), f32({136})});
  }

  TEST_CASE("a GPU divides 16-bit data quickly, unless the last bit could decide something") {
    const auto approximates = [](const char* text, DType dtype) {
      const Descriptor x(dtype, {512, 512});
      const auto is_quick = [](const ir::loop::Value& value) {
        return value.opcode == ir::loop::Opcode::div_approximate;
      };
      return std::ranges::any_of(plan_of(text, {x, x}, compiler::cuda_target(90)).kernels.at(0).values, is_quick);
    };
    CHECK(approximates("A / B", DType::bf16));
    CHECK_FALSE(approximates("A / B", DType::f32));
    CHECK_FALSE(approximates("floor(A / B)", DType::bf16));
    CHECK_FALSE(approximates("astype(A, f32) / B", DType::bf16));
  }
}

}  // namespace tensorc::testing
