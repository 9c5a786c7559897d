#include "compiler/emit/llvm_writer.hpp"

#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "ir/types.hpp"

namespace tensorc::compiler::llvm_text {
namespace {

bool is_native_float(DType element) { return element == DType::f32 || element == DType::f64; }

int bits_in(DType element) { return element == DType::boolean ? 1 : 8 * size_of(element); }

std::string literal(DType element, const ir::Number& value) {
  const ir::Number number = ir::convert(value, element);
  if (element == DType::boolean) return std::get<bool>(number) ? "true" : "false";
  if (ir::is_signed(element)) return fmt::to_string(std::get<std::int64_t>(number));
  if (ir::is_unsigned(element)) return fmt::to_string(std::get<std::uint64_t>(number));
  if (ir::is_half(element)) {
    std::uint16_t bits = 0;
    ir::write_element(element, &bits, number);
    return fmt::to_string(bits);
  }
  // LLVM reads a float of either width as a double: in decimal with a point, or as its bits.
  const double real = std::get<double>(number);
  if (std::isnan(real)) return "0x7FF8000000000000";
  return std::isinf(real) ? fmt::format("0x{:016X}", std::bit_cast<std::uint64_t>(real)) : fmt::format("{:#}", real);
}

std::string_view by_family(const Operand& x, std::string_view real, std::string_view with_sign,
                           std::string_view without_sign) {
  if (ir::is_float(x.type.element)) return real;
  return ir::is_signed(x.type.element) ? with_sign : without_sign;
}

Operand binary(std::string_view instruction, const Operand& a, const Operand& b) {
  return a.writer->compute(a.type, "{} {}, {}", instruction, a.typed(), b.text);
}

Operand compare(std::string_view instruction, const Operand& a, const Operand& b) {
  return a.writer->compute(a.with(DType::boolean), "{} {}, {}", instruction, a.typed(), b.text);
}

}  // namespace

std::string Operand::typed() const { return fmt::format("{} {}", spell(type), text); }

Operand Operand::like(const ir::Number& value) const { return writer->constant(type, value); }

std::string spell(std::string_view element, int lanes) {
  return lanes == 1 ? std::string(element) : fmt::format("<{} x {}>", lanes, element);
}

std::string spell(Type type) {
  if (is_native_float(type.element)) return spell(type.element == DType::f32 ? "float" : "double", type.lanes);
  return spell(fmt::format("i{}", bits_in(type.element)), type.lanes);
}

std::string mangle(Type type) {
  const std::string element = fmt::format("{}{}", is_native_float(type.element) ? 'f' : 'i', bits_in(type.element));
  return type.lanes == 1 ? element : fmt::format("v{}{}", type.lanes, element);
}

bool Writer::has_feature(std::string_view name) const {
  return (target_.features + ',').find(fmt::format("+{},", name)) != std::string::npos;
}

Operand Writer::constant(Type type, const ir::Number& value) {
  const Operand scalar{this, {type.element}, literal(type.element, value)};
  return type.lanes == 1 ? scalar : Operand{this, type, fmt::format("splat ({})", scalar.typed())};
}

Operand Writer::call(Type result, std::string_view function, const std::vector<Operand>& arguments) {
  std::vector<std::string> types;
  std::vector<std::string> values;
  for (const Operand& argument : arguments) {
    types.push_back(spell(argument.type));
    values.push_back(argument.typed());
  }
  declare(fmt::format("declare {} @{}({})", spell(result), function, fmt::join(types, ", ")));
  return compute(result, "call {} @{}({})", spell(result), function, fmt::join(values, ", "));
}

std::string Writer::allocate(std::string_view purpose, Type type, std::int64_t count, int alignment) {
  std::string name = fresh(fmt::format("%{}.", purpose));
  const std::string content = count == 1 ? spell(type) : fmt::format("[{} x {}]", count, spell(type));
  allocations_.push_back(fmt::format("  {} = alloca {}, align {}\n", name, content, alignment));
  return name;
}

Operand Writer::load(Type type, std::string_view pointer, int alignment) {
  return compute(type, "load {}, ptr {}, align {}", spell(type), pointer, alignment);
}

void Writer::store(const Operand& value, std::string_view pointer, int alignment) {
  perform("store {}, ptr {}, align {}", value.typed(), pointer, alignment);
}

std::string Writer::address(DType element, std::string_view base, const Operand& offset) {
  return assign("getelementptr {}, ptr {}, {}", spell(Type{element}), base, offset.typed());
}

void Writer::start_block(std::string label) {
  lines_.push_back(fmt::format("\n{}:", label));
  block_ = std::move(label);
}

// The test stands before the loop and at its bottom, which is the form that LLVM would otherwise need a pass to reach.
void Writer::loop(const Operand& begin, const Operand& end, const std::function<Operand(const Operand&)>& body) {
  const std::string label = fresh("loop");
  const std::string before = block_;
  const auto repeat_if_inside = [&](const Operand& counter) {
    perform("br {}, label %{}, label %{}.end", (counter < end).typed(), label, label);
  };
  repeat_if_inside(begin);
  start_block(label);
  const Operand counter{this, begin.type, fresh("%i")};
  const std::size_t phi = lines_.size();
  lines_.emplace_back();
  const Operand next = body(counter);
  lines_[phi] = fmt::format("  {} = phi {} [ {}, %{} ], [ {}, %{} ]", counter.text, spell(counter.type), begin.text,
                            before, next.text, block_);
  repeat_if_inside(next);
  start_block(label + ".end");
}

void Writer::branch(const Operand& condition, const std::function<void()>& then,
                    const std::function<void()>& otherwise) {
  const std::string label = fresh("if");
  const auto arm = [&](const char* suffix, const std::function<void()>& content) {
    start_block(label + suffix);
    content();
    perform("br label %{}.end", label);
  };
  perform("br {}, label %{}.then, label %{}.{}", condition.typed(), label, label, otherwise ? "else" : "end");
  arm(".then", then);
  if (otherwise) arm(".else", otherwise);
  start_block(label + ".end");
}

Operand Writer::guarded(const Operand& condition, const std::function<Operand()>& then, const Operand& otherwise) {
  const std::string skipped_from = block_;
  std::string taken_from;
  Operand taken;
  branch(condition, [&] {
    taken = then();
    taken_from = block_;
  });
  return compute(taken.type, "phi {} [ {}, %{} ], [ {}, %{} ]", spell(taken.type), taken.text, taken_from,
                 otherwise.text, skipped_from);
}

std::string Writer::body() const {
  return fmt::format("entry:\n{}{}\n", fmt::join(allocations_, ""), fmt::join(lines_, "\n"));
}

std::string Writer::declarations() const {
  return declarations_.empty() ? "" : fmt::format("\n{}\n", fmt::join(declarations_, "\n"));
}

Operand operator+(const Operand& a, const Operand& b) { return binary(by_family(a, "fadd", "add", "add"), a, b); }
Operand operator-(const Operand& a, const Operand& b) { return binary(by_family(a, "fsub", "sub", "sub"), a, b); }
Operand operator*(const Operand& a, const Operand& b) { return binary(by_family(a, "fmul", "mul", "mul"), a, b); }
Operand operator/(const Operand& a, const Operand& b) { return binary(by_family(a, "fdiv", "sdiv", "udiv"), a, b); }
Operand operator%(const Operand& a, const Operand& b) { return binary(by_family(a, "frem", "srem", "urem"), a, b); }
Operand operator&(const Operand& a, const Operand& b) { return binary("and", a, b); }
Operand operator|(const Operand& a, const Operand& b) { return binary("or", a, b); }
Operand operator^(const Operand& a, const Operand& b) { return binary("xor", a, b); }
Operand operator<<(const Operand& a, const Operand& b) { return binary("shl", a, b); }

Operand operator>>(const Operand& a, const Operand& b) {
  return binary(ir::is_signed(a.type.element) ? "ashr" : "lshr", a, b);
}

Operand operator<(const Operand& a, const Operand& b) {
  return compare(by_family(a, "fcmp olt", "icmp slt", "icmp ult"), a, b);
}

Operand operator<=(const Operand& a, const Operand& b) {
  return compare(by_family(a, "fcmp ole", "icmp sle", "icmp ule"), a, b);
}

Operand equal(const Operand& a, const Operand& b) {
  return compare(by_family(a, "fcmp oeq", "icmp eq", "icmp eq"), a, b);
}

Operand not_equal(const Operand& a, const Operand& b) {
  return compare(by_family(a, "fcmp une", "icmp ne", "icmp ne"), a, b);
}

Operand negate(const Operand& x) {
  return ir::is_float(x.type.element) ? x.writer->compute(x.type, "fneg {}", x.typed()) : x.like(0) - x;
}

Operand is_nan(const Operand& x) { return compare("fcmp uno", x, x); }

Operand select(const Operand& condition, const Operand& a, const Operand& b) {
  return a.writer->compute(a.type, "select {}, {}, {}", condition.typed(), a.typed(), b.typed());
}

Operand any(const Operand& mask) {
  if (mask.type.lanes == 1) return mask;
  return mask.writer->call({DType::boolean}, "llvm.vector.reduce.or." + mangle(mask.type), {mask});
}

Operand intrinsic(std::string_view name, const std::vector<Operand>& arguments) {
  const Operand& first = arguments.front();
  return first.writer->call(first.type, fmt::format("llvm.{}.{}", name, mangle(first.type)), arguments);
}

Operand convert_by(std::string_view instruction, const Operand& x, DType element) {
  return x.writer->compute(x.with(element), "{} {} to {}", instruction, x.typed(), spell(x.with(element)));
}

Operand bitcast(const Operand& x, DType element) {
  if (is_native_float(element) == is_native_float(x.type.element)) return {x.writer, x.with(element), x.text};
  return convert_by("bitcast", x, element);
}

}  // namespace tensorc::compiler::llvm_text
