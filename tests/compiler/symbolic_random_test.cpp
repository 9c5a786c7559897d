// Random programs, planned once with symbolic extents and then run at others. They take the same settings as those of
// random_test.cpp.

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <string>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/plan/instantiate.hpp"
#include "runtime/function/function_impl.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/random_sweeps.hpp"
#include "tests/support/random_symmetries.hpp"
#include "tests/support/streaming.hpp"

namespace tensorc::testing {
namespace {

/// What each extent that varies has become.
using Resizing = std::map<std::int64_t, std::int64_t>;

/// Dense, with its axes in the same order in memory.
Descriptor resized(const Descriptor& layout, const Resizing& resizing) {
  Shape shape = layout.shape();
  bool varies = false;
  for (std::int64_t& extent : shape) {
    const auto found = resizing.find(extent);
    varies = varies || found != resizing.end();
    if (found != resizing.end()) extent = found->second;
  }
  if (!varies) return layout;
  std::vector<int> order(layout.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](int axis) { return std::abs(layout.strides()[axis]); });
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (const int axis : order) strides[axis] = std::exchange(stride, stride * std::max<std::int64_t>(shape[axis], 1));
  return {layout.dtype(), shape, strides, layout.alignment()};
}

Example resized(Example example, const Resizing& resizing) {
  for (Descriptor& input : example.inputs) input = resized(input, resizing);
  example.outputs.clear();
  return example;
}

/// How many other sizes a program was valid at, and how many of those its first plan has served.
struct Service {
  int asked = 0;
  int served = 0;
};

void check_at_other_sizes(const Example& given, const std::vector<Executor>& all, Service& service) {
  constexpr int other_sizes = 3;
  std::mt19937_64 random(given.seed);
  Resizing resizing;
  for (const Descriptor& input : given.inputs) {
    for (const std::int64_t extent : input.shape()) {
      if (extent > 1 && (resizing.empty() || random() % 3 == 0)) resizing.emplace(extent, extent);
    }
  }
  DynamicAxes axes;
  for (const Descriptor& input : given.inputs) {
    axes.emplace_back();
    for (const std::int64_t extent : input.shape())
      axes.back().push_back(resizing.contains(extent) ? fmt::format("n{}", extent) : "");
  }
  const Example example = resized(given, resizing);
  std::deque<Trial> trials;
  trials.emplace_back(example);
  for (int n = 0; n < other_sizes; ++n) {
    for (auto& [old, now] : resizing) {
      const std::array<std::int64_t, 4> choices{2 + static_cast<std::int64_t>(random() % (old + 8)),
                                                ir::round_up(old + 1, 16), old + 1,
                                                2 + static_cast<std::int64_t>(random() % 3)};
      now = choices[random() % choices.size()];
    }
    try {
      trials.emplace_back(resized(example, resizing));
    } catch (const Error&) {
      continue;  // The program has that extent as a literal.
    }
  }

  const Function function = compile(example.text, example.options).with_dynamic_axes(axes);
  const auto variations = runtime::declared_variations(runtime::addresses_of(example.inputs), axes);
  for (const Executor& executor : all) {
    if (!executor.follow || executor.takes != nullptr) continue;
    INFO("on ", executor.name, ", planned for ", to_string(example));
    const runtime::SymbolicPlan planned =
        Function::Impl::of(function).symbolic_plan(example.inputs, example.inputs.size(), variations, executor.target);
    for (const Trial& trial : trials) {
      const std::vector<const Descriptor*> call = runtime::addresses_of(trial.example().inputs);
      ir::Symbols::Valuation values(planned.signature.symbols(), planned.signature.values_in(call));
      const bool is_served = values.passes_guards() && planned.signature.describes(call, values);
      if (&trial == &trials.front()) {
        CHECK(is_served);
      } else {
        ++service.asked;
        service.served += is_served ? 1 : 0;
      }
      if (!is_served) continue;
      const compiler::Plan plan = compiler::instantiate_whole(planned.plan, &values);
      const auto follow = [&](const ir::Program&, Executor::Views inputs, Executor::Views outputs, const Options&) {
        executor.follow(plan, executor.target, inputs, outputs);
      };
      trial.check({executor.name, follow});
    }
  }
}

void check_random(const char* kind, std::uint64_t count, const std::function<Example(std::uint64_t)>& make,
                  const std::function<std::vector<Executor>(std::uint64_t)>& executors_for) {
  Service service;
  for (const std::uint64_t seed : seeds(count)) {
    INFO("TENSORC_TEST_SEED=", seed);
    CHECK_NOTHROW(check_at_other_sizes(make(seed), executors_for(seed), service));
  }
  fmt::print("{} of {} other sizes of {} are served by the first plan\n", service.served, service.asked, kind);
  if (seeds(count).size() >= count) CHECK(2 * service.served >= service.asked);
}

std::vector<Executor> eager_executors(std::uint64_t seed) {
  return streaming_executors([](const Executor&, const compiler::Plan&) {},
                             seed % 2 == 0 ? Sweeps::whole : Sweeps::in_parts);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("symbolic plans of random programs are right at other sizes") {
    check_random(
        "random programs", 80, [](std::uint64_t seed) { return random_example(seed); },
        [](std::uint64_t) { return executors(); });
  }

  TEST_CASE("symbolic plans of streamed programs are right at other sizes") {
    check_random("streamed programs", 8, random_sweep, eager_executors);
  }

  TEST_CASE("symbolic plans of symmetric programs are right at other sizes") {
    check_random("symmetric programs", 12, random_symmetric_example, symmetry_executors);
  }

  TEST_CASE("symbolic plans of backward passes are right at other sizes") {
    check_random("backward passes", 2, random_backward_sweep, eager_executors);
  }
}

}  // namespace tensorc::testing
