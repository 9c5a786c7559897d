#include "compiler/plan/instantiate.hpp"

#include <optional>
#include <utility>

namespace tensorc::compiler {
namespace {

/// Copies each part of a plan, with numbers in the place of its sizes.
class Instantiator {
 public:
  explicit Instantiator(ir::Symbols::Valuation* values) : values_(values) {}

  std::int64_t of(const Size& size) const { return values_ != nullptr ? (*values_)(size) : size.example(); }

  template <typename Part>
  auto all(const std::vector<Part>& parts) const {
    std::vector<decltype(of(parts.front()))> copies;
    copies.reserve(parts.size());
    for (const Part& part : parts) copies.push_back(of(part));
    return copies;
  }

  Descriptor of(const TensorLayout& layout) const {
    return {layout.dtype(), all(layout.shape()), all(layout.strides()), layout.alignment()};
  }
  Address of(const symbolic::Address& address) const { return {address.base, address.position, of(address.offset)}; }
  Matrix of(const symbolic::Matrix& matrix) const {
    return {of(matrix.address), of(matrix.leading), matrix.form, matrix.part};
  }
  BatchAxis of(const symbolic::BatchAxis& axis) const { return {of(axis.count), of(axis.a), of(axis.b), of(axis.c)}; }

  Launch of(const symbolic::Launch& launch) const {
    return {launch.kernel, all(launch.arguments), all(launch.sizes), of(launch.blocks)};
  }
  Gemm of(const symbolic::Gemm& call) const {
    const std::optional<Address> scales = call.scales ? std::optional(of(*call.scales)) : std::nullopt;
    return {call.dtype, of(call.m), of(call.n), of(call.k),      of(call.a), of(call.b), of(call.c),
            call.alpha, call.beta,  scales,     all(call.batch), call.tf32,  call.widens};
  }
  Factorization of(const symbolic::Factorization& call) const {
    return {call.dtype, of(call.n), of(call.c), all(call.batch)};
  }
  Solve of(const symbolic::Solve& call) const {
    return {call.dtype, of(call.n), of(call.m), of(call.a), call.unit, of(call.c), all(call.batch)};
  }
  Fill of(const symbolic::Fill& fill) const { return {of(fill.address), of(fill.bytes)}; }
  Check of(const symbolic::Check& check) const {
    return {of(check.address), values_ != nullptr ? values_->filled_in(check.demand) : check.demand};
  }

  Step of(const symbolic::Step& step) const {
    const auto action = [&](const auto& given) -> decltype(Step::action) { return of(given); };
    return {std::visit(action, step.action), {}, {}, step.flops, step.bytes};
  }

  Plan of(const symbolic::Plan& plan) const {
    return {.inputs = all(plan.inputs),
            .outputs = all(plan.outputs),
            .workspace_bytes = of(plan.workspace_bytes),
            .kernels = {},
            .steps = all(plan.steps),
            .workspace_buffers = all(plan.workspace_buffers),
            .first_overwrite = plan.first_overwrite};
  }

 private:
  ir::Symbols::Valuation* values_;
};

}  // namespace

Plan instantiate(const symbolic::Plan& plan, ir::Symbols::Valuation& values) { return Instantiator(&values).of(plan); }

Plan instantiate_whole(symbolic::Plan plan, ir::Symbols::Valuation* values) {
  Plan whole = Instantiator(values).of(plan);
  whole.kernels = std::move(plan.kernels);
  for (std::size_t n = 0; n < plan.steps.size(); ++n) {
    whole.steps[n].name = std::move(plan.steps[n].name);
    whole.steps[n].reason = std::move(plan.steps[n].reason);
    if (auto* launch = std::get_if<symbolic::Launch>(&plan.steps[n].action))
      std::get<Launch>(whole.steps[n].action).tiles = std::move(launch->tiles);
  }
  return whole;
}

symbolic::Gemm as_symbolic(const Gemm& call) {
  const auto address = [](const Address& given) { return symbolic::Address{given.base, given.position, given.offset}; };
  const auto matrix = [&](const Matrix& given) {
    return symbolic::Matrix{address(given.address), given.leading, given.form, given.part};
  };
  std::vector<symbolic::BatchAxis> batch;
  for (const auto& [count, a, b, c] : call.batch) batch.push_back({count, a, b, c});
  const std::optional<symbolic::Address> scales = call.scales ? std::optional(address(*call.scales)) : std::nullopt;
  return {call.dtype, call.m,    call.n, call.k, matrix(call.a), matrix(call.b), matrix(call.c),
          call.alpha, call.beta, scales, batch,  call.tf32,      call.widens};
}

}  // namespace tensorc::compiler
