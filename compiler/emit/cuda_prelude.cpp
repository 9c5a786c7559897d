#include "compiler/emit/cuda_prelude.hpp"

#include <fmt/format.h>

#include "compiler/emit/c_family.hpp"
#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::loop::Opcode;
using ir::loop::Type;

/// The first capability with instructions for bf16, for minima that keep NaN, and for loads that prefetch.
constexpr int ampere = 80;

struct Spelling {
  std::string_view name;
  std::string_view alias_of{};
};

Spelling spelling_of(DType element) {
  switch (element) {
    case DType::boolean: return {"bool"};
    case DType::i8: return {"int8", "signed char"};
    case DType::i16: return {"short"};
    case DType::i32: return {"int"};
    case DType::i64: return {"int64", "long long"};
    case DType::u8: return {"uint8", "unsigned char"};
    case DType::u16: return {"uint16", "unsigned short"};
    case DType::u32: return {"unsigned"};
    case DType::u64: return {"uint64", "unsigned long long"};
    case DType::f16: return {"f16_bits", "unsigned short"};
    case DType::bf16: return {"bf16_bits", "unsigned short"};
    case DType::f32: return {"float"};
    case DType::f64: return {"double"};
    default: bug("a kernel holds a value of type {}", name_of(element));
  }
}

/// A pack as the 32-bit registers that one instruction moves.
Type words_of(Type pack) { return {DType::u32, pack.lanes * size_of(pack.element) / 4}; }

}  // namespace

std::string listed(std::string_view pattern, int first, int count) {
  std::string text;
  for (int n = 0; n < count; ++n) text += (n > 0 ? ", " : "") + fmt::format(fmt::runtime(pattern), first + n);
  return text;
}

std::string CudaPrelude::type(DType element) {
  const Spelling spelling = spelling_of(element);
  if (!spelling.alias_of.empty()) define(fmt::format("using {} = {};", spelling.name, spelling.alias_of));
  return std::string(spelling.name);
}

std::string CudaPrelude::type(Type type) {
  if (type.lanes == 1) return this->type(type.element);
  const std::string name = fmt::format("{}x{}", name_of(type.element), type.lanes);
  define(fmt::format("struct alignas({}) {} {{ {} at[{}]; }};", type.lanes * size_of(type.element), name,
                     this->type(type.element), type.lanes));
  return name;
}

std::string CudaPrelude::bit_cast(Type to) {
  define(R"(template <typename To, typename From>
__device__ inline To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
})");
  return fmt::format("bit_cast<{}>", type(to));
}

std::string CudaPrelude::matrix_mul_add(DType factors) {
  const bool is_f64 = factors == DType::f64;
  const DType word = is_f64 ? DType::f64 : DType::u32;
  const std::string sums = type({ir::compute_type(factors), 4});
  const std::string parameters = fmt::format("{} a, {} b, {} c", type({word, 4}), type({word, 2}), sums);
  const auto registers = [](std::string_view constraint, char pack, int count) {
    return listed(fmt::format("\"{}\"({}.at[{{}}])", constraint, pack), 0, count);
  };
  return function(sums, fmt::format("mma_{}", name_of(factors)), parameters,
                  fmt::format(R"(  asm volatile("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{2}.{1} "
      "{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
      : {3}
      : {4}, {5});
  return c;)",
                              is_f64 ? 8 : 16, name_of(ir::compute_type(factors)), name_of(factors),
                              registers(is_f64 ? "+d" : "+f", 'c', 4), registers(is_f64 ? "d" : "r", 'a', 4),
                              registers(is_f64 ? "d" : "r", 'b', 2)));
}

std::string CudaPrelude::infinity(DType element) {
  const std::string_view body = element == DType::f32 ? "  return __uint_as_float(0x7f800000);"
                                                      : "  return __longlong_as_double(0x7ff0000000000000);";
  return function(type(element), fmt::format("inf_{}", name_of(element)), "", body) + "()";
}

std::string CudaPrelude::widen(DType half) {
  const std::string_view body = half == DType::bf16 ? "  return __uint_as_float(unsigned(x) << 16);" : R"(  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;)";
  return function("float", fmt::format("from_{}", name_of(half)), type(half) + " x", body);
}

