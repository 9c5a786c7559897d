#include "runtime/function/formulas.hpp"

#include <string>

#include <fmt/format.h>

#include "compiler/plan/members.hpp"
#include "ir/overloaded.hpp"

namespace tensorc::runtime {
namespace {

namespace symbolic = compiler::symbolic;

struct FormulaList {
  std::vector<codegen::GeneralPlan::Formula> formulas;

  void add(const std::string& place, const Size& size) {
    if (size.is_symbolic()) formulas.push_back({place, tensorc::to_string(size)});
  }
  template <typename Item>
  void add(const std::string& place, const std::vector<Item>& items) {
    for (std::size_t n = 0; n < items.size(); ++n) add(fmt::format("{}[{}]", place, n), items[n]);
  }
  void add(const std::string& place, const TensorLayout& layout) {
    add(place + ".shape", std::vector<Size>(layout.shape()));
    add(place + ".strides", std::vector<Size>(layout.strides()));
  }
  template <typename Item>
  void add(const std::string& place, const std::optional<Item>& item) {
    if (item) add(place, *item);
  }
  template <typename Part>
  void add(const std::string& place, const Part& part) {
    const auto add_member = [&](std::string_view name, const auto& member) {
      add(fmt::format("{}.{}", place, name), member);
    };
    if constexpr (requires { compiler::for_members(add_member, part); }) compiler::for_members(add_member, part);
  }
};

}  // namespace

std::vector<codegen::GeneralPlan::Formula> formulas_of(const symbolic::Plan& plan) {
  FormulaList list;
  list.add("inputs", plan.inputs);
  list.add("outputs", plan.outputs);
  list.add("workspace_bytes", plan.workspace_bytes);
  int steps = 0;
  int checks = 0;
  const auto next_step = [&](std::string_view member) { return fmt::format("steps[{}].{}", steps++, member); };
  const Overloaded add_step{[&](const symbolic::Launch& launch) { list.add(next_step("launch"), launch); },
                            [&](const symbolic::Gemm& gemm) { list.add(next_step("gemm"), gemm); },
                            [&](const symbolic::Fill& fill) { list.add(next_step("fill"), fill); },
                            [&](const symbolic::Check& check) { list.add(fmt::format("checks[{}]", checks++), check); },
                            [](const auto&) {}};
  for (const symbolic::Step& step : plan.steps) std::visit(add_step, step.action);
  return std::move(list.formulas);
}

}  // namespace tensorc::runtime
