#include "compiler/algebra/context.hpp"

#include <utility>

#include "ir/types.hpp"

namespace tensorc::compiler::algebra {

double Context::seconds_for(double steps, double flops, double bytes, DType dtype) const {
  const double real_flops = flops * (ir::is_complex(dtype) ? 4 : 1);
  return steps * cost.launch() + real_flops / cost.target().peak_flops(size_of(ir::real_type(dtype))) +
         cost.moving(bytes);
}

Expr Context::remark(const Expr& subject, std::string note, const std::optional<Expr>& doubt) {
  remarks.push_back({kernels::to_definition(subject), std::move(note)});
  if (doubt) remarks.back().doubt = kernels::to_definition(*doubt);
  return subject;
}

}  // namespace tensorc::compiler::algebra