std::string CudaPrelude::narrow(DType half) {
  const std::string by_instruction = fmt::format(R"(  {} rounded;
  asm("cvt.rn.{}.f32 %0, %1;" : "=h"(rounded) : "f"(x));
  return rounded;)",
                                                 type(half), name_of(half));
  const std::string_view by_integers = R"(  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;)";
  const bool has_instruction = half == DType::f16 || capability_ >= ampere;
  return function(type(half), fmt::format("to_{}", name_of(half)), "float x",
                  has_instruction ? by_instruction : by_integers);
}

std::string CudaPrelude::narrow(Type halves) {
  const std::string_view half = name_of(halves.element);
  const std::string body = capability_ >= ampere
                               ? fmt::format(R"(  unsigned pair;
  asm("cvt.rn.{}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;)",
                                             half)
                               : fmt::format("  return {0}(low) | unsigned({0}(high)) << 16;", narrow(halves.element));
  const std::string pair = function("unsigned", fmt::format("two_{}", half), "float low, float high", body);
  std::string pairs;
  for (int n = 0; n < halves.lanes; n += 2) {
    pairs += fmt::format("{}\n      {}(x.at[{}], x.at[{}])", n > 0 ? "," : "", pair, n, n + 1);
  }
  return function(type(halves), fmt::format("to_{}", half), type({DType::f32, halves.lanes}) + " x",
                  fmt::format("  return {}({}{{{}}});", bit_cast(halves), type(words_of(halves)), pairs));
}

std::string CudaPrelude::saturate(DType from, DType to) {
  // From f32 to at most 32 bits, the instruction itself saturates and takes NaN to 0.
  const bool is_signed = ir::is_signed(to);
  const std::string body = from == DType::f32 && size_of(to) <= 4
                               ? fmt::format(R"(  {} whole;
  asm("cvt.rzi.{}{}.f32 %0, %1;" : "=r"(whole) : "f"(x));
  return whole;)",
                                             is_signed ? "int" : "unsigned", is_signed ? 's' : 'u', 8 * size_of(to))
                               : fmt::format("  return {};", c::saturated_x(from, to, type(to)));
  return function(type(to), fmt::format("saturate_{}", name_of(to)), type(from) + " x", body);
}

std::string CudaPrelude::wrapping(Opcode opcode, DType element) {
  const std::string own = type(element);
  const std::string bits = type(size_of(element) == 8 ? DType::u64 : DType::u32);
  const std::string name = fmt::format("wrapping_{}", name_of(opcode));
  if (opcode == Opcode::neg) return function(own, name, own + " a", fmt::format("  return -{}(a);", bits));
  const char* symbol = opcode == Opcode::add ? "+" : opcode == Opcode::sub ? "-" : opcode == Opcode::mul ? "*" : "<<";
  return function(own, name, fmt::format("{0} a, {0} b", own),
                  fmt::format("  return {0}(a) {1} {0}(b);", bits, symbol));
}

std::string CudaPrelude::extremum(Opcode opcode, DType element) {
  const bool single = element == DType::f32;
  const std::string body =
      single && capability_ >= ampere
          ? fmt::format(R"(  asm("{}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;)",
                        name_of(opcode))
          : fmt::format("  return a != a || b != b ? a + b : f{}{}(a, b);", name_of(opcode), single ? "f" : "");
  return function(type(element), fmt::format("{}imum", name_of(opcode)), fmt::format("{0} a, {0} b", type(element)),
                  body);
}

std::string CudaPrelude::approximation(Opcode opcode) {
  const std::string name(name_of(opcode));
  if (opcode == Opcode::div_approximate) {
    return function("float", name, "float x, float y", R"(  asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;)");
  }
  return function("float", name, "float x",
                  fmt::format(R"(  asm("{}.f32 %0, %0;" : "+f"(x));
  return x;)",
                              opcode == Opcode::tanh_approximate   ? "tanh.approx"
                              : opcode == Opcode::exp2_approximate ? "ex2.approx.ftz"
                                                                   : "rcp.approx.ftz"));
}

