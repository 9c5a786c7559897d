#include <array>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "ir/loop/builder.hpp"
#include "ir/loop/print.hpp"
#include "ir/loop/simulate.hpp"
#include "ir/loop/uniformity.hpp"
#include "ir/loop/verify.hpp"
#include "tests/support/gpu_kernels.hpp"
#include "tests/support/kernel_builder.hpp"

namespace tensorc::ir::loop {
namespace {

/// A kernel of 64 threads over one argument of 64 floats, which hold 0, 1, 2, ...
struct Bench : testing::KernelBuilder {
  alignas(64) std::array<float, 64> data{};
  BufferId floats = buffer(DType::f32, true);
  BufferId shared = buffer(DType::f32, true, Buffer::Space::shared, 64);
  ValueId thread = define({.opcode = Opcode::thread});

  Bench() {
    kernel.threads = 64;
    std::iota(data.begin(), data.end(), 0.0F);
  }

  ValueId integer(std::int64_t n) { return constant({DType::i32}, n); }
  ValueId real(double x, int lanes = 1) { return constant({DType::f32, lanes}, x); }
  ValueId mirrored() { return apply(Opcode::sub, {integer(63), thread}); }
  ValueId below(std::int64_t n) { return apply(Opcode::less, {thread, integer(n)}); }
  void barrier() { kernel.body.push_back({Barrier{}}); }
  void copy(int elements = 1) { kernel.body.push_back({AsyncCopy{{shared, thread}, {floats, thread}, elements}}); }
  void commit() { kernel.body.push_back({CommitCopies{}}); }
  void wait(int pending_groups) { kernel.body.push_back({WaitCopies{pending_groups}}); }
  void load_matrix(BufferId from, std::int64_t row) {
    define({.opcode = Opcode::load_matrices, .type = {DType::u32}, .access = {from, integer(row)}});
  }
  BufferId halves() { return buffer(DType::f16, true, Buffer::Space::shared, 64); }
  void when(ValueId condition, const std::function<void()>& then) {
    branch(condition, then, [] {});
  }

  void run(std::int64_t blocks = 1, const AccessObserver& observer = {}) {
    verify(kernel);
    const SimulatedArgument argument{reinterpret_cast<std::byte*>(data.data()), {0, sizeof data - 1}};
    simulate(kernel, {&argument, 1}, {}, blocks, observer);
  }
};

struct Fault {
  const char* message;
  void (*build)(Bench&);
};

void check_faults(const std::vector<Fault>& faults) {
  for (const Fault& fault : faults) {
    Bench bench;
    fault.build(bench);
    CHECK_THROWS_WITH(bench.run(2), doctest::Contains(fault.message));
  }
}

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE_FIXTURE(Bench, "simulated threads meet at barriers and exchanges") {
    store({shared, thread}, load({floats, thread}, 1));
    barrier();
    const VariableId sum = variable(load({shared, mirrored()}, 1));
    for (int distance = 1; distance < subgroup_size; distance *= 2) {
      const ValueId partner = apply(Opcode::bit_xor, {apply(Opcode::rem, {thread, integer(32)}), integer(distance)});
      assign(sum, apply(Opcode::add, {read(sum), define({Opcode::exchange, {DType::f32}, {read(sum), partner}})}));
    }
    store({floats, thread}, read(sum));
    run();
    CHECK(data[5] == 1520);  // 32 + ... + 63
    CHECK(data[40] == 496);  // 0 + ... + 31
  }

  TEST_CASE_FIXTURE(Bench, "the simulator rounds to each type, and touches nothing under a false mask") {
    kernel.threads = 1;
    const ValueId lanes = load({floats, integer(0), no_value, 16}, 4);
    const ValueId tail = load({floats, integer(62), apply(Opcode::less, {lanes, real(2, 4)})}, 4);
    store({floats, cast(shuffle({lanes}, {3, 2, 1, 0}), DType::i32)}, apply(Opcode::add, {tail, real(0x1p24, 4)}));
    int accesses = 0;
    run(1, [&](const std::byte*, int, bool) { ++accesses; });
    CHECK(std::vector(data.begin(), data.begin() + 4) == std::vector{0x1p24F, 0x1p24F, 0x1p24F + 64, 0x1p24F + 62});
    CHECK(accesses == 4 + 2 + 4);
  }

