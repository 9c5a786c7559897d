// The OpenCL C dialect of the C printer, for version 1.2 with no extension but f64's. Every expression has exactly the
// type of its value, since the built-in functions are overloaded and `as_type` insists on a size.

#include <cmath>

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "compiler/emit/emit.hpp"
#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using namespace ir::loop;
using c::Binding;
using c::Code;

class OpenclDialect final : public c::PointerDialect {
 public:
  int pack_bytes() const override { return 16; }

  Code constant(const ir::Number& value, DType type) override {
    const ir::Number number = ir::convert(value, type);
    if (type == DType::boolean) return {std::get<bool>(number) ? "true" : "false"};
    if (ir::is_float(type)) return float_constant(std::get<double>(number), type);
    if (c::is_promoted(type)) return converted(type, c::numeral(ir::to_string(number, type)));
    return c::integer_literal(number, type, "L");
  }

  Code operation(const c::Operation& operation) override {
    const auto& [opcode, type, operand_type, operands, may_overflow] = operation;
    if (opcode == Opcode::cast) return cast(operands[0], operand_type, type);
    if (opcode == Opcode::bitcast) return c::call("as_" + type_name({type}), operands);
    if (c::needs_wrapping(operation)) return wrapped(operation);
    const std::optional<Code> with_operator = c::apply_operator(opcode, operand_type, operands);
    if (!with_operator) return c::call(function_name(opcode, type), operands);
    return c::is_promoted(type) && type != DType::boolean ? converted(type, *with_operator) : *with_operator;
  }

  Code coordinate(Opcode opcode) override { return {opcode == Opcode::block ? "get_group_id(0)" : "get_local_id(0)"}; }

  Code pack(Type type, const std::vector<Code>& lanes) override {
    return {fmt::format("({})({})", type_name(type), c::comma_separated(lanes)), Binding::unary};
  }

  Code narrow(Type to, const Code& floats) override {
    std::vector<Code> lanes;
    for (int n = 0; n < to.lanes; ++n) lanes.push_back(c::call(narrowing(to.element), lane({"x"}, n)));
    return c::call(
        function(to, fmt::format("to_{}x{}", name_of(to.element), to.lanes), type_name({DType::f32, to.lanes}) + " x",
                 fmt::format("  return {};", pack(to, lanes).text)),
        floats);
  }

  Code lane(const Code& pack, int n) override { return {fmt::format("{}.s{:x}", pack.text, n)}; }

  std::string barrier(bool orders_arguments) override {
    return orders_arguments ? "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" : "barrier(CLK_LOCAL_MEM_FENCE)";
  }

  std::string finish(const Kernel& kernel, std::string_view name, const std::vector<std::string>& size_names,
                     std::string_view body) override {
    const std::string entry =
        fmt::format("__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void {}({}) {{\n{}{}}}\n", kernel.threads,
                    name, parameters(kernel, size_names), buffers(kernel), body);
    return "#pragma OPENCL FP_CONTRACT OFF\n\n" + prelude_.text() + entry;
  }

 private:
  /// f16 and bf16 are held as their bits, so the device needs no arithmetic on them.
  std::string type_name(Type type) override {
    if (type.element == DType::f64) prelude_.define("#pragma OPENCL EXTENSION cl_khr_fp64 : enable");
    return fmt::format("{}{}", scalar_name(type.element), type.lanes == 1 ? "" : std::to_string(type.lanes));
  }

  static std::string_view scalar_name(DType element) {
    switch (element) {
      case DType::boolean: return "bool";
      case DType::i8: return "char";
      case DType::i16: return "short";
      case DType::i32: return "int";
      case DType::i64: return "long";
      case DType::u8: return "uchar";
      case DType::u16:
      case DType::f16:
      case DType::bf16: return "ushort";
      case DType::u32: return "uint";
      case DType::u64: return "ulong";
      case DType::f32: return "float";
      case DType::f64: return "double";
      default: bug("a kernel holds a value of type {}", name_of(element));
    }
  }

  std::string_view qualifier_of(Buffer::Space space) const override {
    return space == Buffer::Space::argument ? "__global " : space == Buffer::Space::shared ? "__local " : "";
  }

  Code zero_pack(Type type) override { return pack(type, {constant(std::int64_t{0}, type.element)}); }

  std::string parameter_for(const Buffer& buffer) override {
    return fmt::format("{0}__global char* {2}{1}_buffer, long {1}_offset", buffer.written ? "" : "const ", buffer.name,
                       buffer.is_scratch() ? "" : "restrict ");
  }

