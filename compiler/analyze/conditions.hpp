#pragma once

// Conditions on indices alone: inequalities joined by and and or. They are what masks loads and bounds loops.

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

ir::Scalar truth(bool value);
bool is_true(const ir::Scalar& scalar);
bool is_false(const ir::Scalar& scalar);
/// Whether this is a constant of that value, whatever its type and, for 0, its sign.
bool is_constant(const ir::Scalar& scalar, double value);

/// These fold constants and repeats.
ir::Scalar conjoin(const ir::Scalar& a, const ir::Scalar& b);
ir::Scalar disjoin(const ir::Scalar& a, const ir::Scalar& b);
ir::Scalar negate(const ir::Scalar& condition);

/// The conditions that `condition` joins by and. None for true.
std::vector<ir::Scalar> conjuncts_of(const ir::Scalar& condition);

bool is_on_indices(const ir::Scalar& condition);

/// Whether any part of it compares indices.
bool has_mask(const ir::Scalar& value);

/// A condition on indices that holds wherever any `condition` has this `value`.
ir::Scalar implied_on_indices(const ir::Scalar& condition, bool value);

/// That all `constraints` are `>= 0`.
ir::Scalar all_hold(std::span<const ir::Index> constraints);
/// That the point `subscripts` is in a zone.
ir::Scalar lies_in(const ir::Zone& zone, std::span<const ir::Index> subscripts);
/// A zone of the box `extents` that holds every point where `condition` does.
ir::Zone zone_of(const ir::Scalar& condition, const Sizes& extents);
/// About what share of the points of `zone_of(condition)` the condition really holds at.
double share_of_zone(const ir::Scalar& condition, const Sizes& extents);
/// That a load is inside its tensor.
ir::Scalar within_bounds(const ir::Scalar& load);
/// Whether the selects in `value` are known to keep all its loads inside their tensors, everywhere in a box. Nothing is
/// known of a gather.
bool reads_stay_inside(const ir::Scalar& value, const Sizes& extents);

/// `value` where `condition` holds, and otherwise zero.
ir::Scalar masked(const ir::Scalar& condition, const ir::Scalar& value);

struct Guarded {
  ir::Scalar condition;
  ir::Scalar value;
};
/// `scalar` as where(condition, value, fill), with the narrowest condition on indices that its outer selects give.
Guarded split_guard(const ir::Scalar& scalar, const ir::Number& fill);

/// A definition's body as where(condition, value, what adds nothing to it), which is zero unless it is a reduction
/// by another combiner.
Guarded split_term(const ir::Definition& definition);
/// The other way: `term` where `condition` holds, and otherwise what adds nothing to a reduction by `combiner`.
ir::Scalar term_where(const ir::Scalar& condition, const ir::Scalar& term, ir::Op combiner);
/// The same, for a term of any definition.
ir::Scalar term_where(const ir::Scalar& condition, const ir::Scalar& term, const ir::Definition& definition);

/// The points of a definition's domain at which its body may add something.
ir::Zone working_zone(const ir::Definition& definition);

/// For each load and gather, a condition on indices that holds wherever it is chosen.
ir::NodeMap<ir::Scalar, ir::Scalar> guards_of_reads(const ir::Scalar& root);

}  // namespace tensorc::compiler
