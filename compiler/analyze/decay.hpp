#pragma once

// A decay is a factor f(i, j) that factors through any place p between the two: f(i, j) = f(i, p) * f(p, j). So are
// exp(s[i] - s[j]), g ** (i - j) and c[i] / c[j]. A sum over j that has been taken for p is then an old state, which
// the correction f(i, p) turns into that for i. Both parts are values of f itself, so they overflow only where it does.

#include <optional>

#include "ir/facts.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// `factor` with the maps that it reads written out, if that is a decay between the variables `i` and `j` wherever
/// `facts` hold. It reads only inside its tensors, at any values of the two.
std::optional<ir::Scalar> as_decay(const ir::Scalar& factor, int i, int j, const ir::Facts& facts);

}  // namespace tensorc::compiler
