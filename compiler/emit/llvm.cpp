// Translates a loop kernel, statement by statement, into LLVM IR.
//
// The module has two functions. The entry point unpacks the arguments; the body takes them as parameters, which is the
// one place where LLVM can be told that pointers do not alias, and loops over its range of blocks.

#include <optional>

#include <fmt/format.h>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/llvm_cast.hpp"
#include "compiler/emit/llvm_lanes.hpp"
#include "compiler/emit/llvm_math.hpp"
#include "compiler/emit/llvm_writer.hpp"
#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace llvm_text {
namespace {

namespace loop = ir::loop;
using loop::Opcode;

constexpr int stack_alignment = 64;

Operand extremum(bool is_max, const Operand& a, const Operand& b) {
  if (!ir::is_float(a.type.element)) {
    return intrinsic(fmt::format("{}{}", ir::is_signed(a.type.element) ? 's' : 'u', is_max ? "max" : "min"), {a, b});
  }
  if (!a.writer->is_x86()) return intrinsic(is_max ? "maximum" : "minimum", {a, b});
  // x86 takes twice as long over those intrinsics, to order the two zeros. This select is one instruction, which gives
  // `b` if either is NaN; the test of `a` folds away if it is a constant.
  if (b.is_constant() && !a.is_constant()) return extremum(is_max, b, a);
  const Operand ordered = select(is_max ? b < a : a < b, a, b);
  return select(is_nan(a), a, ordered);
}

// Integer vectors have no division, but a constant divisor becomes a product.
Operand divide(bool is_remainder, const Operand& a, const Operand& b) {
  if (ir::is_float(a.type.element)) return is_remainder ? call_libm("fmod", {a, b}) : a / b;
  const auto apply = [&](const std::vector<Operand>& x) { return is_remainder ? x[0] % x[1] : x[0] / x[1]; };
  return b.is_constant() ? apply({a, b}) : map_lanes({a, b}, apply);
}

Operand mul_high(const Operand& a, const Operand& b) {
  Writer& writer = *a.writer;
  if (a.type.element == DType::u32) {
    const Operand wide = cast(a, DType::u64);
    return cast((wide * cast(b, DType::u64)) >> wide.like(32), DType::u32);
  }
  return map_lanes({a, b}, [&](const std::vector<Operand>& x) {
    const std::string left = writer.assign("zext {} to i128", x[0].typed());
    const std::string right = writer.assign("zext {} to i128", x[1].typed());
    const std::string product = writer.assign("mul i128 {}, {}", left, right);
    return writer.compute(x[0].type, "trunc i128 {} to i64", writer.assign("lshr i128 {}, 64", product));
  });
}

Operand dot_bf16(const Operand& a, const Operand& b, const Operand& sum) {
  Writer& writer = *sum.writer;
  const int lanes = sum.type.lanes;
  std::string instruction;
  if (writer.has_feature("avx512bf16") && lanes >= 4 && lanes <= 16)
    instruction = fmt::format("x86.avx512bf16.dpbf16ps.{}", 32 * lanes);
  if (writer.has_feature("bf16") && lanes == 4) instruction = "aarch64.neon.bfdot.v4f32.v8bf16";
  if (instruction.empty()) {
    const auto add = [](const Operand& x, const Operand& y, const Operand& total) {
      const Operand factor = bitcast(x, DType::f32);
      return mul_add(factor, bitcast(y, DType::f32), total);
    };
    const Operand high = a & a.like(~0xFFFF);
    const Operand partial = add(high, b & b.like(~0xFFFF), sum);
    const Operand low = a << a.like(16);
    return add(low, b << b.like(16), partial);
  }
  const std::string halves = spell("bfloat", 2 * lanes);
  const std::string left = writer.assign("bitcast {} to {}", a.typed(), halves);
  const std::string right = writer.assign("bitcast {} to {}", b.typed(), halves);
  writer.declare(fmt::format("declare {0} @llvm.{1}({0}, {2}, {2})", spell(sum.type), instruction, halves));
  return writer.compute(sum.type, "call {0} @llvm.{1}({2}, {3} {4}, {3} {5})", spell(sum.type), instruction,
                        sum.typed(), halves, left, right);
}

Operand unary(Opcode opcode, const Operand& x) {
  switch (opcode) {
    case Opcode::neg: return negate(x);
    case Opcode::bit_not: return x ^ x.like(-1);
    case Opcode::abs: return intrinsic("fabs", {x});
    case Opcode::floor: return intrinsic("floor", {x});
    case Opcode::ceil: return intrinsic("ceil", {x});
    case Opcode::sqrt: return intrinsic("sqrt", {x});
    case Opcode::exp: return exp(x);
    case Opcode::exp2_approximate: return exp2_approximate(x);
    case Opcode::expm1: return expm1(x);
    case Opcode::log: return log(x);
    case Opcode::log1p: return log1p(x);
    case Opcode::sin: return sin(x);
    case Opcode::cos: return cos(x);
    case Opcode::tanh: return tanh(x);
    case Opcode::erf: return erf(x);
    default: bug("{} is not unary", name_of(opcode));
  }
}

Operand binary(Opcode opcode, const Operand& a, const Operand& b) {
  switch (opcode) {
    case Opcode::add: return a + b;
    case Opcode::sub: return a - b;
    case Opcode::mul: return a * b;
    case Opcode::div:
    case Opcode::rem: return divide(opcode == Opcode::rem, a, b);
    case Opcode::min:
    case Opcode::max: return extremum(opcode == Opcode::max, a, b);
    case Opcode::bit_and: return a & b;
    case Opcode::bit_or: return a | b;
    case Opcode::bit_xor: return a ^ b;
    case Opcode::shift_left: return a << b;
    case Opcode::shift_right: return a >> b;
    case Opcode::mul_high: return mul_high(a, b);
    case Opcode::copysign: return intrinsic("copysign", {a, b});
    case Opcode::pow: return pow(a, b);
    case Opcode::atan2: return atan2(a, b);
    case Opcode::hypot: return hypot(a, b);
    case Opcode::equal: return equal(a, b);
    case Opcode::not_equal: return not_equal(a, b);
    case Opcode::less: return a < b;
    case Opcode::less_equal: return a <= b;
    default: bug("{} is not binary", name_of(opcode));
  }
}

class Translator {
 public:
  Translator(const loop::Kernel& kernel, const Target& target)
      : kernel_(kernel), body_(target), entry_(target), values_(kernel.values.size()) {}

