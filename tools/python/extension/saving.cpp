// The choice of what a forward call saves for its backward call.

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "tensorc/internal_saving.hpp"
#include "tensorc/ops.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {

namespace {

/// The package's `Options`.
using GivenOptions = std::tuple<bool, bool, std::string, bool>;

internal::Setting setting_from(const GivenOptions& given) {
  const auto& [strict, tf32, device, never_wait] = given;
  return {device, {.strict = strict, .tf32 = tf32, .never_wait = never_wait}};
}

}  // namespace

void define_saving(nb::module_& module) {
  using Exprs = std::vector<Expr>;
  module.def("vjp", [](const Exprs& ys, const Exprs& xs, const Exprs& cotangents) { return vjp(ys, xs, cotangents); });
  module.def("vjp_from_saved", [](const Exprs& ys, const Exprs& xs, const Exprs& cotangents,
                                  const std::vector<std::pair<Expr, Expr>>& saved, const GivenOptions& options) {
    return internal::vjp_from_saved(ys, xs, cotangents, saved, setting_from(options));
  });
  module.def("with_rounding_fixed", internal::with_rounding_fixed);
  module.def("donate", internal::donate);
  module.def("residuals", [](const Exprs& ys, const Exprs& xs, const GivenOptions& options) {
    return internal::residuals(ys, xs, setting_from(options));
  });
  module.def("choose_saved",
             [](const std::array<Exprs, 5>& joint, const Exprs& candidates, const GivenOptions& options) {
               const auto& [forward, kept, backward, late, decided] = joint;
               const internal::SavingChoice choice =
                   internal::choose_saved({forward, kept, backward, late, decided}, candidates, setting_from(options));
               return std::vector{choice.saved, choice.computed_again, choice.rounded};
             });
  module.def("factorings_of", [](const Exprs& matrices, const GivenOptions& options) {
    std::vector<std::tuple<bool, bool, std::size_t, bool>> factorings;
    for (const auto& [is_structured, is_dense, first, is_adjoint] :
         internal::factorings_of(matrices, setting_from(options)))
      factorings.emplace_back(is_structured, is_dense, first, is_adjoint);
    return factorings;
  });
  module.def("lu_factors", internal::lu_factors);
  module.def("lu_solve", internal::lu_solve, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("placeholder",
             [](nb::handle dtype, const Shape& shape) { return internal::placeholder(dtype_from(dtype), shape); });
}

}  // namespace tensorc::python
