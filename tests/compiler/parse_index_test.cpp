#include <algorithm>

#include <doctest/doctest.h>

#include "ir/tensor/print.hpp"
#include "ir/tensor/walk.hpp"
#include "tests/kernels/examples.hpp"

using namespace tensorc;
using namespace tensorc::testing;

namespace {

/// How many nodes of this kind the first result's own body has.
std::ptrdiff_t count_of(ir::Op op, std::string_view program) {
  return std::ranges::count(ir::nodes_of(traced_example(program).outputs[0].body()), op, &ir::Scalar::op);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("an index takes its extent from a bound or a subscript") {
    check_results({
        {"T[j, i] = A[i, j]", "f32[3,2] 1 4 2 5 3 6"},
        {"n = 1; y[i < n + 1] = v[i]", "f32[2] 1 2"},
        {"y[i] = (A @ S)[i, -1] + sum(v)", "f32[2] 48 102"},
        {"y[i] = v @ v * v[i] + s", "f32[3] 16 30 44"},
        {"T[] = s; U[] = T[] + 1", "f32[] 3"},
        {"y[i] = sum[k](E[i, k]); y, sum[i, k](E[i, k])", "f32[0]; f32[] 0"},
    });
    check_faults({
        {"y[i] = A[i, i]", "'i' has extent 2 in 'A', but 3 in 'A'"},
        {"y[i] = A[i]", "'A' is f32[2,3], so in index notation it takes 2 subscripts, not 1"},
        {"y[i < 3] = v + i", "needs one element here, but this is f32[3]"},
        {"y[i < 3] = v[i / 2]", "a subscript must be an integer, but is f64"},
        {"y[i < -1] = 0", "negative"},
        {"y[i < s] = 0", "a bound must be an integer literal"},
    });
  }

  TEST_CASE("an index is an i64 that promotes like a literal") {
    check_results({
        {"y[i] = v[i] * i; w[i < 3] = i; h[i < 3] = i / 2; y, w, h", "f32[3] 0 2 6; i64[3] 0 1 2; f64[3] 0 0.5 1"},
        {"y[i < 4] = -i // 2 * 10 + i % -3", "i64[4] 0 -12 -11 -20"},
        {"y[i < 3] = i * 2**62", "i64[3] 0 4611686018427387904 -9223372036854775808"},
        {"y[i < 2] = (i < 2**63 - 1) & (i > -2**63)", "bool[2] True True"},
        {"y[i < 2] = astype(7, u8) < i * 256", "bool[2] False True"},
    });
  }

  TEST_CASE("a reducer keeps its operand's type") {
    check_results({
        {"sum[i](p[i]), prod[i](v[i]), max[i, j](A[i, j]), min[i](p[i])", "i32[] 6; f32[] 6; f32[] 6; i32[] -2"},
        {"sum[i](m[i]), prod[i](m[i]), sum[i < 5](i)", "bool[] True; bool[] False; i64[] 10"},
        {"A / sum[k](v[k]) * 6", "f32[2,3] 1 2 3 4 5 6"},
        {"y[i] = sum[j](A[i, j] * max[k](S[k, j] - A[i, j]))", "f32[2] 36 45"},
    });
    check_faults({{"max[k < 0](k)", "has no value"}});
  }

  TEST_CASE("a nested reducer is defined over only the indices that it uses") {
    const ir::Program program = traced_example("T[j < 5, i] = where(j <= i, j + sum[k](A[i, k]), 0)");
    CHECK(ir::operands_of(program.outputs[0]) == traced_example("sum(A, 1)").outputs);
  }

  TEST_CASE("a where on indices guards subscripts") {
    check_results({
        {"y[i < 4] = where(i > 0, v[i - 1], 0)", "f32[4] 0 1 2 3"},
        {"y[i < 5] = where((i < 1) | (i > 3), 9, v[i - 1])", "f32[5] 9 1 2 3 9"},
        {"y[i < 4] = where(y=0, x=v[i], condition=i != 3)", "f32[4] 1 2 3 0"},
        {"y[i < 2] = sum[k < 3](where(2 * i + k < 3, v[2 * i + k], 0))", "f32[2] 6 3"},
        {"y[i < 3] = where((i > 0) & (v[i] < 3), sum[k](A[i - 1, k]), -1)", "f32[3] -1 6 -1"},
        {"y[i < 3] = where(i == 0, 0, sum[k](max[l < 1](A[i - 1, k + l]) * v[k]))", "f32[3] 0 14 32"},
        {"y[i < 1] = where(i > 0, v[i - 9], 5)", "f32[1] 5"},
    });
    check_faults({
        {"y[i] = v[i] - v[i - 1]",
         "'v' may be read out of bounds: it is f32[3], and its subscript on axis 0 may reach -1"},
        {"y[i < 1] = v[i - 1]", "may reach -1"},
        {"y[i < 4] = v[i]", "may reach 3"},
        {"y[i < 5] = where(i < 4, v[i], 0)", "may reach 3"},
        {"y[i < 4] = where(i < 3, 0, v[i])", "may reach 3"},
        {"y[i] = where(m[i], v[i + 1], 0)", "may reach 3"},
        {"y[i] = where((i < 2) | m[i], v[i + 1], 0)", "may reach 3"},
        {"y[i < 4] = (i < 3) * v[i]", "may reach 3"},
    });
  }

  TEST_CASE("other subscripts gather, if they are sure to be in range") {
    check_results({
        {"y[i < 4] = v[i * i % 3]", "f32[4] 1 2 2 1"},
        {"y[i] = S[i, p[i] % 3]", "f32[3] 2 5 8"},
        {"y[i] = v[minimum(maximum(p[i], 0), 2)] + v[p[i] & 1]", "f32[3] 5 2 4"},
        {"y[i < 5] = v[abs(i - 2)] * v[where(i < 3, i, 4 - i)]", "f32[5] 3 4 3 4 3"},
        {"y[i < 3] = where(i * i < 3, v[i * i], 0)", "f32[3] 1 2 0"},
        {"y[i] = where((p[i] >= 0) & (p[i] < 3), v[p[i]], -1)", "f32[3] -1 -1 2"},
    });
    check_faults({
        {"y[i] = v[p[i]]", "'v' may be read out of bounds"},
        {"y[i] = v[p[i] % 4]", "may reach 3"},
        {"y[i] = v[minimum(abs(p[i]), 2)]", "may reach -2147483648"},
        {"y[i] = where(p[i] < 3, v[p[i]], 0)", "may reach -2147483648"},
        {"y[i < 3] = v[i ** 2]", "may reach 4"},
    });
  }

  TEST_CASE("quasi-affine subscripts and comparisons stay indices") {
    const std::string_view program = "T[i < 6, j < 3] = where(2 * j - i % 2 < i // 2, S[i // 2, (i + j) % 3], 0)";
    CHECK(count_of(ir::Op::inequality, program) == 1);
    CHECK(count_of(ir::Op::load, program) == 1);
    CHECK(count_of(ir::Op::index, program) == 0);
    CHECK(traced_example("T[i, j] = where(j <= i, A[i, j], 0)").outputs == traced_example("tril(A)").outputs);
  }

  TEST_CASE("printed IR reads back with the same results") {
    for (const std::string_view program :
         {"softmax(tril(A, fill=-inf) @ S), cumsum(X, 1), max(m)", "pad(concat((v, p)), 2)[::-2], reshape(X.T, (4, 3))",
          "diag_embed(z * (1 - 2j), -1), sum(E, 0), s", "y[i] = v[p[i] % 3] * i"}) {
      CHECK(results_of_example(ir::to_string(traced_example(program))) == results_of_example(program));
    }
  }
}
