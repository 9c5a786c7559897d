#include "compiler/plan/plan.hpp"

#include <array>
#include <limits>
#include <ranges>

#include <fmt/format.h>

#include "ir/number.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {
namespace {

template <typename Int>
std::string text_of(const BasicAddress<Int>& address) {
  const std::string base =
      address.base == Address::Base::workspace
          ? "workspace"
          : fmt::format("{}{}", address.base == Address::Base::input ? "input" : "output", address.position);
  const Size& offset = address.offset;
  return is_zero(offset) ? base
                         : fmt::format("{}{}{}", base, tensorc::to_string(offset).starts_with('-') ? "" : "+", offset);
}

template <typename Int>
std::string text_of(const BasicMatrix<Int>& matrix) {
  const char* form = matrix.form == Matrix::Form::plain ? "" : matrix.form == Matrix::Form::transposed ? ".mT" : ".mH";
  std::string whole = fmt::format("[{}, ld {}]{}", text_of(matrix.address), matrix.leading, form);
  if (matrix.part == Matrix::Part::whole) return whole;
  return fmt::format("{}({})", matrix.part == Matrix::Part::lower ? "tril" : "triu", whole);
}

std::string text_of(std::complex<double> scale) {
  return scale.imag() == 0 ? ir::to_string(scale.real(), DType::f64) : ir::to_string(scale, DType::c128);
}

template <typename Int>
std::string text_of(const BasicLaunch<Int>& launch) {
  std::vector<std::string> arguments;
  for (const auto& address : launch.arguments) arguments.push_back(text_of(address));
  return fmt::format("kernel {}({}) in {} block{}", launch.kernel, fmt::join(arguments, ", "), launch.blocks,
                     is_zero(Size(launch.blocks) - 1) ? "" : "s");
}

template <typename Int>
std::string text_of(const std::vector<BasicBatchAxis<Int>>& batch) {
  std::string text;
  for (const auto& axis : batch) text += fmt::format("{} x ", axis.count);
  return text;
}

template <typename Int>
std::string text_of(const BasicGemm<Int>& call) {
  const auto scale = [&](std::complex<double> fixed, int n) {
    return call.scales ? fmt::format("({})[{}]", text_of(*call.scales), n) : text_of(fixed);
  };
  return fmt::format("gemm {}{}({}, {}, {}){}: {} = {} * {} @ {} + {} * itself", text_of(call.batch),
                     name_of(call.dtype), call.m, call.n, call.k, call.widens ? " to f32" : "", text_of(call.c),
                     scale(call.alpha, 0), text_of(call.a), text_of(call.b), scale(call.beta, 1));
}

template <typename Int>
std::string text_of(const BasicLibraryCall<Int>& call) {
  const std::string head = fmt::format("{} {}{}({}, {}): {}", lapack_name_of(call.routine), text_of(call.batch),
                                       name_of(call.dtype), call.m, call.n, text_of(call.c));
  if (call.routine == ir::Routine::solve_triangular)
    return fmt::format("{} = inverse of {}{} @ itself", head, call.unit ? "unit " : "", text_of(call.a));
  if (ir::is_sort(call.routine))
    return fmt::format("{} = its {} in order", head, call.routine == ir::Routine::sort ? "elements" : "places");
  const std::size_t results = ir::info_of(call.routine).results.size();
  return fmt::format("{}{}{} = its factor{}", head, results > 1 ? ", " + text_of(call.a) : "",
                     results > 2 ? ", " + text_of(call.b) : "", results > 1 ? "s" : "");
}

template <typename Int>
std::string text_of(const BasicFill<Int>& fill) {
  return fmt::format("fill {} bytes at {}", fill.bytes, text_of(fill.address));
}

template <typename Int>
std::string text_of(const BasicCheck<Int>& check) {
  return fmt::format("{} unless {} is 0", check.falls_back ? "start again" : "stop", text_of(check.address));
}

template <typename Int>
std::string text_of(const BasicPlan<Int>& plan) {
  std::string text = fmt::format("workspace: {} bytes\n", plan.workspace_bytes);
  for (const auto& step : plan.steps) {
    text += fmt::format("{}: {}  # {}\n", step.name,
                        std::visit([](const auto& action) { return text_of(action); }, step.action), step.reason);
  }
  return text;
}

}  // namespace

std::string_view lapack_name_of(ir::Routine routine) {
  constexpr std::array<std::string_view, 6> names{"potrf", "trsm", "getrf", "geqrf", "syevd", "gesvd"};
  return ir::is_sort(routine) ? ir::info_of(routine).name : names.at(static_cast<std::size_t>(routine));
}

std::string fault_message(const std::string& demand, std::int32_t fault) {
  using Limits = std::numeric_limits<std::int32_t>;
  const bool is_exact = fault != Limits::min() && fault != Limits::max();
  return ir::fault_message(demand, is_exact ? std::optional(ir::Number(std::int64_t{fault})) : std::nullopt);
}

std::int64_t count_of(std::span<const BatchAxis> batch) {
  std::int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.count;
  return count;
}

Size count_of(std::span<const symbolic::BatchAxis> batch) {
  Size count = 1;
  for (const symbolic::BatchAxis& axis : batch) count *= axis.count;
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

std::string to_string(const Plan& plan) { return text_of(plan); }
std::string to_string(const symbolic::Plan& plan) { return text_of(plan); }

}  // namespace tensorc::compiler
