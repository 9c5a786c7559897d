#pragma once

// A scatter is a reduction with computed destinations. With indices p, this adds row k of V to row p[k]:
//
//     T[p[k], j] += V[k, j]        which means        T[i, j] = sum[k](where(p[k] == i, V[k, j], 0))

#include <optional>
#include <string>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// A scatter, taken apart. The subscripts and the term can be evaluated at every point of the domain.
struct Scatter {
  Sizes shape;
  Sizes domain;
  std::vector<Scalar> subscripts;
  Scalar term;

  /// Two i64, on which the last variable has no effect. Only the terms count at which that variable is from `begin`
  /// to `end - 1`, as the entries of one row of a compressed matrix are. They end the tuple that is the body. With a
  /// span, no subscript may be outside.
  struct Span {
    Scalar begin;
    Scalar end;
  };
  std::optional<Span> span{};

  static Scatter of(const Definition& scatter);
  Definition defined(std::string name, Collisions collisions = Collisions::unsettled, Op combiner = Op::add) const;

  /// The variable that is the subscript of an axis, if one is that runs over all of it, and is that of no earlier axis.
  /// Terms that differ in such a variable never meet.
  std::optional<int> plain_variable(int axis) const;
  /// The other axes, but for those with just one element, at which all terms are.
  std::vector<int> computed_axes() const;
  /// The variables that are plain for no axis. Only terms that differ in these alone can meet.
  std::vector<int> summed_variables() const;
  /// That the term is not dropped.
  Scalar is_inside() const;

  /// The same tensor as a reduction, which looks at all the terms for each element of the computed axes.
  Definition as_reduction(std::string name, Op combiner = Op::add) const;
};

/// Whether it is a scatter that has a span.
bool has_span(const Definition& tensor);

}  // namespace tensorc::ir
