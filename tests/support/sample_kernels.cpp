#include "tests/support/sample_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "compiler/emit/emit.hpp"
#include "ir/loop/simulate.hpp"
#include "ir/loop/verify.hpp"
#include "ir/types.hpp"
#include "tests/support/kernel_builder.hpp"

namespace tensorc::testing {
namespace {

using ir::loop::Access;
using ir::loop::BufferId;
using ir::loop::no_value;
using ir::loop::Opcode;
using ir::loop::ValueId;

constexpr std::array stored_types{DType::i8,  DType::i16, DType::i32, DType::i64,  DType::u8,  DType::u16,
                                  DType::u32, DType::u64, DType::f16, DType::bf16, DType::f32, DType::f64};

/// The elements in each input. Block n works on `lanes` of them from n * lanes, and so must `lanes` divide it.
constexpr int length = 256;

/// The nth of a sequence that visits limits, ties in rounding, and special values.
ir::Number awkward_value(DType dtype, int n) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  static const std::vector<double> reals{
      0,        1,       0.5,     2.5,       0.1,      3.25,   127.5,  128,    255.9,     256,       32768,
      65504,    65519,   65520,   65536,     0x1p31,   0x1p32, 0x1p63, 0x1p64, 0x1.002p0, 0x1.006p0, 0x1.01p0,
      0x1.03p0, 0x1p-14, 0x1p-25, 0x1.8p-24, 0x1p-140, 3.4e38, 1e300,  inf,    nan};
  static const std::vector<std::int64_t> integers{
      0,        1,     2,     7,        100,        127,        128,        255,
      32767,    32768, 65535, 16777217, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x123456789ABCDEF,
      INT64_MAX};
  const bool negative = n % 2 == 1;
  if (ir::is_float(dtype)) return (negative ? -1 : 1) * reals[n / 2 % reals.size()];
  const std::int64_t value = integers[n / 2 % integers.size()];
  return negative ? ~value : value;
}

class SampleBuilder : public KernelBuilder {
 public:
  SampleBuilder(std::string name, int lanes) : lanes_(lanes) {
    sample_.name = fmt::format("{} on {} lanes", name, lanes);
    sample_.blocks = length / lanes;
    const ValueId number = block();
    start_ = apply(Opcode::mul, {number, like(number, lanes)});
  }

  int lanes() const { return lanes_; }
  ValueId start() const { return start_; }

  /// An argument of `length` elements, with the kernel's pointer at element `origin`.
  BufferId argument(DType dtype, bool written, const std::function<ir::Number(int)>& content, int origin = 0) {
    const std::ptrdiff_t size = size_of(dtype);
    std::vector<std::byte> bytes(length * size);
    for (int n = 0; n < length; ++n) ir::write_element(dtype, bytes.data() + n * size, content(n));
    sample_.arguments.push_back({std::move(bytes), origin * size});
    return buffer(dtype, written);
  }

  BufferId output(DType dtype) {
    return argument(dtype, true, [](int) { return 42; });
  }

  Access at(BufferId buffer, ValueId offset, ValueId mask = no_value) const {
    return {buffer, offset, mask, size_of(kernel.buffers[buffer].element)};
  }

  ValueId input(DType dtype, const std::function<ir::Number(int)>& content) {
    return load(at(argument(dtype, false, content), start_), lanes_);
  }

  /// Inputs of different `variety` meet each other's values in many pairs.
  ValueId awkward_input(DType dtype, int variety = 0) {
    return input(dtype, [=](int n) { return awkward_value(dtype, n + variety * (n / 8)); });
  }

  /// Set in none of the first lanes, in all of the last, and in some of those between.
  ValueId mask(int period) {
    return cast(input(DType::u8, [=](int n) { return n >= 192 || (n >= 64 && n % period != 0); }), DType::boolean);
  }

  /// Stores a value in an output of its own.
  void keep(ValueId value) {
    if (type_of(value).element == DType::boolean) value = cast(value, DType::u8);
    store(at(output(type_of(value).element), start_), value);
  }

  ValueId launch_size(DType dtype, std::int64_t value) {
    sample_.sizes.push_back(value);
    return size(dtype);
  }

