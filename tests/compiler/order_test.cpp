// Sorts on each of their routes, and maxima that are scatters.

#include <array>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/analyze/ranges.hpp"
#include "compiler/compile.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// The target, on which a pass over a digit seems to take no time.
compiler::Target favouring_digits(compiler::Target target) {
  target.launch_seconds = 0;
  target.rates.scatters.sorting_seconds = -target.rates.scatters.ranking_seconds * 128;
  return target;
}

void check_both_sorts(const std::string& text, const std::vector<Descriptor>& inputs) {
  const Trial trial({text, inputs});
  for (const Executor& executor : executors()) {
    trial.check(executor);
    if (!executor.follow) continue;
    const auto run = [&](const ir::Program& program, Executor::Views from, Executor::Views to, const Options& options) {
      const compiler::Target target = favouring_digits(executor.target);
      executor.follow(plan_of(program, from, to, target, options), target, from, to);
    };
    trial.check({executor.name + " by digits", run, executor.takes});
  }
}

double work_on_gpu(const std::string& text, const std::vector<Descriptor>& inputs) {
  const ir::Program program = program_of(text, inputs);
  double work = 0;
  const compiler::Target target = compiler::cuda_target(90);
  for (const compiler::Step& step : compiler::compile(program, inputs, fresh_outputs(program), target, {}).steps)
    work += step.flops + step.bytes;
  return work;
}

TEST_SUITE("compiler") {
  TEST_CASE("sorts are right in every type") {
    for (const DType dtype : {DType::boolean, DType::i8, DType::u64, DType::bf16, DType::f32})
      check_both_sorts("argsort(A), sort(A, descending=True)", {dense(dtype, {2, 37})});
    for (const DType dtype : {DType::i8, DType::u32, DType::u64, DType::f64})
      check_both_sorts("argsort(A), sort(A.mT, 0, descending=True), argsort(A[0])", {dense(dtype, {2, 70})});
  }

  TEST_CASE("sorts are right in every shape") {
    check_both_sorts("sort(A, 0), argsort(A.mT, None)", {f32({5, 3, 2})});
    check_both_sorts("sort(A, 0), sort(A, 1, descending=True), argsort(A)", {f32({17, 26})});
    check_both_sorts("sort(A, 0), sort(A, 1), argsort(A[:0])", {f32({3, 1})});
    check_both_sorts("v, p = topk(A, 2); v, p, topk(A, 1, largest=False)[1]", {f32({2, 300})});
  }

  TEST_CASE("only the places of a sort are bounded by its length") {
    const ir::Definition input = ir::Definition::input("A", 0, DType::i64, {1, 100});
    const std::array row{ir::Definition::map("keys", input.shape(), ir::whole_load(input))};
    const auto range_after = [&](ir::Routine routine) {
      return compiler::range_of(ir::Definition::call("sorted", {routine}, row), {});
    };
    CHECK(kernels::WideRange{0, 99}.contains(range_after(ir::Routine::argsort)));
    CHECK(range_after(ir::Routine::sort).contains(kernels::range_of(DType::i64)));
  }

  TEST_CASE("a maximum that spells out a scatter is right") {
    check_against_interpreter("last[i < 90] = max[k](where(p[k] * k % 95 == i, astype(k + 1, i32), 0))",
                              {dense(DType::i32, {200})});
  }

  TEST_CASE("a few places at one end of a sort cost little more than topk") {
    check_both_sorts("argsort(A)[:, :2], sort(A.mT, 0)[-3:]", {f32({2, 300})});
    const std::vector inputs{f32({64, 1 << 16})};
    for (const char* text : {"argsort(A)[:, :10]", "sort(A)[:, -10:]", "argsort(A)[:, ::-1][:, 9]"}) {
      CAPTURE(text);
      CHECK(work_on_gpu(text, inputs) < 2.5 * work_on_gpu("topk(A, 10)[1]", inputs));
    }
  }

  TEST_CASE("the work of sorts and of such maxima is nearly linear") {
    for (const char* text :
         {"argsort(p)", "topk(p, 40)[1]", "last[i] = max[k](where(p[k] == i, astype(k + 1, i32), 0)) + p[i]"}) {
      CAPTURE(text);
      CHECK(work_on_gpu(text, {dense(DType::i32, {1 << 22})}) < 5 * work_on_gpu(text, {dense(DType::i32, {1 << 20})}));
    }
  }
}

}  // namespace
}  // namespace tensorc::testing
