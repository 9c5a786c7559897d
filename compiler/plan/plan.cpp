#include "compiler/plan/plan.hpp"

#include <limits>
#include <ranges>

#include <fmt/format.h>

#include "ir/number.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {
namespace {

std::string text_of(const Address& address) {
  const std::string base =
      address.base == Address::Base::workspace
          ? "workspace"
          : fmt::format("{}{}", address.base == Address::Base::input ? "input" : "output", address.position);
  return address.offset == 0 ? base : fmt::format("{}{:+}", base, address.offset);
}

std::string text_of(const Matrix& matrix) {
  const char* form = matrix.form == Matrix::Form::plain ? "" : matrix.form == Matrix::Form::transposed ? ".mT" : ".mH";
  std::string whole = fmt::format("[{}, ld {}]{}", text_of(matrix.address), matrix.leading, form);
  if (matrix.part == Matrix::Part::whole) return whole;
  return fmt::format("{}({})", matrix.part == Matrix::Part::lower ? "tril" : "triu", whole);
}

std::string text_of(std::complex<double> scale) {
  return scale.imag() == 0 ? ir::to_string(scale.real(), DType::f64) : ir::to_string(scale, DType::c128);
}

std::string text_of(const Launch& launch) {
  std::vector<std::string> arguments;
  for (const Address& address : launch.arguments) arguments.push_back(text_of(address));
  return fmt::format("kernel {}({}) in {} block{}", launch.kernel, fmt::join(arguments, ", "), launch.blocks,
                     launch.blocks == 1 ? "" : "s");
}

std::string text_of(const std::vector<BatchAxis>& batch) {
  std::string text;
  for (const BatchAxis& axis : batch) text += fmt::format("{} x ", axis.count);
  return text;
}

std::string text_of(const Gemm& call) {
  const auto scale = [&](std::complex<double> fixed, int n) {
    return call.scales ? fmt::format("({})[{}]", text_of(*call.scales), n) : text_of(fixed);
  };
  return fmt::format("gemm {}{}({}, {}, {}): {} = {} * {} @ {} + {} * itself", text_of(call.batch), name_of(call.dtype),
                     call.m, call.n, call.k, text_of(call.c), scale(call.alpha, 0), text_of(call.a), text_of(call.b),
                     scale(call.beta, 1));
}

std::string text_of(const Factorization& call) {
  return fmt::format("potrf {}{}({}): {} = its factor", text_of(call.batch), name_of(call.dtype), call.n,
                     text_of(call.c));
}

std::string text_of(const Solve& call) {
  return fmt::format("trsm {}{}({}, {}): {} = inverse of {}{} @ itself", text_of(call.batch), name_of(call.dtype),
                     call.n, call.m, text_of(call.c), call.unit ? "unit " : "", text_of(call.a));
}

std::string text_of(const Fill& fill) { return fmt::format("fill {} bytes at {}", fill.bytes, text_of(fill.address)); }

std::string text_of(const Check& check) { return fmt::format("stop unless {} is 0", text_of(check.address)); }

}  // namespace

std::string Check::message_for(std::int32_t fault) const {
  using Limits = std::numeric_limits<std::int32_t>;
  const bool is_exact = fault != Limits::min() && fault != Limits::max();
  return ir::fault_message(demand, is_exact ? std::optional(ir::Number(std::int64_t{fault})) : std::nullopt);
}

Step check_step(Address address, std::string demand) {
  return {Check{address, demand}, "check", std::move(demand), 0, sizeof(std::int32_t)};
}

std::int64_t count_of(std::span<const BatchAxis> batch) {
  std::int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.count;
  return count;
}

BatchAxis member_of(std::span<const BatchAxis> batch, std::int64_t n) {
  BatchAxis offsets;
  for (const BatchAxis& axis : std::views::reverse(batch)) {
    const std::int64_t position = n % axis.count;
    n /= axis.count;
    offsets.a += position * axis.a;
    offsets.b += position * axis.b;
    offsets.c += position * axis.c;
  }
  return offsets;
}

std::string to_string(const Plan& plan) {
  std::string text = fmt::format("workspace: {} bytes\n", plan.workspace_bytes);
  for (const Step& step : plan.steps) {
    text += fmt::format("{}: {}  # {}\n", step.name,
                        std::visit([](const auto& action) { return text_of(action); }, step.action), step.reason);
  }
  return text;
}

}  // namespace tensorc::compiler
