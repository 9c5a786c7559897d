#include "tools/tensorc/numbers.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <variant>

#include <fmt/core.h>

#include "tensorc/error.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::cli {
namespace {

using Literals = std::map<std::string, Number>;

/// As f32, the command line's usual type, if it is a literal that is the same there and is printed the same.
Expr in_usual_type(const Expr& result) {
  const std::optional<double> value = internal::real_literal(result);
  if (!value) return result;
  const auto rounded = static_cast<float>(*value);
  const bool is_same = rounded == *value && fmt::format("{}", rounded) == fmt::format("{}", *value);
  return is_same || std::isnan(rounded) ? astype(result, DType::f32) : result;
}

/// A number that is not among the `literals` is an input that promotes like one.
Function bound(const internal::Program& program, const Bindings& bindings, const Literals& literals,
               const Options& options) {
  std::vector<std::string> names = program.input_names;
  std::erase_if(names, [&](const std::string& name) { return literals.contains(name); });
  const bool has_only_numbers = bindings.tensors.empty() && !bindings.numbers.empty();
  const auto body = [program, numbers = bindings.numbers, literals, has_only_numbers](const std::vector<Expr>& inputs) {
    std::vector<Expr> all;
    auto input = inputs.begin();
    for (const std::string& name : program.input_names) {
      if (literals.contains(name)) {
        all.push_back(std::visit([](auto value) { return Expr(value); }, literals.at(name)));
      } else {
        all.push_back(numbers.contains(name) ? internal::as_number(*input++) : *input++);
      }
    }
    std::vector<Expr> results = program.body(all);
    if (has_only_numbers) std::ranges::transform(results, results.begin(), in_usual_type);
    return results;
  };
  return {body, names, options};
}

/// Nothing if the function refuses its inputs.
std::optional<std::vector<DType>> result_types(const Function& function, const Bindings& bindings) {
  std::vector<Descriptor> inputs;
  for (const std::string& name : function.input_names())
    inputs.push_back(bindings.tensors.contains(name) ? bindings.tensors.at(name) : Descriptor(DType::f32, {}));
  try {
    std::vector<DType> types;
    for (const Descriptor& result : function.output_descriptors(inputs)) types.push_back(result.dtype());
    return types;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid) throw;
    return std::nullopt;
  }
}

/// Nothing if it is complex, or so large a whole number that a double may round it.
std::optional<double> as_real(const Number& number) {
  return std::visit(
      []<typename Value>(Value value) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<Value>) {
          const auto real = static_cast<double>(value);
          if (std::is_floating_point_v<Value> || std::abs(real) < 0x1p53) return real;
        }
        return std::nullopt;
      },
      number);
}

Literals literals_for(const internal::Program& program, const Bindings& bindings, const Options& options) {
  if (!bindings.tensors.empty()) return bindings.numbers;
  Literals reals = bindings.numbers;
  for (auto& [name, number] : reals) {
    if (const std::optional<double> real = as_real(number)) {
      number = *real;
    } else if (!std::holds_alternative<std::complex<double>>(number)) {
      return bindings.numbers;
    }
  }
  return result_types(bound(program, bindings, reals, options), bindings) ? reals : bindings.numbers;
}

bool is_finer_than_f32(DType dtype) {
  return dtype == DType::f64 || dtype == DType::c128 ||
         (family_of(dtype) != Family::real && family_of(dtype) != Family::complex && size_of(dtype) >= 4);
}

/// Whether f32 holds the number as exactly as any of these types would.
bool suits_f32(const Number& number, const std::vector<DType>& types) {
  const std::optional<double> real = as_real(number);
  if (!real) return false;
  const auto rounded = static_cast<float>(*real);
  return rounded == *real || std::isnan(rounded) ||
         (std::isnormal(rounded) && std::ranges::none_of(types, is_finer_than_f32));
}

}  // namespace

Function with_literals(const internal::Program& program, const Bindings& bindings, const Options& options) {
  return bound(program, bindings, literals_for(program, bindings, options), options);
}

Function with_parameters(const internal::Program& program, const Bindings& bindings, const Options& options) {
  Literals literals = literals_for(program, bindings, options);
  const auto wanted = result_types(bound(program, bindings, literals, options), bindings);
  if (!wanted) return bound(program, bindings, literals, options);
  // Numbers alone have no types to keep.
  const bool has_tensors = !bindings.tensors.empty();
  std::vector<DType> types = has_tensors ? *wanted : std::vector<DType>{};
  for (const auto& [name, tensor] : bindings.tensors) types.push_back(tensor.dtype());

  for (const auto& [name, number] : bindings.numbers) {
    if (!suits_f32(number, types)) continue;
    Literals others = literals;
    others.erase(name);
    const auto found = result_types(bound(program, bindings, others, options), bindings);
    if (has_tensors ? found == wanted : found.has_value()) literals = others;
  }
  return bound(program, bindings, literals, options);
}

}  // namespace tensorc::cli
