// Scatters on each of their routes.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

enum class ScatterRoute : std::uint8_t { updates, segments };

/// The target, with all other ways made slow.
compiler::Target favouring(ScatterRoute route, compiler::Target target) {
  target.launch_seconds = 0;
  target.rates.kernels.load_wait_operations = 1e9;
  target.rates.scatters = {.update_seconds = route == ScatterRoute::updates ? 0 : 1e-5,
                           .ranking_seconds = 1e-12,
                           .segment_seconds = route == ScatterRoute::segments ? 0 : 1e-5};
  return target;
}

/// Each executor that follows plans, once for each route.
std::vector<Executor> scattering_executors() {
  std::vector<Executor> found;
  for (const Executor& executor : executors()) {
    if (!executor.follow) continue;
    for (const ScatterRoute route : {ScatterRoute::updates, ScatterRoute::segments}) {
      const auto run = [&executor, route](const ir::Program& program, Executor::Views inputs, Executor::Views outputs,
                                          const Options& options) {
        const compiler::Target target = favouring(route, executor.target);
        executor.follow(plan_of(program, inputs, outputs, target, options), target, inputs, outputs);
      };
      found.push_back(
          {executor.name + (route == ScatterRoute::updates ? " by updates" : " by segments"), run, executor.takes});
    }
  }
  return found;
}

void check_on_all_routes(const std::string& text, const std::vector<Descriptor>& inputs) {
  const Trial trial({text, inputs});
  for (const Executor& executor : scattering_executors()) trial.check(executor);
  for (const Executor& executor : executors()) trial.check(executor);
}

/// Indices up to a little past `places` either way, of which a third are the same.
std::string skewed_indices(std::int64_t places) {
  return fmt::format("p[k] = where(k % 3 == 0, 1, (astype(k * 7919 % {0}, i32) + q[k]) % {0} - {1}); ", 2 * places + 4,
                     places + 2);
}

int steps_for(const compiler::Plan& plan, std::string_view words) {
  return static_cast<int>(std::ranges::count_if(
      plan.steps, [&](const compiler::Step& step) { return step.reason.find(words) != std::string::npos; }));
}

using Terms = std::vector<std::pair<int, double>>;

/// The sums of terms that each have their place.
HostArray sums_on(const Executor& executor, const Terms& terms, DType dtype, std::int64_t places) {
  const std::vector descriptors{dense(DType::i32, {std::ssize(terms)}), dense(dtype, {std::ssize(terms)})};
  const ir::Program program = program_of(
      fmt::format("scatter_add(broadcast_to(astype(0, {}), ({},)), p, V, mode='drop')", name_of(dtype), places),
      descriptors);
  std::vector<HostArray> inputs;
  for (const Descriptor& descriptor : descriptors) inputs.emplace_back(descriptor);
  for (std::int64_t n = 0; n < std::ssize(terms); ++n) {
    inputs[0].set(n, std::int64_t{terms[n].first});
    inputs[1].set(n, terms[n].second);
  }
  HostArray sums(dense(dtype, {places}));
  executor.run(program, views_of(inputs), views_of({&sums, 1}), {});
  return sums;
}

bool takes_type(const Executor& executor, DType dtype) {
  return executor.takes == nullptr || executor.takes(program_of("A", {dense(dtype, {1})}));
}