  SampleKernel finish(double ulps = 0) {
    sample_.kernel = std::move(kernel);
    sample_.ulps = ulps;
    return std::move(sample_);
  }

 private:
  SampleKernel sample_;
  int lanes_;
  ValueId start_ = no_value;
};

std::string named(std::string_view topic, DType dtype) { return fmt::format("{} of {}", topic, name_of(dtype)); }

void keep_common_arithmetic(SampleBuilder& b, ValueId x, ValueId y) {
  b.keep(b.apply(Opcode::neg, {x}));
  for (const Opcode opcode :
       {Opcode::add, Opcode::sub, Opcode::mul, Opcode::equal, Opcode::not_equal, Opcode::less, Opcode::less_equal}) {
    b.keep(b.apply(opcode, {x, y}));
  }
  // Adding zero hides which of two zeros was chosen.
  for (const Opcode opcode : {Opcode::min, Opcode::max}) {
    for (const ValueId other : {y, b.like(x, 2)}) {
      b.keep(b.apply(Opcode::add, {b.apply(opcode, {x, other}), b.like(x, 0)}));
    }
  }
}

SampleKernel integer_arithmetic(DType dtype, int lanes) {
  SampleBuilder b(named("arithmetic", dtype), lanes);
  const ValueId x = b.awkward_input(dtype);
  const ValueId y = b.awkward_input(dtype, 1);
  const ValueId divisor = b.input(dtype, [](int n) { return (n % 3 == 0 ? -1 : 1) * (2 + n % 100); });
  const ValueId shift = b.input(dtype, [=](int n) { return n % (8 * size_of(dtype)); });
  keep_common_arithmetic(b, x, y);
  b.keep(b.apply(Opcode::bit_not, {x}));
  for (const Opcode opcode : {Opcode::bit_and, Opcode::bit_or, Opcode::bit_xor}) b.keep(b.apply(opcode, {x, y}));
  for (const Opcode opcode : {Opcode::shift_left, Opcode::shift_right}) b.keep(b.apply(opcode, {x, shift}));
  for (const Opcode opcode : {Opcode::div, Opcode::rem}) b.keep(b.apply(opcode, {x, divisor}));
  b.keep(b.apply(Opcode::div, {x, b.like(x, 7)}));
  if (dtype == DType::u32 || dtype == DType::u64) b.keep(b.apply(Opcode::mul_high, {x, y}));
  return b.finish();
}

SampleKernel float_arithmetic(DType dtype, int lanes) {
  SampleBuilder b(named("arithmetic", dtype), lanes);
  const ValueId x = b.awkward_input(dtype);
  const ValueId y = b.awkward_input(dtype, 1);
  keep_common_arithmetic(b, x, y);
  for (const Opcode opcode : {Opcode::abs, Opcode::floor, Opcode::ceil, Opcode::sqrt}) b.keep(b.apply(opcode, {x}));
  for (const Opcode opcode : {Opcode::div, Opcode::rem}) b.keep(b.apply(opcode, {x, y}));
  b.keep(b.apply(Opcode::copysign, {x, b.input(dtype, [](int n) { return n % 3 == 0 ? -0.0 : 1.0; })}));
  // An exact product gives the same fused or not; an inexact one shows whether a separate sum was fused.
  b.keep(b.apply(Opcode::mul_add, {b.input(dtype, [](int n) { return n; }), b.like(x, 0.75), y}));
  const ValueId tenths = b.input(dtype, [](int n) { return 0.1 * n; });
  b.keep(b.apply(Opcode::sub, {b.apply(Opcode::mul, {tenths, tenths}), tenths}));
  return b.finish();
}

SampleKernel elementary_functions(DType dtype, int lanes) {
  SampleBuilder b(named("elementary functions", dtype), lanes);
  const ValueId x = b.awkward_input(dtype);
  const ValueId y = b.awkward_input(dtype, 1);
  for (const Opcode opcode :
       {Opcode::exp, Opcode::expm1, Opcode::log, Opcode::log1p, Opcode::sin, Opcode::cos, Opcode::tanh, Opcode::erf}) {
    b.keep(b.apply(opcode, {x}));
  }
  if (dtype == DType::f32) {
    b.keep(b.apply(Opcode::exp2_approximate,
                   {b.input(dtype, [](int n) { return n % 5 == 0 ? -1e9 : 0.7 * (n % 90) - 40; })}));
  }
  for (const Opcode opcode : {Opcode::pow, Opcode::atan2, Opcode::hypot}) b.keep(b.apply(opcode, {x, y}));
  return b.finish(5);
}

SampleKernel casts(DType from, int lanes) {
  SampleBuilder b(named("casts", from), lanes);
  const ValueId x = from == DType::boolean ? b.mask(3) : b.awkward_input(from);
  if (!ir::is_half(from)) b.keep(b.cast(x, DType::boolean));
  for (const DType to : stored_types) {
    const bool has_half = ir::is_half(from) || ir::is_half(to);
    if (!has_half || from == DType::f32 || to == DType::f32) b.keep(b.cast(x, to));
    if (from != DType::boolean && size_of(from) == size_of(to)) b.keep(b.cast(x, to, Opcode::bitcast));
  }
  return b.finish();
}

SampleKernel predicates(int lanes) {
  SampleBuilder b("predicates", lanes);
  const ValueId p = b.mask(3);
  const ValueId q = b.mask(5);
  const ValueId not_q = b.apply(Opcode::bit_not, {q});
  for (const Opcode opcode : {Opcode::bit_and, Opcode::bit_or, Opcode::bit_xor}) b.keep(b.apply(opcode, {p, not_q}));
  b.keep(b.apply(Opcode::select, {p, not_q, b.like(p, true)}));
  if (lanes > 1) b.keep(b.shuffle({b.define({Opcode::any, {DType::boolean}, {p}})}, std::vector<int>(lanes, 0)));
  for (const DType dtype : stored_types) {
    b.keep(b.apply(Opcode::select, {p, b.awkward_input(dtype), b.constant({dtype, lanes}, -2.5)}));
  }
  return b.finish();
}

SampleKernel accesses(DType dtype, int lanes) {
  SampleBuilder b(named("accesses", dtype), lanes);
  const auto count = [](int n) { return n - 100; };
  const BufferId source = b.argument(dtype, false, count);
  const ValueId each = b.mask(3);
  const ValueId whole = b.apply(Opcode::less, {b.start(), b.like(b.start(), length / 2)});
  const ValueId scattered =
      b.input(size_of(dtype) == 2 ? DType::i64 : DType::i32, [](int n) { return n * 37 % length; });
  for (const ValueId mask : {no_value, each, whole}) {
    for (const ValueId offset : {b.start(), scattered}) {
      const ValueId value = b.load(b.at(source, offset, mask), lanes);
      b.keep(value);
      b.store(b.at(b.output(dtype), offset, mask), value);
    }
  }
  // Offsets before the pointer, and masked lanes that point nowhere.
  const BufferId from_end = b.argument(dtype, false, count, length);
  b.keep(b.load(b.at(from_end, b.apply(Opcode::sub, {b.start(), b.like(b.start(), length)})), lanes));
  const ValueId behind = b.apply(Opcode::bit_not, {scattered});
  const ValueId wild = b.apply(Opcode::select, {each, behind, b.like(behind, 1 << 30)});
  b.keep(b.load(b.at(from_end, wild, each), lanes));

  const Access aligned{b.output(dtype), b.cast(b.start(), DType::i64), no_value, std::min(64, lanes * size_of(dtype))};
  b.store(aligned, b.load({source, b.start(), no_value, aligned.alignment}, lanes), true);
  return b.finish();
}

SampleKernel shuffles(DType dtype, int lanes) {
  SampleBuilder b(named("shuffles", dtype), lanes);
  const auto picks = [&](int first, int step, int total) {
    std::vector<int> result(lanes);
    for (int n = 0; n < lanes; ++n) result[n] = (first + n * step) % total;
    return result;
  };
  std::vector<ValueId> vectors;
  for (int count = 1; count <= 5; ++count) {
    vectors.push_back(b.input(dtype, [=](int n) { return count * 20 + n % 19; }));
    b.keep(b.shuffle(vectors, picks(count - 1, count == 1 ? lanes - 1 : count, count * lanes)));
  }
  std::vector<ValueId> scalars;
  std::vector<ValueId> constants;
  for (int n = 0; n < lanes; ++n) {
    scalars.push_back(b.shuffle(vectors, {(n * 7 + 3) % (5 * lanes)}));
    constants.push_back(b.constant({dtype}, n));
  }
  b.keep(b.shuffle(scalars, picks(0, 1, lanes)));
  b.keep(b.shuffle(constants, picks(1, 1, lanes)));
  b.keep(b.shuffle({scalars.back()}, picks(0, 0, 1)));
  b.keep(b.shuffle({scalars.back(), constants.back()}, picks(0, 1, 2)));
  std::vector<int> both(2 * static_cast<std::size_t>(lanes));
  std::iota(both.rbegin(), both.rend(), 0);
  b.keep(b.shuffle({b.shuffle({vectors[0], vectors[1]}, both)}, picks(1, 2, 2 * lanes)));
  return b.finish();
}

// Block n sums the vectors before its own, some through a local buffer: the first block's loops never run.
SampleKernel control_flow(DType index, int lanes) {
  SampleBuilder b(named("loops with counters", index), lanes);
  const BufferId source = b.argument(DType::f32, false, [](int n) { return n % 11; });
  const BufferId sums = b.output(DType::f32);
  const ValueId threshold = b.launch_size(index, length / 4);
  b.keep(b.shuffle({b.launch_size(DType::i64, -(std::int64_t{1} << 40))}, std::vector<int>(lanes, 0)));
  const BufferId local = b.buffer(DType::f32, true, ir::loop::Buffer::Space::local, length);
  const ValueId first = b.cast(b.define({.opcode = Opcode::thread}), index);
  const ValueId end = b.cast(b.start(), index);
  b.loop(first, end, lanes, [&](ValueId i) { b.store(b.at(local, i), b.load(b.at(source, i), lanes)); });
  const auto sum = b.variable(b.constant({DType::f32, lanes}, 0));
  b.loop(first, b.like(first, 2), 1, [&](ValueId) {
    b.loop(first, end, lanes, [&](ValueId i) {
      const auto accumulate = [&](Opcode opcode, BufferId from) {
        b.assign(sum, b.apply(opcode, {b.read(sum), b.load(b.at(from, i), lanes)}));
      };
      b.branch(
          b.apply(Opcode::less, {i, threshold}), [&] { accumulate(Opcode::add, local); },
          [&] { accumulate(Opcode::sub, source); });
    });
  });
  b.store(b.at(sums, b.start()), b.read(sum));
  return b.finish();
}

bool agree(const ir::Number& actual, const ir::Number& expected, DType dtype, double ulps) {
  if (!ir::is_float(dtype)) return actual == expected;
  const double a = std::get<double>(actual);
  const double e = std::get<double>(expected);
  if (std::isnan(a) || std::isnan(e)) return std::isnan(a) && std::isnan(e);
  if (std::signbit(a) != std::signbit(e)) return false;
  if (a == e || std::isinf(e)) return a == e;
  const double ulp =
      dtype == DType::f32 ? std::max(0x1p-23 * std::abs(e), 0x1p-149) : std::max(0x1p-52 * std::abs(e), 0x1p-1074);
  return std::abs(a - e) <= ulps * ulp;
}

/// Memory as aligned as any that a backend allocates.
struct alignas(compiler::workspace_alignment) Line {
  std::array<std::byte, compiler::workspace_alignment> bytes;
};

using Contents = std::vector<std::vector<Line>>;

std::byte* data_of(std::vector<Line>& lines) { return reinterpret_cast<std::byte*>(lines.data()); }

Contents initial_contents(const SampleKernel& sample) {
  Contents contents;
  for (const SampleKernel::Argument& argument : sample.arguments) {
    contents.emplace_back(argument.content.size() / sizeof(Line) + 1);
    std::ranges::copy(argument.content, data_of(contents.back()));
  }
  return contents;
}

Contents simulated(const SampleKernel& sample) {
  Contents contents = initial_contents(sample);
  std::vector<ir::loop::SimulatedArgument> arguments;
  for (std::size_t n = 0; n < contents.size(); ++n) {
    const auto& [content, origin] = sample.arguments[n];
    arguments.push_back({data_of(contents[n]) + origin, {-origin, std::ssize(content) - origin - 1}});
  }
  ir::loop::simulate(sample.kernel, arguments, sample.sizes, sample.blocks);
  return contents;
}

Contents executed(const SampleKernel& sample, runtime::Backend& backend, const compiler::Target& target) {
  const auto loaded =
      backend.load(sample.kernel, backend.compile(compiler::emit(sample.kernel, target, runtime::kernel_entry)));
  std::vector<void*> memory;
  std::vector<void*> pointers;
  for (const auto& [content, origin] : sample.arguments) {
    memory.push_back(backend.allocate(content.size()));
    backend.copy(memory.back(), content.data(), content.size(), nullptr);
    pointers.push_back(static_cast<std::byte*>(memory.back()) + origin);
  }
  loaded->launch(pointers, sample.sizes, sample.blocks, nullptr);
  Contents contents = initial_contents(sample);
  for (std::size_t n = 0; n < contents.size(); ++n) {
    const std::size_t bytes = sample.arguments[n].content.size();
    backend.copy(data_of(contents[n]), memory[n], bytes, nullptr);
    backend.synchronize(nullptr);
    backend.deallocate(memory[n], bytes);
  }
  return contents;
}

}  // namespace

