#include "compiler/parse/parse.hpp"

#include <doctest/doctest.h>

#include "compiler/parse/grammar.hpp"
#include "tensorc/error.hpp"
#include "tests/kernels/examples.hpp"

using namespace tensorc;
using namespace tensorc::testing;

namespace {

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (int n = 0; n < count; ++n) text += piece;
  return text;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("inputs are the names used before they are defined, in order") {
    using Names = std::vector<std::string>;
    CHECK(compiler::parse("P = tril(L, fill=c) @ G; P + L * b").inputs == Names{"L", "c", "G", "b"});
    CHECK(compiler::parse("x = x + 1; y[i] = sum[k](w[k] * x[i]); y * i").inputs == Names{"x", "w", "i"});
    CHECK(compiler::parse("eye(2, dtype=f32) * inf").inputs.empty());
    CHECK(compiler::parse("single = f32; eye(2, dtype=single)").inputs.empty());
  }

  TEST_CASE("a first line with lambda declares the inputs") {
    using Names = std::vector<std::string>;
    CHECK(compiler::parse("lambda A, B, v: A @ v + B @ v").inputs == Names{"A", "B", "v"});
    CHECK(compiler::parse("# a note\n\nlambda unused, b, a,:\n  c = a + b; c\n").inputs == Names{"unused", "b", "a"});
    CHECK(compiler::parse("lambda: eye(2)").inputs.empty());
    CHECK(compiler::parse("lambda k, A: y[i] = A[i, k] * A[k, i]").inputs == Names{"k", "A"});
    CHECK(compiler::parse("lambda * x + y[lambda:]").inputs == Names{"lambda", "x", "y"});
    CHECK(compiler::parse("lambda = 2; lambda * x").inputs == Names{"x"});
    CHECK(compiler::parse("lambda x, lambda: lambda * x").inputs == Names{"x", "lambda"});
    check_results({{"lambda A, v, s: s = s + 1; v * s", "f32[3] 3 6 9"}});
  }

  TEST_CASE("a tensor's shape and type are literals") {
    check_results({
        {"A.shape[0], A.T.shape[-1], A.ndim, A.size", "i64[] 2; i64[] 2; i64[] 2; i64[] 6"},
        {"m, n = A.shape; eye(m, n, dtype=A.dtype) * n", "f32[2,3] 3 0 0 0 3 0"},
        {"reshape(v, (1, v.shape[0]))[:, :A.shape[0]] / A.shape[0]", "f32[1,2] 0.5 1"},
        {"shape = A.shape; y[i < A.shape[0]] = v[i] * shape[1] + v.shape[0]", "f32[2] 6 9"},
    });
    CHECK(fault_of_example("A.shape[2]").find("a literal from -2 to 1") != std::string::npos);
  }

  TEST_CASE("the last statement gives the results") {
    check_results({
        {"a = s + 1", "f32[] 3"},
        {"a = s + 1; a = a * a; a, s,", "f32[] 9; f32[] 2"},
        {"a = s + 1, b = a + 1", "f32[] 3; f32[] 4"},
        {"(s, 1)", "f32[] 2; i64[] 1"},
        {"k = 1; shape = (k, -k); reshape(v, shape)", "f32[1,3] 1 2 3"},
    });
  }

  TEST_CASE("definitions are named after variables") {
    const ir::Program program = traced_example("L = tril(S); y[i] = sum[k](L[i, k]); B = S; L, y, B");
    CHECK(program.outputs[0].name() == "L");
    CHECK(program.outputs[1].name() == "y");
    CHECK(program.outputs[2].name() == "S");
  }

  TEST_CASE("operators bind as in Python") {
    check_results({
        {"2 + 3 * 4, 10 - 3 - 2, 24 // 4 * 2", "i64[] 14; i64[] 5; i64[] 12"},
        {"-2 ** 2, 2 ** 3 ** 2, 2 * -+3, ~1 + 1", "i64[] -4; i64[] 512; i64[] -6; i64[] -1"},
        {"1 | 6 & 3 + 1, 1 | 2 == 3", "i64[] 5; bool[] True"},
        {"1 << 2 + 1, 64 >> 1 >> 2, 6 & 1 << 2, 1 | 6 ^ 3 & 5, 1 << 2 < 5",
         "i64[] 8; i64[] 8; i64[] 4; i64[] 7; bool[] True"},
        {"y[i < 3] = 1 << i ^ i", "i64[3] 1 3 6"},
        {"2 * A.T[0] @ A[:, 0] ** 2", "f32[] 130"},
    });
  }

  TEST_CASE("a caret between floats is taken for a power") {
    for (const char* text : {"v ^ 2", "2 ^ 0.5", "exp(-s^2 / 2)", "y[i] = v[i]^2"})
      CHECK(fault_of_example(text).find("a power is written **") != std::string::npos);
  }

  TEST_CASE("numbers are spelled as in Python") {
    check_results({
        {"1_000, 0xfe+1, 1., .5, 1e-2, 2.5E+1", "i64[] 1000; i64[] 255; f64[] 1; f64[] 0.5; f64[] 0.01; f64[] 25"},
        {"1 - 2j, -inf, nan, 5e-324 > 0", "c128[] 1-2j; f64[] -inf; f64[] nan; bool[] True"},
    });
  }

