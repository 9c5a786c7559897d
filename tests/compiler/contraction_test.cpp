// Products whose axes are permuted. A GPU reads and writes them in their own layouts, through shared memory.

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

struct Contraction {
  std::string left;
  std::string right;
  std::string result;
  std::map<char, std::int64_t> extents;

  std::string text() const { return fmt::format("einsum(\"{},{}->{}\", A, B)", left, right, result); }
  std::vector<Descriptor> inputs(DType dtype) const {
    std::vector<Descriptor> descriptors;
    for (const std::string& labels : {left, right}) {
      Shape shape;
      for (const char label : labels) shape.push_back(extents.at(label));
      descriptors.push_back(dense(dtype, shape));
    }
    return descriptors;
  }
};

Contraction all_of_extent(std::int64_t extent, std::string left, std::string right, std::string result) {
  Contraction contraction{std::move(left), std::move(right), std::move(result), {}};
  for (const char label : contraction.left + contraction.right) contraction.extents[label] = extent;
  return contraction;
}

bool stages_a_product(const compiler::Plan& plan) {
  return std::ranges::any_of(plan.kernels, [](const ir::loop::Kernel& kernel) {
    return std::ranges::count(kernel.buffers, "factor0", &ir::loop::Buffer::name) > 0;
  });
}

/// With one slow multiprocessor, small products are worth staging too. Returns whether every GPU staged this one.
bool check_on_small_gpus(const Example& example) {
  const Trial trial(example);
  bool is_staged = true;
  for (Executor executor : executors()) {
    if (!executor.follow || !executor.target.is_gpu() || (executor.takes && !executor.takes(trial.program()))) continue;
    compiler::Target target = executor.target;
    target.processors = 1;
    target.rates.bytes_per_second = 1e8;
    executor.run = [&](const ir::Program& program, Executor::Views in, Executor::Views out, const Options& options) {
      const compiler::Plan plan = plan_of(program, in, out, target, options);
      is_staged = is_staged && stages_a_product(plan);
      executor.follow(plan, target, in, out);
    };
    trial.check(executor);
  }
  return is_staged;
}

void check_staged(const Example& example) { CHECK_MESSAGE(check_on_small_gpus(example), to_string(example)); }

std::string shuffled(std::string labels, Random& random) {
  for (auto n = std::ssize(labels) - 1; n > 0; --n) std::swap(labels[n], labels[random.between(0, n)]);
  return labels;
}

