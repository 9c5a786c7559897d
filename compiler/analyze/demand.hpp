#pragma once

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// Demand, backward: finds a zone of each tensor outside which nothing reads it, and masks each sum outside that. Its
/// own body then says which part of a product has to be computed.
///
///     P[i, j] = sum[k](A[i, k] * B[k, j]);  C[i, j] = where(j <= i, P[i, j], 0)
///  -> P[i, j] = sum[k](where(j <= i, A[i, k] * B[k, j], 0))
ir::Program mask_unread(const ir::Program& program);

/// Those zones.
ir::NodeMap<ir::Definition, ir::Zone> demands_of(const ir::Program& program);

/// For the tensors of which only a thin union is read, a condition on their axes that holds all over it.
ir::NodeMap<ir::Definition, ir::Scalar> thin_demands_of(const ir::Program& program);

/// The points of a definition's domain that go into the part `zone` of it.
ir::Zone domain_over(const ir::Definition& definition, const ir::Zone& zone);

}  // namespace tensorc::compiler