  TEST_CASE_FIXTURE(Bench, "a dot of bf16 adds both products, and takes a subnormal factor for zero") {
    kernel.threads = 1;
    const auto dot = [&](std::int64_t a, std::int64_t b) {
      return apply(Opcode::dot_bf16, {constant({DType::u32}, a), constant({DType::u32}, b), real(0.5)});
    };
    store({floats, integer(0)}, dot(0x4000'4040, 0x40A0'BF80));  // (2, 3) and (5, -1)
    store({floats, integer(1)}, dot(0x0040'0000, 0x7F00'0000));  // 2^-127 and 2^127
    run();
    CHECK(data[0] == 7.5);
    CHECK(data[1] == 0.5);
  }

  TEST_CASE("the simulator reports what a device would get wrong silently") {
    check_faults({
        {"reads b0[64], outside", [](Bench& b) { b.load({b.floats, b.integer(61)}, 4); }},
        {"writes b0[-1], outside", [](Bench& b) { b.store({b.floats, b.integer(-1)}, b.real(1)); }},
        {"outside its 64 elements", [](Bench& b) { b.store({b.shared, b.integer(64)}, b.real(1)); }},
        {"not aligned to 16", [](Bench& b) { b.load({b.floats, b.integer(2), no_value, 16}, 4); }},
        {"which nothing wrote",
         [](Bench& b) {  // But for another block.
           b.when(b.apply(Opcode::equal, {b.block(), b.integer(1)}), [&] { b.store({b.shared, b.thread}, b.real(1)); });
           b.load({b.shared, b.thread}, 1);
         }},
        {"races", [](Bench& b) { b.store({b.shared, b.integer(0)}, b.real(1)); }},
        {"races",
         [](Bench& b) {
           b.store({b.shared, b.thread}, b.real(1));
           b.barrier();
           b.store({b.shared, b.thread}, b.load({b.shared, b.mirrored()}, 1));
         }},
        {"same barrier", [](Bench& b) { b.when(b.below(32), [&] { b.barrier(); }); }},
        {"same barrier or exchange",
         [](Bench& b) { b.when(b.below(40), [&] { b.apply(Opcode::exchange, {b.thread, b.integer(0)}); }); }},
        {"divides 1 by 0", [](Bench& b) { b.apply(Opcode::div, {b.integer(1), b.thread}); }},
        {"shifts by 32", [](Bench& b) { b.apply(Opcode::shift_left, {b.thread, b.thread}); }},
        {"does not advance", [](Bench& b) { b.loop(b.integer(0), b.integer(1), 0, [](ValueId) {}); }},
    });
  }

  TEST_CASE("copies and loads of matrices give the fragments of a product") {
    for (const auto& [half, copy_bytes] : {std::pair{DType::f16, 4}, {DType::bf16, 8}, {DType::bf16, 16}}) {
      testing::SampleKernel sample = testing::pipelined_product(half, copy_bytes);
      std::vector<SimulatedArgument> arguments;
      for (auto& argument : sample.arguments)
        arguments.push_back({argument.content.data(), {0, std::ssize(argument.content) - 1}});
      verify(sample.kernel);
      simulate(sample.kernel, arguments, {}, 1);
      const auto at = [&](BufferId buffer, std::int64_t n) {
        const DType dtype = sample.kernel.buffers[buffer].element;
        return std::get<double>(read_element(dtype, arguments[buffer].data + n * size_of(dtype)));
      };
      for (int n = 0; n < 16 * 8; ++n) {
        double sum = 0;
        for (int k = 0; k < 13; ++k) sum += at(0, n / 8 * 16 + k) * at(1, k * 8 + n % 8);
        REQUIRE(at(2, n) == sum);
      }
    }
  }

