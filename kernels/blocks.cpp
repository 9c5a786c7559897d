#include "kernels/node.hpp"
#include "tensorc/ops.hpp"

namespace tensorc {

Expr to_blocks(const Expr& a) { return Expr(Expr::Node{kernels::to_definition(a), true}); }

}  // namespace tensorc
