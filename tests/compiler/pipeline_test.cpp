// Tile kernels as pipelines of producers and consumers, as they are planned for sm_90a.

#include <algorithm>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/simulate_plan.hpp"
#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

Executor following_plan(const compiler::Plan& plan, const compiler::Target& target,
                        const decltype(Executor::follow)& follow) {
  return {"a pipeline", [=](const ir::Program&, Executor::Views in, Executor::Views out, const Options&) {
            follow(plan, target, in, out);
          }};
}

/// With and without tensor maps, the program has a pipeline, and is right in the simulator and on a GPU that has them.
void check_pipelined(const std::string& text, const std::vector<Descriptor>& inputs) {
  INFO(text);
  const Trial trial({text, inputs});
  for (const bool has_tensor_maps : {true, false}) {
    INFO("with tensor maps: ", has_tensor_maps);
    const compiler::Target target = small_hopper(has_tensor_maps);
    const compiler::Plan plan = plan_of(text, inputs, target);
    CHECK(std::ranges::any_of(plan.kernels, is_pipeline));
    for (const Executor& executor : executors()) {
      if (executor.name == "sm_90" || executor.target.pipeline_bytes > 0)
        trial.check(following_plan(plan, target, executor.follow));
    }
  }
}

Descriptor halves(Shape shape, Strides strides = {}) { return {DType::bf16, std::move(shape), std::move(strides), 64}; }

const std::string masked_attention = "softmax(tril(Q @ K.mT / 64, fill=-inf), -1) @ V";

