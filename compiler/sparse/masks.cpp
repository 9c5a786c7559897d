#include "compiler/sparse/masks.hpp"

#include <algorithm>
#include <limits>

#include "compiler/analyze/clauses.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

class NanKeeper {
 public:
  NanKeeper(const ir::Program& program, std::span<const Format> formats) {
    for (const Definition& input : program.inputs) {
      if (!formats[input.position()].pattern) continue;
      from_blocks_.insert(input);
      with_zeros_.insert(input);
    }
  }

  bool has_changed() const { return has_changed_; }

  Definition visit(const Definition& definition) {
    Definition kept = definition;
    if (definition.kind() == Definition::Kind::map) {
      const ir::Facts everywhere{ir::Zone(definition.domain())};
      kept = kept.with_body(ir::rewrite(kept.body(), [&](const Scalar& node) { return with_nan(node, everywhere); }));
      if (has_zeros(kept.body())) with_zeros_.insert(kept);
    }
    if (reads_blocks(kept.body())) from_blocks_.insert(kept);
    has_changed_ = has_changed_ || kept != definition;
    return kept;
  }

 private:
  bool reads_blocks(const Scalar& value) const {
    return std::ranges::any_of(ir::tensors_in(value),
                               [&](const Definition& read) { return from_blocks_.contains(read); });
  }

  /// By structure.
  bool has_zeros(const Scalar& value) const {
    const auto may_be_zero = [&](const Scalar& load) { return with_zeros_.contains(load.tensor()); };
    return std::ranges::none_of(clauses_of(value, may_be_zero, false), &Clause::always_holds);
  }

  bool has_absent_blocks(const Scalar& value) const { return reads_blocks(value) && has_zeros(value); }

  /// Where `zeros * other` is a NaN that would be skipped. It has no product with 0, which would be skipped too.
  Scalar lost_in_product(const Scalar& zeros, const Scalar& other, const ir::Facts& facts) const {
    if (other.op() != Op::constant || !has_absent_blocks(zeros)) return truth(false);
    const Scalar is_not_finite = simplify(ir::unary(Op::isnan, ir::binary(Op::sub, other, other)), facts);
    return conjoin(ir::binary(Op::equal, zeros, ir::zero(zeros.dtype())), is_not_finite);
  }

  /// A divisor that is broadcast over the blocks, as the sums of their rows are, does not make them dense.
  Scalar lost_in_quotient(const Scalar& zeros, const Scalar& divisor, const ir::Facts& facts) const {
    if (!has_absent_blocks(zeros)) return truth(false);
    const bool is_broadcast = divisor.op() != Op::constant && (zeros.variables() & ~divisor.variables()) != 0;
    const bool is_by_zeros = divisor.op() == Op::constant || (!is_broadcast && has_zeros(divisor));
    if (!is_by_zeros) return truth(false);
    const Scalar zero = ir::zero(zeros.dtype());
    const Scalar spoils = disjoin(ir::binary(Op::equal, divisor, zero), ir::unary(Op::isnan, divisor));
    return conjoin(ir::binary(Op::equal, zeros, zero), simplify(spoils, facts));
  }

  Scalar with_nan(const Scalar& node, const ir::Facts& facts) const {
    if ((node.op() != Op::mul && node.op() != Op::div) || !ir::is_inexact(node.dtype())) return node;
    const Scalar& a = node.operand(0);
    const Scalar& b = node.operand(1);
    const Scalar lost = node.op() == Op::div ? lost_in_quotient(a, b, facts)
                                             : disjoin(lost_in_product(a, b, facts), lost_in_product(b, a, facts));
    if (is_false(lost)) return node;
    return ir::select(lost, ir::constant(std::numeric_limits<double>::quiet_NaN(), node.dtype()), node);
  }

  ir::NodeSet<Definition> from_blocks_;
  ir::NodeSet<Definition> with_zeros_;
  bool has_changed_ = false;
};

}  // namespace

ir::Program keep_nans(const ir::Program& program, std::span<const Format> inputs) {
  NanKeeper keeper(program, inputs);
  ir::Program kept = ir::rewrite(
      inline_views(program), [&](const Definition& /*original*/, const Definition& now) { return keeper.visit(now); });
  kept.checks = program.checks;
  return keeper.has_changed() ? kept : program;
}

}  // namespace tensorc::compiler::sparse
