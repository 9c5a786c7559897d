// What a forward pass saves, and the plans of gradients.

#include <array>
#include <limits>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "compiler/plan/workspace.hpp"
#include "compiler/saving/min_cut.hpp"
#include "compiler/saving/rounded.hpp"
#include "compiler/saving/saved.hpp"
#include "ir/layout.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// For a program whose first result is the forward one, and whose last input is its cotangent. It leaves out inputs.
std::string saved_by(std::string_view text, const std::vector<Descriptor>& inputs, const compiler::Target& target) {
  const ir::Program program = program_of(text, inputs);
  const compiler::Passes passes{{program.outputs.front()},
                                {program.outputs.front()},
                                {program.outputs.begin() + 1, program.outputs.end()},
                                {program.inputs.back()},
                                [](const ir::Definition&) { return true; }};
  std::vector<std::string> shapes;
  for (const ir::Definition& tensor : compiler::choose_saving(passes, compiler::CostModel(target, {})).saved) {
    if (tensor.kind() != ir::Definition::Kind::input) shapes.push_back(ir::to_string(tensor.shape()));
  }
  return fmt::format("{}", fmt::join(shapes, " "));
}

double flops_of(std::string_view text, const std::vector<Descriptor>& inputs) {
  double flops = 0;
  for (const compiler::Step& step : plan_of(text, inputs, avx2_target()).steps) flops += step.flops;
  return flops;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a least cut takes the cheap edges, and the last of equal ones") {
    using compiler::FlowNetwork;
    FlowNetwork network;
    const auto [a, b, c] = std::array{network.add_vertex(), network.add_vertex(), network.add_vertex()};
    network.add_edge(FlowNetwork::source, a, 2);
    network.add_edge(a, b, 2);
    network.add_edge(FlowNetwork::source, c, 1);
    network.add_edge(c, b, 5);
    network.add_edge(b, FlowNetwork::sink, std::numeric_limits<double>::infinity());
    CHECK(network.sink_side() == std::vector{false, true, false, true, true});
  }

  TEST_CASE("attention saves its result and its rows' statistics, and a wide product is saved") {
    const Descriptor heads = f32({4, 1024, 64});
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      CHECK(saved_by("O = softmax(tril(Q @ K.mT / 8, fill=-inf), -1) @ V; O, vjp(O, Q, G), vjp(O, K, G), vjp(O, V, G)",
                     {heads, heads, heads, heads}, target) == "(4, 1024, 1) (4, 1024, 1) (4, 1024, 64)");
      CHECK(saved_by("Y = sin(X @ U) @ W; Y, vjp(Y, U, G)",
                     {f32({4096, 1024}), f32({1024, 2048}), f32({2048, 1024}), f32({4096, 1024})},
                     target) == "(4096, 2048)");
      CHECK(saved_by("Y = sin(X * 2); Y, vjp(Y, X, G)", {heads, heads}, target).empty());
    }
  }

  TEST_CASE("only scores under a logarithm have to be rounded in both passes") {
    const Descriptor half(DType::bf16, {8, 8});
    const auto count = [&](std::string_view text) {
      return compiler::rounded_in_both_passes(program_of(text, {half, half}).outputs).size();
    };
    CHECK(count("logsumexp(A @ B * 3, 1)") == 2);
    CHECK(count("log_softmax(tanh(A * 2) @ B)") == 1);
    CHECK(count("log(abs(softmax(A @ B) @ B))") == 0);
  }

  TEST_CASE("a gradient keeps the structure of its formula") {
    const Descriptor matrix = f32({1024, 1024});
    const Descriptor vector = f32({1024});
    const double product = flops_of("A @ B", {matrix, matrix});
    CHECK(flops_of("vjp(tril(A) @ B, A, G)", {matrix, matrix, matrix}) < 0.65 * product);
    CHECK(flops_of("vjp(tril(A @ B), A, G)", {matrix, matrix, matrix}) < 0.65 * product);
    CHECK(flops_of("grad(trace(A @ B), A)", {matrix, matrix}) < 0.01 * product);
    CHECK(flops_of("grad(sum(tanh(A @ B @ v)), B)", {matrix, matrix, vector}) < 0.01 * product);

    const Descriptor heads = f32({2, 8192, 32});
    const auto linear = "O = tril(Q @ K.mT) @ V / 7; vjp(O, Q, G), vjp(O, K, G), vjp(O, V, G)";
    CHECK(flops_of(linear, {heads, heads, heads, heads}) < 3 * flops_of("tril(Q @ K.mT) @ V", {heads, heads, heads}));
  }

  TEST_CASE("a loss over stored scores stores nothing else of their size") {
    const std::vector<Descriptor> inputs{
        {DType::bf16, {2048, 1024}}, {DType::bf16, {8000, 1024}}, {DType::i32, {2048, 1}}};
    const auto text = R"(
        S = H @ W.mT
        loss = sum(take_along_axis(log_softmax(astype(S, f32), 1), p % 8000, 1))
        S, grad(loss, H), grad(loss, W))";
    CHECK(plan_of(text, inputs, compiler::cuda_target(90)).workspace_bytes < 1.3 * 2048 * 8000 * 2);
  }

  TEST_CASE("a temporary takes the place of a donated input only if each element is made from its own") {
    const Descriptor matrix(DType::f32, {640, 640}, {}, 64);
    const auto workspace = [&](std::string_view text) {
      const ir::Program program = program_of(text, {matrix, matrix});
      return compiler::compile(program, std::vector{matrix, matrix}, fresh_outputs(program), avx2_target(),
                               {.strict = true}, {}, std::array{0})
          .workspace_bytes;
    };
    CHECK(workspace("sin(A) @ B") == 0);
    CHECK(workspace("sin(A + A.T) @ B") > 0);
    CHECK(workspace("sin(A - sum(A, 1, True)) @ B") > 0);
    CHECK(workspace("sin(A) @ A, B") > 0);
  }

  TEST_CASE("later temporaries live in a donated input that is dead") {
    const Descriptor matrix(DType::f32, {640, 640}, {}, 64);
    const auto workspace = [&](std::string_view text, std::span<const int> donated) {
      const ir::Program program = program_of(text, {matrix, matrix});
      return compiler::compile(program, std::vector{matrix, matrix}, fresh_outputs(program), avx2_target(),
                               {.strict = true}, {}, donated)
          .workspace_bytes;
    };
    CHECK(workspace("A @ B @ B @ B", {}) == 2 * 640 * 640 * 4);
    CHECK(workspace("A @ B @ B @ B", std::array{0}) == 640 * 640 * 4);
    CHECK(workspace("A @ B @ B @ A", std::array{0}) == 2 * 640 * 640 * 4);
  }

  TEST_CASE("a large temporary takes the place of the one that it is made from") {
    const std::vector inputs{f32({4096, 256}), f32({256, 512}), f32({512, 256})};
    const auto workspace = [&](const std::string& map) {
      const ir::Program program = program_of("X = reshape(A @ B, [2, -1, 512]); " + map + " @ C", inputs);
      return compiler::compile(program, inputs, fresh_outputs(program), avx2_target(), {.strict = true})
          .workspace_bytes;
    };
    constexpr std::int64_t bytes = 4096 * 512 * 4;
    CHECK(workspace("sin(X)") == bytes);
    CHECK(workspace("sin(X + flip(X, 1))") == 2 * bytes);
  }

  TEST_CASE("a small temporary that lives long does not split the room of large ones") {
    compiler::Workspace workspace(avx2_target());
    const auto first = workspace.take(1024);
    const auto small = workspace.take(256);
    workspace.release(first);
    const auto second = workspace.take(2048);
    compiler::symbolic::Plan plan;
    std::get<0>(plan.steps.emplace_back().action).arguments = {first, small, second};
    std::move(workspace).settle(plan);
    CHECK(plan.workspace_bytes.example() == 2048 + 256);
    std::vector<std::int64_t> offsets;
    for (const auto& address : std::get<0>(plan.steps.front().action).arguments) offsets.push_back(address.offset);
    CHECK(offsets == std::vector<std::int64_t>{0, 2048, 0});
  }

  TEST_CASE("a narrowed result is stored once, also behind transpositions that cancel") {
    const std::vector inputs{f32({4096, 256}), f32({4096, 256})};
    const char* text = "Y = astype(exp(sin(A)) * tanh(cos(B)), bf16).T; Y.T, sum(Y, 1)";
    CHECK(plan_of(text, inputs, compiler::hopper_target()).workspace_bytes < 4096 * 256 * 2);
  }

  TEST_CASE("the sum of a one-hot row is right, also for a place outside it") {
    check_against_interpreter(
        "y[i] = sum[k < 2](where(k == p[i], c[i], 0)); z[i] = max[k < 3](where(p[i] == k, c[i], -inf)); y, z",
        {{DType::i64, {40}}, f32({40})});
    const std::string rounded = "y[i] = sum[k < 30000](astype(astype(where(k == p[i], c[i], 0), bf16), f32))";
    CHECK(plan_of(rounded, {{DType::i64, {40}}, f32({40})}, compiler::cuda_target(90)).steps.front().flops < 30000);
  }
}

}  // namespace tensorc::testing
