#pragma once

#include <utility>

#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/lower.hpp"
#include "ir/tensor/scatter.hpp"

namespace tensorc::compiler {

/// The kernel for a scatter whose `Collisions` are settled. The nest gives its memory: all that it reads is stored, and
/// unless it is a permutation, its result holds zeros.
LoweredNest lower_scatter(const ir::Definition& scatter, Nest nest, const Target& target);

/// Where a span begins and ends at a point, each from 0 to `count` whatever the data.
std::pair<Ref, Ref> span_at(Evaluator& evaluator, Indexer& indexer, const ir::Scatter::Span& span, const Size& count,
                            Point point);

}  // namespace tensorc::compiler
