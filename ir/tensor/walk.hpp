#pragma once

// Traversals of the tensor IR. Each visits a shared node once.

#include <functional>
#include <span>
#include <vector>

#include "ir/facts.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// The distinct nodes of `root`, operands first. It does not enter the tensors that are loaded.
std::vector<Scalar> nodes_of(const Scalar& root);

/// Whether a node is a load or a gather.
bool is_read(const Scalar& node);

/// Whether `value` loads or gathers from `tensor`.
bool reads(const Scalar& value, const Definition& tensor);

/// The load of a tensor at its own axes.
Scalar whole_load(const Definition& tensor);
/// Whether `value` is that, for a tensor of this shape.
bool is_whole_load(const Scalar& value, const Sizes& shape);

/// Whether a value has no gather, and no load that can leave its tensor. It may then be evaluated at every point.
bool reads_only_inside(const Scalar& value);

/// The distinct tensors that a value, or a definition's body, reads.
std::vector<Definition> tensors_in(const Scalar& value);
std::vector<Definition> operands_of(const Definition& definition);

/// A program's outputs, and then the tensors that it checks.
std::vector<Definition> roots_of(const Program& program);

/// All that `outputs` depend on, inputs included, each after what it reads.
std::vector<Definition> definitions_of(std::span<const Definition> outputs);

/// Rebuilds `root` from the leaves up. `rule` gets each node with its operands already rewritten.
Scalar rewrite(const Scalar& root, const std::function<Scalar(const Scalar&)>& rule);

/// Rebuilds a program from its inputs on. `rule` gets each definition but the inputs as it was, and as it is now that
/// it reads the rewritten tensors; it returns one of the same shape. Checks are left out.
using DefinitionRule = std::function<Definition(const Definition& original, const Definition& current)>;
Program rewrite(const Program& program, const DefinitionRule& rule);

/// Replaces variable n by `values[n]`.
Scalar substitute(const Scalar& root, std::span<const Index> values);

/// Facts that between them cover all points of `known` where `condition` may equal `truth`. Only inequalities joined
/// by and, or and not add to what is known.
std::vector<Facts> cases_where(const Scalar& condition, bool truth, const Facts& known);

/// Calls `visit` for each load and gather, with facts that hold where it is chosen. A node that is reached under
/// several conditions is visited once for each, up to a limit past which the facts are merged into weaker ones.
void for_each_read(const Scalar& root, const Facts& known,
                   const std::function<void(const Scalar&, const Facts&)>& visit);

}  // namespace tensorc::ir
