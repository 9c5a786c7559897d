#include "kernels/derivative/scaling.hpp"

#include <algorithm>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// The power of `node` that a real `value` is proportional to, if there is one.
std::optional<int> degree_in(const Scalar& value, const Scalar& node) {
  ir::NodeMap<Scalar, std::optional<int>> degrees;
  const auto degree_of = [&](const Scalar& each) -> std::optional<int> {
    if (each == node) return 1;
    std::vector<int> of;
    for (const Scalar& operand : each.operands()) {
      const std::optional<int> degree = degrees.at(operand);
      if (!degree) return std::nullopt;
      of.push_back(*degree);
    }
    if (std::ranges::count(of, 0) == std::ssize(of)) return 0;
    if (!ir::is_float(each.dtype())) return std::nullopt;
    switch (each.op()) {
      case Op::cast:
      case Op::neg: return of[0];
      case Op::mul: return of[0] + of[1];
      case Op::div: return of[0] - of[1];
      case Op::select:
        if (is_number(each.operand(2), 0)) return of[1];
        return is_number(each.operand(1), 0) ? std::optional(of[2]) : std::nullopt;
      default: return std::nullopt;
    }
  };
  for (const Scalar& each : ir::nodes_of(value)) degrees.emplace(each, degree_of(each));
  return ir::is_float(node.dtype()) ? degrees.at(value) : std::nullopt;
}

bool is_reciprocal(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::map && tensor.body().op() == Op::div &&
         is_number(tensor.body().operand(0), 1);
}

bool is_proportional(const Use& use) {
  const Definition::Kind kind = use.reader.kind();
  const bool is_linear =
      kind == Definition::Kind::map || (kind == Definition::Kind::reduce && use.reader.combiner() == Op::add);
  return is_linear && use.read.op() == Op::load && degree_in(use.reader.body(), use.node) == 1;
}

/// A tensor whose elements are proportional to the divisor's element that `divisor` reads, or to its reciprocal.
struct Scaled {
  Definition tensor;
  Cotangent cotangent;
  Scalar divisor;
};

/// The smallest of the tensors that follow from `start` by steps which keep that so.
Scaled smallest_after(const Scaled& start, const SoleUses& uses) {
  Scaled smallest = start;
  for (Scaled current = start; uses.contains(current.tensor);) {
    const std::optional<Use>& use = uses.at(current.tensor);
    if (!use || !is_proportional(*use)) break;
    current = {use->reader, use->cotangent, ir::substitute(current.divisor, use->read.subscripts())};
    if (std::bit_width(current.divisor.variables()) > current.tensor.shape().size() ||
        !ir::reads_only_inside(current.divisor))
      break;
    if (ir::element_count(current.tensor.shape()) < ir::element_count(smallest.tensor.shape())) smallest = current;
  }
  return smallest;
}

}  // namespace

std::optional<Cotangent> through_later_tensor(const Use& use, const Cotangent& direct, const SoleUses& uses) {
  if (use.reader.kind() != Definition::Kind::map || use.read.op() != Op::load) return std::nullopt;
  const Definition& divisor = use.read.tensor();
  if (ir::element_count(divisor.shape()) >= ir::element_count(use.reader.shape())) return std::nullopt;
  // Any other factor may be 0, and then cannot be divided out again.
  const std::optional<int> degree = degree_in(use.reader.body(), use.node);
  if (degree != -1 && (degree != 1 || !is_reciprocal(divisor))) return std::nullopt;
  const Scaled later = smallest_after({use.reader, use.cotangent, use.read}, uses);
  if (later.tensor == use.reader) return std::nullopt;

  const DType wide = ir::compute_type(divisor.dtype());
  const auto whole = [&](const Definition& tensor) { return ir::cast(ir::whole_load(tensor), wide); };
  const Definition like = Definition::map(divisor.name(), divisor.shape(), ir::zero(wide));
  const Guard& guard = later.cotangent.guard;
  const Cotangent sums = accumulated(ir::load(like, later.divisor.subscripts()),
                                     {later.tensor.shape(),
                                      {whole(later.cotangent.tensor) * whole(later.tensor), guard},
                                      {ir::whole_load(later.cotangent.tensor), guard}});
  const Scalar quotient = ir::whole_load(sums.tensor) / whole(divisor);
  // A reciprocal of 0, as of a closed gate, has lost its adjoint. But its own derivative multiplies that by 0.
  const Scalar is_not_zero = negation(equals(whole(divisor), ir::zero(wide)));
  const Scalar adjoint = ir::cast(degree == 1 ? zero_unless(is_not_zero, quotient) : -quotient, divisor.dtype());
  return Cotangent{Definition::map(cotangent_name(divisor), divisor.shape(), masked(adjoint, direct.guard)),
                   direct.guard};
}

}  // namespace tensorc::kernels::derivative
