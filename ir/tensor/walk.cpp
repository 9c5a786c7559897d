#include "ir/tensor/walk.hpp"

#include <algorithm>
#include <memory>
#include <utility>

namespace tensorc::ir {
namespace {

/// More cases than this are merged into one.
constexpr std::size_t max_cases = 16;

/// Keeps its own stack, since a long program is a deep graph.
template <typename Node, typename Children>
std::vector<Node> post_order(std::span<const Node> roots, const Children& children) {
  std::vector<Node> order;
  NodeSet<Node> seen;
  std::vector<std::pair<Node, bool>> stack;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
  while (!stack.empty()) {
    auto [node, expanded] = std::move(stack.back());
    stack.pop_back();
    if (expanded) {
      order.push_back(std::move(node));
    } else if (seen.insert(node).second) {
      stack.emplace_back(node, true);
      const auto& below = children(node);
      for (auto child = below.rbegin(); child != below.rend(); ++child) stack.emplace_back(*child, false);
    }
  }
  return order;
}

/// `budget` bounds the nodes looked at; those past it add nothing to what is known.
std::vector<Facts> refine(const Scalar& condition, bool truth, const Facts& known, int& budget) {
  if (--budget < 0) return {known};
  switch (condition.op()) {
    case Op::constant: return std::get<bool>(condition.value()) == truth ? std::vector{known} : std::vector<Facts>{};
    case Op::bit_not: return refine(condition.operand(0), !truth, known, budget);
    case Op::inequality: {
      std::vector cases{known};
      cases[0].assume(truth ? condition.index() : -condition.index() - 1);
      if (cases[0].impossible()) cases.clear();
      return cases;
    }
    case Op::bit_and:
    case Op::bit_or: {
      const bool needs_both = (condition.op() == Op::bit_and) == truth;
      std::vector<Facts> first = refine(condition.operand(0), truth, known, budget);
      std::vector<Facts> cases = needs_both ? std::vector<Facts>{} : first;
      for (const Facts& start : needs_both ? first : std::vector{known}) {
        for (Facts& found : refine(condition.operand(1), truth, start, budget)) cases.push_back(std::move(found));
      }
      return cases;
    }
    default: return {known};
  }
}

bool has_inequality(const Scalar& condition) {
  const Op op = condition.op();
  return op == Op::inequality || op == Op::constant || op == Op::bit_not || op == Op::bit_and || op == Op::bit_or;
}

using Cases = std::vector<std::shared_ptr<const Facts>>;

void add_cases(Cases& to, const Cases& more) {
  for (const auto& facts : more) {
    if (std::ranges::find(to, facts) == to.end()) to.push_back(facts);
  }
  if (to.size() <= max_cases) return;
  Zone all = to.front()->zone();
  for (const auto& facts : to) all = hull(all, facts->zone());
  to = {std::make_shared<const Facts>(all)};
}

}  // namespace

std::vector<Scalar> nodes_of(const Scalar& root) {
  return post_order(std::span(&root, 1), [](const Scalar& node) -> const auto& { return node.operands(); });
}

bool is_read(const Scalar& node) { return node.op() == Op::load || node.op() == Op::gather; }

bool reads(const Scalar& value, const Definition& tensor) {
  return std::ranges::any_of(nodes_of(value),
                             [&](const Scalar& node) { return is_read(node) && node.tensor() == tensor; });
}

Scalar whole_load(const Definition& tensor) { return load(tensor, axes_of(tensor.shape())); }

bool is_whole_load(const Scalar& value, const Sizes& shape) {
  return value.op() == Op::load && value.tensor().shape() == shape && value == whole_load(value.tensor());
}

bool reads_only_inside(const Scalar& value) {
  const auto is_inside = [](const Index& subscript, Size extent) {
    return Interval{0, extent - 1}.contains(subscript.bounds());
  };
  return std::ranges::all_of(nodes_of(value), [&](const Scalar& node) {
    if (node.op() != Op::load) return node.op() != Op::gather;
    return std::ranges::equal(node.subscripts(), node.tensor().shape(), is_inside);
  });
}

std::vector<Definition> tensors_in(const Scalar& value) {
  std::vector<Definition> tensors;
  NodeSet<Definition> seen;
  for (const Scalar& node : nodes_of(value)) {
    if (is_read(node) && seen.insert(node.tensor()).second) tensors.push_back(node.tensor());
  }
  return tensors;
}

std::vector<Definition> operands_of(const Definition& definition) {
  return definition.kind() == Definition::Kind::input ? std::vector<Definition>{} : tensors_in(definition.body());
}

std::vector<Definition> roots_of(const Program& program) {
  std::vector<Definition> roots = program.outputs;
  for (const Check& check : program.checks) roots.push_back(check.values);
  return roots;
}

std::vector<Definition> definitions_of(std::span<const Definition> outputs) { return post_order(outputs, operands_of); }

Scalar rewrite(const Scalar& root, const std::function<Scalar(const Scalar&)>& rule) {
  NodeMap<Scalar, Scalar> rewritten;
  for (const Scalar& node : nodes_of(root)) {
    std::vector<Scalar> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(rewritten.at(operand));
    rewritten.emplace(node, rule(with_operands(node, std::move(operands))));
  }
  return rewritten.at(root);
}

Program rewrite(const Program& program, const DefinitionRule& rule) {
  NodeMap<Definition, Definition> rewritten;
  const auto redirect = [&](const Scalar& node) {
    if (!is_read(node) || rewritten.at(node.tensor()) == node.tensor()) return node;
    const Definition& tensor = rewritten.at(node.tensor());
    return node.op() == Op::load ? load(tensor, node.subscripts()) : gather(tensor, node.operands());
  };
  for (const Definition& old : definitions_of(program.outputs)) {
    const bool is_input = old.kind() == Definition::Kind::input;
    rewritten.emplace(old, is_input ? old : rule(old, old.with_body(rewrite(old.body(), redirect))));
  }
  Program result{program.inputs, {}};
  for (const Definition& output : program.outputs) result.outputs.push_back(rewritten.at(output));
  return result;
}

Scalar substitute(const Scalar& root, std::span<const Index> values) {
  return rewrite(root, [&](const Scalar& node) {
    if (node.variables() == 0) return node;
    switch (node.op()) {
      case Op::index: return index_value(node.index().substitute(values));
      case Op::inequality: return inequality(node.index().substitute(values));
      case Op::load: {
        std::vector<Index> subscripts;
        for (const Index& subscript : node.subscripts()) subscripts.push_back(subscript.substitute(values));
        return load(node.tensor(), std::move(subscripts));
      }
      default: return node;
    }
  });
}

std::vector<Facts> cases_where(const Scalar& condition, bool truth, const Facts& known) {
  int budget = 1024;
  return refine(condition, truth, known, budget);
}

void for_each_read(const Scalar& root, const Facts& known,
                   const std::function<void(const Scalar&, const Facts&)>& visit) {
  if (known.impossible()) return;
  NodeMap<Scalar, Cases> reached{{root, {std::make_shared<const Facts>(known)}}};
  const std::vector<Scalar> nodes = nodes_of(root);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Cases cases = std::move(reached[*node]);
    if (is_read(*node)) {
      for (const auto& facts : cases) visit(*node, *facts);
    }
    const bool branches = node->op() == Op::select && has_inequality(node->operand(0));
    for (int n = 0; n < std::ssize(node->operands()); ++n) {
      if (!branches || n == 0) {
        add_cases(reached[node->operand(n)], cases);
        continue;
      }
      Cases narrowed;
      for (const auto& facts : cases) {
        for (Facts& found : cases_where(node->operand(0), n == 1, *facts)) {
          narrowed.push_back(std::make_shared<const Facts>(std::move(found)));
        }
      }
      add_cases(reached[node->operand(n)], narrowed);
    }
  }
}

}  // namespace tensorc::ir
