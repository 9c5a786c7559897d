#include "tests/support/streamed_checks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "compiler/fuse/regions.hpp"
#include "compiler/parse/parse.hpp"
#include "ir/tile/interpret.hpp"
#include "ir/types.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

std::vector<HostArray> arrays_of(const std::string& text, const Feeds& feeds) {
  Random random(1);
  std::vector<HostArray> arrays;
  for (const std::string& name : compiler::parse(text).inputs) {
    const Feed& feed = feeds.at(name);
    HostArray& array = arrays.emplace_back(feed.descriptor);
    for (std::int64_t n = 0; n < array.size(); ++n) {
      const double usual = static_cast<double>(random.between(-1000, 1000)) / 1000;
      array.set(n, ir::convert(feed.element ? feed.element(n, usual) : usual, feed.descriptor.dtype()));
    }
  }
  return arrays;
}

/// The first element that is off by more than a few roundings of the largest. Inf and NaN have to match.
std::string first_difference(const HostArray& actual, const HostArray& expected) {
  const DType dtype = actual.descriptor().dtype();
  const auto at = [](const HostArray& array, std::int64_t n) { return ir::as_complex(array.get(n)).real(); };
  double largest = 0;
  for (std::int64_t n = 0; n < expected.size(); ++n) {
    if (std::isfinite(at(expected, n))) largest = std::max(largest, std::abs(at(expected, n)));
  }
  const double share = dtype == DType::bf16 ? 4e-2 : dtype == DType::f16 ? 5e-3 : dtype == DType::f32 ? 1e-5 : 1e-13;
  for (std::int64_t n = 0; n < actual.size(); ++n) {
    const double a = at(actual, n);
    const double b = at(expected, n);
    if (a != b && !(std::isnan(a) && std::isnan(b)) && !(std::abs(a - b) <= share * largest))
      return fmt::format("element {} is {}, not {}", n, a, b);
  }
  return actual.is_intact() ? "" : "it is written outside its elements";
}

void check_near(const std::vector<HostArray>& actual, const std::vector<HostArray>& expected) {
  for (std::size_t n = 0; n < actual.size(); ++n) {
    const std::string fault = first_difference(actual[n], expected[n]);
    CHECK_MESSAGE(fault.empty(), "result ", n, ": ", fault);
  }
}

std::vector<HostArray> blank_arrays(const std::vector<ir::Definition>& tensors) {
  std::vector<HostArray> arrays;
  for (const Descriptor& descriptor : fresh_outputs({{}, tensors})) arrays.emplace_back(descriptor);
  return arrays;
}

}  // namespace

Descriptor dense(DType dtype, Shape shape) { return {dtype, std::move(shape), {}, 64}; }

Feeds heads(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t depth, std::int64_t width) {
  return {{"Q", {dense(dtype, {2, rows, depth})}},
          {"K", {dense(dtype, {2, columns, depth})}},
          {"V", {dense(dtype, {2, columns, width})}}};
}

Feeds operator+(Feeds feeds, Feeds more) {
  more.merge(feeds);
  return more;
}

std::vector<Descriptor> descriptors_of(const std::string& text, const Feeds& feeds) {
  std::vector<Descriptor> descriptors;
  for (const std::string& name : compiler::parse(text).inputs) descriptors.push_back(feeds.at(name).descriptor);
  return descriptors;
}

void check_tile_kernels(const std::string& text, const Feeds& feeds) {
  const std::vector<Descriptor> descriptors = descriptors_of(text, feeds);
  const compiler::Target target = eager_to_stream(compiler::cuda_target(90));
  const Options options;
  ir::Program program = program_of(text, descriptors);
  const std::vector<Descriptor> outputs = fresh_outputs(program);
  compiler::compile(ir::Program(program), descriptors, outputs, target, options,
                    [&](std::string_view /*pass*/, const ir::Program& rewritten) { program = rewritten; });
  const std::vector<HostArray> inputs = arrays_of(text, feeds);
  const auto values_of = [&](const std::vector<ir::Definition>& tensors) {
    std::vector<HostArray> arrays = blank_arrays(tensors);
    ir::interpret({program.inputs, tensors}, views_of(inputs), views_of(arrays));
    return arrays;
  };
  const std::vector<compiler::Region> regions =
      compiler::find_regions(program, compiler::Layouts(program, layouts_of(descriptors), layouts_of(outputs)), {},
                             compiler::CostModel(target, options));
  CHECK_MESSAGE(!regions.empty(), text);
  for (const compiler::Region& region : regions) {
    const ir::tile::Kernel& kernel = region.nest.kernel;
    INFO(to_string(kernel));
    // Another kernel writes the remainder.
    const std::vector<HostArray> actual =
        region.remainder ? values_of(results_of(kernel)) : blank_arrays(results_of(kernel));
    ir::tile::interpret(kernel, 7, views_of(values_of(operands_of(kernel))), views_of(actual));
    check_near(actual, values_of(results_of(kernel)));
  }
}

