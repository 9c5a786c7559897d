// Matrices in compressed rows: sums over their entries, and plans that never make them dense.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

using RowLengths = std::vector<std::int64_t>;

/// The values and the pattern of a matrix whose columns are in no order, and repeat.
std::vector<HostArray> compressed_parts(const RowLengths& lengths, std::int64_t columns, DType dtype, DType index) {
  HostArray indptr(dense(index, {std::ssize(lengths) + 1}));
  std::int64_t count = 0;
  indptr.set(0, count);
  for (std::int64_t row = 0; row < std::ssize(lengths); ++row) indptr.set(row + 1, count += lengths[row]);
  HostArray indices(dense(index, {count}));
  for (std::int64_t entry = 0; entry < count; ++entry) indices.set(entry, (entry * entry / 3 + entry * 7) % columns);
  std::vector<HostArray> parts;
  parts.push_back(HostArray::small_integers(dense(dtype, {count}), 1));
  parts.push_back(std::move(indices));
  parts.push_back(std::move(indptr));
  return parts;
}

std::vector<Descriptor> descriptors_of_arrays(const std::vector<HostArray>& arrays) {
  std::vector<Descriptor> descriptors;
  for (const HostArray& array : arrays) descriptors.push_back(array.descriptor());
  return descriptors;
}

/// Small integers keep every sum exact, so the results equal the interpreter's, which makes the matrix dense.
void check_compressed(const std::string& text, const RowLengths& lengths, std::int64_t columns,
                      const std::vector<Descriptor>& others, DType dtype = DType::f32, DType index = DType::i32) {
  std::vector<HostArray> inputs = compressed_parts(lengths, columns, dtype, index);
  for (const Descriptor& other : others) inputs.push_back(HostArray::small_integers(other, inputs.size()));
  const ir::Program program =
      program_of(fmt::format("A = csr(values, indices, indptr, {}); {}", columns, text), descriptors_of_arrays(inputs));
  const Descriptor result = fresh_outputs(program).front();
  HostArray wanted(result);
  ir::interpret(program, views_of(inputs), views_of({&wanted, 1}));
  for (const Executor& executor : executors()) {
    if (executor.takes != nullptr && !executor.takes(program)) continue;
    INFO(text, " on ", executor.name, " with ", lengths.size(), " rows of ", name_of(dtype));
    HostArray got(result);
    CHECK_NOTHROW(executor.run(program, views_of(inputs), views_of({&got, 1}), {}));
    std::int64_t wrong = 0;
    for (std::int64_t n = 0; n < got.size(); ++n) wrong += got.get(n) == wanted.get(n) ? 0 : 1;
    CHECK(wrong == 0);
    CHECK(got.is_intact());
  }
}

RowLengths uneven_rows(std::int64_t rows, std::int64_t longest) {
  RowLengths lengths;
  for (std::int64_t row = 0; row < rows; ++row) lengths.push_back(row % 5 == 3 ? 0 : row * 7 % (longest + 1));
  return lengths;
}

compiler::Plan plan_of_large(const std::string& text, std::vector<Descriptor> others, const compiler::Target& target) {
  constexpr std::int64_t side = 1'000'000;
  const std::vector<Descriptor> parts{f32({8 * side}), dense(DType::i32, {8 * side}), dense(DType::i32, {side + 1})};
  others.insert(others.begin(), parts.begin(), parts.end());
  return plan_of(fmt::format("A = csr(values, indices, indptr, {}); {}", side, text), others, target);
}