  Code converted(DType to, const Code& value) { return c::prefix("(" + type_name({to}) + ")", value); }

  Code float_constant(double value, DType type) {
    const std::string name = type_name({type});
    if (const std::optional<Code> literal = c::float_literal(value, type)) return *literal;
    if (std::isinf(value) && type == DType::f32) return c::numeral(value > 0 ? "INFINITY" : "-INFINITY");
    std::uint64_t bits = 0;  // On a little-endian host, a narrower float fills the low bits.
    ir::write_element(type, &bits, value);
    if (ir::is_half(type)) return {fmt::format("(ushort){:#x} /* {} */", bits, value), Binding::unary};
    return {fmt::format("as_{}({:#x}{} /* {} */)", name, bits, type == DType::f64 ? "uL" : "u", value)};
  }

  Code cast(const Code& value, DType from, DType to) {
    if (from == to) return value;
    if (ir::is_half(from)) return cast(c::call(widening(from), value), DType::f32, to);
    if (ir::is_half(to)) return c::call(narrowing(to), cast(value, from, DType::f32));
    if (!ir::is_float(from) || !ir::is_integer(to)) return converted(to, value);
    // Drivers disagree on what `convert_T_sat` makes of NaN and of the greatest values.
    return c::call(function({to}, fmt::format("saturate_{}_{}", name_of(from), name_of(to)), type_name({from}) + " x",
                            fmt::format("  return {};", c::saturated_x(from, to, type_name({to})))),
                   value);
  }

  /// Computes in an unsigned type, where overflow is defined.
  Code wrapped(const c::Operation& operation) {
    const DType bits = size_of(operation.type) == 8 ? DType::u64 : DType::u32;
    std::vector<Code> operands;
    for (const Code& operand : operation.operands) operands.push_back(converted(bits, operand));
    return converted(operation.type, c::apply_operator(operation.opcode, bits, operands).value_or(Code{}));
  }

  std::string widening(DType half) {
    return function({DType::f32}, fmt::format("from_{}", name_of(half)), "ushort x",
                    half == DType::bf16 ? "  return as_float((uint)x << 16);"
                                        : "  return vload_half(0, (const __private half*)&x);");
  }

  std::string narrowing(DType half) {
    const std::string_view by_library = R"(  ushort rounded;
  vstore_half_rte(x, 0, (__private half*)&rounded);
  return rounded;)";
    const std::string_view by_integers = R"(  const uint bits = as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;)";
    return function({half}, fmt::format("to_{}", name_of(half)), "float x",
                    half == DType::f16 ? by_library : by_integers);
  }

  std::string function_name(Opcode opcode, DType type) {
    std::string name(name_of(opcode));
    switch (opcode) {
      case Opcode::min:
      case Opcode::max:
        if (!ir::is_float(type)) return name;
        return function({type}, fmt::format("{}imum_{}", name, name_of(type)),
                        fmt::format("{0} a, {0} b", type_name({type})),
                        fmt::format("  return a != a || b != b ? a + b : f{}(a, b);", name));
      case Opcode::exp2_approximate: return "exp2";
      case Opcode::mul_high: return "mul_hi";
      case Opcode::abs: return "fabs";
      case Opcode::rem: return "fmod";
      case Opcode::mul_add: return "fma";
      case Opcode::exchange: bug("OpenCL 1.2 has no subgroups");
      default: return name;  // The others are named after C's functions.
    }
  }

  std::string function(Type result, std::string name, std::string_view parameters, std::string_view body) {
    prelude_.define(fmt::format("static inline {} {}({}) {{\n{}\n}}", type_name(result), name, parameters, body));
    return name;
  }

  /// Declares a pointer for each argument, and an array for each other buffer.
  std::string buffers(const Kernel& kernel) {
    std::string text;
    for (const Buffer& buffer : kernel.buffers) {
      const std::string type = std::string(qualifier_of(buffer.space)) + type_name({buffer.element});
      text += buffer.space == Buffer::Space::argument
                  ? fmt::format("  {0}{1}* const {2} = ({0}{1}*)({2}_buffer + {2}_offset);\n",
                                buffer.written ? "" : "const ", type, buffer.name)
                  : fmt::format("  {} {}[{}] __attribute__((aligned(16)));\n", type, buffer.name, buffer.size);
    }
    return text;
  }

  c::Prelude prelude_;
};

}  // namespace

std::string emit_opencl(const Kernel& kernel, std::string_view name) {
  OpenclDialect dialect;
  return c::print_kernel(kernel, name, dialect);
}

}  // namespace tensorc::compiler
