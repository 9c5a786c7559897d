#pragma once

#include "kernels/derivative/tensor_rules.hpp"

namespace tensorc::kernels::derivative {

/// The adjoints of a scan's terms, by a scan in the other direction.
BodyAdjoints of_scan(const Definition& scan, const Cotangent& cotangent);

}  // namespace tensorc::kernels::derivative
