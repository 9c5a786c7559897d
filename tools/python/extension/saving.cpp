// The choice of what a forward call saves for its backward call.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "tensorc/internal_saving.hpp"
#include "tensorc/ops.hpp"
#include "tools/python/extension/memory.hpp"
#include "tools/python/extension/module.hpp"

namespace tensorc::python {

void define_saving(nb::module_& module) {
  using Exprs = std::vector<Expr>;
  using Saved = std::vector<std::pair<Expr, Expr>>;
  module.def(
      "vjp",
      [](const Exprs& ys, const Exprs& xs, const Exprs& cotangents, const Saved& saved) {
        return internal::replaced(vjp(ys, xs, cotangents), saved);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg("saved") = Saved{});
  module.def("with_rounding_fixed", internal::with_rounding_fixed);
  module.def("donate", internal::donate);
  module.def("residuals", internal::residuals);
  module.def("choose_saved", [](const std::array<Exprs, 5>& joint, const Exprs& candidates, std::string_view device) {
    const auto& [forward, kept, backward, late, decided] = joint;
    const internal::SavingChoice choice =
        internal::choose_saved({forward, kept, backward, late, decided}, candidates, device);
    return std::vector{choice.saved, choice.computed_again, choice.rounded};
  });
  module.def("placeholder",
             [](nb::handle dtype, const Shape& shape) { return internal::placeholder(dtype_from(dtype), shape); });
}

}  // namespace tensorc::python
