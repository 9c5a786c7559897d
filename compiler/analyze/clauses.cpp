#include "compiler/analyze/clauses.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
using Clauses = std::vector<Clause>;

/// A product of sums is multiplied out no further than this.
constexpr std::size_t most_clauses = 64;

Clauses anywhere() { return {Clause{}}; }

template <typename Item>
void add_new(std::vector<Item>& items, const std::vector<Item>& more) {
  for (const Item& item : more) {
    if (std::ranges::find(items, item) == items.end()) items.push_back(item);
  }
}

bool implies(const Clause& narrow, const Clause& wide) {
  const auto has_all = [](const auto& items, const auto& wanted) {
    return std::ranges::all_of(wanted, [&](const auto& item) { return std::ranges::count(items, item) > 0; });
  };
  return has_all(narrow.loads, wide.loads) && has_all(narrow.constraints, wide.constraints);
}

Clauses either(Clauses a, const Clauses& b) {
  for (const Clause& added : b) {
    if (std::ranges::any_of(a, [&](const Clause& known) { return implies(added, known); })) continue;
    std::erase_if(a, [&](const Clause& known) { return implies(known, added); });
    a.push_back(added);
  }
  return a;
}

Clauses jointly(const Clauses& a, const Clauses& b) {
  if (std::min(a.size(), b.size()) > 1 && a.size() * b.size() > most_clauses) return a.size() < b.size() ? a : b;
  Clauses all;
  for (const Clause& left : a) {
    for (Clause joint : b) {
      add_new(joint.loads, left.loads);
      add_new(joint.constraints, left.constraints);
      all = either(std::move(all), {joint});
    }
  }
  return all;
}

/// Whether an op gives zero where each operand that is not a constant is zero.
bool keeps_zero(const Scalar& node) {
  if (node.op() == Op::cast) return true;
  std::vector<ir::Number> values;
  for (const Scalar& operand : node.operands()) {
    values.push_back((operand.op() == Op::constant ? operand : ir::zero(operand.dtype())).value());
  }
  return ir::as_complex(ir::evaluate(node.op(), node.operand(0).dtype(), values)) == 0.0;
}

class ClauseFinder {
 public:
  ClauseFinder(const std::function<bool(const Scalar&)>& is_sparse, bool strict)
      : is_sparse_(is_sparse), strict_(strict) {}

  Clauses of(const Scalar& node) {
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    return known_[node] = derive(node);
  }

 private:
  /// Whether its zeros make a product 0, whatever the other factor is. Those of masks alone keep NaN.
  bool absorbs(const Scalar& factor) {
    const Clauses clauses = of(factor);
    return !ir::is_inexact(factor.dtype()) || clauses.empty() || has_blocks(clauses);
  }

  Clauses product_of(const Scalar& a, const Scalar& b) {
    const auto zeros_of = [&](const Scalar& factor, const Scalar& other) {
      return absorbs(factor) || (other.op() == Op::constant && is_finite(other)) ? of(factor) : anywhere();
    };
    return jointly(zeros_of(a, b), zeros_of(b, a));
  }

  static bool is_finite(const Scalar& constant) { return std::isfinite(std::abs(ir::as_complex(constant.value()))); }

  Clauses derive(const Scalar& node) {
    const Op op = node.op();
    if (op == Op::constant && is_constant(node, 0)) return {};
    if (op == Op::inequality && node.index().is_linear()) return {Clause{.constraints = {node.index()}}};
    if (op == Op::load && is_sparse_(node)) return {Clause{.loads = {node}}};
    if (node.operands().empty() || op == Op::gather || op == Op::tuple) return anywhere();

    const Scalar& first = node.operand(0);
    if (op == Op::select) {
      const Clauses otherwise = is_on_indices(first) ? of(negate(first)) : anywhere();
      return either(jointly(of(first), of(node.operand(1))), jointly(otherwise, of(node.operand(2))));
    }
    if (!strict_ || !ir::is_inexact(node.dtype())) {
      if (op == Op::mul || op == Op::bit_and) return product_of(first, node.operand(1));
      if (op == Op::div || op == Op::floor_div) return absorbs(first) ? of(first) : anywhere();
    }
    if (!keeps_zero(node)) return anywhere();
    Clauses any;
    for (const Scalar& operand : node.operands()) {
      if (operand.op() == Op::constant) continue;
      // It would be in every cell along the variables that it lacks, and is then better done as dense.
      if (op == Op::mul && operand.variables() != node.variables()) return anywhere();
      any = either(std::move(any), of(operand));
    }
    return any;
  }

  const std::function<bool(const Scalar&)>& is_sparse_;
  bool strict_;
  ir::NodeMap<Scalar, Clauses> known_;
};

}  // namespace

int shifted_variable(const ir::Index& subscript) { return (subscript - subscript.constant()).as_variable(); }

bool keeps_boxes(const Scalar& read) {
  return read.op() == Op::load && std::ranges::all_of(read.subscripts(), [](const ir::Index& subscript) {
           return subscript.is_constant() || shifted_variable(subscript) >= 0;
         });
}

bool has_blocks(const std::vector<Clause>& clauses) {
  return std::ranges::none_of(clauses, &Clause::always_holds) &&
         std::ranges::any_of(clauses, [](const Clause& clause) { return !clause.loads.empty(); });
}

bool can_go_by_boxes(const ir::Definition& definition) {
  return definition.kind() == ir::Definition::Kind::map || definition.kind() == ir::Definition::Kind::reduce;
}

bool reads_sparingly(const ir::Definition& reader, const std::vector<Clause>& clauses, const Scalar& read) {
  if (!keeps_boxes(read) || read.variables() == 0) return false;
  const Sizes domain = reader.domain();
  bool reads_each_once = true;
  for (int variable = 0; variable < std::ssize(domain); ++variable)
    reads_each_once = reads_each_once && (read.uses(variable) || upper_bound(domain[variable]) <= 1);
  const auto samples = [&](const Scalar& load) { return load != read && (load.variables() & ~read.variables()) == 0; };
  return reads_each_once ||
         std::ranges::all_of(clauses, [&](const Clause& clause) { return std::ranges::any_of(clause.loads, samples); });
}

std::vector<Clause> clauses_of(const Scalar& value, const std::function<bool(const Scalar&)>& is_sparse, bool strict) {
  return ClauseFinder(is_sparse, strict).of(value);
}

}  // namespace tensorc::compiler
