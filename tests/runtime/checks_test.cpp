// Faults in data: that they are reported on every device and to every host, and cost nothing where there can be none.

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tensorc/block_sparse.hpp"
#include "tensorc/codegen.hpp"
#include "tests/runtime/devices.hpp"
#include "tests/support/executors.hpp"
#include "tests/support/host_array.hpp"
#include "tests/support/programs.hpp"

using namespace tensorc;
using namespace tensorc::test;

namespace {

template <typename Index>
Tensor indices_of(const std::vector<Index>& values, Device device) {
  return Tensor::from_values(values, {std::ssize(values)}, device);
}

std::ptrdiff_t checks_in(const std::string& program, const std::vector<Descriptor>& inputs) {
  return std::ranges::count(compile(program).plan(inputs, "sm_90").steps, PlanInfo::Step::Kind::check,
                            &PlanInfo::Step::kind);
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("an index out of range is an error that names it") {
    on_every_device([](Device device) {
      const Function f = compile("take(A, p, 0)");
      const Tensor a = counting({3, 2}, device);
      CHECK(floats(f(a, indices_of<std::int32_t>({-3, 2}, device))) == Floats{1, 2, 5, 6});
      check_fault("take: indices into axis 0 of f32[3,2] must be from -3 to 2, but 3 is out of range",
                  [&] { f(a, indices_of<std::int32_t>({0, 3}, device)); });
      check_fault("-4 is out of range", [&] { f(a, indices_of<std::int8_t>({-4, 0}, device)); });
      check_fault("far out of range", [&] { f(a, indices_of<std::int64_t>({std::int64_t{1} << 32}, device)); });
      check_fault("far out of range", [&] { f(a, indices_of<std::uint64_t>({~std::uint64_t{0}}, device)); });

      std::vector<std::int64_t> many(300'000, 1);
      many.back() = 77;
      check_fault("77 is out of range", [&] { f(a, indices_of(many, device)); });
      check_fault("6 is out of range", [&] { compile("take(A[0], astype(max(A), i32))")(a); });
      check_fault("from -2 to 1, but 2 is",
                  [&] { compile("take(take(A, p, 0), p, 1)[:1, :1]")(a, indices_of<std::int16_t>({0, 2}, device)); });
    });
  }

  TEST_CASE("a call that fails a check leaves its outputs as they were") {
    on_every_device([](Device device) {
      const Function f = compile("A * 2, take(A, p)");
      const Tensor a = counting({3}, device);
      const Tensor out = counting({3}, device);
      check_fault("out of range", [&] { f.call_into({a, indices_of<std::int32_t>({2, 1, 9}, device)}, {out, a}); });
      CHECK(floats(out) == Floats{1, 2, 3});
      CHECK(floats(a) == Floats{1, 2, 3});
    });
  }

  TEST_CASE("programs with blocks check their indices too") {
    on_every_device([](Device device) {
      const Function f = compile("to_blocks(tril(A)), take(A, p, 1)");
      const Tensor a = counting({2, 2}, device);
      CHECK(floats(f.call({a, indices_of<std::int32_t>({1}, device)}).at(1)) == Floats{2, 4});
      check_fault("2 is out of range", [&] { f.call({a, indices_of<std::int32_t>({2}, device)}); });
    });
  }

  TEST_CASE("the plans for every target report a fault") {
    const std::vector<Descriptor> layouts{testing::f32({5, 40}), {DType::i32, {70}}};
    const ir::Program program = testing::program_of("sum(take(A, p, 0), 1)", layouts);
    std::vector<testing::HostArray> inputs;
    for (const Descriptor& layout : layouts) inputs.push_back(testing::HostArray::small_integers(layout, 1));
    const testing::HostArray output(testing::fresh_outputs(program).front());
    for (const testing::Executor& executor : testing::executors()) {
      CAPTURE(executor.name);
      const auto run = [&] { executor.run(program, testing::views_of(inputs), testing::views_of({&output, 1}), {}); };
      inputs[1].set(69, std::int64_t{-5});
      CHECK_NOTHROW(run());
      inputs[1].set(69, std::int64_t{-6});
      check_fault("-6 is out of range", run);
    }
  }

  TEST_CASE("only indices that can be out of range are checked, and each once") {
    const Descriptor table(DType::f32, {300});
    const Descriptor places(DType::i32, {9});
    for (const char* safe : {"take(A, p, mode='fill')", "take(A, p, mode='clip')", "take(A, p, mode='wrap')",
                             "take(A, p % 300)", "take(A, astype(p, u8))", "take(A, minimum(maximum(p, -300), 299))",
                             "q[i < 9] = 30 * i; take(A, q) + p", "take(A, 7) + p"})
      CHECK_MESSAGE(checks_in(safe, {table, places}) == 0, std::string(safe));
    CHECK(checks_in("take(A, p % 301)", {table, places}) == 1);
    CHECK(checks_in("take(A, p) + take(A * A, p)", {table, places}) == 1);
    CHECK(checks_in("take(A, p) + take(A[1:], p)", {table, places}) == 2);
  }

  TEST_CASE("a host is told of checks beside the steps") {
    for (const char* target : {"x86-64-v3", "sm_90", "opencl", "wgsl"}) {
      const codegen::Plan plan = codegen::generate(compile("take(A, p)"), {{DType::f32, {300}}, {DType::i32, {9}}},
                                                   {.target = target, .compile = false});
      CHECK(plan.outputs.size() == 1);
      CHECK(std::ranges::all_of(plan.steps, [](const codegen::Step& step) { return step.launch.has_value(); }));
      REQUIRE(plan.checks.size() == 1);
      CHECK(plan.checks[0].address.base == codegen::Address::Base::workspace);
      CHECK(plan.checks[0].demand == "take: indices into axis 0 of f32[300] must be from -300 to 299");
    }
  }
}
