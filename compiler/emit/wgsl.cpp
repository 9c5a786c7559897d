// The WGSL dialect of the C printer.

#include "compiler/emit/wgsl.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "compiler/emit/c_printer.hpp"
#include "compiler/emit/emit.hpp"
#include "compiler/emit/wgsl_memory.hpp"
#include "compiler/emit/wgsl_prelude.hpp"
#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/loop/uniformity.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using namespace ir::loop;
using c::Code;

class WgslDialect final : public c::Dialect {
 public:
  int pack_bytes() const override { return 16; }

  Code constant(const ir::Number& value, DType type) override {
    if (type == DType::boolean) return {std::get<bool>(ir::convert(value, type)) ? "true" : "false"};
    if (type == DType::f16) return c::call("f16", constant(value, DType::f32));
    if (type == DType::f32 && !std::isfinite(ir::as_complex(value).real())) {
      const double number = ir::as_complex(value).real();
      const Code magnitude{prelude_.use(std::isnan(number) ? "nan" : "infinity")};
      return number < 0 ? c::prefix("-", magnitude) : magnitude;
    }
    Code code = literal(value, type);
    literals_.insert(code.text);
    return code;
  }

  Code operation(const c::Operation& operation) override {
    const auto& [opcode, type, operand_type, given, may_overflow] = operation;
    std::vector<Code> operands = given;
    if (std::ranges::all_of(operands, [&](const Code& operand) { return literals_.contains(operand.text); }))
      operands[0] = c::call(prelude_.use("late_" + wgsl_type({operand_type})), operands[0]);

    if (opcode == Opcode::cast) return cast(operands[0], operand_type, type);
    if (opcode == Opcode::bitcast) return c::call(fmt::format("bitcast<{}>", wgsl_type({type})), operands);
    if (opcode == Opcode::select) return c::call("select", std::array{operands[2], operands[1], operands[0]});
    if (opcode == Opcode::neg && ir::is_unsigned(type)) return c::infix({"0u"}, "-", c::Binding::sum, operands[0]);
    if (opcode == Opcode::not_equal && ir::is_float(operand_type)) return differ(operands);
    if ((opcode == Opcode::shift_left || opcode == Opcode::shift_right) && ir::is_signed(type) &&
        !literals_.contains(operands[1].text))
      operands[1] = c::call("u32", operands[1]);
    if (const std::optional<Code> code = c::apply_operator(opcode, operand_type, operands)) return *code;
    return c::call(function_name(opcode, type), operands);
  }

  Code coordinate(Opcode opcode) override { return {opcode == Opcode::block ? "i32(number)" : "i32(invocation)"}; }

  Code pack(Type type, const std::vector<Code>& lanes) override { return c::call(wgsl_type(type), lanes); }

  Code narrow(Type to, const Code& pack) override {
    if (to.lanes <= 4) return c::call(wgsl_type(to), pack);
    return c::call(prelude_.use("to_f16"), pack);
  }

  Code lane(const Code& pack, int n) override { return {fmt::format("{}[{}]", pack.text, n)}; }
  Code load(const c::Location& from) override { return memory_.load(from); }

  std::string store(const c::Location& to, const Code& value, bool /*streaming*/) override {
    return memory_.store(to, value);
  }

  std::string barrier(bool orders_arguments) override {
    return orders_arguments ? "storageBarrier(); workgroupBarrier()" : "workgroupBarrier()";
  }
  std::string no_unrolling() override { return ""; }

  std::string declare_constant(Type /*type*/, std::string_view name, const Code& value) override {
    return fmt::format("let {} = {}", name, value.text);
  }

  std::string declare_variable(Type type, std::string_view name, const Code& value) override {
    return fmt::format("var {}: {} = {}", name, wgsl_type(type), value.text);
  }

