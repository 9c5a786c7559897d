#include "tests/support/simulate_blocks.hpp"

#include <algorithm>
#include <cstring>

#include <doctest/doctest.h>

#include "ir/loop/simulate.hpp"
#include "ir/loop/verify.hpp"
#include "runtime/sparse/block_calls.hpp"
#include "runtime/sparse/blocks.hpp"
#include "tensorc/block_sparse.hpp"
#include "tests/support/host_array.hpp"

namespace tensorc::testing {
namespace {

using compiler::sparse::Slot;

Tensor poisoned(const Descriptor& layout) {
  Tensor tensor = Tensor::empty(layout);
  std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.size() * size_of(tensor.dtype()), poison);
  return tensor;
}

}  // namespace

std::vector<Tensor> simulate_blocks(const Function& function, std::vector<Tensor> operands, compiler::Target target) {
  target.has_blas = target.has_lapack = false;
  std::vector<compiler::sparse::Format> formats;
  for (Tensor& operand : operands) {
    formats.push_back(runtime::format_of(operand));
    if (const auto blocks = BlockSparse::of(operand)) operand = blocks->values();
  }
  const auto plan = runtime::plan_with_blocks(Function::Impl::of(function), formats, std::nullopt, target);
  std::vector<Tensor> results;
  for (const auto& [whole, kind, pattern] : plan.outputs) {
    operands.push_back(poisoned({whole.dtype(), pattern ? Shape{pattern->size()} : whole.shape()}));
    results.push_back(pattern ? runtime::Blocks::packed(pattern, operands.back()) : operands.back());
  }
  const Tensor workspace = poisoned({DType::u8, {plan.workspace_bytes}});
  const Tensor scratch = poisoned({DType::u8, {plan.scratch_bytes}});
  const Tensor tables = runtime::upload(plan.tables, Device::cpu());
  for (const compiler::sparse::Phase& phase : plan.phases) {
    const auto at = [&](const compiler::Address& address) -> ir::loop::SimulatedArgument {
      using Base = compiler::Address::Base;
      const Slot slot = address.base == Base::workspace
                            ? phase.workspace
                            : (address.base == Base::input ? phase.inputs : phase.outputs)[address.position];
      const Tensor& base = slot.base == Slot::Base::operand     ? operands[slot.position]
                           : slot.base == Slot::Base::tables    ? tables
                           : slot.base == Slot::Base::workspace ? workspace
                                                                : scratch;
      const std::int64_t offset = slot.offset + address.offset;
      return {static_cast<std::byte*>(base.data()) + offset,
              {-offset, base.size() * size_of(base.dtype()) - offset - 1}};
    };
    for (const ir::loop::Kernel& kernel : phase.plan.kernels) ir::loop::verify(kernel);
    for (const compiler::Step& step : phase.plan.steps) {
      if (const auto* fill = std::get_if<compiler::Fill>(&step.action)) {
        std::memset(at(fill->address).data, 0, fill->bytes);
        continue;
      }
      if (std::holds_alternative<compiler::Check>(step.action)) continue;
      const auto& launch = std::get<compiler::Launch>(step.action);
      CHECK((std::ssize(launch.arguments) <= target.most_arguments && std::ssize(launch.sizes) <= target.most_sizes));
      std::vector<ir::loop::SimulatedArgument> arguments;
      for (const compiler::Address& address : launch.arguments) arguments.push_back(at(address));
      ir::loop::simulate(phase.plan.kernels[launch.kernel], arguments, launch.sizes, launch.blocks);
    }
  }
  return results;
}

}  // namespace tensorc::testing
