#include "compiler/plan/instantiate.hpp"

#include <optional>
#include <utility>

#include "compiler/plan/members.hpp"

namespace tensorc::compiler {
namespace {

/// Copies parts of a plan into those with the other type of numbers.
class Converter {
 public:
  explicit Converter(ir::Symbols::Valuation* values) : values_(values) {}

  template <typename To>
  To as(const auto& from) const {
    To to;
    copy(to, from);
    return to;
  }

 private:
  template <typename To, typename From>
  void copy(To& to, const From& from) const {
    if constexpr (std::is_assignable_v<To&, From>) {
      to = from;
    } else {
      for_members([&](std::string_view, auto& into, const auto& member) { copy(into, member); }, to, from);
    }
  }
  template <typename To, typename From>
  void copy(std::vector<To>& to, const std::vector<From>& from) const {
    to.reserve(from.size());
    for (const From& item : from) copy(to.emplace_back(), item);
  }
  template <typename To, typename From>
  void copy(std::optional<To>& to, const std::optional<From>& from) const {
    if (from) copy(to.emplace(), *from);
  }
  template <typename... To, typename... From>
  void copy(std::variant<To...>& to, const std::variant<From...>& from) const {
    ((std::holds_alternative<From>(from) ? copy(to.template emplace<To>(), std::get<From>(from)) : void()), ...);
  }
  void copy(std::int64_t& to, const Size& from) const { to = values_ != nullptr ? (*values_)(from) : from.example(); }
  void copy(std::string& to, const std::string& from) const {
    to = values_ != nullptr ? values_->filled_in(from) : from;
  }
  void copy(std::vector<Descriptor>& to, const std::vector<TensorLayout>& from) const {
    const auto numbers = [&](const std::vector<Size>& sizes) { return as<Shape>(sizes); };
    to.reserve(from.size());
    for (const TensorLayout& layout : from)
      to.emplace_back(layout.dtype(), numbers(layout.shape()), numbers(layout.strides()), layout.alignment());
  }

  ir::Symbols::Valuation* values_;
};

}  // namespace

Plan instantiate(const symbolic::Plan& plan, ir::Symbols::Valuation& values) {
  return Converter(&values).as<Plan>(plan);
}

Plan instantiate_whole(symbolic::Plan plan, ir::Symbols::Valuation* values) {
  Plan whole = Converter(values).as<Plan>(plan);
  whole.kernels = std::move(plan.kernels);
  whole.notes = std::move(plan.notes);
  for (std::size_t n = 0; n < plan.steps.size(); ++n) {
    whole.steps[n].name = std::move(plan.steps[n].name);
    whole.steps[n].reason = std::move(plan.steps[n].reason);
    if (auto* launch = std::get_if<symbolic::Launch>(&plan.steps[n].action))
      std::get<Launch>(whole.steps[n].action).tiles = std::move(launch->tiles);
  }
  return whole;
}

symbolic::Gemm as_symbolic(const Gemm& call) { return Converter(nullptr).as<symbolic::Gemm>(call); }

}  // namespace tensorc::compiler
