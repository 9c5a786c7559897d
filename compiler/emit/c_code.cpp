#include "compiler/emit/c_code.hpp"

#include <utility>

#include <fmt/core.h>

#include "ir/types.hpp"

namespace tensorc::compiler::c {
namespace {

using ir::loop::Opcode;

std::string enclosed_unless(bool bare, const Code& code) { return bare ? code.text : "(" + code.text + ")"; }

bool is_negative_numeral(const Code& code) {
  return code.binding == Binding::unary && code.text.starts_with('-') && code.text[1] >= '0' && code.text[1] <= '9';
}

struct Operator {
  std::string_view symbol;
  Binding binding;
};

std::optional<Operator> binary_operator(Opcode opcode, DType type) {
  const bool logical = type == DType::boolean;
  switch (opcode) {
    case Opcode::add: return Operator{"+", Binding::sum};
    case Opcode::sub: return Operator{"-", Binding::sum};
    case Opcode::mul: return Operator{"*", Binding::product};
    case Opcode::div: return Operator{"/", Binding::product};
    case Opcode::rem: return ir::is_float(type) ? std::nullopt : std::optional(Operator{"%", Binding::product});
    case Opcode::bit_and: return logical ? Operator{"&&", Binding::logical} : Operator{"&", Binding::bitwise};
    case Opcode::bit_or: return logical ? Operator{"||", Binding::logical} : Operator{"|", Binding::bitwise};
    case Opcode::bit_xor: return logical ? Operator{"!=", Binding::comparison} : Operator{"^", Binding::bitwise};
    case Opcode::shift_left: return Operator{"<<", Binding::bitwise};
    case Opcode::shift_right: return Operator{">>", Binding::bitwise};
    case Opcode::equal: return Operator{"==", Binding::comparison};
    case Opcode::not_equal: return Operator{"!=", Binding::comparison};
    case Opcode::less: return Operator{"<", Binding::comparison};
    case Opcode::less_equal: return Operator{"<=", Binding::comparison};
    default: return std::nullopt;
  }
}

}  // namespace

Code prefix(std::string_view symbol, const Code& operand) {
  return {fmt::format("{}{}", symbol, enclosed_unless(operand.binding == Binding::primary, operand)), Binding::unary};
}

Code infix(const Code& left, std::string_view symbol, Binding binding, const Code& right) {
  // Few readers know how the bitwise operators rank, or && against ||, so those are always spelled out.
  const Binding above = binding == Binding::bitwise ? Binding::product : binding;
  const bool repeats = binding == Binding::logical && left.symbol == symbol;
  const bool chains = left.binding == binding && (binding >= Binding::sum || repeats);
  return {fmt::format("{} {} {}", enclosed_unless(chains || left.binding > above, left), symbol,
                      enclosed_unless(right.binding > above, right)),
          binding, symbol};
}

Code conditional(const Code& condition, const Code& then, const Code& otherwise) {
  const auto part = [](const Code& code) { return enclosed_unless(code.binding > Binding::conditional, code); };
  return {fmt::format("{} ? {} : {}", part(condition), part(then), otherwise.text), Binding::conditional};
}

Code call(std::string_view function, std::span<const Code> arguments) {
  return {fmt::format("{}({})", function, comma_separated(arguments))};
}

Code call(std::string_view function, const Code& argument) { return call(function, std::span(&argument, 1)); }

std::string comma_separated(std::span<const Code> items) {
  std::string text;
  for (const Code& item : items) text += (text.empty() ? "" : ", ") + item.text;
  return text;
}

Code numeral(std::string text) {
  const Binding binding = text.starts_with('-') ? Binding::unary : Binding::primary;
  return {std::move(text), binding};
}

std::optional<Code> apply_operator(Opcode opcode, DType operand_type, std::span<const Code> operands) {
  if (opcode == Opcode::select) return conditional(operands[0], operands[1], operands[2]);
  if (opcode == Opcode::neg) return prefix("-", operands[0]);
  if (opcode == Opcode::bit_not) return prefix(operand_type == DType::boolean ? "!" : "~", operands[0]);
  if (opcode == Opcode::add && is_negative_numeral(operands[1])) {
    return infix(operands[0], "-", Binding::sum, {operands[1].text.substr(1)});
  }
  const std::optional<Operator> binary = binary_operator(opcode, operand_type);
  if (!binary) return std::nullopt;
  return infix(operands[0], binary->symbol, binary->binding, operands[1]);
}

}  // namespace tensorc::compiler::c
