// Matrices that are streamed, though a few of their elements are read as well.

#include <cstdint>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "compiler/parse/parse.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/streaming.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// Each is the last statement of a program with the scores `S`, and `z`, a reduction of their rows.
const std::vector<std::string> picking_statements{
    "r[i] = z[i] - S[i, y[i] % 32]",
    "z + logsumexp(S, 0) - 2 * diagonal(S)",
    "L[i, j] = S[i, j] / 4 - z[i]; r[i] = L[i, y[i] % 32] + sum[j](exp(L[i, j] / 64))",
    "z - take(S, y % 1000)",
    "r[i] = z[i] - where(i > 0, S[i - 1, y[i - 1] % 32], 0)",
    "r[i] = z[i] - where((y[i] >= 0) & (y[i] < 32), S[i, y[i]], 0)",
    "r[i] = z[i] - where(i > 1, S[i, i - 2], 7)",
    "P = pad(S, ((0, 0), (2, 0))); r[i] = z[i] - P[i, y[i] % 32]",
    "T = tril(S); r[i] = z[i] - T[i, y[i] % 32]",
};

Example picking(const std::string& statement, std::int64_t length) {
  Example example{"S = H @ transpose(W); z = logsumexp(S, 1); " + statement, {}};
  for (const std::string& name : compiler::parse(example.text).inputs)
    example.inputs.push_back(name == "y" ? Descriptor(DType::i64, {length}, {}, 64) : f32({length, 24}));
  return example;
}

TEST_SUITE("compiler") {
  TEST_CASE("picked elements are right") {
    int streamed = 0;
    const std::vector<Executor> streaming =
        streaming_executors([&](const Executor&, const compiler::Plan& plan) { streamed += streamed_steps(plan); });
    for (const std::string& statement : picking_statements) {
      const Trial trial(picking(statement, 37));
      streamed = 0;
      for (const Executor& executor : streaming) trial.check(executor);
      CHECK_MESSAGE(streamed > 0, statement);
    }
  }

  TEST_CASE("picked elements leave the workspace linear in the length") {
    constexpr std::int64_t length = 4096;
    for (const std::string& statement : picking_statements) {
      const Example example = picking(statement, length);
      CHECK_MESSAGE(plan_of(example.text, example.inputs, avx2_target()).workspace_bytes <= 512 * length, statement);
    }
  }

  TEST_CASE("an element that is compared with its matrix is read from it") {
    constexpr std::int64_t length = 1024;
    const Example rank = picking("r[i] = z[i] + sum[j](where(S[i, j] > S[i, y[i] % 32], 1.0, 0.0))", length);
    CHECK(plan_of(rank.text, rank.inputs, avx2_target()).workspace_bytes >= 4 * length * length);
  }
}

}  // namespace
}  // namespace tensorc::testing