void check_streamed(const std::string& text, const Feeds& feeds, Sweeps sweeps) {
  const std::vector<Descriptor> descriptors = descriptors_of(text, feeds);
  const ir::Program program = program_of(text, descriptors);
  const std::vector<HostArray> inputs = arrays_of(text, feeds);
  const std::vector<HostArray> expected = blank_arrays(program.outputs);
  ir::interpret(program, views_of(inputs), views_of(expected));
  const auto is_streamed = [&](const Executor& executor, const compiler::Plan& plan) {
    CHECK(streamed_steps(plan) > 0);
    // What the parts store may be more than WGSL can bind.
    if (sweeps == Sweeps::in_parts && !executor.target.bindings) CHECK(steps_in_parts(plan) > 0);
  };
  for (const Executor& executor : streaming_executors(is_streamed, sweeps)) {
    if (executor.takes != nullptr && !executor.takes(program)) continue;
    INFO("on ", executor.name, ", ", to_string(Example{text, descriptors}));
    const std::vector<HostArray> actual = blank_arrays(program.outputs);
    CHECK_NOTHROW(executor.run(program, views_of(inputs), views_of(actual), {}));
    check_near(actual, expected);
  }
}

compiler::Target small_hopper(bool has_tensor_maps) {
  compiler::Target target = eager_to_stream(compiler::hopper_target());
  target.processors = 2;
  target.has_tensor_maps = has_tensor_maps;
  target.has_blas = false;
  return target;
}

bool is_pipeline(const ir::loop::Kernel& kernel) {
  return std::ranges::any_of(kernel.buffers, &ir::loop::Buffer::arrivals);
}

void check_pipelines(const std::string& text, const Feeds& feeds) {
  INFO(text);
  const ir::Program program = program_of(text, descriptors_of(text, feeds));
  const std::vector<HostArray> inputs = arrays_of(text, feeds);
  const std::vector<HostArray> expected = blank_arrays(program.outputs);
  ir::interpret(program, views_of(inputs), views_of(expected));
  for (const bool has_tensor_maps : {true, false}) {
    INFO("with tensor maps: ", has_tensor_maps);
    const compiler::Target target = small_hopper(has_tensor_maps);
    for (const Executor& executor : executors()) {
      if (executor.name != "sm_90" && executor.target.pipeline_bytes == 0) continue;
      const std::vector<HostArray> actual = blank_arrays(program.outputs);
      const compiler::Plan plan = plan_of(program, views_of(inputs), views_of(actual), target, {});
      CHECK(std::ranges::count_if(plan.kernels, is_pipeline) == std::max(streamed_steps(plan), 1));
      CHECK_NOTHROW(executor.follow(plan, target, views_of(inputs), views_of(actual)));
      check_near(actual, expected);
    }
  }
}

std::vector<compiler::Target> targets_of_each_kind() {
  return {avx2_target(),          avx512_target(), neon_target(), compiler::cuda_target(90), compiler::opencl_target(),
          compiler::wgsl_target()};
}

compiler::Plan plan_for(const std::string& text, const Feeds& feeds, const compiler::Target& target,
                        const Options& options) {
  return plan_of(text, descriptors_of(text, feeds), target, options);
}

Feeds with_element(Feeds feeds, const std::string& name, std::int64_t first, double value, std::int64_t period) {
  feeds.at(name).element = [=](std::int64_t n, double usual) { return n % period == first ? value : usual; };
  return feeds;
}

}  // namespace tensorc::testing
