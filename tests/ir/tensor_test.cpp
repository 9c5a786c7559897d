#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "ir/layout.hpp"
#include "ir/tensor/interpret.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tensor/verify.hpp"
#include "tensorc/error.hpp"
#include "tests/support/programs.hpp"

namespace tensorc::ir {
namespace {

using Values = std::vector<double>;
constexpr DType f64 = DType::f64;

/// Runs a program of one row-major f64 input.
Values run(const Definition& input, const Definition& output, Values data) {
  Values result(element_count(output.shape()));
  interpret({{input}, {output}}, std::array{HostView{{f64, input.shape()}, data.data()}},
            std::array{HostView{{f64, output.shape()}, result.data()}});
  return result;
}

/// x + x, then that plus itself, and so on: a small graph, but a huge tree.
Scalar doubled(Scalar x, int times) {
  for (; times > 0; --times) x = binary(Op::add, x, x);
  return x;
}

struct Fixture {
  Definition a = Definition::input("A", 0, f64, {2, 3});
  Index i = Index::axis(0, 2);
  Index j = Index::axis(1, 3);
  Scalar element = load(a, {i, j});
  Values data{1, 2, 3, 4, 5, 6};

  Definition map(const Scalar& body, std::string name = "T") const {
    return Definition::map(std::move(name), {2, 3}, body);
  }
  Scalar shifted() const { return load(a, {i, j - 1}); }
  Scalar guarded(const Scalar& body) const { return select(at_most(1, j), body, zero(f64)); }
};

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE_FIXTURE(Fixture, "the interpreter maps, reduces, scans and gathers") {
    CHECK(run(a, map(guarded(shifted())), data) == Values{0, 1, 2, 0, 4, 5});
    CHECK(run(a, Definition::reduce("T", {2}, Op::mul, {3}, element), data) == Values{6, 120});
    CHECK(run(a, Definition::reduce("T", {}, Op::maximum, {2, 3}, element), data) == Values{6});
    CHECK(run(a, Definition::reduce("T", {2}, Op::mul, {0}, load(a, {i, 0})), data) == Values{1, 1});
    CHECK(run(a, Definition::scan("T", {2, 3}, 0, element), data) == Values{1, 2, 3, 5, 7, 9});
    CHECK(run(a, map(gather(a, {index_value(1 - i), index_value(j)})), data) == Values{4, 5, 6, 1, 2, 3});
    CHECK(run(a, map(doubled(element, 100)), data)[2] == 0x3p100);
  }

  TEST_CASE_FIXTURE(Fixture, "the interpreter rounds only at casts, and sums without loss") {
    const Scalar narrow = cast(element, DType::f16);
    const Scalar sum = cast(binary(Op::add, narrow, constant(0.25, DType::f16)), f64);
    CHECK(run(a, map(sum), {2049, 0, 0, 0, 0, 0})[0] == 2048.25);
    constexpr double inf = std::numeric_limits<double>::infinity();
    CHECK(run(a, Definition::reduce("T", {2}, Op::add, {3}, element), {1e100, 1, -1e100, 1, inf, 1}) == Values{1, inf});
  }

  TEST_CASE_FIXTURE(Fixture, "the interpreter reads its inputs before it writes over them") {
    Values other(6);
    interpret(
        {{a}, {map(unary(Op::neg, element)), a}}, std::array{HostView{{f64, {2, 3}}, data.data()}},
        std::array{HostView{{f64, {2, 3}, {-3, -1}}, &data.back()}, HostView{{f64, {2, 3}, {1, 2}}, other.data()}});
    CHECK(data == Values{-6, -5, -4, -3, -2, -1});
    CHECK(other == Values{1, 4, 2, 5, 3, 6});
  }

  TEST_CASE_FIXTURE(Fixture, "the interpreter refuses a stray load and a wrong tensor") {
    CHECK_THROWS_WITH(run(a, map(shifted()), data), doctest::Contains("subscript -1 leaves axis 1 of A"));
    const std::array flat{HostView{{f64, {6}}, data.data()}};
    CHECK_THROWS_WITH(interpret({{a}, {a}}, flat, flat), "input 0 must be f64[2,3], but is f64[6]");
  }

