#include "ir/tensor/verify.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

void verify_input(const Definition& input, const Program& program) {
  const int position = input.position();
  if (position < 0 || std::cmp_greater_equal(position, program.inputs.size()) || program.inputs[position] != input) {
    bug("{} is not the program's input {}", input.name(), position);
  }
}

void verify_variables(const Index& index, const Definition& tensor, const Sizes& domain) {
  for (const Index::Term& term : index.terms()) {
    const Index::Atom& atom = *term.atom;
    if (atom.kind != Index::Atom::Kind::variable) {
      verify_variables(atom.dividend, tensor, domain);
    } else if (atom.id < 0 || std::cmp_greater_equal(atom.id, domain.size())) {
      bug("{} has {} variables, but uses variable {}", tensor.name(), domain.size(), atom.id);
    } else if (atom.range != Interval{0, domain[atom.id] - 1}) {
      bug("variable {} of {} has extent {}, but is used as if it ran from {} to {}", atom.id, tensor.name(),
          domain[atom.id], atom.range.lo, atom.range.hi);
    }
  }
}

/// Facts may hold points at which the load is not chosen, so only a load that leaves at all of them is surely wrong.
void verify_read(const Scalar& read, const Facts& facts, const Definition& reader) {
  if (read.op() != Op::load || facts.impossible()) return;
  const Sizes& shape = read.tensor().shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index& subscript = read.subscripts()[axis];
    // Facts that prove both sides contradict each other.
    const auto surely_fails = [&](const Index& limit) { return facts.proves(-limit - 1) && !facts.proves(limit); };
    if (surely_fails(subscript) || surely_fails(shape[axis] - 1 - subscript)) {
      bug("in {}, {} leaves axis {} of shape {}", reader.name(), to_string(read), axis, to_string(shape));
    }
  }
}

bool takes_type(Routine routine, DType dtype) {
  if (routine == Routine::argsort) return dtype == DType::i64;
  return size_of(dtype) >= size_of(DType::f32) && (routine == Routine::sort ? !is_complex(dtype) : is_inexact(dtype));
}

void verify_call(const Definition& call) {
  const Scalar& body = call.body();
  const auto is_alike = [&](const Scalar& operand) { return operand.dtype() == body.dtype(); };
  if (body.op() != Op::tuple || body.operands().size() != call.call().operands.size() ||
      !std::ranges::all_of(body.operands(), is_alike) || !takes_type(call.call().routine, body.dtype()))
    bug("{} is a call, but does not have operands of one type that routines take", call.name());
}

void verify_scatter(const Definition& scatter) {
  const std::vector<Scalar>& parts = scatter.body().operands();
  const auto is_subscript = [](const Scalar& part) { return part.dtype() == DType::i64; };
  if (scatter.body().op() != Op::tuple || (std::ssize(parts) != 1 + scatter.rank() && !has_span(scatter)) ||
      !std::all_of(parts.begin() + 1, parts.end(), is_subscript))
    bug("{} is a scatter, but does not have a term and an i64 for each axis", scatter.name());
}

void verify_tuples(const Definition& tensor) {
  const Scalar terms = tensor.carries_tuple() ? tuple(components_of(tensor.body())) : tensor.body();
  for (const Scalar& node : nodes_of(terms)) {
    if (node.op() == Op::tuple &&
        (node != terms || !(tensor.carries_tuple() || tensor.is_scatter() || tensor.is_call())))
      bug("{} has a tuple where a number must be", tensor.name());
  }
  if (!tensor.carries_tuple()) return;
  const Combiner& combiner = tensor.tuple_combiner();
  if (!is_well_formed(combiner)) bug("the combiner of {} is ill-formed", tensor.name());
  if (!std::ranges::equal(terms.operands(), combiner.identity, {}, &Scalar::dtype, &Scalar::dtype))
    bug("the terms of {} do not have the types that its combiner takes", tensor.name());
  if (!combiner.commutes && tensor.reduced().size() > 1)
    bug("{} folds several variables, but its combiner does not commute", tensor.name());
}

void verify_body(const Definition& tensor) {
  verify_tuples(tensor);
  if (tensor.is_call()) verify_call(tensor);
  if (tensor.is_scatter()) verify_scatter(tensor);
  const Sizes domain = tensor.domain();
  for (const Scalar& node : nodes_of(tensor.body())) {
    if (node.op() == Op::index || node.op() == Op::inequality) verify_variables(node.index(), tensor, domain);
    if (node.op() != Op::load) continue;
    for (const Index& subscript : node.subscripts()) verify_variables(subscript, tensor, domain);
  }
  for_each_read(tensor.body(), Facts(Zone(domain)),
                [&](const Scalar& read, const Facts& facts) { verify_read(read, facts, tensor); });
}

}  // namespace

void verify(const Program& program) {
  for (std::size_t n = 0; n < program.inputs.size(); ++n) {
    const Definition& input = program.inputs[n];
    if (input.kind() != Definition::Kind::input || std::cmp_not_equal(input.position(), n)) {
      bug("{} is listed as input {}, which it is not", input.name(), n);
    }
  }
  for (const Definition& tensor : definitions_of(program.outputs)) {
    if (tensor.kind() == Definition::Kind::input) {
      verify_input(tensor, program);
    } else {
      verify_body(tensor);
    }
  }
}

}  // namespace tensorc::ir
