#include "compiler/analyze/calls.hpp"

#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;

std::vector<Definition> arguments_of(const Definition& call) {
  std::vector<Definition> arguments;
  for (int n = 0; n < std::ssize(call.call().operands); ++n) arguments.push_back(simplify(ir::argument_of(call, n)));
  return arguments;
}

Definition in_place_result(const Definition& call) {
  return call.with_component(std::max(ir::info_of(call.call().routine).in_place, 0));
}

bool is_band(const Definition& tensor) {
  return tensor.calls(ir::Routine::band_cholesky) || tensor.calls(ir::Routine::band_solve);
}

double flops_of_call(const Definition& call) {
  const auto& [rows, columns] = call.call().operands.back();
  const double each = ir::info_of(call.call().routine).flops(estimate(rows), estimate(columns), call.call());
  return points_in(ir::batch_of(call)) * each * (ir::is_complex(call.body().dtype()) ? 4 : 1);
}

}  // namespace tensorc::compiler
