// The ops that take derivatives. They check their arguments, and kernels/derivative does the work.

#include <array>
#include <unordered_set>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/derivative/marks.hpp"
#include "kernels/derivative/reverse.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using Definitions = std::vector<ir::Definition>;

void require_inexact(std::string_view op, std::string_view parameter, const Expr& x) {
  if (!ir::is_inexact(x.dtype()))
    fail("{}: {} must be of a floating-point or complex type, but is {}", op, parameter, describe(x));
}

/// Whether `ys` read this very node, and whether they read another with the same content.
struct Occurrences {
  bool itself = false;
  bool twin = false;
};

Occurrences occurrences_of(const ir::Definition& x, const Definitions& ys) {
  // A node holds its own members, so their addresses stand for it.
  Occurrences found;
  std::unordered_set<const void*> seen;
  std::vector<ir::Scalar> open;
  const auto visit = [&](const ir::Definition& tensor) {
    if (tensor == x) (&tensor.shape() == &x.shape() ? found.itself : found.twin) = true;
    if (tensor.depth() > x.depth() && !derivative::is_stopped(tensor)) open.push_back(tensor.body());
  };
  std::ranges::for_each(ys, visit);
  while (!open.empty()) {
    const ir::Scalar node = open.back();
    open.pop_back();
    if (!seen.insert(&node.operands()).second) continue;
    if (ir::is_read(node)) visit(node.tensor());
    open.insert(open.end(), node.operands().begin(), node.operands().end());
  }
  return found;
}

/// The tensor that a derivative is taken by. A number is known by the tensor that it is read from.
ir::Definition independent(std::string_view op, const Expr& x, const Definitions& ys) {
  require_inexact(op, "x", x);
  const Element* element = as_element(x);
  const bool is_tensor =
      element == nullptr || (element->scalar.op() == ir::Op::load && element->scalar.subscripts().empty());
  if (!is_tensor) fail("{}: x is a number that has no identity; use variable(x) in its place from the start", op);
  const ir::Definition tensor = element != nullptr ? element->scalar.tensor() : to_definition(x);
  if (tensor.kind() == ir::Definition::Kind::input || tensor.mark() > 0) return tensor;
  const Occurrences found = occurrences_of(tensor, ys);
  if (found.twin || !found.itself) {
    fail("{}: x is {}, {}; name it once as variable(x), and compute y from that", op, describe(x),
         found.twin ? "and y reads another tensor that is computed in the same way" : "but y is not computed from it");
  }
  return tensor;
}

/// A cotangent or a tangent, with the type and shape of `like`.
ir::Definition direction(std::string_view op, std::string_view parameter, const Expr& given, const Expr& like) {
  if (given.extents() != like.extents() && !is_weak(given))
    fail("{}: the {} is {}, but must have the shape of {}", op, parameter, describe(given), describe(like));
  if (ir::is_complex(given.dtype()) && !ir::is_complex(like.dtype()))
    fail("{}: the {} is {}, but must be real, as {} is", op, parameter, describe(given), describe(like));
  return to_definition(broadcast_to(astype(given, like.dtype()), like.extents()));
}

std::vector<Expr> differentiate(std::string_view op, const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                const std::vector<Expr>& directions, bool is_forward) {
  const std::string_view parameter = is_forward ? "tangent" : "cotangent";
  const std::vector<Expr>& starts = is_forward ? xs : ys;
  if (directions.size() != starts.size())
    fail("{}: the number of {}s must be {}, but is {}", op, parameter, starts.size(), directions.size());
  Definitions dependents;
  for (const Expr& y : ys) {
    require_inexact(op, "y", y);
    dependents.push_back(to_definition(y));
  }
  Definitions independents;
  for (const Expr& x : xs) independents.push_back(independent(op, x, dependents));
  Definitions seeds;
  for (std::size_t n = 0; n < starts.size(); ++n) seeds.push_back(direction(op, parameter, directions[n], starts[n]));

  std::vector<Expr> results;
  for (const ir::Definition& result :
       (is_forward ? derivative::forward_mode : derivative::reverse_mode)(dependents, independents, seeds))
    results.push_back(to_expr(result));
  return results;
}

}  // namespace

Expr variable(const Expr& x) {
  if (!ir::is_inexact(x.dtype())) return unchanged(x);
  const Expr copy = to_expr(derivative::distinct(to_definition(x)));
  return is_weak(x) ? weakened(copy) : copy;
}

Expr stop_gradient(const Expr& x) {
  if (!ir::is_inexact(x.dtype())) return unchanged(x);
  if (const Element* element = as_element(x)) {
    const ir::Scalar scalar = ir::rewrite(element->scalar, [](const ir::Scalar& node) {
      if (!ir::is_read(node) || !ir::is_inexact(node.dtype())) return node;
      const ir::Definition tensor = derivative::stopped(node.tensor());
      return node.op() == ir::Op::load ? ir::load(tensor, node.subscripts()) : ir::gather(tensor, node.operands());
    });
    return to_expr({.scalar = scalar, .weak = element->weak});
  }
  const Expr copy = to_expr(derivative::stopped(to_definition(x)));
  return is_weak(x) ? weakened(copy) : copy;
}

std::vector<Expr> vjp(const std::vector<Expr>& ys, const std::vector<Expr>& xs, const std::vector<Expr>& cotangents) {
  return differentiate("vjp", ys, xs, cotangents, false);
}

std::vector<Expr> jvp(const std::vector<Expr>& ys, const std::vector<Expr>& xs, const std::vector<Expr>& tangents) {
  return differentiate("jvp", ys, xs, tangents, true);
}

std::vector<Expr> grad(const Expr& y, const std::vector<Expr>& xs) {
  if (y.rank() != 0) fail("grad: y must have rank 0, but is {}; take its sum, or use vjp", describe(y));
  if (ir::is_complex(y.dtype())) fail("grad: y must be real, but is {}; take its real part, or use vjp", describe(y));
  return differentiate("grad", {y}, xs, {1}, false);
}

Expr vjp(const Expr& y, const Expr& x, const Expr& cotangent) {
  return differentiate("vjp", {y}, {x}, {cotangent}, false).front();
}

Expr jvp(const Expr& y, const Expr& x, const Expr& tangent) {
  return differentiate("jvp", {y}, {x}, {tangent}, true).front();
}

Expr grad(const Expr& y, const Expr& x) { return grad(y, std::vector{x}).front(); }

}  // namespace tensorc