/// Its rows are a, b and c, its columns m and maybe n, its sum runs over k and maybe l, and z may be a batch.
Contraction random_contraction(Random& random) {
  const auto maybe = [&](const char* label) { return std::string(random.between(0, 2) == 0 ? label : ""); };
  const std::string batch = maybe("z");
  const std::string columns = "m" + maybe("n");
  const std::string summed = "k" + maybe("l");
  return {shuffled("abc" + summed + batch, random),
          shuffled(columns + summed + batch, random),
          shuffled("abc" + columns + batch, random),
          {{'a', random.between(7, 20)},
           {'b', 4 * random.between(2, 3)},
           {'c', random.between(3, 4)},
           {'m', random.between(8, 13)},
           {'n', 2},
           {'k', random.between(3, 20)},
           {'l', random.between(2, 3)},
           {'z', 2}}};
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("staged contractions are right in each type, whether or not vectors fit") {
    for (const DType dtype : {DType::f32, DType::f64, DType::bf16, DType::f16}) {
      for (const std::int64_t extent : {12, 13}) {
        const Contraction contraction = all_of_extent(extent, "afe", "fb", "eba");
        check_staged({contraction.text(), contraction.inputs(dtype)});
      }
    }
  }

  TEST_CASE("staged contractions are right in any order of their axes") {
    constexpr int count = 24;
    Random random(16);
    int staged = 0;
    for (int n = 0; n < count; ++n) {
      const Contraction contraction = random_contraction(random);
      staged +=
          check_on_small_gpus({contraction.text(), contraction.inputs(n % 4 == 0 ? DType::f64 : DType::f32)}) ? 1 : 0;
    }
    CHECK(staged >= count / 2);
  }

  TEST_CASE("staged contractions take long sums and sides, vectors and odd layouts") {
    const std::string text = R"(einsum("afe,fb->eba", A, B))";
    check_staged({text, {f32({12, 131, 12}), f32({131, 8})}});
    check_staged({text, {f32({70, 9, 67}), f32({9, 3})}});
    check_staged({R"(einsum("afe,f->ea", A, B))", {f32({40, 50, 36}), f32({50})}});
    check_staged({text, {f32({12, 20, 12}, {-400, 16, 1}), f32({20, 12}, {1, 21})}});
    check_staged({text, {f32({12, 20, 12}), f32({20, 12})}, {f32({12, 12, 12}, {400, 27, 2})}});
  }

  TEST_CASE("a staged contraction computes on its factors and its result") {
    const std::vector inputs{f32({12, 21, 16}), f32({21, 12}), f32({12})};
    check_staged({R"(maximum(einsum("afe,fb->eba", A, B) + C, 0))", inputs});
    check_staged({R"(reshape(2 * einsum("afe,fb->eba", A, B) - C, (16, -1)))", inputs});
    // What lies beyond the end of the sum must be zero, whatever a factor makes of that.
    check_staged({"R[e, b, a] = sum[f]((A[a, f, e] + 1) * (B[f, b] + C[b]))", inputs});
  }

  TEST_CASE("a permuted, skinny contraction is one kernel with no copies") {
    const std::array contractions{
        all_of_extent(36, "dacfe", "fb", "edcba"), all_of_extent(35, "dacfe", "fb", "edcba"),
        all_of_extent(20, "bgfd", "caeg", "fedcba"),
        Contraction{"aebd", "ce", "dcba", {{'a', 72}, {'b', 72}, {'c', 24}, {'d', 72}, {'e', 72}}},
        Contraction{"aebfc", "fde", "cdba", {{'a', 128}, {'b', 100}, {'c', 128}, {'d', 20}, {'e', 6}, {'f', 6}}}};
    for (const Contraction& contraction : contractions) {
      const std::string bare = contraction.text();
      for (const auto& [text, dtype] :
           {std::pair{bare, DType::f32}, {bare, DType::f64}, {bare, DType::bf16}, {"tanh(" + bare + ")", DType::f32}}) {
        const compiler::Plan plan = plan_of(text, contraction.inputs(dtype), compiler::hopper_target());
        INFO(to_string(plan));
        CHECK(plan.steps.size() == 1);
        CHECK(plan.workspace_bytes == 0);
        CHECK(stages_a_product(plan));
      }
    }
  }

  TEST_CASE("a contraction that is wide, or that other kernels take well as it lies, is not staged") {
    const std::vector tiny(2, dense(DType::f32, {1 << 20, 8, 8}));
    CHECK_FALSE(stages_a_product(plan_of("A @ B", tiny, compiler::hopper_target())));
    const Contraction wide = all_of_extent(72, "fbea", "ecfd", "dcba");
    CHECK_FALSE(stages_a_product(plan_of(wide.text(), wide.inputs(DType::f32), compiler::hopper_target())));
    const std::vector thin{dense(DType::bf16, {1 << 20, 32}), dense(DType::bf16, {32, 32})};
    CHECK_FALSE(stages_a_product(plan_of("A @ B", thin, compiler::hopper_target())));
  }

  TEST_CASE("a CPU sooner copies a permuted contraction for the library than gathers it") {
    const auto is_gemm = [](const compiler::Step& step) { return std::holds_alternative<compiler::Gemm>(step.action); };
    for (const Contraction& contraction :
         {all_of_extent(36, "dacfe", "fb", "edcba"), all_of_extent(32, "afbce", "df", "edcba")}) {
      const compiler::Plan plan = plan_of(contraction.text(), contraction.inputs(DType::f32), avx512_target());
      CHECK_MESSAGE(std::ranges::count_if(plan.steps, is_gemm) == 1, to_string(plan));
    }
  }
}

}  // namespace tensorc::testing