  TEST_CASE("text is read as people save it") {
    check_results({
        {"\xEF\xBB\xBF# caf\xC3\xA9\r\n\r\na\t=\ts + 1;\r\n\r\n  a * 2 ;\r\n# the end", "f32[] 6"},
        {"a = 1\rsum(\n  v,  # rows\n  axis=0,\n) + \\\n a\n\n", "f32[] 7"},
    });
  }

  TEST_CASE("a fault quotes its line, with a caret") {
    CHECK(fault_of_example("B = A\r\n\tC = B @ A\nC") ==
          "line 2, column 8: matmul: the inner extents of f32[2,3] and f32[2,3] differ: 3 and 2\n"
          "     C = B @ A\n"
          "           ^");
    CHECK(fault_of_example("1 + softmx(A)") ==
          "line 1, column 5: unknown op 'softmx'; did you mean 'softmax'?\n"
          "    1 + softmx(A)\n"
          "        ^~~~~~");
    CHECK(fault_of_example(repeated("1 + ", 1000) + "$" + repeated(" + 1", 1000)).size() < 400);
  }

  TEST_CASE("faults of syntax need no shapes") {
    const Expectation faults[] = {
        {" # nothing\n", "the program is empty"},
        {"a +\nb", "expected a value, but the line ends"},
        {"a b", "but found 'b'"},
        {"exp(a b)", "expected ',' or ')'"},
        {"tril(a", "'(' is never closed"},
        {"a)", "closes nothing"},
        {"a[0)", "does not match"},
        {"einsum(\"ii, a)", "string is never closed"},
        {"a $ 2", "unexpected character '$'"},
        {"a \u2212 a", "write -"},
        {"a\u00a0+ a", "a no-break space"},
        {"np.tril(a)", "write tril(...)"},
        {"np.linalg.inv(a)", "no prefix: write inv(...)"},
        {"numpy.concatenate((a, b))", "write concat(...)"},
        {"np.power(a, 2)", "a ** b"},
        {"a[:, np.newaxis]", "write None"},
        {"astype(a, np.float32)", "write f32"},
        {"-np.inf", "write inf"},
        {"np.softmx(a)", "did you mean 'softmax'?"},
        {"(a + b).sum(0, keepdims=True)", "not methods: write sum((a + b), 0, keepdims=True)"},
        {"a.T.max()", "write max(a.T)"},
        {"a.real", "write real(a)"},
        {"a.reshape(2, -1)", "write reshape(a, (2, -1))"},
        {"a.reshape((2, -1))", "write reshape(a, (2, -1))"},
        {"a.dot(b)", "a @ b"},
        {"diago(a)", "did you mean 'diagonal'?"},
        {"lambda a, b: a + c", "'c' is neither defined above nor declared"},
        {"lambda a, a: a", "'a' is declared twice"},
        {"lambda a, sum: a", "'sum' is reserved"},
        {"lambda a b: a", "expected ',' or ':'"},
        {"lambda a=1: a", "expected ',' or ':'"},
        {"lambda a:\n", "expected a result"},
        {"lambda (a, b): a", "without brackets"},
        {"c = 2\nlambda a: a * c", "must start the program"},
        {"C[i,j] = A[i,k] * B[k,j]", "'k' is not bound: to sum over it, write sum[k](...)"},
        {"y[i] = A[i, j] * B[j, k] * x[k]", "sum[j, k]"},
        {"lambda A: y[i] = A[i, j]", "sum[j]"},
        {"\xff\xfe", "UTF-16"},
        {"A + \xff", "unexpected byte 0xff"},
        {"2a", "'2a' is no number"},
        {"18446744073709551616", "does not fit in a 64-bit integer"},
        {"a < b < c", "do not chain"},
        {"a.strides", "T, mT, mH, shape"},
        {"a, b = c, d", "one name and one value"},
        {"sum = a", "'sum' is reserved"},
        {"f32 = a", "'f32' is reserved"},
        {"take + 1", "cannot name a tensor"},
        {"amax(a)", "write max"},
        {"astype(a, float32)", "'float32' is not a type"},
        {"eye(2, dtype=int)", "'int' is not a type"},
        {"tril(a, q=1)", "no parameter 'q'"},
        {"y[i] = i", "the extent of 'i' is unknown"},
        {"y[i] = y[i]", "cannot read itself"},
        {"y[i] = sum[i](a[i])", "already bound"},
        {"y[i] = sum(a[i])", "'i' cannot be used in sum"},
        {"y[i] = a[i, :]", "subscript with slices"},
        {"y[i < 3, j < i] = 0", "a bound"},
        {"y[0] = a", "the name of an index"},
    };
    for (const Expectation& fault : faults) {
      CHECK_THROWS_WITH_AS(compiler::parse(fault.program), doctest::Contains(fault.expected.data()), Error);
    }
  }

  TEST_CASE("nesting is bounded, and chains are not") {
    const int deep = compiler::max_nesting - 1;
    CHECK(results_of_example(repeated("abs(", deep) + "s" + repeated(")", deep)) == "f32[] 2");
    constexpr int many = 20000;
    for (const std::string& text : {repeated("(", many) + "s" + repeated(")", many), repeated("-", many) + "s",
                                    repeated("s ** ", many) + "s", "s" + repeated(".T", many)}) {
      CHECK(fault_of_example(text).find("nests more than") != std::string::npos);
    }
    CHECK(results_of_example("0" + repeated(" + 1", many)) == "i64[] 20000");
    CHECK(results_of_example(repeated("s = s + 1\n", 1000)) == "f32[] 1002");
  }
}