  std::string module(std::string_view name) {
    if (kernel_.threads != 1) bug("a block on a CPU has one thread, not {}", kernel_.threads);
    bind_buffers();
    bind_sizes();
    translate_blocks();
    entry_.perform("tail call fastcc void @{}.body({})", name, fmt::join(arguments_, ", "));
    entry_.perform("ret void");
    // Without probes, a large frame could reach past the guard page of a small stack, and overwrite what lies there.
    return fmt::format(
        "define internal fastcc void @{0}.body({1}) nounwind \"probe-stack\"=\"inline-asm\" {{\n{2}}}\n\n"
        "define void @{0}(ptr %arguments, ptr %sizes, i64 %first_block, i64 %end_block) nounwind {{\n{3}}}\n{4}",
        name, fmt::join(parameters_, ", "), body_.body(), entry_.body(), body_.declarations());
  }

 private:
  void bind_buffers() {
    int position = 0;
    for (const loop::Buffer& buffer : kernel_.buffers) {
      if (buffer.space != loop::Buffer::Space::argument) {
        buffers_.push_back(body_.allocate(buffer.name, {buffer.element}, buffer.size, stack_alignment));
        continue;
      }
      buffers_.push_back(fmt::format("%{}.arg{}", buffer.name, position));
      parameters_.push_back(fmt::format("ptr noalias{} {}", buffer.written ? "" : " readonly", buffers_.back()));
      const std::string slot = entry_.assign("getelementptr ptr, ptr %arguments, i64 {}", position++);
      arguments_.push_back("ptr " + entry_.assign("load ptr, ptr {}", slot));
    }
  }

  void bind_sizes() {
    const Operand zero = entry_.constant({DType::i64}, 0);
    for (const DType dtype : kernel_.sizes) {
      const std::string slot = entry_.address(DType::i64, "%sizes", zero.like(std::ssize(sizes_)));
      arguments_.push_back(cast(entry_.load(zero.type, slot, size_of(DType::i64)), dtype).typed());
      sizes_.push_back({&body_, {dtype}, fmt::format("%size{}", sizes_.size())});
      parameters_.push_back(sizes_.back().typed());
    }
  }

  void translate_blocks() {
    const Operand first{&body_, {DType::i64}, "%first_block"};
    const Operand end{&body_, {DType::i64}, "%end_block"};
    for (const Operand& bound : {first, end}) {
      parameters_.push_back(bound.typed());
      arguments_.push_back(bound.typed());
    }
    for (const Type type : kernel_.variables) variables_.push_back(body_.allocate("variable", type, 1, 1));
    body_.loop(first, end, [&](const Operand& block) {
      block_ = cast(block, DType::i32);
      translate(kernel_.body);
      return block + block.like(1);
    });
    if (streams_) fence_streams(body_);
    body_.perform("ret void");
  }

  void translate(const loop::Statements& statements) {
    for (const loop::Statement& statement : statements) {
      std::visit([this](const auto& node) { this->translate(node); }, statement.node);
    }
  }

