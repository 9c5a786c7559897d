// Where the last bits of a value decide something, as in a comparison. A sum in another order may differ in them.
#pragma once

#include <functional>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

using IsDecision = std::function<bool(const ir::Scalar& node)>;

/// Whether the last bits of a node's operands may decide its value. They make nothing NaN or infinite.
bool is_decision(const ir::Scalar& node);
/// Whether it also has computed tensors on both sides, which may be meant to be equal, as a matrix and its maximum are.
bool compares_results(const ir::Scalar& node);

/// The nodes of a body that go into a decision.
ir::NodeSet<ir::Scalar> deciding_nodes(const ir::Scalar& body, const IsDecision& counts = is_decision);
/// The same among definitions, each of which comes after what it reads.
ir::NodeSet<ir::Definition> deciding_tensors(const std::vector<ir::Definition>& definitions,
                                             const IsDecision& counts = is_decision);

}  // namespace tensorc::compiler
