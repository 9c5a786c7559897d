#include "compiler/emit/llvm_cast.hpp"

#include <limits>

#include "ir/types.hpp"

namespace tensorc::compiler::llvm_text {
namespace {

Operand resize_integer(const Operand& x, DType element) {
  const int from = size_of(x.type.element);
  if (size_of(element) == from) return bitcast(x, element);
  if (size_of(element) < from) return convert_by("trunc", x, element);
  return convert_by(ir::is_signed(x.type.element) ? "sext" : "zext", x, element);
}

Operand widen_bf16(const Operand& x) {
  const Operand bits = convert_by("zext", x, DType::u32);
  return bitcast(bits << bits.like(16), DType::f32);
}

// Adding just under half a unit, plus the last kept bit, rounds ties to even. It could carry a NaN into inf or zero.
Operand narrow_to_bf16(const Operand& x) {
  const Operand bits = bitcast(x, DType::u32);
  const Operand last_kept = (bits >> bits.like(16)) & bits.like(1);
  const Operand rounded = bits + (last_kept + bits.like(0x7FFF));
  const Operand quiet = bits | bits.like(0x00400000);
  return convert_by("trunc", select(is_nan(x), quiet, rounded) >> bits.like(16), DType::bf16);
}

bool converts_f16(const Writer& writer) { return !writer.is_x86() || writer.has_feature("f16c"); }

constexpr int f16_dropped_bits = 23 - 10;
constexpr int f16_bias_gap = (127 - 15) << 23;

Operand widen_f16(const Operand& x) {
  Writer& writer = *x.writer;
  if (converts_f16(writer)) {
    const std::string half = spell("half", x.type.lanes);
    const std::string value = writer.assign("bitcast {} to {}", x.typed(), half);
    return writer.compute(x.with(DType::f32), "fpext {} {} to {}", half, value, spell(x.with(DType::f32)));
  }
  const Operand bits = convert_by("zext", x, DType::i32);
  const Operand magnitude = bits & bits.like(0x7FFF);
  const Operand normal = (magnitude << bits.like(f16_dropped_bits)) + bits.like(f16_bias_gap);
  const Operand special = normal | bits.like(0x7F800000);
  const Operand units = convert_by("sitofp", magnitude, DType::f32);
  const Operand subnormal = bitcast(units * units.like(0x1p-24), DType::i32);
  const Operand finite = select(magnitude < bits.like(0x0400), subnormal, normal);
  const Operand sign = (bits & bits.like(0x8000)) << bits.like(16);
  return bitcast(select(magnitude < bits.like(0x7C00), finite, special) | sign, DType::f32);
}

Operand narrow_to_f16(const Operand& x) {
  Writer& writer = *x.writer;
  if (converts_f16(writer)) {
    const std::string half = spell("half", x.type.lanes);
    const std::string value = writer.assign("fptrunc {} to {}", x.typed(), half);
    return writer.compute(x.with(DType::f16), "bitcast {} {} to {}", half, value, spell(x.with(DType::f16)));
  }
  const Operand magnitude = intrinsic("fabs", {x});
  const Operand bits = bitcast(magnitude, DType::u32);
  const Operand last_kept = (bits >> bits.like(f16_dropped_bits)) & bits.like(1);
  const Operand normal = (bits + (last_kept + bits.like(0x0FFF - f16_bias_gap))) >> bits.like(f16_dropped_bits);
  // The last place of 0.5 is the least f16, so the sum is rounded just as a subnormal must be.
  const Operand subnormal = bitcast(magnitude + x.like(0.5), DType::u32) & bits.like(0x07FF);
  const Operand finite = select(magnitude < x.like(0x1p-14), subnormal, normal);
  const Operand special = select(is_nan(x), bits.like(0x7E00), bits.like(0x7C00));
  const Operand sign = (bitcast(x, DType::u32) >> bits.like(16)) & bits.like(0x8000);
  return convert_by("trunc", select(magnitude < x.like(0x1p16), finite, special) | sign, DType::f16);
}

Operand saturate(const Operand& x, DType element) {
  Writer& writer = *x.writer;
  const bool is_signed = ir::is_signed(element);
  const std::string_view instruction = is_signed ? "fptosi" : "fptoui";
  if (!writer.is_x86()) {
    const Type type = x.with(element);
    return writer.call(type, fmt::format("llvm.{}.sat.{}.{}", instruction, mangle(type), mangle(x.type)), {x});
  }
  // x86 takes that intrinsic apart lane by lane. A plain conversion is poison out of range, where it is not selected.
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const ir::Number least = ir::convert(-infinity, element);
  const ir::Number greatest = ir::convert(infinity, element);
  Operand result = size_of(element) < 4 ? convert_by("fptosi", x, DType::i32) : convert_by(instruction, x, element);
  result = select(x.like(least) < x, result, result.like(least));
  result = select(x.like(greatest) <= x, result.like(greatest), result);
  if (is_signed) result = select(is_nan(x), result.like(0), result);
  return resize_integer(result, element);
}

}  // namespace

Operand cast(const Operand& x, DType element) {
  const DType from = x.type.element;
  if (from == element) return x;
  if (ir::is_half(from)) return cast(from == DType::f16 ? widen_f16(x) : widen_bf16(x), element);
  if (element == DType::f16) return narrow_to_f16(cast(x, DType::f32));
  if (element == DType::bf16) return narrow_to_bf16(cast(x, DType::f32));
  if (element == DType::boolean) return not_equal(x, x.like(0));
  if (ir::is_float(from)) {
    if (ir::is_integer(element)) return saturate(x, element);
    return convert_by(element == DType::f64 ? "fpext" : "fptrunc", x, element);
  }
  if (ir::is_float(element)) return convert_by(ir::is_signed(from) ? "sitofp" : "uitofp", x, element);
  return from == DType::boolean ? convert_by("zext", x, element) : resize_integer(x, element);
}

}  // namespace tensorc::compiler::llvm_text