std::string CudaPrelude::load(Type pack, bool read_only, bool prefetches) {
  const bool takes_line = prefetches && read_only && capability_ >= ampere;
  const std::string cache = fmt::format("{}{}", read_only ? ".nc" : "", takes_line ? ".L2::128B" : "");
  const std::string name = fmt::format("{}load{}_{}", read_only ? "" : "re", takes_line ? "_ahead" : "", type(pack));
  const Type words = words_of(pack);
  const std::string body = fmt::format(
      R"(  {words} w = {{}};
  asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{mask}, 0; @p ld.global{cache}.v{count}.b32 {{{registers}}}, [%{count}]; }}"
               : {outputs}
               : "l"(__cvta_generic_to_global(from)), "r"(int(mask)){clobber});
  return {cast}(w);)",
      fmt::arg("words", type(words)), fmt::arg("count", words.lanes), fmt::arg("mask", words.lanes + 1),
      fmt::arg("cache", cache), fmt::arg("registers", listed("%{}", 0, words.lanes)),
      fmt::arg("outputs", listed(R"("+r"(w.at[{}]))", 0, words.lanes)),
      fmt::arg("clobber", read_only ? "" : R"( : "memory")"), fmt::arg("cast", bit_cast(pack)));
  return function(type(pack), name, fmt::format("const {}* from, bool mask = true", type(pack.element)), body);
}

std::string CudaPrelude::store(Type pack, bool streaming) {
  const Type words = words_of(pack);
  const std::string body = fmt::format(
      R"(  const {words} w = {cast}(pack);
  asm volatile("{{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.global{cache}.v{count}.b32 [%0], {{{registers}}}; }}"
               :: "l"(__cvta_generic_to_global(to)), "r"(int(mask)),
                  {inputs} : "memory");)",
      fmt::arg("words", type(words)), fmt::arg("cast", bit_cast(words)), fmt::arg("count", words.lanes),
      fmt::arg("cache", streaming ? ".cs" : ""), fmt::arg("registers", listed("%{}", 2, words.lanes)),
      fmt::arg("inputs", listed(R"("r"(w.at[{}]))", 0, words.lanes)));
  return function("void", streaming ? "store_streaming" : "store",
                  fmt::format("{}* to, {} pack, bool mask = true", type(pack.element), type(pack)), body);
}

std::string CudaPrelude::load_matrices(int count, bool transposed) {
  const std::string words = type({DType::u32, count});
  const std::string body = fmt::format(
      R"(  {words} w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x{count}{order}.shared.b16 {{{registers}}}, [%{count}+%{last}];"
               : {outputs}
               : "r"(unsigned(__cvta_generic_to_shared(row))), "n"(displacement) : "memory");
  return w;)",
      fmt::arg("words", words), fmt::arg("count", count), fmt::arg("last", count + 1),
      fmt::arg("order", transposed ? ".trans" : ""), fmt::arg("registers", listed("%{}", 0, count)),
      fmt::arg("outputs", listed(count == 1 ? R"("=r"(w))" : R"("=r"(w.at[{}]))", 0, count)));
  return function_template("int displacement", words,
                           fmt::format("load_matrices_x{}{}", count, transposed ? "_transposed" : ""),
                           "const void* row", body);
}

std::string CudaPrelude::copy_async(int bytes, bool fills, bool prefetches) {
  // Only a copy of 16 bytes can pass the first cache by.
  const std::string body = fmt::format(
      R"(  asm volatile("cp.async.{cache}.shared.global{ahead} [%0+%2], [%1], {bytes}{size};"
               :: "r"(unsigned(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from)), "n"(displacement){input} : "memory");)",
      fmt::arg("cache", bytes == 16 ? "cg" : "ca"), fmt::arg("ahead", prefetches ? ".L2::128B" : ""),
      fmt::arg("bytes", bytes), fmt::arg("size", fills ? ", %3" : ""),
      fmt::arg("input", fills ? fmt::format(R"(, "r"(reads ? {} : 0))", bytes) : ""));
  return function_template("int displacement", "void",
                           fmt::format("copy_async{}_{}", prefetches ? "_ahead" : "", bytes),
                           fmt::format("void* to, const void* from{}", fills ? ", bool reads" : ""), body);
}

std::string CudaPrelude::function_template(std::string_view constants, std::string_view result, std::string name,
                                           std::string_view parameters, std::string_view body) {
  define(
      fmt::format("template <{}>\n__device__ inline {} {}({}) {{\n{}\n}}", constants, result, name, parameters, body));
  return name;
}

std::string CudaPrelude::function(std::string_view result, std::string name, std::string_view parameters,
                                  std::string_view body) {
  define(fmt::format("__device__ inline {} {}({}) {{\n{}\n}}", result, name, parameters, body));
  return name;
}

}  // namespace tensorc::compiler