void for_each_pipelined(ir::loop::Statements& statements,
                        const std::function<void(ir::loop::PipelineStatement&)>& visit) {
  for (ir::loop::Statement& statement : statements) {
    if (auto* pipelined = std::get_if<ir::loop::PipelineStatement>(&statement.node)) visit(*pipelined);
    if (auto* loop = std::get_if<ir::loop::Loop>(&statement.node)) for_each_pipelined(loop->body, visit);
    if (auto* branch = std::get_if<ir::loop::If>(&statement.node)) {
      for_each_pipelined(branch->then, visit);
      for_each_pipelined(branch->otherwise, visit);
    }
  }
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("pipelines of whole widths are right for each length of line, and at ragged edges") {
    check_pipelined(masked_attention, {halves({300, 128}), halves({300, 128}), halves({300, 128})});
    check_pipelined(masked_attention, {halves({2, 200, 32}), halves({2, 200, 32}), halves({2, 200, 40})});
    check_pipelined("softmax(Q @ K.mT / 64, -1) @ V", {halves({70, 256}), halves({130, 256}), halves({130, 192})});
    check_pipelined("max(Q @ K.mT, -1)", {halves({130, 64}), halves({270, 64})});
  }

  TEST_CASE("a pipeline's producer takes factors that are transposed, shared, strided or computed") {
    check_pipelined(masked_attention,
                    {halves({136, 64}, {1, 136}), halves({136, 64}, {1, 136}), halves({136, 64}, {1, 136})});
    check_pipelined("softmax(Q @ K.mT / 64, -1) @ V",
                    {halves({2, 2, 72, 16}, {16, 32, 64, 1}), halves({2, 1, 90, 16}), halves({1, 2, 90, 16})});
    check_pipelined("abs(abs(Q) @ K.mT) @ V / 64", {halves({100, 24}), halves({150, 24}, {50, 2}), halves({150, 21})});
  }

  TEST_CASE("a pipeline's producer brings in what the sweep loads, of any type and orientation") {
    const auto with = [](const Descriptor& more) {
      return std::vector{halves({80, 16}), halves({144, 16}), more, halves({144, 16})};
    };
    for (const Descriptor& bias :
         {halves({80, 144}), halves({80, 144}, {1, 80}), halves({80, 144}, {145, 1}), halves({144})})
      check_pipelined("softmax((Q @ K.mT + B) / 64, -1) @ V", with(bias));
    for (const DType dtype : {DType::boolean, DType::i64}) {
      for (const Shape& shape : {Shape{80, 144}, Shape{144}})
        check_pipelined("S = Q @ K.mT; where(M > 0, abs(S), S) @ V / 64", with({dtype, shape, {}, 64}));
    }
  }

  TEST_CASE("a pipeline skips the tiles that a band or the data leave out") {
    check_pipelined("triu(tril(abs(Q @ K.mT), -140), -150) @ V / 64",
                    {halves({420, 16}), halves({420, 16}), halves({420, 16})});
    check_pipelined("S[i, j] = where(d[i] == e[j], abs(Q @ K.mT)[i, j], 0); S @ V / 64",
                    {Descriptor(DType::i32, {130}), Descriptor(DType::i32, {520}), halves({130, 16}), halves({520, 16}),
                     halves({520, 16})});
  }

  TEST_CASE("pipelines of slices are right for each orientation, and go round their ring") {
    check_pipelined("A @ B", {halves({136, 200}), halves({200, 520})});
    check_pipelined("A.mT @ B.mT", {halves({584, 120}), halves({248, 584})});
    check_pipelined("max(A @ B.mT, -1)", {halves({128, 904}), halves({264, 904})});
  }

  TEST_CASE("a pipeline takes the slices that the masks of its factors leave, and masks those at an edge") {
    check_pipelined("max(tril(A) @ B.mT, -1)", {halves({520, 520}), halves({72, 520})});
    check_pipelined("max(triu(A, 70).mT @ triu(tril(B, 100), -90), -1)", {halves({520, 136}), halves({520, 264})});
  }

  TEST_CASE("the simulator finds a statement that a pipeline lacks, and a wrong descriptor") {
    using namespace ir::loop;
    const Example example{"softmax(Q @ K.mT / 64, -1) @ V", {halves({72, 16}), halves({700, 16}), halves({700, 16})}};
    const Trial trial(example);
    const compiler::Target target = small_hopper(false);
    const auto fault_after = [&](const std::function<void(const Kernel&, PipelineStatement&)>& spoil) {
      compiler::Plan plan = plan_of(example.text, example.inputs, target);
      for (Kernel& kernel : plan.kernels)
        for_each_pipelined(kernel.body, [&](PipelineStatement& statement) { spoil(kernel, statement); });
      return trial.fault_of(following_plan(plan, target, simulate));
    };
    const SetRegisters idle{starting_registers(4 * group_size), true};
    const auto without = [&]<typename Node>(const Node& /*kind*/, std::string_view barrier = "") {
      return fault_after([&](const Kernel& kernel, PipelineStatement& statement) {
        const Node* node = std::get_if<Node>(&statement);
        if constexpr (requires { node->barrier; }) {
          if (node != nullptr && !kernel.buffers[node->barrier.buffer].name.ends_with(barrier)) return;
        }
        if (node != nullptr) statement = idle;
      });
    };
    const auto has = [](const std::string& fault, std::string_view words) {
      return fault.find(words) != std::string::npos;
    };
    CHECK(fault_after([](const Kernel&, PipelineStatement&) {}).empty());
    CHECK(has(without(AwaitPhase{}, "full"), "without having awaited its write"));
    CHECK(!without(AwaitPhase{}, "empty").empty());
    CHECK(has(without(Arrive{}, "empty"), "a phase that never ends"));
    CHECK(has(without(ArriveAfterCopies{}), "a phase that never ends"));
    CHECK(has(without(ProxyFence{}), "no fence"));
    CHECK(has(without(WaitProducts{}), "while products have it"));
    CHECK(!fault_after([](const Kernel&, PipelineStatement& statement) {
             auto* start = std::get_if<StartProducts>(&statement);
             if (start != nullptr) start->products.front().right.line_bytes = 64;
           }).empty());
  }
}

}  // namespace tensorc::testing