std::vector<SampleKernel> sample_kernels(int lanes) {
  std::vector<SampleKernel> samples{predicates(lanes), casts(DType::boolean, lanes), control_flow(DType::i32, lanes),
                                    control_flow(DType::i64, lanes)};
  for (const DType dtype : stored_types) {
    samples.push_back(casts(dtype, lanes));
    if (ir::is_integer(dtype)) samples.push_back(integer_arithmetic(dtype, lanes));
    if (dtype == DType::f32 || dtype == DType::f64) {
      samples.push_back(float_arithmetic(dtype, lanes));
      samples.push_back(elementary_functions(dtype, lanes));
    }
  }
  for (const DType dtype : {DType::u8, DType::i16, DType::f16, DType::bf16, DType::f32, DType::i64, DType::f64}) {
    samples.push_back(accesses(dtype, lanes));
    samples.push_back(shuffles(dtype, lanes));
  }
  return samples;
}

SampleKernel bf16_dots(int lanes) {
  SampleBuilder b("dots of bf16", lanes);
  const auto pairs = [&](int period) {
    return b.input(DType::u32, [=](int n) {
      const auto half = [](int number) { return std::bit_cast<std::uint32_t>(static_cast<float>(number) / 4) >> 16; };
      return std::int64_t{half(n % period - 5) << 16 | half(9 - n / period)};
    });
  };
  const ValueId left = pairs(11);
  const ValueId right = pairs(7);
  b.keep(b.apply(Opcode::dot_bf16, {left, right, b.input(DType::f32, [](int n) { return n + 0.5; })}));
  return b.finish();
}

std::string difference_from_simulator(const SampleKernel& sample, runtime::Backend& backend,
                                      const compiler::Target& target) {
  ir::loop::verify(sample.kernel);
  Contents expected = simulated(sample);
  Contents actual = executed(sample, backend, target);
  for (std::size_t n = 0; n < sample.arguments.size(); ++n) {
    const DType dtype = sample.kernel.buffers[n].element;
    for (std::size_t at = 0; at < sample.arguments[n].content.size(); at += size_of(dtype)) {
      const ir::Number got = ir::read_element(dtype, data_of(actual[n]) + at);
      const ir::Number wanted = ir::read_element(dtype, data_of(expected[n]) + at);
      if (agree(got, wanted, dtype, sample.ulps)) continue;
      return fmt::format("{}: element {} of argument {} is {}, not {}", sample.name, at / size_of(dtype), n,
                         ir::to_string(got, dtype), ir::to_string(wanted, dtype));
    }
  }
  return "";
}

}  // namespace tensorc::testing
