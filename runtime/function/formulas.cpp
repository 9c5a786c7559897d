#include "runtime/function/formulas.hpp"

#include <string>

#include <fmt/format.h>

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
    add(place + ".shape", layout.shape());
    add(place + ".strides", layout.strides());
  }
  void add(const std::string& place, const symbolic::Address& address) { add(place + ".offset", address.offset); }
  void add(const std::string& place, const symbolic::Matrix& matrix) {
    add(place + ".address", matrix.address);
    add(place + ".leading", matrix.leading);
  }
  void add(const std::string& place, const symbolic::BatchAxis& axis) {
    add(place + ".count", axis.count);
    add(place + ".a", axis.a);
    add(place + ".b", axis.b);
    add(place + ".c", axis.c);
  }
  void add(const std::string& place, const symbolic::Launch& launch) {
    add(place + ".arguments", launch.arguments);
    add(place + ".sizes", launch.sizes);
    add(place + ".blocks", launch.blocks);
  }
  void add(const std::string& place, const symbolic::Gemm& gemm) {
    add(place + ".m", gemm.m);
    add(place + ".n", gemm.n);
    add(place + ".k", gemm.k);
    add(place + ".a", gemm.a);
    add(place + ".b", gemm.b);
    add(place + ".c", gemm.c);
    if (gemm.scales) add(place + ".scales", *gemm.scales);
    add(place + ".batch", gemm.batch);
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
  const Overloaded add_step{
      [&](const symbolic::Launch& launch) { list.add(next_step("launch"), launch); },
      [&](const symbolic::Gemm& gemm) { list.add(next_step("gemm"), gemm); },
      [&](const symbolic::Fill& fill) {
        const std::string place = next_step("fill");
        list.add(place + ".address", fill.address);
        list.add(place + ".bytes", fill.bytes);
      },
      [&](const symbolic::Check& check) { list.add(fmt::format("checks[{}].address", checks++), check.address); },
      [](const auto&) {}};
  for (const symbolic::Step& step : plan.steps) std::visit(add_step, step.action);
  return std::move(list.formulas);
}

}  // namespace tensorc::runtime
