#include "compiler/analyze/decay.hpp"

#include <utility>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

/// No more of a factor than this is written out, and no deeper.
constexpr std::size_t most_nodes = 48;
constexpr int deepest_map = 8;

class DecayFinder {
 public:
  DecayFinder(int i, int j, const ir::Facts& facts) : i_(i), j_(j), facts_(facts) {}

  std::optional<Scalar> run(Scalar factor) const {
    const Shape& extents = facts_.zone().extents();
    if (extents[i_] != extents[j_]) return std::nullopt;
    for (int depth = 0; depth < deepest_map && ir::nodes_of(factor).size() <= most_nodes; ++depth) {
      if (is_ratio(factor)) return reads_stay_inside(factor, extents) ? std::optional(factor) : std::nullopt;
      const Scalar opened = simplify(with_maps_written_out(factor), facts_);
      if (opened == factor) break;
      factor = opened;
    }
    return std::nullopt;
  }

 private:
  bool is_fixed(const Scalar& value) const { return !value.uses(i_) && !value.uses(j_); }

  Scalar with_maps_written_out(const Scalar& value) const {
    return ir::rewrite(value, [&](const Scalar& node) {
      const bool opens = node.op() == Op::load && node.uses(i_) && node.uses(j_) &&
                         node.tensor().kind() == ir::Definition::Kind::map && !has_intricate_index(node);
      return opens ? ir::substitute(node.tensor().body(), node.subscripts()) : node;
    });
  }

  /// Whether these are u(i) and u(j), either way round.
  bool are_one_function(const Scalar& a, const Scalar& b) const {
    std::vector<ir::Index> swapped = ir::axes_of(facts_.zone().extents());
    std::swap(swapped[i_], swapped[j_]);
    return a.uses(i_) != a.uses(j_) && ir::substitute(a, swapped) == b;
  }

  /// Whether this is u(i) - u(j). Integers that are not indices might wrap.
  bool is_difference(const Scalar& value) const {
    if (value.op() == Op::index) {
      const std::vector<ir::Index> axes = ir::axes_of(facts_.zone().extents());
      return value.index() == (axes[i_] - axes[j_]) * value.index().coefficient(i_);
    }
    if (!ir::is_inexact(value.dtype()) || value.operands().empty()) return false;
    const Scalar& a = value.operand(0);
    const Scalar& b = value.operands().back();
    switch (value.op()) {
      case Op::cast: return !ir::is_half(value.dtype()) && is_difference(a);
      case Op::neg: return is_difference(a);
      case Op::sub: return are_one_function(a, b) || (is_difference(a) && is_difference(b));
      case Op::add: return is_difference(a) && is_difference(b);
      case Op::mul: return is_fixed(a) ? is_difference(b) : is_fixed(b) && is_difference(a);
      case Op::div: return is_fixed(b) && is_difference(a);
      default: return false;
    }
  }

  /// Whether this is u(i) / u(j).
  bool is_ratio(const Scalar& value) const {
    if (!ir::is_inexact(value.dtype()) || value.operands().empty()) return false;
    const Scalar& a = value.operand(0);
    const Scalar& b = value.operands().back();
    switch (value.op()) {
      case Op::cast: return (ir::is_complex(value.dtype()) || !ir::is_complex(a.dtype())) && is_ratio(a);
      case Op::exp: return is_difference(a);
      case Op::pow: return is_fixed(a) && is_difference(b);
      case Op::mul: return is_ratio(a) && is_ratio(b);
      case Op::div: return are_one_function(a, b);
      default: return false;
    }
  }

  int i_;
  int j_;
  const ir::Facts& facts_;
};

}  // namespace

std::optional<Scalar> as_decay(const Scalar& factor, int i, int j, const ir::Facts& facts) {
  return DecayFinder(i, j, facts).run(factor);
}

}  // namespace tensorc::compiler
