#include "compiler/analyze/order.hpp"

#include <algorithm>
#include <tuple>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// What tells nodes apart without a look at their operands. Constants go last.
auto outline_of(const ir::Scalar& node) {
  return std::tuple(node.op() == ir::Op::constant, node.op(), node.dtype(), node.operands().size(), node.variables());
}

/// Of two tensors in one layer, the same one is the deeper, or the earlier input, in every layer.
auto seniority_of(const ir::Definition& tensor) {
  const bool is_input = tensor.kind() == ir::Definition::Kind::input;
  return std::tuple(is_input, -tensor.depth(), is_input ? tensor.position() : 0);
}

}  // namespace

bool precedes(const ir::Scalar& a, const ir::Scalar& b) {
  if (a.form() == b.form()) return a.digest() < b.digest();
  // A long program is too deep for recursion.
  for (const ir::Scalar *x = &a, *y = &b;;) {
    if (outline_of(*x) != outline_of(*y)) return outline_of(*x) < outline_of(*y);
    const auto [left, right] =
        std::ranges::mismatch(x->operands(), y->operands(), {}, &ir::Scalar::form, &ir::Scalar::form);
    if (left != x->operands().end()) {
      x = &*left;
      y = &*right;
      continue;
    }
    if (!ir::is_read(*x)) return x->form() < y->form();
    const ir::Definition& first = x->tensor();
    const ir::Definition& second = y->tensor();
    if (seniority_of(first) != seniority_of(second)) return seniority_of(first) < seniority_of(second);
    if (first.kind() == ir::Definition::Kind::input || first.body().form() == second.body().form())
      return x->form() < y->form();
    x = &first.body();
    y = &second.body();
  }
}

}  // namespace tensorc::compiler
