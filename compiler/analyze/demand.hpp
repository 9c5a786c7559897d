#pragma once

#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// Demand, backward: for each tensor, a zone outside which nothing reads it. A factor is demanded only where the masks
/// around it let it be chosen.
ir::NodeMap<ir::Definition, ir::Zone> demands_of(const ir::Program& program);

/// Masks each sum outside its demand, so that its own body says which part of a product has to be computed.
///
///     P[i, j] = sum[k](A[i, k] * B[k, j]);  C[i, j] = where(j <= i, P[i, j], 0)
///  -> P[i, j] = sum[k](where(j <= i, A[i, k] * B[k, j], 0))
ir::Program mask_unread(const ir::Program& program);

/// The points of a definition's domain that go into the part `zone` of it.
ir::Zone domain_over(const ir::Definition& definition, const ir::Zone& zone);

}  // namespace tensorc::compiler