  TEST_CASE("a copy is visible only after its commit, its wait and, to other threads, a barrier") {
    const auto run = [](std::string_view steps) {
      Bench b;
      for (const char step : steps) {
        if (step == 'a') b.copy();
        if (step == 'c') b.commit();
        if (step == '0' || step == '1') b.wait(step - '0');
        if (step == '|') b.barrier();
        if (step == 'r') b.store({b.floats, b.thread}, b.load({b.shared, b.mirrored()}, 1));
      }
      b.run();
      return b.data[3];
    };
    CHECK(run("ac0|r") == 60);
    CHECK(run("acc1|r") == 60);
    for (const char* steps : {"ac|r", "a0|r", "ac1|r", "aca"})
      CHECK_THROWS_WITH(run(steps), doctest::Contains("has waited for its copy"));
    CHECK_THROWS(run("ac|0r"));
    CHECK_THROWS(run("ac0|rac0"));
  }

  TEST_CASE("copies and loads of matrices are checked") {
    check_faults({
        {"must move 4, 8 or 16 bytes", [](Bench& b) { b.copy(3); }},
        {"not aligned to 8", [](Bench& b) { b.copy(2); }},
        {"must read f16 or bf16", [](Bench& b) { b.load_matrix(b.shared, 0); }},
        {"needs a shared buffer", [](Bench& b) { b.load_matrix(b.floats, 0); }},
        {"not aligned to 16", [](Bench& b) { b.load_matrix(b.halves(), 4); }},
        {"which nothing wrote", [](Bench& b) { b.load_matrix(b.halves(), 8); }},
        {"same barrier or exchange", [](Bench& b) { b.when(b.below(8), [&] { b.load_matrix(b.halves(), 0); }); }},
    });
  }

  TEST_CASE("the builder keeps copies and what they use") {
    Builder b;
    const BufferId from = b.add_buffer({"x", DType::bf16});
    const BufferId tile = b.add_buffer({"tile", DType::bf16, Buffer::Space::shared, 256});
    const BufferId out = b.add_buffer({"y", DType::u32});
    const Ref row = b.thread() * 8;
    b.copy_async({tile, row.id}, {from, row.id, (row < b.size(100, DType::i32)).id}, 8);
    b.commit_copies();
    b.wait_copies(0);
    b.barrier();
    b.store({out, row.id}, b.load_matrices({tile, row.id}, 2, true));
    const Kernel kernel = std::move(b).finish(subgroup_size).kernel;
    verify(kernel);
    CHECK(to_string(kernel) == R"(kernel(x: bf16[], y: out u32[], n0: i32) on 32 threads:
  shared tile: bf16[256]
  v2: i32 = thread * 8
  async tile[v2 :+ 8] = x[v2 :+ 8 if v2 < n0]
  commit copies
  wait for copies but 0
  barrier
  y[v2 :+ 2] = load_matrices_transposed<2>(tile[v2 :+ 8])
)");
  }