TEST_SUITE("compiler") {
  TEST_CASE("compressed rows are summed in every shape") {
    for (const std::int64_t longest : {3, 20, 300}) {
      const RowLengths lengths = uneven_rows(43, longest);
      check_compressed("A @ x", lengths, 29, {f32({29})});
      check_compressed("x @ A", lengths, 29, {f32({43})});
    }
    const RowLengths lengths = uneven_rows(21, 9);
    for (const std::int64_t width : {2, 3, 8, 20, 70, 160}) {
      check_compressed("maximum(A @ X + b, 0)", lengths, 13, {f32({13, width}), f32({width})});
      check_compressed("A.T @ X", lengths, 13, {f32({21, width})});
    }
    check_compressed("A @ X", lengths, 13, {f32({13, 5}, {1, 13})});
    check_compressed("A @ X", lengths, 13, {f32({3, 13, 6})});
    check_compressed("X @ A.T", lengths, 13, {f32({2, 3, 13})});
    check_compressed("X @ A", lengths, 13, {f32({4, 21})});
  }

  TEST_CASE("compressed rows are summed in every type") {
    for (const DType dtype : {DType::boolean, DType::i8, DType::i32, DType::u64, DType::f16, DType::bf16, DType::f64,
                              DType::c64, DType::c128}) {
      check_compressed("A @ x", uneven_rows(12, 5), 9, {dense(dtype, {9})}, dtype, DType::i64);
      check_compressed("A @ X", uneven_rows(12, 5), 9, {dense(dtype, {9, 6})}, dtype);
      check_compressed("A.mH @ x", uneven_rows(12, 5), 9, {dense(dtype, {12})}, dtype);
    }
  }

  TEST_CASE("compressed rows may be few, empty, or far longer than the others") {
    for (const RowLengths& lengths : std::vector<RowLengths>{{}, {0, 0}, {4}, {9000}, {0, 1, 0}}) {
      for (const std::int64_t columns : {1, 5}) {
        check_compressed("A @ x", lengths, columns, {f32({columns})});
        check_compressed("A @ X", lengths, columns, {f32({columns, 2})});
        check_compressed("x @ A", lengths, columns, {f32({std::ssize(lengths)})});
      }
    }
    RowLengths lengths = uneven_rows(1200, 4);
    // The first ends, and the second begins, just at the edge of a chunk.
    std::ranges::copy(RowLengths{1024, 513, 512, 100, 0, 3000}, lengths.begin());
    lengths.back() = 1500;
    check_compressed("b - A @ x", lengths, 50, {f32({1200}), f32({50})});
    check_compressed("A @ X", lengths, 50, {f32({50, 8})});
    check_compressed("sum(A * x[:, None] * y, 1)", lengths, 50, {f32({1200}), f32({50})});
    check_compressed("sum(A, 0)", lengths, 50, {});
    check_compressed("x @ A", RowLengths(3500, 20), 40, {f32({3500})});
  }

  TEST_CASE("compressed matrices are right in any formula") {
    const RowLengths lengths = uneven_rows(40, 6);
    const Descriptor vector = f32({40});
    for (const char* text : {"A", "A @ A", "exp(A * 0)", "sum(A)", "sum(abs(A), 0)", "sum(A * A, 1)", "diagonal(A)",
                             "trace(A)", "A[3]", "A[:, 5]", "sum(A != 0, 1)", "sum(A * A.T, 1)", "max(A, 1)",
                             "min(A, 0)", "max(abs(A))", "sum(A + 1, 1)", "sum((A + 1) * A)"})
      check_compressed(text, lengths, 40, {});
    for (const char* text : {"A.T @ A @ x", "(2 * A - A.T) @ x", "(diag_embed(x) - A) @ x", "x @ A @ x", "tril(A) @ x",
                             "A[5:30, 2:] @ x[2:]", "A[::2] @ x", "(A * x[:, None]) @ x", "(A - x) @ x",
                             "(abs(A) + A.T) @ x", "diag_embed(x) @ A @ diag_embed(x) @ x", "grad(x @ A @ x, values)",
                             "grad(sum((A @ x) ** 2), x)", "jvp(A @ x, values, values)"})
      check_compressed(text, lengths, 40, {vector});
    for (const char* text : {"(A * (X @ X.T)) @ X", "einsum('ij,ik,jk->i', A, X, X)", "grad(sum(X * (A @ X)), values)"})
      check_compressed(text, lengths, 40, {f32({40, 5})});
  }

  TEST_CASE("compressed matrices stay sparse in products and sums") {
    const Descriptor vector = f32({1'000'000});
    const Descriptor matrix = f32({1'000'000, 16});
    const std::vector<std::pair<const char*, std::vector<Descriptor>>> programs{
        {"A @ x", {vector}},
        {"A.T @ X", {matrix}},
        {"A.T @ A @ x", {vector}},
        {"A @ A @ A @ X", {matrix}},
        {"P = A @ A; P @ x + P.T @ x", {vector}},
        {"(A + A.T - 2 * diag_embed(x)) @ x", {vector}},
        {"(A / sum(A, 1, keepdims=True)) @ x", {vector}},
        {"(A - mean(A, 0)) @ X", {matrix}},
        {"x / diagonal(A)", {vector}},
        {"sum(abs(A), 0)", {}},
        {"sum(A * A.T)", {}},
        {"(A * (X @ X.T)) @ X", {matrix}},
        {"(A * exp(X @ X.T)) @ X", {matrix}},
        {"grad(sum(tanh(A @ X)), values)", {matrix}},
        {"jvp(A @ x, values, values)", {vector}}};
    for (const compiler::Target& target : {avx512_target(), compiler::hopper_target()}) {
      for (const auto& [text, others] : programs) {
        INFO(std::string(text), " on ", target.architecture);
        const compiler::Plan plan = plan_of_large(text, others, target);
        double flops = 0;
        for (const compiler::Step& step : plan.steps) flops += step.flops;
        CHECK(flops < 5e10);
        CHECK(plan.workspace_bytes < 2e9);
      }
    }
  }

  TEST_CASE("compressed rows are summed in the kernel that uses them") {
    const compiler::Plan plan = plan_of_large("b - A @ x", {f32({1'000'000}), f32({1'000'000})}, avx512_target());
    CHECK(plan.workspace_bytes < 1e4);
    CHECK(plan.steps.back().flops == 2 * 8e6 + 1e6);
  }

  TEST_CASE("compressed rows with bad indices touch nothing outside their tensors") {
    for (const char* text : {"A @ X", "A.T @ X", "exp(A) @ X"}) {
      std::vector<HostArray> inputs = compressed_parts(uneven_rows(30, 700), 30, DType::f32, DType::i32);
      inputs.push_back(HostArray::small_integers(f32({30, 2}), 0));
      const ir::Program program = program_of(fmt::format("A = csr(values, indices, indptr, 30, False); {}", text),
                                             descriptors_of_arrays(inputs));
      for (const auto& [place, value] : {std::pair{1, -5}, {7, 1 << 30}, {20, 0}, {30, 1 << 20}}) {
        inputs[1].set(place, std::int64_t{value});
        inputs[2].set(place, std::int64_t{value});
      }
      for (const Executor& executor : executors()) {
        HostArray got(fresh_outputs(program).front());
        CHECK_NOTHROW(executor.run(program, views_of(inputs), views_of({&got, 1}), {}));
        CHECK(got.is_intact());
      }
    }
  }
}

}  // namespace
}  // namespace tensorc::testing
