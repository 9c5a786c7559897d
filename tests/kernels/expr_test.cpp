#include <algorithm>
#include <array>
#include <vector>

#include <doctest/doctest.h>

#include "kernels/table.hpp"
#include "kernels/trace.hpp"
#include "tensorc/error.hpp"
#include "tensorc/ops.hpp"
#include "tests/kernels/examples.hpp"

namespace {

namespace tc = tensorc;
using tc::Expr;
using Function = std::function<Expr(const Expr&)>;

/// Traces `function` on an f32 input of this shape.
tc::ir::Definition traced(const tc::Shape& shape, const Function& function) {
  const auto body = [&](const std::vector<Expr>& inputs) { return std::vector{function(inputs[0])}; };
  return tc::kernels::trace(body, std::array{std::string("A")}, std::array{tc::Descriptor(tc::DType::f32, shape)})
      .program.outputs[0];
}

}  // namespace

TEST_SUITE("kernels") {
  TEST_CASE("C++ builds the same IR as the language, with the same defaults") {
    const std::pair<const char*, Function> cases[] = {
        {"tril(A) @ triu(A).mT", [](const Expr& a) { return matmul(tril(a), triu(a).mT()); }},
        {"2 * A - 0.5 / A > 1", [](const Expr& a) { return 2U * a - 0.5F / a > 1L; }},
        {"A ** 2 // 1 * 2j", [](const Expr& a) { return floor_divide(pow(a, 2), 1) * std::complex(0.0, 2.0); }},
        {"A[None, ..., 1::2][0]",
         [](const Expr& a) { return a[{tc::NewAxis{}, tc::Ellipsis{}, tc::Slice{1, {}, 2}}][0]; }},
        {"A[0, 1]", [](const Expr& a) { return a[{0, 1}]; }},
        {"A[astype(A, i32)]", [](const Expr& a) { return a[tc::astype(a, tc::DType::i32)]; }},
        {"A[1:, astype(A, i32)]", [](const Expr& a) { return a[{tc::Slice{1}, tc::astype(a, tc::DType::i32)}]; }},
        {"p = astype(A, i32); scatter_add(A, p, 2)",
         [](const Expr& a) { return tc::scatter_add(a, tc::astype(a, tc::DType::i32), 2); }},
        {"p = astype(A, i32); scatter_add(A, (p, p), 2)",
         [](const Expr& a) {
           const Expr p = tc::astype(a, tc::DType::i32);
           return tc::scatter_add(a, {p, p}, 2);
         }},
        {"diag_embed(diagonal(A)) + trace(A)", [](const Expr& a) { return diag_embed(diagonal(a)) + trace(a); }},
        {"sum(A) + max(A, 0) + mean(A, (0, 1))", [](const Expr& a) { return sum(a) + max(a, 0) + mean(a, {0, 1}); }},
        {"cumsum(softmax(flip(pad(A, 1))))", [](const Expr& a) { return cumsum(softmax(flip(pad(a, {{1, 1}})))); }},
        {"gemm(A, A, alpha=3, trans_a=True)",
         [](const Expr& a) { return gemm(a, a, {}, {.alpha = 3, .trans_a = true}); }},
    };
    for (const auto& example : cases) {
      INFO(std::string(example.first));
      CHECK(traced({2, 3}, example.second) == tc::testing::traced_example(example.first).outputs[0]);
    }
  }

  TEST_CASE("every spelling of a product is the same reduction") {
    const tc::ir::Program program = tc::testing::traced_example(
        "C[i, j] = sum[k](A[i, k] * S[k, j]); C, A @ S, einsum('ab,bc', A, S), tensordot(A, S, 1), gemm(A, S)");
    for (const tc::ir::Definition& output : program.outputs) CHECK(output == program.outputs[0]);
    CHECK(tc::testing::traced_example("einsum('ab,bc,cd,d', A, S, S, v)").outputs[0].reduced() == tc::Shape{3, 3, 3});
  }

  TEST_CASE("an einsum with more labels than the IR has variables is split") {
    std::string subscripts = "...";
    for (char c = 'a'; c <= 'z'; ++c) subscripts += {',', c, static_cast<char>(c - 'a' + 'A')};
    const tc::ir::Definition result = traced({2, 1}, [&](const Expr& a) {
      std::vector<Expr> operands(27, a);
      operands[0] = broadcast_to(a[{0, 0}], tc::Shape(20, 1));
      return einsum(subscripts + "->...z", operands);
    });
    CHECK(result.rank() == 21);
    CHECK(result.shape().back() == 2);
  }

  TEST_CASE("ops work up to the greatest rank") {
    tc::Shape shape(tc::max_rank, 1);
    shape[0] = shape[30] = shape[31] = 2;
    CHECK(traced(shape, [](const Expr& a) { return matmul(tril(a), softmax(a, tc::Axes())); }).shape() == shape);
    CHECK(traced(shape, [](const Expr& a) { return tensordot(a, a, tc::max_rank); }).rank() == 0);
    CHECK_THROWS_WITH_AS(traced(shape, [](const Expr& a) { return diag_embed(a); }),
                         "diag_embed: the result would have rank 33; the limit is 32", tc::Error);
  }

  TEST_CASE("an input of one trace is refused in another") {
    std::vector<Expr> kept;
    traced({2}, [&](const Expr& a) { return (kept = {a, a * 2, tc::eye(2)}).front(); });
    for (const tc::Shape& shape : {tc::Shape{2}, tc::Shape{3}}) {
      for (const Expr& leaked : {kept[0], kept[1]}) {
        CHECK_THROWS_WITH_AS(traced(shape, [&](const Expr& a) { return a + sum(leaked); }),
                             doctest::Contains("another trace"), tc::Error);
      }
    }
    CHECK(traced({2}, [&](const Expr& a) { return a + kept[2]; }).rank() == 2);
  }

  TEST_CASE("a result is in blocks only if to_blocks comes last") {
    const tc::Shape shape{2, 2};
    for (const tc::DType dtype : {tc::DType::boolean, tc::DType::f32}) {
      const auto body = [&](const std::vector<Expr>& inputs) {
        const Expr b = to_blocks(inputs[0]);
        return std::vector{b,       +b,      abs(b),           floor(b),          ceil(b),
                           conj(b), real(b), astype(b, dtype), reshape(b, shape), broadcast_to(b, shape)};
      };
      const auto in_blocks =
          tc::kernels::trace(body, std::array{std::string("A")}, std::array{tc::Descriptor(dtype, shape)}).in_blocks;
      CHECK(in_blocks.front());
      CHECK(std::ranges::count(in_blocks, true) == 1);
    }
  }

  TEST_CASE("the catalogue describes each op") {
    const std::vector<tc::OpInfo> ops = tc::list_ops();
    for (const tc::OpInfo& op : ops) {
      CHECK(tc::kernels::find_op(op.name)->summary == op.summary);
      CHECK(!op.summary.empty());
    }
    CHECK(std::ranges::find(ops, "tril", &tc::OpInfo::name)->signature == "tril(A, k=0, fill=0, axes=(-2, -1))");
    CHECK(std::ranges::find(ops, "eye", &tc::OpInfo::name)->signature == "eye(n, m=None, k=0, dtype=f64)");
  }

  TEST_CASE("arguments are matched as in Python") {
    tc::testing::check_results({
        {"tril(k=-1, A=A)", "f32[2,3] 0 0 0 4 0 0"},
        {"tril(A, astype(-1, i8))", "f32[2,3] 0 0 0 4 0 0"},
        {"tril(A, astype(0, u64))", "f32[2,3] 1 0 0 4 5 0"},
    });
    tc::testing::check_faults({
        {"tril()", "'A' is missing"},
        {"exp(A, A)", "too many arguments; it is called as exp(x)"},
        {"tril(A, offset=1)", "has no parameter 'offset'"},
        {"tril(A, 1, k=1)", "got 'k' twice"},
        {"tril(k=1, A)", "a positional argument follows a keyword"},
        {"tril(A, s)", "k must be an integer literal of at most 64 bits, but is f32[]"},
        {"sum(A, 2**32)", "axis must be None, an axis or a tuple of axes"},
        {"astype(A, 'f32')", "dtype must be a type"},
        {"concat(A)", "arrays must be a tuple of tensors"},
    });
  }
}