TEST_SUITE("compiler") {
  TEST_CASE("scatters are right in every type") {
    for (const DType dtype : {DType::boolean, DType::i8, DType::u16, DType::i32, DType::u64, DType::f16, DType::bf16,
                              DType::f32, DType::f64, DType::c64, DType::c128}) {
      check_on_all_routes(skewed_indices(9) + "scatter_add(A, p, V, mode='drop')",
                          {dense(DType::i32, {150}), dense(dtype, {9}), dense(dtype, {150})});
    }
  }

  TEST_CASE("scatters are right in every shape") {
    const std::string along = "scatter_add(A, p, V, {}, 'drop')";
    for (const auto& [shape, axis, count] : std::vector<std::tuple<Shape, int, std::int64_t>>{{{300}, 0, 2100},
                                                                                              {{5000}, 0, 70},
                                                                                              {{40, 3}, 0, 131},
                                                                                              {{11, 70}, 0, 67},
                                                                                              {{3, 90, 4}, 1, 9},
                                                                                              {{2, 1}, 1, 80}}) {
      Shape values = shape;
      values[axis] = count;
      check_on_all_routes(skewed_indices(shape[axis]) + fmt::format(fmt::runtime(along), axis),
                          {dense(DType::i32, {count}), f32(shape), f32(values)});
    }
  }

  TEST_CASE("scatters are right among other ops") {
    const Descriptor indices = dense(DType::i32, {70});
    for (const char* text : {
             "scatter_add(A, (p[:, None] + 1, q[None, :3] * 2), tril(V[:, :3]), mode='wrap')",
             "S = scatter_add(A, p, 2 * V, mode='clip'); diagonal(S), tril(S @ S.mT)",
             "S = scatter_add(A.mT, p, V.mT, 1, 'drop'); scatter_add(S, q, V[::-1].mT, 1, 'drop')[::2]",
             "S[i, j] = A[i, j] + sum[k](where((p[k] == i) & (k > j), V[k, j], 0))",
             "x = variable(A); grad(sum(V * take_along_axis(x, p[:, None] + q[None, :12], 0, 'wrap')), x)",
             "x = variable(A); grad(sum(V[:12] * take_along_axis(x, p[:12, None] + q[None, :12], 1, 'clip')), x)",
         }) {
      const std::string program = skewed_indices(12) + "first = A; second = V; " + text;
      check_on_all_routes(program, {indices, f32({12, 12}), f32({70, 12})});
    }
  }

  TEST_CASE("random programs with scatters are right on every route") {
    int found = 0;
    for (const std::uint64_t seed : seeds(250)) {
      const Example example = random_example(seed);
      if (example.text.find("scatter_add") == std::string::npos) continue;
      INFO("TENSORC_TEST_SEED=", seed);
      ++found;
      const Trial trial(example);
      for (const Executor& executor : scattering_executors()) trial.check(executor);
    }
    CHECK(found > 0);
  }

  TEST_CASE("a scatter keeps each element's own scale, inf and NaN") {
    constexpr double inf = std::numeric_limits<double>::infinity();
    for (const DType dtype : {DType::f32, DType::f64}) {
      const double huge = dtype == DType::f32 ? 0x1p126 : 0x1p1022;
      const double tiny = dtype == DType::f32 ? 0x1p-149 : 0x1p-1074;
      Terms terms{{0, huge}, {0, 1.5 * huge}, {1, tiny}, {1, 2 * tiny}, {2, inf},          {2, -huge},
                  {3, -inf}, {3, 1},          {4, inf},  {4, -inf},     {5, std::nan("")}, {5, inf},
                  {6, 3},    {6, -1},         {6, -2},   {7, 3 * huge}, {7, 3 * huge}};
      terms.resize(100, {9, 0.75});
      const std::vector<double> expected{2.5 * huge, 3 * tiny, inf, -inf, std::nan(""), std::nan(""), 0, inf, 0, 62.25};
      for (const Executor& executor : scattering_executors()) {
        if (!takes_type(executor, dtype)) continue;
        const HostArray sums = sums_on(executor, terms, dtype, std::ssize(expected));
        for (std::int64_t n = 0; n < sums.size(); ++n) {
          const double sum = std::get<double>(sums.get(n));
          CHECK_MESSAGE((sum == expected[n] || (std::isnan(sum) && std::isnan(expected[n]))), executor.name, ": ",
                        name_of(dtype), " ", n, " is ", sum);
        }
      }
    }
  }

  TEST_CASE("a scatter is exact whether or not one unit holds all its terms") {
    constexpr int places = 100;
    for (const Executor& executor : scattering_executors()) {
      if (!executor.name.ends_with("updates")) continue;
      for (const DType dtype : {DType::f32, DType::f64}) {
        if (!takes_type(executor, dtype)) continue;
        for (const double odd : {0.0, 0x1.fffffep-20, 0x1.fffffep-54, 0x1.fffffep-90, 0x1p100}) {
          Terms terms{{places, odd}};
          for (int n = 0; n < 2 * places; ++n) terms.emplace_back(n % places, n % 7 - 2.5);
          const HostArray sums = sums_on(executor, terms, dtype, places + 1);
          CHECK_MESSAGE(std::get<double>(sums.get(places)) == odd, executor.name);
          CHECK_MESSAGE(std::get<double>(sums.get(1)) == 1 + (1 + places) % 7 - 5, executor.name);
        }
      }
    }
  }

  TEST_CASE("a long run of one index keeps its digits") {
    for (const DType dtype : {DType::f32, DType::f64}) {
      const double epsilon = dtype == DType::f32 ? 0x1p-23 : 0x1p-52;
      for (const Executor& executor : scattering_executors()) {
        if (!takes_type(executor, dtype)) continue;
        const bool is_device = executor.name.starts_with("cpu") || executor.name.starts_with("cuda");
        const int count = is_device ? 1 << 21 : 1 << 10;
        // Each of the others is lost if it is added to the first alone.
        Terms terms(count + 1, {1, epsilon / 4});
        terms.front().second = 1;
        const double sum = std::get<double>(sums_on(executor, terms, dtype, count / 4).get(1));
        CHECK_MESSAGE(std::abs(sum - (1 + count * epsilon / 4)) <= 8 * epsilon, executor.name, " ", name_of(dtype));
      }
    }
  }

  TEST_CASE("a scatter has the same bits for any number of threads") {
    const auto cpu = std::ranges::find(executors(), "cpu", &Executor::name);
    if (cpu == executors().end()) return;
    for (const Shape& shape : {Shape{7, 1}, Shape{3000, 3}, Shape{3000, 96}}) {
      const Shape picked{400'000 / shape[1], shape[1]};
      const std::vector inputs{dense(DType::i32, {picked[0]}), dense(DType::f64, shape), dense(DType::f64, picked)};
      const ir::Program program =
          program_of(skewed_indices(shape[0]) + "scatter_add(A, p, V / 3, mode='drop')", inputs);
      std::vector<HostArray> given;
      for (const Descriptor& input : inputs) given.push_back(HostArray::small_integers(input, given.size()));
      std::vector<HostArray> results;
      for (const int threads : {1, 3, 64}) {
        compiler::Target target = cpu->target;
        target.processors = threads;
        const auto outputs = views_of({&results.emplace_back(inputs[1]), 1});
        cpu->follow(plan_of(program, views_of(given), outputs, target, {}), target, views_of(given), outputs);
        CHECK(std::memcmp(results.front().address(0), results.back().address(0), inputs[1].size() * sizeof(double)) ==
              0);
      }
    }
  }

  TEST_CASE("an embedding's gradient is sorted once, and stores little beside its result") {
    const std::vector inputs{f32({50257, 1024}), dense(DType::i64, {32768}), f32({32768, 1024})};
    for (const compiler::Target& target : {avx2_target(), compiler::hopper_target(), compiler::opencl_target()}) {
      const compiler::Plan one = plan_of("scatter_add(A, p, V)", inputs, target);
      CHECK(steps_for(one, "permutation") == 2);
      CHECK(one.workspace_bytes < 8 << 20);
      CHECK(steps_for(plan_of("scatter_add(A, p, V), scatter_add(A, p, V * V)", inputs, target), "permutation") == 2);
    }
  }

  TEST_CASE("an assembly is linear in its entries, however it is spelled") {
    constexpr std::int64_t entries = 1 << 22;
    const std::vector inputs{f32({1 << 20}), dense(DType::i32, {entries}), f32({entries})};
    for (const char* text : {"scatter_add(A, p, V)", "S[i] = A[i] + sum[k](where(p[k] == i, V[k], 0))"}) {
      CHECK(steps_for(plan_of(text, inputs, avx2_target()), "in order") == 1);
      CHECK(steps_for(plan_of(text, inputs, compiler::hopper_target()), "atomic") == 2);
      const compiler::Plan portable = plan_of(text, inputs, compiler::wgsl_target());
      CHECK(steps_for(portable, "permutation") == 3);
      CHECK(portable.workspace_bytes <= 64 * entries);
    }
  }

  TEST_CASE("a small scatter is one kernel") {
    const std::vector inputs{f32({10, 4}), dense(DType::i32, {20}), f32({20, 4})};
    CHECK(plan_of("scatter_add(A, p, V, mode='drop')", inputs, compiler::hopper_target()).steps.size() == 1);
  }
}

}  // namespace
}  // namespace tensorc::testing
