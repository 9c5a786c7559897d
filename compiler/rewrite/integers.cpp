#include "compiler/rewrite/integers.hpp"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "compiler/analyze/ranges.hpp"
#include "compiler/analyze/types.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using kernels::WideRange;

bool has_64_bits(DType dtype) { return dtype == DType::i64 || dtype == DType::u64; }

/// Whether the low bits of the result follow from the low bits of the operands.
bool needs_only_low_bits(Op op) {
  return op == Op::select || op == Op::tuple || op == Op::neg || op == Op::bit_not || op == Op::add || op == Op::sub ||
         op == Op::mul || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor;
}

class IntegerNarrower {
 public:
  explicit IntegerNarrower(const Target& target) : target_(target) {}

  ir::Program run(const ir::Program& program) && {
    // A wide tensor becomes a view of a narrow one, which its readers then look through.
    ir::Program result = ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
      name_ = current.name();
      facts_ = ir::Facts(ir::Zone(current.domain()));
      return has_64_bits(current.dtype()) ? view_of_narrow(current) : with_low_bits(current);
    });
    for (const Definition& output : result.outputs) {
      name_ = output.name();
      if (!has_64_bits(output.dtype())) continue;
      if (!kernels::range_of(half_of(output.dtype())).contains(ranges_.at(output))) refuse(output.dtype());
    }
    return result;
  }

 private:
  static DType half_of(DType wide) { return wide == DType::i64 ? DType::i32 : DType::u32; }

  [[noreturn]] void refuse(DType dtype) const {
    fail(
        "{} lacks the type {}, and a value of it in '{}' may not fit in 32 bits; convert the value, or the sum that "
        "gives it, with astype(..., {})",
        target_.architecture, name_of(dtype), name_, name_of(half_of(dtype)));
  }

  Definition with_low_bits(const Definition& wide) {
    if (wide.is_scatter()) return wide.with_body(narrowed_scatter(wide.body()));
    if (!wide.carries_tuple()) return wide.with_body(low_bits_of(wide.body()));
    const ir::Combiner& given = wide.tuple_combiner();
    // Nothing is known of a wide parameter's range, so a combiner that needs more than its low bits is refused.
    ir::Combiner combiner{low_bits_of(ir::tuple(given.identity)).operands(), {}, given.commutes};
    for (int n = 0; n < 2 * given.size(); ++n)
      narrow_.insert_or_assign(given.parameter(n).tensor(), combiner.parameter(n).tensor());
    combiner.combined = low_bits_of(ir::tuple(given.combined)).operands();
    const DType component = given.identity[wide.component()].dtype();
    if (has_64_bits(component) != has_64_bits(wide.dtype())) refuse(DType::i64);

    const Scalar body = low_bits_of(wide.body());
    const Definition narrow = wide.kind() == Definition::Kind::scan
                                  ? Definition::scan(wide.name(), wide.shape(), combiner, wide.scan_axis(), body)
                                  : Definition::fold(wide.name(), wide.shape(), combiner, wide.reduced(), body);
    return narrow.with_component(wide.component(), has_64_bits(wide.dtype()) ? DType::i32 : wide.dtype());
  }

  /// A subscript may be outside, so all of it must fit. One that passes i32 comes out negative, which is outside too.
  Scalar narrowed_scatter(const Scalar& body) {
    std::vector<Scalar> parts = low_bits_of(body).operands();
    for (std::size_t n = 1; n < parts.size(); ++n) {
      whole({&body.operands()[n], 1});
      parts[n] = position_of(body.operands()[n]);
    }
    return ir::tuple(std::move(parts));
  }

  Definition view_of_narrow(const Definition& wide) {
    const bool is_extremum = wide.kind() == Definition::Kind::reduce && !needs_only_low_bits(wide.combiner());
    const Definition low = with_low_bits(wide);
    const Definition narrow = is_extremum ? wide.with_body(whole({&wide.body(), 1}).front()) : low;
    const Scalar half = ir::cast(ir::whole_load(narrow), half_of(wide.dtype()));

    Definition view = Definition::map(wide.name(), wide.shape(), ir::cast(half, wide.dtype()));
    const WideRange range = range_of(wide, ranges_);
    // Tensors that agree in their low bits have one view.
    WideRange& known = ranges_.try_emplace(view, range).first->second;
    known = {std::min(known.lo, range.lo), std::max(known.hi, range.hi)};
    narrow_.emplace(view, narrow);
    return view;
  }

  /// An i32 for a wide integer, and otherwise the same value.
  Scalar low_bits_of(const Scalar& root) {
    low_.clear();
    for (const Scalar& node : ir::nodes_of(root)) {
      const Scalar value = narrowed_node(node);
      low_.emplace(node, has_64_bits(node.dtype()) ? ir::cast(value, DType::i32) : value);
    }
    return low_.at(root);
  }

  /// Wide integers in one 32-bit type that holds them all.
  std::vector<Scalar> whole(std::span<const Scalar> values) const {
    for (const DType dtype : {DType::i32, DType::u32}) {
      std::vector<Scalar> narrow;
      for (const Scalar& value : values) {
        if (kernels::range_of(dtype).contains(range_of(value, facts_, ranges_)))
          narrow.push_back(ir::cast(low_.at(value), dtype));
      }
      if (narrow.size() == values.size()) return narrow;
    }
    refuse(values.front().dtype());
  }

  /// A subscript is inside its tensor, so it fits. What is an index stays one, for the lowering to see.
  Scalar position_of(const Scalar& subscript) const {
    if (subscript.op() == Op::index) return subscript;
    if (subscript.op() != Op::add || std::ranges::count(subscript.operands(), Op::index, &Scalar::op) == 0)
      return ir::cast(low_.at(subscript), DType::i64);
    return ir::binary(Op::add, position_of(subscript.operand(0)), position_of(subscript.operand(1)));
  }

  Scalar narrowed_read(const Scalar& read) const {
    const Definition& tensor = has_64_bits(read.dtype()) ? narrow_.at(read.tensor()) : read.tensor();
    if (read.op() == Op::load) return ir::load(tensor, read.subscripts());
    if (!kernels::range_of(DType::i32).contains(upper_bound(ir::element_count(tensor.shape())))) refuse(DType::i64);
    std::vector<Scalar> subscripts;
    for (const Scalar& subscript : read.operands()) subscripts.push_back(position_of(subscript));
    return ir::gather(tensor, std::move(subscripts));
  }

  Scalar narrowed_cast(const Scalar& cast) const {
    const Scalar& from = cast.operand(0);
    if (has_64_bits(cast.dtype()) && ir::is_inexact(from.dtype())) refuse(cast.dtype());
    if (has_64_bits(cast.dtype())) return low_.at(from);
    if (!has_64_bits(from.dtype()) || ir::is_integer(cast.dtype())) return ir::cast(low_.at(from), cast.dtype());
    const Scalar exact = whole(cast.operands()).front();
    return from.op() == Op::index && exact.dtype() == DType::i32 ? cast : ir::cast(exact, cast.dtype());
  }

  Scalar narrowed_node(const Scalar& node) const {
    if (ir::is_read(node)) return narrowed_read(node);
    if (node.op() == Op::constant && has_64_bits(node.dtype())) return ir::constant(node.value(), DType::i32);
    if (node.operands().empty()) return node;
    if (node.op() == Op::cast) return narrowed_cast(node);
    if (has_64_bits(node.operand(0).dtype()) && !needs_only_low_bits(node.op()))
      return ir::with_operands(node, whole(node.operands()));
    std::vector<Scalar> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(low_.at(operand));
    return ir::with_operands(node, std::move(operands));
  }

  const Target& target_;
  TensorRanges ranges_;                         ///< Of the views, as the wide tensors had them.
  ir::NodeMap<Definition, Definition> narrow_;  ///< What each view shows.
  // For the definition at hand:
  std::string name_;
  ir::Facts facts_{ir::Zone(Sizes{})};
  ir::NodeMap<Scalar, Scalar> low_;
};

}  // namespace

ir::Program narrow_integers(const ir::Program& program, const Target& target) {
  if (target.types.has(DType::i64)) return program;
  require_types({.inputs = program.inputs, .outputs = program.inputs}, target);
  return IntegerNarrower(target).run(program);
}

}  // namespace tensorc::compiler
