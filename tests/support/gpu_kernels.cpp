#include "tests/support/gpu_kernels.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "tests/support/kernel_builder.hpp"

namespace tensorc::testing {
namespace {

using namespace ir::loop;

constexpr int buffer_length = 512;

/// Builds a sample whose arguments each start as `buffer_length` small numbers.
class Sample : public KernelBuilder {
 public:
  BufferId argument(DType dtype, bool written) {
    const std::size_t size = size_of(dtype);
    std::vector<std::byte> bytes(buffer_length * size);
    for (std::size_t n = 0; n < buffer_length; ++n) {
      ir::write_element(dtype, &bytes[n * size], static_cast<std::int64_t>((n * 7 + arguments_.size()) % 251) - 125);
    }
    arguments_.push_back({std::move(bytes)});
    return buffer(dtype, written);
  }

  ValueId with(Opcode opcode, ValueId value, std::int64_t number) {
    return apply(opcode, {value, like(value, number)});
  }

  SampleKernel finish(std::string name, int blocks) {
    return {std::move(name), std::move(kernel), std::move(arguments_), {}, blocks};
  }

 private:
  std::vector<SampleKernel::Argument> arguments_;
};

/// Threads pass values round their subgroup, then round the block through the ends of two shared buffers.
SampleKernel cooperation(DType dtype, int shared_bytes) {
  constexpr int lanes = 2;
  constexpr int threads = 64;
  const int size = size_of(dtype);
  Sample b;
  b.kernel.threads = threads;
  const BufferId in = b.argument(dtype, false);
  const BufferId out = b.argument(dtype, true);
  const ValueId thread = b.define({.opcode = Opcode::thread});
  const ValueId own =
      b.with(Opcode::mul, b.apply(Opcode::add, {b.with(Opcode::mul, b.block(), threads), thread}), lanes);
  const ValueId neighbour = b.with(Opcode::bit_and, b.with(Opcode::add, thread, 5), subgroup_size - 1);
  ValueId value = b.load({in, own, no_value, lanes * size}, lanes);
  value = b.define({Opcode::exchange, b.type_of(value), {value, neighbour}});
  for (const int distance : {33, 7}) {
    const BufferId shared = b.buffer(dtype, true, Buffer::Space::shared, shared_bytes / size);
    const auto slot = [&](ValueId of) {
      const ValueId offset = b.with(Opcode::add, b.with(Opcode::mul, of, -lanes), shared_bytes / size - lanes);
      return Access{shared, offset, no_value, lanes * size};
    };
    b.store(slot(thread), value);
    b.kernel.body.push_back({Barrier{}});
    value = b.load(slot(b.with(Opcode::bit_xor, thread, distance)), lanes);
  }
  b.store({out, own, no_value, lanes * size}, value);
  return b.finish(fmt::format("cooperation on {} in {} bytes", name_of(dtype), shared_bytes),
                  buffer_length / (threads * lanes));
}

/// Values that are used after what they came from has changed.
SampleKernel stale_values() {
  Sample b;
  const BufferId data = b.argument(DType::i32, true);
  const auto at = [&](int offset) { return Access{data, b.constant({}, offset), no_value, 4}; };
  const ValueId overwritten = b.load(at(0), 1);
  b.store(at(0), b.constant({}, 3));
  b.store(at(1), overwritten);

  const VariableId pair = b.variable(b.load(at(2), 2));
  const VariableId limit = b.variable(b.constant({}, 5));
  b.loop(b.constant({}, 0), b.read(limit), 1, [&](ValueId) {
    const ValueId before = b.with(Opcode::mul, b.read(pair), 3);
    b.assign(pair, b.with(Opcode::add, b.shuffle({b.read(pair)}, {1, 0}), 1));
    b.assign(limit, b.with(Opcode::sub, b.read(limit), 1));
    b.store(at(4), before);
  });
  b.store(at(6), b.read(pair));

  // The step changes from one round to the next.
  b.loop(b.constant({}, 1), b.constant({}, 200), 1,
         [&](ValueId i) { b.store({data, b.with(Opcode::add, i, 8), no_value, 4}, i); });
  const Loop& doubling = std::get<Loop>(b.kernel.body.back().node);
  b.kernel.values[doubling.next].operands = {doubling.counter, doubling.counter};
  return b.finish("stale values", 1);
}

/// Numbers that have no plain literal, and operators that need parentheses.
SampleKernel spellings() {
  constexpr double inf = std::numeric_limits<double>::infinity();
  Sample b;
  for (const DType dtype :
       {DType::i8, DType::i32, DType::i64, DType::u32, DType::u64, DType::f16, DType::f32, DType::f64}) {
    const BufferId out = b.argument(dtype, true);
    int offset = 0;
    for (const double number :
         {-inf, inf, std::numeric_limits<double>::quiet_NaN(), -0.0, 0.1, 1e20, 0x1p-140, 0x1p-1060, 7.038531e-26}) {
      b.store({out, b.constant({}, offset++), no_value, size_of(dtype)}, b.constant({dtype}, number));
    }
  }
  const BufferId data = b.argument(DType::u32, true);
  int offset = 4;
  const auto operand = [&](int n) {
    return b.with(Opcode::bit_or, b.load({data, b.constant({}, n), no_value, 4}, 1), 1);
  };
  const std::vector<Opcode> opcodes{Opcode::sub, Opcode::mul, Opcode::add, Opcode::bit_and, Opcode::bit_xor};
  for (const Opcode outer : opcodes) {
    for (const Opcode inner : opcodes) {
      const ValueId left = b.apply(outer, {b.apply(inner, {operand(0), operand(1)}), operand(2)});
      const ValueId right = b.apply(outer, {operand(0), b.apply(inner, {operand(1), operand(2)})});
      for (const ValueId value : {left, right}) {
        b.store({data, b.constant({}, offset++), no_value, 4}, b.apply(Opcode::neg, {b.apply(Opcode::neg, {value})}));
      }
    }
  }
  return b.finish("spellings", 1);
}

}  // namespace

SampleKernel wide_accesses(DType dtype, int alignment) {
  constexpr int lanes = 16;
  Sample b;
  const BufferId in = b.argument(dtype, false);
  const BufferId streamed = b.argument(dtype, true);
  const BufferId updated = b.argument(dtype, true);
  const ValueId block = b.block();
  const ValueId start = b.with(Opcode::add, b.with(Opcode::mul, block, lanes), alignment / size_of(dtype));
  const auto at = [&](BufferId buffer, ValueId mask) { return Access{buffer, start, mask, alignment}; };
  std::vector<int> reversed(lanes);
  std::iota(reversed.rbegin(), reversed.rend(), 0);

  const ValueId value = b.load(at(in, b.with(Opcode::less, block, 20)), lanes);
  b.store(at(streamed, b.with(Opcode::not_equal, block, 3)), value, true);
  b.branch(
      b.with(Opcode::less, block, 10), [&] { b.store(at(updated, no_value), value); },
      [&] { b.store(at(updated, no_value), b.shuffle({b.load(at(updated, no_value), lanes)}, reversed)); });
  return b.finish(fmt::format("accesses to {} aligned to {}", name_of(dtype), alignment), buffer_length / lanes - 1);
}

SampleKernel pipelined_product(DType half, int copy_bytes) {
  Sample b;
  b.kernel.threads = subgroup_size;
  const BufferId left = b.argument(half, false);
  const BufferId right = b.argument(half, false);
  const BufferId out = b.argument(DType::f32, true);
  const ValueId thread = b.define({.opcode = Opcode::thread});
  const auto stage = [&](BufferId from, int size, int nonzero) {
    const BufferId to = b.buffer(half, true, Buffer::Space::shared, size);
    const int elements = copy_bytes / size_of(half);
    for (int first = 0; first < size; first += subgroup_size * elements) {
      const ValueId at = b.with(Opcode::add, b.with(Opcode::mul, thread, elements), first);
      const ValueId reads = nonzero < size ? b.with(Opcode::less, at, nonzero) : no_value;
      b.kernel.body.push_back({AsyncCopy{{to, at, b.with(Opcode::less, at, size)}, {from, at, reads}, elements}});
    }
    b.kernel.body.push_back({CommitCopies{}});
    return to;
  };
  const auto fetch = [&](int pending_groups, Opcode opcode, int count, const Access& row) {
    b.kernel.body.push_back({WaitCopies{pending_groups}});
    b.kernel.body.push_back({Barrier{}});
    return b.define({.opcode = opcode, .type = {DType::u32, count}, .access = row});
  };
  const BufferId left_tile = stage(left, 16 * 16, 16 * 16);
  const BufferId right_tile = stage(right, 16 * 8, 13 * 8);
  const ValueId row = b.with(Opcode::rem, thread, 16);
  const ValueId column = b.with(Opcode::mul, b.with(Opcode::div, thread, 16), 8);
  const ValueId x =
      fetch(1, Opcode::load_matrices, 4, {left_tile, b.apply(Opcode::add, {b.with(Opcode::mul, row, 16), column})});
  const ValueId top = fetch(0, Opcode::load_matrices_transposed, 1, {right_tile, b.with(Opcode::mul, row, 8)});
  const ValueId both = fetch(0, Opcode::load_matrices_transposed, 2, {right_tile, b.with(Opcode::mul, row, 8)});
  const ValueId y = b.shuffle({top, b.shuffle({both}, {1})}, {0, 1});
  const ValueId sums =
      b.apply(half == DType::f16 ? Opcode::matrix_f16 : Opcode::matrix_bf16, {x, y, b.constant({DType::f32, 4}, 0)});
  for (const int lane : {0, 2}) {
    const ValueId at = b.with(Opcode::add, b.with(Opcode::mul, thread, 2), lane == 0 ? 0 : 64);
    b.store({out, at, no_value, 8}, b.shuffle({sums}, {lane, lane + 1}));
  }
  return b.finish(fmt::format("a product of {} copied by {} bytes", name_of(half), copy_bytes), 1);
}

SampleKernel paired_halves(DType half) {
  Sample b;
  const BufferId floats = b.argument(DType::f32, true);
  const BufferId words = b.argument(DType::u32, true);
  const ValueId at = b.with(Opcode::mul, b.block(), 4);
  const ValueId x = b.load({floats, at, no_value, 4}, 4);
  const ValueId narrow = b.cast(b.apply(Opcode::mul, {x, b.like(x, 0.37)}), half);
  const ValueId pairs = b.define({Opcode::bitcast, {DType::u32, 2}, {narrow}});
  b.store({words, at, no_value, 4}, pairs);
  const ValueId swapped = b.define({Opcode::bitcast, {half, 4}, {b.shuffle({pairs}, {1, 0})}});
  b.store({floats, at, no_value, 4}, b.cast(swapped, DType::f32));
  return b.finish(fmt::format("pairs of {}", name_of(half)), buffer_length / 4);
}

std::vector<SampleKernel> gpu_kernels() {
  std::vector<SampleKernel> samples{stale_values(), spellings(), cooperation(DType::f32, 28 * 1024),
                                    paired_halves(DType::f16), paired_halves(DType::bf16)};
  for (const DType dtype : {DType::i8, DType::bf16, DType::f32, DType::u64, DType::f64}) {
    samples.push_back(cooperation(dtype, 1024));
    for (int alignment = std::max(4, size_of(dtype)); alignment <= 16; alignment *= 2) {
      samples.push_back(wide_accesses(dtype, alignment));
    }
  }
  return samples;
}

}  // namespace tensorc::testing
