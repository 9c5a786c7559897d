// The random programs again, with inputs that are block-sparse.

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "tensorc/tensorc.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/simulate_blocks.hpp"

namespace tensorc::random_block_tests {
namespace {

using testing::HostArray;

Tensor view_of(const HostArray& array) { return Tensor::view(array.view().data, array.descriptor()); }

/// Cuts each axis in up to four, and clears the blocks that it leaves out.
BlockSparse cut_into_blocks(HostArray& array, std::mt19937& random) {
  const Shape& shape = array.descriptor().shape();
  BlockSparse::Sections sections;
  std::vector<Shape> section_at;
  for (std::int64_t left : shape) {
    Shape& extents = sections.emplace_back();
    for (auto cuts = random() % 4; cuts > 0; --cuts)
      left -= extents.emplace_back(static_cast<std::int64_t>(random() % (left + 1)));
    extents.push_back(left);
    Shape& numbers = section_at.emplace_back();
    for (std::int64_t n = 0; n < std::ssize(extents); ++n) numbers.insert(numbers.end(), extents[n], n);
  }
  const auto tenths_kept = 2 + random() % 10;
  const auto salt = random();
  for (std::int64_t element = 0; element < array.size(); ++element) {
    std::uint64_t block = 0;
    std::size_t axis = 0;
    for (const ir::Index& subscript : ir::unflatten(element, shape))
      block = 4 * block + section_at[axis++][subscript.constant()];
    if ((ir::Hasher() << block << std::uint64_t{salt}).digest().low % 10 >= tenths_kept) array.set(element, false);
  }
  return BlockSparse::from_dense(view_of(array), sections);
}

/// An absent block selects, and so may hide a NaN that dense zeros would give. Nor has it a sign.
bool meets_special_values(const ir::Program& program, const std::vector<HostArray>& inputs) {
  ir::Program all{program.inputs, ir::definitions_of(program.outputs)};
  std::vector<HostArray> values;
  for (const Descriptor& output : testing::fresh_outputs(all)) values.emplace_back(output);
  ir::interpret(all, views_of(inputs), views_of(values));
  for (const HostArray& array : values) {
    for (std::int64_t n = 0; n < array.size(); ++n) {
      if (!std::isfinite(std::abs(ir::as_complex(array.get(n))))) return true;
    }
  }
  return false;
}

void check_with_blocks(testing::Example example, bool simulates) {
  std::mt19937 random(example.seed);
  std::vector<HostArray> arrays;
  std::vector<Tensor> inputs;
  std::vector<InputExample> examples;
  std::string patterns;
  for (Descriptor& layout : example.inputs) {
    layout = {layout.dtype(), layout.shape(), {}, 64};
    HostArray& array = arrays.emplace_back(HostArray::small_integers(layout, random()));
    const bool has_blocks =
        layout.rank() > 0 && layout.rank() <= max_block_rank && (patterns.empty() || random() % 2 == 0);
    inputs.push_back(has_blocks ? Tensor(cut_into_blocks(array, random)) : view_of(array));
    const std::optional<BlockSparse> blocks = BlockSparse::of(inputs.back());
    examples.push_back(blocks ? InputExample(*blocks) : InputExample(layout));
    if (blocks) patterns += fmt::format("input {} has {} blocks. ", arrays.size() - 1, blocks->block_count());
  }
  example.outputs.clear();
  INFO(patterns, to_string(example));
  const Function function = compile(example.text, example.options);
  const double dense_flops = function.plan(example.inputs).flops;
  CHECK(plan(function, examples).flops <= dense_flops * (1 + 1e-9));

  const ir::Program program = testing::program_of(example.text, example.inputs);
  if (patterns.empty() || meets_special_values(program, arrays)) return;
  std::vector<HostArray> expected;
  for (const Descriptor& output : testing::fresh_outputs(program)) expected.emplace_back(output);
  ir::interpret(program, views_of(arrays), views_of(expected));
  const testing::Tolerance tolerance = testing::tolerance_of(program, arrays, example.options);
  const auto check = [&](const std::vector<Tensor>& results) {
    for (std::size_t n = 0; n < results.size(); ++n) {
      const HostArray actual(expected[n].descriptor());
      results[n].copy_to(view_of(actual));
      CHECK_MESSAGE(difference(actual, expected[n], tolerance.errors[n]) == "", "output ", n);
    }
  };
  check(function.call(inputs));
  if (simulates) check(testing::simulate_blocks(function, inputs, compiler::cuda_target(90)));
  for (const DeviceInfo& each : devices().available) {
    if (each.device.kind() != Device::Kind::cuda) continue;
    std::vector<Tensor> moved;
    for (const Tensor& input : inputs) moved.push_back(input.to(each.device));
    check(function.call(moved));
  }
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("random programs on blocks agree with their dense twins, and plan no more flops") {
    for (const std::uint64_t seed : testing::seeds(100)) {
      INFO("TENSORC_TEST_SEED=", seed);
      CHECK_NOTHROW(check_with_blocks(testing::random_example(seed), seed % 4 == 0));
    }
  }
}

}  // namespace tensorc::random_block_tests