  std::string finish(const Kernel& kernel, std::string_view name, const std::vector<std::string>& size_names,
                     std::string_view body) override {
    const bool has_f16 =
        std::ranges::count(kernel.buffers, DType::f16, &Buffer::element) > 0 ||
        std::ranges::any_of(kernel.values, [](const Value& v) { return v.type.element == DType::f16; });
    std::string members;
    std::string start = prelude_.setup();
    for (const std::string& size : size_names) {
      members += size + ": i32, ";
      start += fmt::format("  let {0} = sizes.{0};\n", size);
    }
    int bindings = 0;
    for (const Buffer& buffer : kernel.buffers) {
      if (buffer.space != Buffer::Space::argument) continue;
      ++bindings;
      // A pipeline's automatic layout leaves out what the entry point never names.
      if (!memory_.is_used(buffer)) start += fmt::format("  _ = &{};\n", buffer.name);
    }
    return fmt::format(R"({}struct Sizes {{ {}blocks: u32 }}

@group(0) @binding({}) var<uniform> sizes: Sizes;
{}{}@compute @workgroup_size({})
fn {}(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) invocation: u32) {{
  let number = group.y * grid.x + group.x;
  if (number >= sizes.blocks) {{ return; }}
{}{}}}
)",
                       has_f16 ? "enable f16;\n\n" : "", members, bindings, memory_.text(kernel), prelude_.text(),
                       kernel.threads, name, start, body);
  }

 private:
  static Code literal(const ir::Number& value, DType type) {
    if (type == DType::f32) {
      const double number = ir::as_complex(value).real();
      return c::float_literal(number, type).value_or(c::numeral(fmt::format("{}f", number)));
    }
    if (ir::is_unsigned(type)) return {fmt::format("{}u", std::get<std::uint64_t>(ir::convert(value, DType::u32)))};
    const std::int64_t number = std::get<std::int64_t>(ir::convert(value, DType::i32));
    if (number == std::numeric_limits<std::int32_t>::min()) return {fmt::format("i32({})", number)};
    return c::numeral(std::to_string(number));
  }

  Code cast(const Code& value, DType from, DType to) {
    const std::string type = wgsl_type({to});
    if (type == wgsl_type({from})) return value;
    return c::call(ir::is_float(from) && ir::is_integer(to) ? prelude_.use("to_" + type) : type, value);
  }

  /// WGSL does not say what its own != makes of NaN.
  Code differ(const std::vector<Code>& operands) {
    if (operands[0].text == operands[1].text) return c::call(prelude_.use("is_nan"), operands[0]);
    return c::prefix("!", c::infix(operands[0], "==", c::Binding::comparison, operands[1]));
  }

  std::string function_name(Opcode opcode, DType type) {
    switch (opcode) {
      case Opcode::min: return ir::is_float(type) ? prelude_.use("minimum") : "min";
      case Opcode::max: return ir::is_float(type) ? prelude_.use("maximum") : "max";
      case Opcode::exp2_approximate: return "exp2";
      case Opcode::mul_add: return "fma";
      case Opcode::rem: return prelude_.use("fmod");
      case Opcode::log: return prelude_.use("logarithm");
      case Opcode::tanh: return prelude_.use("hyperbolic_tangent");
      case Opcode::atan2: return prelude_.use("angle");
      case Opcode::pow: return prelude_.use("power");
      case Opcode::abs:
      case Opcode::floor:
      case Opcode::ceil:
      case Opcode::sqrt:
      case Opcode::exp:
      case Opcode::sin:
      case Opcode::cos: return std::string(name_of(opcode));
      default: return prelude_.use(name_of(opcode));
    }
  }

  WgslPrelude prelude_;
  WgslMemory memory_;
  std::set<std::string> literals_;
};

}  // namespace

std::array<std::int64_t, 2> workgroups_for(std::int64_t blocks) {
  constexpr std::int64_t most = 65535;
  const std::int64_t rows = ir::ceil_div(blocks, most);
  return {ir::ceil_div(blocks, rows), rows};
}

std::string emit_wgsl(const Kernel& kernel, std::string_view name) {
  if (!has_uniform_barriers(kernel)) bug("a kernel has a barrier that WGSL could not see all threads reach");
  WgslDialect dialect;
  return c::print_kernel(kernel, name, dialect);
}

}  // namespace tensorc::compiler