  void prefetch(const loop::Access& access) {
    const std::string first =
        body_.address(kernel_.buffers[access.buffer].element, buffers_[access.buffer], values_[access.offset]);
    body_.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)");
    const std::string ahead = body_.assign("getelementptr i8, ptr {}, i64 {}", first, access.prefetch);
    body_.perform("call void @llvm.prefetch.p0(ptr {}, i32 0, i32 2, i32 1)", ahead);  // Data, to read, into L2.
  }

  void translate(const loop::Define& define) { values_[define.value] = evaluate(kernel_.values[define.value]); }

  void translate(const loop::Assign& assign) { body_.store(values_[assign.value], variables_[assign.variable], 1); }

  void translate(const loop::Store& statement) {
    const Place place = place_of(statement.access);
    const Operand& value = values_[statement.value];
    if (statement.streaming && can_stream(place, value)) {
      stream(place, value);
      streams_ = true;
    } else {
      store(place, value);
    }
  }

  void translate(const loop::Loop& statement) {
    body_.loop(values_[statement.begin], values_[statement.end], [&](const Operand& counter) {
      values_[statement.counter] = counter;
      translate(statement.body);
      return values_[statement.next];
    });
  }

  void translate(const loop::If& statement) {
    std::function<void()> otherwise;
    if (!statement.otherwise.empty()) otherwise = [&] { translate(statement.otherwise); };
    body_.branch(values_[statement.condition], [&] { translate(statement.then); }, otherwise);
  }

  // A block's one thread has nobody to wait for.
  static void translate(const loop::Barrier&) {}

  static void translate(const loop::AsyncCopy&) { bug("a CPU has no asynchronous copies"); }
  static void translate(const loop::CommitCopies&) {}
  static void translate(const loop::WaitCopies&) {}
  static void translate(const loop::PipelineStatement&) { bug("a CPU has no pipelines of threads"); }

  Place place_of(const loop::Access& access) const {
    Operand offset = values_[access.offset];
    if (access.mask == loop::no_value) return {buffers_[access.buffer], offset, std::nullopt, access.alignment};
    // A vector with no lane on takes hundreds of cycles if it lies in a page that is not mapped.
    const Operand& mask = values_[access.mask];
    if (mask.type.lanes > 1 && offset.type.lanes == 1) offset = select(any(mask), offset, offset.like(0));
    return {buffers_[access.buffer], offset, mask, access.alignment};
  }

  Operand evaluate(const loop::Value& value) {
    std::vector<Operand> x;
    x.reserve(value.operands.size());
    for (const loop::ValueId operand : value.operands) x.push_back(values_[operand]);
    if (is_unary(value.opcode)) return unary(value.opcode, x[0]);
    if (is_binary(value.opcode)) return binary(value.opcode, x[0], x[1]);
    switch (value.opcode) {
      case Opcode::constant: return body_.constant(value.type, value.constant);
      case Opcode::size: return sizes_[value.target];
      case Opcode::block: return block_;
      case Opcode::thread: return body_.constant(value.type, 0);
      case Opcode::read: return body_.load(value.type, variables_[value.target], 1);
      case Opcode::load:
        if (value.access.prefetch != 0) prefetch(value.access);
        return load(place_of(value.access), value.type);
      case Opcode::shuffle: return shuffle(x, value.picks);
      case Opcode::any: return any(x[0]);
      case Opcode::cast: return cast(x[0], value.type.element);
      case Opcode::bitcast:
        if (value.type.lanes == x[0].type.lanes) return bitcast(x[0], value.type.element);
        return body_.compute(value.type, "bitcast {} to {}", x[0].typed(), spell(value.type));
      case Opcode::select: return select(x[0], x[1], x[2]);
      case Opcode::dot_bf16: return dot_bf16(x[0], x[1], x[2]);
      case Opcode::mul_add: return mul_add(x[0], x[1], x[2]);
      default: bug("a CPU kernel cannot define a value by {}", name_of(value.opcode));
    }
  }

  const loop::Kernel& kernel_;
  Writer body_;
  Writer entry_;
  std::vector<std::string> parameters_;  ///< Of the body.
  std::vector<std::string> arguments_;   ///< What the entry point passes for them.
  std::vector<std::string> buffers_;     ///< A pointer to each.
  std::vector<std::string> variables_;   ///< Likewise: LLVM moves them into registers.
  std::vector<Operand> sizes_;
  std::vector<Operand> values_;
  Operand block_;
  bool streams_ = false;
};

}  // namespace
}  // namespace llvm_text

std::string emit_llvm(const ir::loop::Kernel& kernel, const Target& target, std::string_view name) {
  return fmt::format("; For {}, with vectors of {} bytes.\ntarget triple = \"{}\"\n\n{}", target.architecture,
                     target.vector_bytes, target.triple, llvm_text::Translator(kernel, target).module(name));
}

}  // namespace tensorc::compiler
