#include "runtime/sparse/blocks.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/number.hpp"
#include "ir/types.hpp"
#include "tensorc/tensorc.h"
#include "tensorc/tensorc.hpp"
#include "tests/support/simulate_blocks.hpp"

namespace tensorc::block_tests {
namespace {

/// Small whole numbers, so that all results are exact.
Tensor small_numbers(std::mt19937& random, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::empty({dtype, shape});
  for (std::int64_t n = 0; n < tensor.size(); ++n) {
    const auto part = [&] { return static_cast<double>(random() % 3) - 1; };
    ir::write_element(dtype, static_cast<std::byte*>(tensor.data()) + n * size_of(dtype), std::complex{part(), part()});
  }
  return tensor;
}

/// About half of the blocks, the last one first.
BlockSparse random_blocks(std::mt19937& random, DType dtype, const BlockSparse::Sections& sections) {
  std::int64_t count = 1;
  for (const auto& axis : sections) count *= std::ssize(axis);
  std::vector<BlockSparse::Coordinates> coordinates;
  std::int64_t size = 0;
  for (std::int64_t block = count; block-- > 0;) {
    if (!coordinates.empty() && random() % 2 == 0) continue;
    BlockSparse::Coordinates& at = coordinates.emplace_back();
    std::int64_t elements = 1;
    std::int64_t rest = block;
    for (const auto& axis : sections) {
      elements *= axis[at.emplace_back(rest % std::ssize(axis))];
      rest /= std::ssize(axis);
    }
    size += elements;
  }
  return {sections, coordinates, small_numbers(random, dtype, {size})};
}

/// `count` square blocks on one diagonal, 7 blocks above the main one. Their values are not set.
BlockSparse shifted_diagonal(std::int64_t count, std::int64_t side) {
  std::vector<BlockSparse::Coordinates> coordinates;
  for (std::int64_t n = 0; n < count; ++n) coordinates.push_back({n, (n + 7) % count});
  return {{Shape(count, side), Shape(count, side)}, coordinates, Tensor::empty({DType::f32, {side * side * count}})};
}

Tensor simulated(const Function& function, const std::vector<Tensor>& inputs, const compiler::Target& target) {
  return testing::simulate_blocks(function, inputs, target).front();
}

bool have_equal_values(const Tensor& got, const Tensor& wanted) {
  const Tensor dense = Tensor::empty({got.dtype(), got.shape()});
  got.copy_to(dense);
  const auto at = [](const Tensor& tensor, std::int64_t n) {
    return ir::read_element(tensor.dtype(), static_cast<const std::byte*>(tensor.data()) + n * size_of(tensor.dtype()));
  };
  for (std::int64_t n = 0; n < wanted.size(); ++n) {
    if (at(dense, n) != at(wanted, n)) return false;
  }
  return got.shape() == wanted.shape();
}

void check_everywhere(const std::string& program, const std::vector<Tensor>& inputs) {
  CAPTURE(program);
  CAPTURE(name_of(inputs.front().dtype()));
  const Function function = compile(program);
  const Tensor wanted = function.interpret(inputs).front();
  CHECK(have_equal_values(simulated(function, inputs, compiler::cuda_target(90)), wanted));
  if (ir::is_half(inputs.front().dtype()))
    CHECK(have_equal_values(simulated(function, inputs, compiler::hopper_target()), wanted));
  for (const DeviceInfo& each : devices().available) {
    CAPTURE(each.description);
    std::vector<Tensor> moved;
    for (const Tensor& input : inputs) moved.push_back(input.to(each.device));
    CHECK(have_equal_values(function.call_one(moved), wanted));
  }
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("block-sparse matrices agree with dense ones, on each device and in the simulator") {
    std::mt19937 random(1);
    const std::vector<std::pair<std::string, DType>> cases{
        {"to_blocks(A @ B)", DType::f32},
        {"A.mH @ B.mT", DType::c64},
        {"to_blocks(tril(A @ B) - 2 * B.mT)", DType::f64},
        {"diagonal(A @ B) + max(A, 0) * sum(B, 1)", DType::f32},
        {"cumsum(A, 0) @ B", DType::f16},
    };
    for (const auto& [program, dtype] : cases) {
      check_everywhere(program, {random_blocks(random, dtype, {{3, 0, 33, 4}, {20, 1, 19}}),
                                 random_blocks(random, dtype, {{18, 2, 20}, {5, 35}})});
    }
  }

  TEST_CASE("large aligned blocks take whole vectors, and tensor cores") {
    std::mt19937 random(2);
    const std::vector<std::pair<std::string, DType>> cases{{"A @ B", DType::bf16},
                                                           {"A.mT @ B.mT", DType::f16},
                                                           {"A @ B", DType::f32},
                                                           {"A @ B", DType::f64},
                                                           {"A.mT @ B.mT", DType::c128}};
    for (const auto& [program, dtype] : cases) {
      const BlockSparse::Sections sections =
          program == "A @ B" ? BlockSparse::Sections{{120}, {8, 40}} : BlockSparse::Sections{{8, 40}, {120}};
      const Shape shape = program == "A @ B" ? Shape{48, 104} : Shape{104, 48};
      check_everywhere(program, {random_blocks(random, dtype, sections), small_numbers(random, dtype, shape)});
    }
  }

  TEST_CASE("block-sparse tensors of each rank agree with dense ones") {
    std::mt19937 random(3);
    for (int rank = 1; rank <= max_block_rank; ++rank) {
      const auto operand = [&] {
        BlockSparse::Sections sections;
        for (int axis = 0; axis < rank; ++axis) {
          const std::int64_t extent = rank > 4 ? 2 : 4;
          const auto first = static_cast<std::int64_t>(rank > 4 && axis % 2 == 0 ? 2 : 1 + random() % extent);
          sections.push_back({first, extent - first});
        }
        return random_blocks(random, DType::f32, sections);
      };
      check_everywhere(fmt::format("to_blocks(tensordot(A, B.T, {}))", (rank + 1) / 2), {operand(), operand()});
    }
  }

  TEST_CASE("more block-sparse operands than a kernel has parameters for") {
    std::mt19937 random(4);
    std::vector<Tensor> inputs;
    std::string names = "A0";
    std::string sum = "A0";
    for (int n = 0; n < 140; ++n) {
      inputs.push_back(random_blocks(random, DType::f32, {{1, 2}, {2, 1}}));
      if (n == 0) continue;
      names += fmt::format(", A{}", n);
      sum += fmt::format(" + {0} * A{0}", n);
    }
    for (const std::string& program : {"to_blocks(concat((" + names + "), 1))", sum}) {
      const Function function = compile(program);
      const Tensor wanted = function.interpret(inputs).front();
      for (const compiler::Target& target : {compiler::cuda_target(90), compiler::opencl_target()})
        CHECK(have_equal_values(simulated(function, inputs, target), wanted));
    }
  }

  TEST_CASE("work follows the stored blocks and the pairs that meet") {
    constexpr std::int64_t count = 100'000;
    const BlockSparse a = shifted_diagonal(count, 10);
    const std::vector<std::pair<std::string, double>> cases{{"to_blocks(A @ A)", 2000.0 * count},
                                                            {"to_blocks(tril(A @ A))", 2000.0 * 14},
                                                            {"diagonal(A @ A.mT)", 200.0 * count},
                                                            {"diagonal(A @ A)", 0}};
    for (const auto& [program, flops] : cases) {
      const PlanInfo info = plan(compile(program), {a});
      CHECK(info.flops == flops);
      CHECK(info.workspace_bytes <= 100 * count);
      CHECK(info.steps.size() <= 3);
    }
  }

  TEST_CASE("block-sparse products are regrouped and mirrored by the costs of their patterns") {
    constexpr double side = 16;
    constexpr double count = 10'000;
    const BlockSparse a = shifted_diagonal(count, side);
    const auto flops = [](const std::string& program, const std::vector<InputExample>& inputs) {
      return plan(compile(program), inputs).flops;
    };
    const auto columns = [&](std::int64_t width) { return Descriptor(DType::f32, {Tensor(a).shape()[0], width}); };
    const double per_column = 2 * side * side * count;
    CHECK(flops("A @ A @ X", {a, columns(1)}) == 2 * per_column);
    CHECK(flops("A @ (A @ X)", {a, columns(512)}) == (512 + side) * per_column);
    CHECK(flops("(A * (X @ Y.mT)) @ X", {a, columns(8), columns(8)}) <= (8 + 8 + 1) * per_column);

    CHECK(flops("(A + diag_embed(x)) @ x", {a, Descriptor(DType::f32, {Tensor(a).shape()[0]})}) <= 3 * per_column);

    std::vector<BlockSparse::Coordinates> diagonal;
    for (std::int64_t n = 0; n < count; ++n) diagonal.push_back({n, n});
    for (const DType dtype : {DType::f32, DType::f64}) {
      const BlockSparse d(a.sections(), diagonal, Tensor::empty({dtype, a.values().shape()}));
      for (const char* program : {"(A - mean(A, 0)) @ x", "(A + outer(x, x)) @ x"})
        CHECK(flops(program, {d, Descriptor(dtype, {Tensor(a).shape()[0]})}) <= 100 * per_column);
    }

    // A first column times a first row would fill the square, though each has few blocks.
    std::vector<BlockSparse::Coordinates> first_column;
    for (std::int64_t n = 0; n < count; ++n) first_column.push_back({n, 0});
    const BlockSparse hub(a.sections(), first_column, a.values());
    CHECK(flops("A @ A.mT @ X", {hub, columns(512)}) == 2 * 512 * per_column);

    std::mt19937 random(5);
    const BlockSparse half = random_blocks(random, DType::f32, {Shape(32, 16), Shape(32, 16)});
    CHECK(flops("A @ A.mT", {half}) <= 0.55 * flops("A @ B.mT", {half, half}));
  }

  TEST_CASE("masks cut through large blocks of a product") {
    std::mt19937 random(6);
    // Only an input with few blocks stays in them under a mask.
    const BlockSparse a({{270, 500}, {6, 270, 494}}, {{0, 0}}, small_numbers(random, DType::f32, {270 * 6}));
    check_everywhere("tril(A[:272, :8] @ A[:272, :8].mT, 5)", {a});
    const BlockSparse b(a.sections(), {{0, 1}}, small_numbers(random, DType::f32, {270 * 270}));
    check_everywhere("triu(A[:272, :280], 3) @ X", {b, small_numbers(random, DType::f32, {280, 3})});
    CHECK(plan(compile("tril(A) @ tril(A)"), {shifted_diagonal(7, 1024)}).flops < 0.25 * 7 * 2 * 0x1p30);
  }

  TEST_CASE("kernels that are fitted to many blocks agree with dense ones") {
    std::mt19937 random(7);
    Shape unequal;
    for (int n = 0; n < 24; ++n) unequal.push_back(1 + static_cast<std::int64_t>(random() % 48));
    for (const Shape& extents : {Shape(70, 8), Shape(140, 4), unequal}) {
      const std::vector<Tensor> inputs{random_blocks(random, DType::f32, {extents, extents}),
                                       random_blocks(random, DType::f32, {extents, extents})};
      check_everywhere("to_blocks(tril(A) - 2 * B.mT)", inputs);
      check_everywhere("max(A, 1) + sum(B, 0) + sum(A * A)", inputs);
    }
  }

  TEST_CASE("attention under a block-sparse mask takes time and memory for its blocks alone") {
    constexpr std::int64_t count = 512;
    constexpr std::int64_t side = 128;
    const BlockSparse diagonal = shifted_diagonal(count, side);
    std::vector<BlockSparse::Coordinates> coordinates;
    for (std::int64_t n = 0; n < count; ++n) coordinates.push_back(diagonal.block(n).coordinates);
    const BlockSparse mask(diagonal.sections(), coordinates, Tensor::empty({DType::boolean, {count * side * side}}));
    const Descriptor heads(DType::f32, {2, count * side, 64});
    const std::string attention = "O = softmax(where(M, Q @ K.mT / 8, -inf), -1) @ V; ";
    for (const auto& [result, products] :
         {std::pair{"O", 2}, {"L = sum(O * O); grad(L, Q), grad(L, K), grad(L, V)", 9}}) {
      for (const char* target : {"cpu", "sm_90a"}) {
        const PlanInfo info = plan(compile(attention + result), {mask, heads, heads, heads}, target);
        CHECK(info.flops < 1.25 * products * 2 * 64 * 2 * count * side * side);
        CHECK(info.workspace_bytes < 8 * heads.size() * size_of(DType::f32));
      }
    }
  }

  TEST_CASE("a dense product is computed only at the blocks of all that read it") {
    const BlockSparse a = shifted_diagonal(1000, 10);
    const Descriptor x(DType::f32, {10'000, 8});
    const PlanInfo info = plan(compile("T = X @ Y.mT; to_blocks(A * T), to_blocks(A.mT * T)"), {x, x, a});
    CHECK(info.flops == 2 * 1000 * 100 * (2 * 8 + 1));
  }

  TEST_CASE("a chain of block-sparse products uses its workspace again") {
    const PlanInfo info = plan(compile("to_blocks(A @ A @ A @ A @ A @ A @ A @ A)"), {shifted_diagonal(100, 8)});
    CHECK(info.workspace_bytes == 2 * 100 * 64 * 4);
  }

  TEST_CASE("blocks that no memory could hold or list are refused") {
    const BlockSparse a = shifted_diagonal(100'000, 10);
    for (const auto& [program, fault] :
         {std::pair{"to_blocks(exp(A) - 1)", "take 3.6 TiB"}, {"to_blocks(tril(A + 1))", "2^28 or more blocks"}}) {
      CHECK_THROWS_WITH_AS(plan(compile(program), {a}), doctest::Contains(fault), Error);
    }
  }

  TEST_CASE("the C API takes blocks with their own pointers and strides") {
    const std::array<std::int64_t, 2> counts{2, 2};
    const std::array<std::int64_t, 4> extents{1, 2, 2, 1};
    std::array<std::int64_t, 4> coordinates{1, 0, 0, 1};
    const std::array<std::int64_t, 4> strides{1, 2, 1, 1};
    std::array<float, 4> square{1, 2, 3, 4};
    float corner = 5;
    const std::array<void*, 2> pointers{square.data(), &corner};
    const DLDataType f32{kDLFloat, 32, 1};
    const tensorc_blocks_descriptor descriptor{
        sizeof descriptor, f32,           {kDLCPU, 0}, {2, counts.data(), extents.data()}, 2, coordinates.data(),
        pointers.data(),   strides.data()};
    tensorc_blocks* blocks = nullptr;
    tensorc_function* function = nullptr;
    tensorc_tensors* results = nullptr;
    REQUIRE(tensorc_blocks_create(&descriptor, &blocks) == TENSORC_OK);
    REQUIRE(tensorc_compile("to_blocks(A @ A.mT)", 0, &function) == TENSORC_OK);
    const tensorc_operand input{nullptr, blocks};
    REQUIRE(tensorc_call_operands(function, &input, 1, nullptr, &results) == TENSORC_OK);
    CHECK(tensorc_blocks_describe(tensorc_tensors_blocks(results, 0))->block_count == 2);

    std::array<float, 9> product{};
    std::array<std::int64_t, 2> shape{3, 3};
    const DLTensor dense{product.data(), {kDLCPU, 0}, 2, f32, shape.data(), nullptr, 0};
    CHECK(tensorc_blocks_to_dense(tensorc_tensors_blocks(results, 0), &dense, nullptr) == TENSORC_OK);
    CHECK(product == std::array<float, 9>{25, 0, 0, 0, 10, 14, 0, 14, 20});
    tensorc_tensors_free(results);
    tensorc_blocks_free(blocks);

    REQUIRE(tensorc_blocks_from_dense(&dense, &descriptor.sections, nullptr, &blocks) == TENSORC_OK);
    CHECK(tensorc_blocks_describe(blocks)->block_count == 3);
    tensorc_blocks_free(blocks);
    tensorc_function_free(function);

    coordinates[3] = 2;
    CHECK(tensorc_blocks_create(&descriptor, &blocks) == TENSORC_INVALID);
    CHECK(std::string(tensorc_last_error()) == "block (0, 2) is out of range: axis 1 has 2 sections");
  }
}

}  // namespace tensorc::block_tests
