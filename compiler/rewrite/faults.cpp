#include "compiler/rewrite/faults.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/ranges.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using kernels::WideRange;

TensorRanges ranges_in(const ir::Program& program) {
  TensorRanges ranges;
  for (const Definition& tensor : ir::definitions_of(ir::roots_of(program))) {
    if (!ir::is_integer(tensor.dtype())) continue;
    const bool is_input = tensor.kind() == Definition::Kind::input;
    ranges.emplace(tensor, is_input ? kernels::range_of(tensor.dtype()) : range_of(tensor, ranges));
  }
  return ranges;
}

/// `known` holds all the values, so that only the limits that they can pass are tested.
Definition fault_of(const ir::Check& check, WideRange known) {
  const Scalar given = ir::whole_load(check.values);
  // A symbolic limit may be too large for a narrow type.
  const bool is_widened = check.allowed.hi.is_symbolic() && size_of(given.dtype()) < size_of(DType::i64);
  const Scalar value = is_widened ? ir::cast(given, DType::i64) : given;
  const auto number = [&](const Size& n) { return ir::size_value(n, value.dtype()); };
  Scalar fails = truth(false);
  if (known.lo < upper_bound(check.allowed.lo)) fails = ir::binary(Op::less, value, number(check.allowed.lo));
  if (known.hi > lower_bound(check.allowed.hi))
    fails = disjoin(fails, ir::binary(Op::less, number(check.allowed.hi), value));

  const WideRange word = kernels::range_of(DType::i32);
  Scalar reported = value;
  if (known.lo < word.lo) reported = ir::binary(Op::maximum, reported, number(static_cast<std::int64_t>(word.lo)));
  if (known.hi > word.hi) reported = ir::binary(Op::minimum, reported, number(static_cast<std::int64_t>(word.hi)));
  const Scalar term = masked(fails, ir::cast(reported, DType::u32));
  return check.values.rank() == 0 ? Definition::map("fault", {}, term)
                                  : Definition::reduce("fault", {}, Op::maximum, check.values.shape(), term);
}

}  // namespace

ir::Program with_fault_outputs(const ir::Program& program) {
  if (program.checks.empty()) return program;
  const TensorRanges ranges = ranges_in(program);
  ir::Program checked{program.inputs, program.outputs};
  ir::NodeSet<Definition> faults;
  for (const ir::Check& check : program.checks) {
    const WideRange known = ranges.at(check.values);
    if (WideRange{upper_bound(check.allowed.lo), lower_bound(check.allowed.hi)}.contains(known)) continue;
    const Definition fault = fault_of(check, known);
    if (!faults.insert(fault).second) continue;
    checked.outputs.push_back(fault);
    checked.checks.push_back(check);
  }
  return checked;
}

}  // namespace tensorc::compiler