  TEST_CASE("the loop verifier checks types and scopes") {
    check_faults({
        {"needs f32, but v0 is i32", [](Bench& b) { b.apply(Opcode::add, {b.thread, b.real(1)}); }},
        {"does not take i32", [](Bench& b) { b.apply(Opcode::sqrt, {b.thread}); }},
        {"wrong number of operands", [](Bench& b) { b.apply(Opcode::add, {b.thread}); }},
        {"must go through f32", [](Bench& b) { b.cast(b.thread, DType::f16); }},
        {"needs u32, but v0 is i32", [](Bench& b) { b.apply(Opcode::dot_bf16, {b.thread, b.thread, b.real(1)}); }},
        {"picks a lane", [](Bench& b) { b.shuffle({b.thread}, {0, 1}); }},
        {"differs in type from its buffer", [](Bench& b) { b.store({b.floats, b.thread}, b.thread); }},
        {"is defined twice", [](Bench& b) { b.kernel.body.push_back({Define{b.thread}}); }},
        {"not marked as written", [](Bench& b) { b.store({b.buffer(DType::i32, false), b.thread}, b.thread); }},
        {"which is not in scope",
         [](Bench& b) {
           ValueId inner = no_value;
           b.when(b.below(1), [&] { inner = b.integer(1); });
           b.apply(Opcode::neg, {inner});
         }},
        {"variable that is not in scope",
         [](Bench& b) {
           b.when(b.below(1), [&] { b.variable(b.thread); });
           b.read(0);
         }},
    });
  }

  TEST_CASE_FIXTURE(Bench, "a printed kernel inlines what is used once, but moves no load past a store") {
    const ValueId first = load({floats, thread}, 1);
    store({shared, thread}, real(0));
    const VariableId total = variable(first);
    const ValueId begin = integer(0);
    loop(begin, integer(64), 4, [&](ValueId i) {
      const ValueId x = load({floats, i, below(3), 16}, 4);
      store({floats, i}, apply(Opcode::mul, {apply(Opcode::add, {x, real(1, 4)}), x}), true);
    });
    when(below(1), [&] { assign(total, apply(Opcode::sqrt, {read(total)})); });
    CHECK(to_string(kernel) ==
          "kernel(b0: out f32[]) on 64 threads:\n"
          "  shared b1: f32[64]\n"
          "  v1: f32 = b0[thread]\n"
          "  b1[thread] = 0\n"
          "  var x0: f32 = v1\n"
          "  for i5 from 0 below 64 step 4:\n"
          "    v8: f32x4 = b0[i5 :+ 4 if thread < 3, align 16]\n"
          "    stream b0[i5 :+ 4] = (v8 + 1) * v8\n"
          "  if thread < 1:\n"
          "    x0 = sqrt(x0)\n");
  }

  TEST_CASE("the builder shares values, moves them out of loops, and drops those that nothing uses") {
    Builder builder;
    const BufferId out = builder.add_buffer({"out", DType::i32});
    const BufferId in = builder.add_buffer({"in", DType::i32});
    const Ref unused = builder.size(7, DType::i32);
    const Ref count = builder.size(9, DType::i32);
    builder.loop(count.like(0.0), count, [&](Ref i) {
      const Ref row = builder.block() * 4;
      CHECK((builder.block() * 4 + 0).id == row.id);
      CHECK(builder.loop_depth(unused + i) == 1);
      builder.store({out, (row + i).id}, builder.load_unchanging({in, row.id}, 1, false));
      return i + 1;
    });
    const auto [kernel, sizes] = std::move(builder).finish(1);
    CHECK(sizes == std::vector<std::int64_t>{9});
    CHECK(to_string(kernel) ==
          "kernel(out: out i32[], in: i32[], n0: i32):\n"
          "  v4: i32 = block * 4\n"
          "  for i6 from 0 below n0:\n"
          "    out[v4 + i6] = in[v4]\n");
  }

  TEST_CASE("a barrier is uniform unless the thread's number decides whether it is reached") {
    for (const Opcode coordinate : {Opcode::block, Opcode::thread}) {
      Builder builder;
      const Ref number = builder.pure({coordinate, {DType::i32, 1}});
      const VariableId limit = builder.declare(number.like(1.0));
      builder.loop(number.like(0.0), number.like(2.0), [&](Ref step) {
        builder.branch(step < builder.read(limit), [&] { builder.barrier(); });
        builder.assign(limit, number);
        return step + 1;
      });
      CHECK(has_uniform_barriers(std::move(builder).finish(32).kernel) == (coordinate == Opcode::block));
    }
  }
}

}  // namespace tensorc::ir::loop