  TEST_CASE_FIXTURE(Fixture, "the verifier finds what constructors cannot") {
    CHECK_NOTHROW(verify({{a}, {map(guarded(shifted()))}}));
    const std::vector<std::pair<Scalar, const char*>> cases{
        {load(Definition::input("B", 1, f64, {}), {}), "B is not the program's input 1"},
        {index_value(Index::axis(2, 5)), "uses variable 2"},
        {index_value(floor_div(Index::axis(1, 9), 2)), "has extent 3"},
        {select(at_most(j, 0), shifted(), element), "A[i, j - 1] leaves axis 1"},
    };
    for (const auto& c : cases) CHECK_THROWS_WITH(verify({{a}, {map(c.first)}}), doctest::Contains(c.second));
  }

  TEST_CASE_FIXTURE(Fixture, "expressions print as people write them") {
    const Scalar two = constant(2.0, f64);
    const Scalar difference = binary(Op::sub, element, two);
    const std::vector<std::pair<Scalar, const char*>> cases{
        {at_most(j, i + 1), "j <= i + 1"},
        {at_most(j + 1, i), "j < i"},
        {at_most(j, 1), "j < 2"},
        {at_most(2, i + j), "i + j >= 2"},
        {same(i, j), "i == j"},
        {binary(Op::bit_or, at_most(i, j), unary(Op::bit_not, same(j, 1))), "(i <= j) | ~(j == 1)"},
        {two, "astype(2, f64)"},
        {select(at_most(i, j), two, two), "where(i <= j, astype(2, f64), 2)"},
        {binary(Op::sub, difference, difference), "A[i, j] - 2 - (A[i, j] - 2)"},
        {binary(Op::pow, unary(Op::neg, element), constant(-2.0, f64)), "(-A[i, j]) ** -2"},
        {binary(Op::mul, cast(element, DType::i64), index_value(floor_div(j, 2))), "astype(A[i, j], i64) * (j // 2)"},
    };
    for (const auto& [scalar, text] : cases) CHECK(to_string(scalar) == text);
  }

  TEST_CASE_FIXTURE(Fixture, "a printed program's names clash with nothing") {
    const Definition scale = Definition::input("j", 1, f64, {});
    const Definition masked = map(guarded(load(scale, {})), "tril");
    const Definition sums = Definition::scan("A", {2, 3}, 1, load(masked, {i, j}));
    const Definition total = Definition::reduce("+", {}, Op::add, {2, 3}, element);
    CHECK(to_string(Program{{a, scale}, {sums, total}}) ==
          "tril_1[i < 2, j_1 < 3] = where(j_1 >= 1, j[], 0)\n"
          "terms_1[i < 2, j_1 < 3] = tril_1[i, j_1]\n"
          "A_1 = cumsum(terms_1, 1)\n"
          "T[] = sum[i < 2, j_1 < 3](A[i, j_1])\n"
          "A_1, T\n");
  }

  TEST_CASE_FIXTURE(Fixture, "a shared expression is printed once, and keeps its guard") {
    const Definition result = map(guarded(doubled(shifted(), 60)));
    const std::string text = to_string(Program{{a}, {result}});
    CHECK(text.size() < 10'000);
    CHECK(to_string(result.body()).size() < 10'000);
    const Program parsed = testing::program_of(text, {{f64, {2, 3}}});
    CHECK(run(parsed.inputs[0], parsed.outputs[0], data) == run(a, result, data));
  }

  TEST_CASE("any constant reads back from a printed program") {
    constexpr double inf = std::numeric_limits<double>::infinity();
    const std::vector<std::pair<Number, DType>> cases{
        {std::numeric_limits<std::int64_t>::min(), DType::i64},
        {~std::uint64_t{0}, DType::u64},
        {true, DType::boolean},
        {-0.0, DType::f32},
        {0.1, DType::bf16},
        {1e22, DType::f64},
        {-inf, DType::f16},
        {std::nan(""), DType::f32},
        {std::complex(-1.0, 0.1), DType::c64},
        {std::complex(-inf, -inf), DType::c128},
        {std::complex(0.0, std::nan("")), DType::c128},
    };
    for (const auto& [value, dtype] : cases) {
      const Program program{{}, {Definition::map("T", {}, constant(value, dtype))}};
      INFO(to_string(program));
      std::complex<double> storage;
      interpret(testing::program_of(to_string(program), {}), {}, std::array{HostView{{dtype, {}}, &storage}});
      CHECK(to_string(read_element(dtype, &storage), dtype) == to_string(convert(value, dtype), dtype));
    }
  }
}

}  // namespace tensorc::ir
