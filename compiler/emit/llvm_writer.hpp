#pragma once

// Writes the text of one LLVM function, an instruction at a time. Arithmetic on `Operand`s emits instructions, so that
// the rest of the emitter reads as the formulas that it implements.

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "compiler/target.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::compiler::llvm_text {

using ir::loop::Type;

class Writer;

/// A register or a constant. f16 and bf16 are held as i16, so that LLVM never calls a helper to move them.
struct Operand {
  Writer* writer = nullptr;
  Type type{};
  std::string text{};

  bool is_constant() const { return !text.starts_with('%'); }
  /// As an argument is written: "i32 %4".
  std::string typed() const;
  /// The type with these lanes and another element.
  Type with(DType element) const { return {element, type.lanes}; }
  /// A constant of the same type.
  Operand like(const ir::Number& value) const;
};

/// "float", "<8 x i32>".
std::string spell(Type type);
std::string spell(std::string_view element, int lanes);
/// A type in the name of an intrinsic: "f32", "v8i32".
std::string mangle(Type type);

class Writer {
 public:
  explicit Writer(const Target& target) : target_(target) {}

  bool is_x86() const { return target_.triple.starts_with("x86_64"); }
  bool has_feature(std::string_view name) const;

  Operand constant(Type type, const ir::Number& value);

  /// Appends an instruction that has no result.
  template <typename... Args>
  void perform(fmt::format_string<Args...> format, Args&&... args) {
    lines_.push_back("  " + fmt::format(format, std::forward<Args>(args)...));
  }

  /// Appends an instruction, and returns the register that holds its result.
  template <typename... Args>
  std::string assign(fmt::format_string<Args...> format, Args&&... args) {
    std::string name = fresh("%v");
    perform("{} = {}", name, fmt::format(format, std::forward<Args>(args)...));
    return name;
  }

  /// Likewise, for a result that the loop IR has a type for.
  template <typename... Args>
  Operand compute(Type type, fmt::format_string<Args...> format, Args&&... args) {
    return {this, type, assign(format, std::forward<Args>(args)...)};
  }

  /// Calls an intrinsic or a C function, and declares it.
  Operand call(Type result, std::string_view function, const std::vector<Operand>& arguments);
  void declare(std::string declaration) { declarations_.insert(std::move(declaration)); }

  /// A pointer to `count` values on the stack, named after `purpose`.
  std::string allocate(std::string_view purpose, Type type, std::int64_t count, int alignment);
  Operand load(Type type, std::string_view pointer, int alignment);
  void store(const Operand& value, std::string_view pointer, int alignment);
  /// The address of element `offset`: a vector of addresses for a vector of offsets.
  std::string address(DType element, std::string_view base, const Operand& offset);

  /// Runs `body` while its counter is below `end`. It returns the next counter.
  void loop(const Operand& begin, const Operand& end, const std::function<Operand(const Operand&)>& body);
  void branch(const Operand& condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});
  /// What `then` gives, which runs only if the scalar `condition` holds; or else `otherwise`.
  Operand guarded(const Operand& condition, const std::function<Operand()>& then, const Operand& otherwise);

  /// The function's blocks, and what must stand outside it.
  std::string body() const;
  std::string declarations() const;

 private:
  std::string fresh(std::string_view prefix) { return fmt::format("{}{}", prefix, names_++); }
  void start_block(std::string label);

  const Target& target_;
  std::vector<std::string> allocations_;
  std::vector<std::string> lines_;
  std::set<std::string> declarations_;
  std::string block_ = "entry";
  int names_ = 0;
};

// C++ leaves the order of a call's arguments open, and the text must not depend on who compiled tensorc: in any one
// expression, at most one argument of each call or operator may emit instructions.

Operand operator+(const Operand& a, const Operand& b);
Operand operator-(const Operand& a, const Operand& b);
Operand operator*(const Operand& a, const Operand& b);
Operand operator/(const Operand& a, const Operand& b);
Operand operator%(const Operand& a, const Operand& b);
Operand operator&(const Operand& a, const Operand& b);
Operand operator|(const Operand& a, const Operand& b);
Operand operator^(const Operand& a, const Operand& b);
Operand operator<<(const Operand& a, const Operand& b);
Operand operator>>(const Operand& a, const Operand& b);
Operand operator<(const Operand& a, const Operand& b);
Operand operator<=(const Operand& a, const Operand& b);
Operand equal(const Operand& a, const Operand& b);
Operand not_equal(const Operand& a, const Operand& b);
Operand negate(const Operand& x);
Operand is_nan(const Operand& x);
Operand select(const Operand& condition, const Operand& a, const Operand& b);
Operand any(const Operand& mask);

/// Calls `llvm.<name>`, whose result and arguments are all of one type.
Operand intrinsic(std::string_view name, const std::vector<Operand>& arguments);
inline Operand mul_add(const Operand& a, const Operand& b, const Operand& c) { return intrinsic("fmuladd", {a, b, c}); }

/// Applies one of LLVM's conversions, such as "zext".
Operand convert_by(std::string_view instruction, const Operand& x, DType element);
Operand bitcast(const Operand& x, DType element);

}  // namespace tensorc::compiler::llvm_text
