// Random programs against the interpreter. TENSORC_TEST_PROGRAMS and TENSORC_TEST_SEED set how many there are and the
// first one's seed, and TENSORC_TEST_EXECUTOR where they run.

#include "tests/support/random.hpp"

#include <algorithm>
#include <functional>
#include <string>

#include <doctest/doctest.h>

#include "compiler/parse/parse.hpp"
#include "ir/loop/print.hpp"
#include "ir/tensor/print.hpp"
#include "tests/support/estimate.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/shrink.hpp"
#include "tests/support/webgpu.hpp"

namespace tensorc::testing {
namespace {

/// Goes on after a failure, so that one run shows them all.
void for_each_trial(std::uint64_t usual_count, const std::function<void(const Trial&)>& visit,
                    TypeFilter favoured = any_type) {
  for (const std::uint64_t seed : seeds(usual_count)) {
    INFO("TENSORC_TEST_SEED=", seed);
    CHECK_NOTHROW(visit(Trial(random_example(seed, favoured))));
  }
}

/// Prints the program, parses that, and interprets it. The text may use the inputs in another order, or not at all.
void interpret_reprinted(const ir::Program& program, Executor::Views inputs, Executor::Views outputs,
                         const Options& /*options*/) {
  const std::string text = ir::to_string(program);
  std::vector<ir::HostView> views;
  std::vector<Descriptor> descriptors;
  for (const std::string& name : compiler::parse(text).inputs) {
    const auto input = std::ranges::find(program.inputs, name, &ir::Definition::name);
    REQUIRE_MESSAGE(input != program.inputs.end(), name, " is not defined in\n", text);
    views.push_back(inputs[input->position()]);
    descriptors.push_back(views.back().descriptor);
  }
  ir::interpret(program_of(text, descriptors), views, outputs);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("random programs agree with the interpreter") {
    for_each_trial(400, [](const Trial& trial) {
      for (const Executor& executor : executors()) {
        if (trial.check(executor)) continue;
        const auto fails = [&](const Trial& simpler) { return !simpler.fault_of(executor).empty(); };
        MESSAGE("shrunk, it is ", to_string(shrink(trial.example(), fails)));
      }
    });
  }

  TEST_CASE("an example that fails is shrunk") {
    const Example example{"V0 = A @ B\nV1 = tril(V0, 1)\nV2 = V0 + 1\nV3 = V1 * 2\nV3, V2",
                          {f32({9, 30}, {1, 9}), f32({30, 17})}};
    const Example small = shrink(example, [](const Trial& trial) {
      const ir::Program& program = trial.program();
      return ir::to_string(program).find("where") != std::string::npos && program.outputs[0].shape()[1] > 2;
    });
    CHECK(small.text == "V1 = tril(V0, 1)\nV1");
    CHECK(small.inputs.at(0).shape() == Shape{1, 3});
  }

  TEST_CASE("random programs take every route") {
    for (const compiler::Target& target : {avx2_target(), scaled_down(compiler::cuda_target(90))}) {
      std::string reasons;
      for (std::uint64_t seed = 0; seed < 400; ++seed) {
        const Example example = random_example(seed);
        for (const bool strict : {false, true}) {
          for (const compiler::Step& step : plan_of(example.text, example.inputs, target, {.strict = strict}).steps)
            reasons += step.reason + "\n";
        }
      }
      for (const char* route : {"a wide product", "boxes", "too thin", "reduction inside", "running sum", "tuples",
                                "local memory", "solve"}) {
        CHECK_MESSAGE(reasons.find(route) != std::string::npos, std::string(route), " on ", target.architecture);
      }
    }
  }

  TEST_CASE("random programs reach what a CPU does for large tensors") {
    std::string loops;
    for (std::uint64_t seed = 0; seed < 400; ++seed) {
      const Example example = random_example(seed);
      for (const ir::loop::Kernel& kernel : plan_of(example.text, example.inputs, scaled_down(avx2_target())).kernels)
        loops += ir::loop::to_string(kernel);
    }
    for (const char* feature : {"stream out", "local strip"})
      CHECK_MESSAGE(loops.find(feature) != std::string::npos, std::string(feature));
  }

  TEST_CASE("random programs in the types of WGSL agree with the interpreter") {
    int made = 0;
    int taken = 0;
    const auto check = [&](const Trial& trial) {
      ++made;
      if (!has_wgsl_types(trial.program())) return;
      ++taken;
      for (const Executor& executor : executors()) {
        if (executor.takes == has_wgsl_types) trial.check(executor);
      }
    };
    for_each_trial(150, check, [](DType dtype) { return compiler::wgsl_target().types.has(dtype); });
    CHECK(3 * taken >= made - 3);
  }

  TEST_CASE("random programs mean the same once printed and parsed") {
    for_each_trial(200, [](const Trial& trial) { trial.check({"the printed text", interpret_reprinted}); });
  }

  TEST_CASE("most results of random programs are held to be exact, and few to nothing") {
    double results = 0;
    double exact = 0;
    double unchecked = 0;
    for (std::uint64_t seed = 0; seed < 100; ++seed) {
      const Trial trial(random_example(seed));
      for (const std::vector<double>& errors : trial.tolerance().errors) {
        if (errors.empty()) continue;
        const auto share = [&](double error) {
          return static_cast<double>(std::ranges::count(errors, error)) / static_cast<double>(errors.size());
        };
        results += 1;
        exact += share(0);
        unchecked += share(unbounded);
      }
    }
    CHECK(exact / results > 0.6);
    CHECK(unchecked / results < 0.05);
  }
}

}  // namespace tensorc::testing
