#include "compiler/rewrite/widen.hpp"

#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/rewrite/twofold.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

/// How sums and products are computed.
struct Arithmetic {
  DType dtype;
  bool is_twofold = false;
};

std::optional<Arithmetic> arithmetic_for(const Definition& definition, Precision precision, const Target& target) {
  const DType dtype = definition.dtype();
  if (precision == Precision::written || !ir::is_inexact(dtype) || definition.kind() == Definition::Kind::fold)
    return Arithmetic{dtype};
  if (precision == Precision::ranged) return Arithmetic{ir::compute_type(dtype)};
  if (definition.carries_tuple()) return std::nullopt;
  const DType wide = ir::is_complex(dtype) ? DType::c128 : DType::f64;
  if (dtype != wide) return target.types.has(wide) ? std::optional(Arithmetic{wide}) : std::nullopt;
  if (dtype == DType::c128 || definition.kind() == Definition::Kind::scan) return std::nullopt;
  return Arithmetic{dtype, true};
}

class Widener {
 public:
  /// Returns a map of the definition's own type, which reads the new definitions.
  Definition widen(const Definition& definition, const Arithmetic& arithmetic) {
    if (definition.carries_tuple()) return view_of(definition, {ir::whole_load(widen_scan(definition, arithmetic))});
    const auto [condition, term] = split_term(definition);
    const Twofold value = evaluate(term, arithmetic);
    const auto define = [&, &mask = condition](const Scalar& part) {
      const Definition wide = simplify(definition.with_body(masked(mask, part)));
      // TF32 has the digits of f16 and the range of f32.
      const bool was_half = ir::is_half(definition.dtype()) && wide.dtype() == DType::f32;
      return ir::whole_load(made.emplace_back(was_half ? wide.allowing_tf32() : wide));
    };
    Twofold element = value;
    if (arithmetic.is_twofold && definition.kind() == Definition::Kind::reduce) {
      for (const Definition& part : twofold_reduction(definition, condition, value)) made.push_back(part);
      element = {ir::whole_load(made[made.size() - 2]), ir::whole_load(made.back())};
    } else {
      element = {define(value.high), value.low ? std::optional(define(*value.low)) : std::nullopt};
    }
    return view_of(definition, element);
  }

  std::vector<Definition> made;

 private:
  Definition view_of(const Definition& definition, const Twofold& element) {
    const Definition view =
        Definition::map(definition.name(), definition.shape(), ir::cast(element.rounded(), definition.dtype()));
    elements_.emplace(view, element);
    return view;
  }

  /// A tuple is never carried in a narrow type, so only what its scan reads and writes has to change.
  Definition widen_scan(const Definition& scan, const Arithmetic& arithmetic) {
    const Scalar body = ir::rewrite(scan.body(), [&](const Scalar& node) {
      const bool widens = node.op() == Op::cast && node.dtype() == arithmetic.dtype && node.operand(0).op() == Op::load;
      const std::optional<Twofold> wide = widens ? read(node.operand(0), arithmetic) : std::nullopt;
      return wide ? wide->high : node;
    });
    return made.emplace_back(scan.with_body(body).with_component(scan.component(), arithmetic.dtype));
  }

  /// Anything but sums and products is a factor as it was written, and is computed as it was.
  Twofold evaluate(const Scalar& root, const Arithmetic& arithmetic) const {
    ir::NodeMap<Scalar, Twofold> values;
    for (const Scalar& node : ir::nodes_of(root)) {
      if (node.dtype() != root.dtype()) continue;
      const auto operand = [&](int n) -> const Twofold& { return values.at(node.operand(n)); };
      const std::optional<Twofold> value =
          node.op() == Op::load ? read(node, arithmetic) : combine(node, operand, arithmetic);
      values.emplace(node, value.value_or(Twofold{ir::cast(node, arithmetic.dtype)}));
    }
    return values.at(root);
  }

  std::optional<Twofold> read(const Scalar& load, const Arithmetic& arithmetic) const {
    const auto found = elements_.find(load.tensor());
    if (found == elements_.end()) return std::nullopt;
    const auto at = [&](const Scalar& part) {
      return ir::cast(ir::substitute(part, load.subscripts()), arithmetic.dtype);
    };
    const auto& [high, low] = found->second;
    return Twofold{at(high), low ? std::optional(at(*low)) : std::nullopt};
  }

  template <typename Operand>
  static std::optional<Twofold> combine(const Scalar& node, const Operand& operand, const Arithmetic& arithmetic) {
    const Op op = node.op();
    const auto each_part = [](Op function, const Twofold& x) {
      return Twofold{ir::unary(function, x.high), x.low ? std::optional(ir::unary(function, *x.low)) : std::nullopt};
    };
    if (op == Op::constant) return Twofold{ir::constant(node.value(), arithmetic.dtype)};
    if (op == Op::neg || op == Op::conj) return each_part(op, operand(0));
    if (op == Op::select) {
      const Twofold& a = operand(1);
      const Twofold& b = operand(2);
      const Scalar zero = ir::zero(arithmetic.dtype);
      Twofold choice{ir::select(node.operand(0), a.high, b.high)};
      if (a.low || b.low) choice.low = ir::select(node.operand(0), a.low.value_or(zero), b.low.value_or(zero));
      return choice;
    }
    if (op != Op::add && op != Op::sub && op != Op::mul) return std::nullopt;
    if (!arithmetic.is_twofold) return Twofold{ir::binary(op, operand(0).high, operand(1).high)};
    if (op == Op::mul) return twofold_product(operand(0), operand(1));
    return twofold_sum(operand(0), op == Op::sub ? each_part(Op::neg, operand(1)) : operand(1));
  }

  ir::NodeMap<Definition, Twofold> elements_;  ///< Of each map that `widen` has returned, before it rounds.
};

bool is_wider(const Arithmetic& arithmetic, const Definition& definition) {
  return arithmetic.is_twofold || arithmetic.dtype != definition.dtype();
}

}  // namespace

ir::Program widen(const ir::Program& program, const Precisions& precisions, const Target& target) {
  Widener widener;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const auto found = precisions.find(original);
    if (found == precisions.end()) return current;
    const std::optional<Arithmetic> arithmetic = arithmetic_for(current, found->second, target);
    if (!arithmetic) bug("'{}' was regrouped, but cannot be computed as precisely as that needs", current.name());
    return is_wider(*arithmetic, current) ? widener.widen(current, *arithmetic) : current;
  });
}

std::optional<std::vector<Definition>> widened(const Definition& definition, Precision precision,
                                               const Target& target) {
  const std::optional<Arithmetic> arithmetic = arithmetic_for(definition, precision, target);
  if (!arithmetic) return std::nullopt;
  if (!is_wider(*arithmetic, definition)) return std::vector{definition};
  Widener widener;
  widener.widen(definition, *arithmetic);
  return std::move(widener.made);
}

}  // namespace tensorc::compiler
