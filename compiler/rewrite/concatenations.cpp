#include "compiler/rewrite/concatenations.hpp"

#include <algorithm>
#include <optional>

#include "compiler/analyze/product.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// A product is worth not storing if it has this many times the elements of its factors.
constexpr double least_expansion = 8;
/// Each part makes a copy of all that reads it.
constexpr int deepest_cut = 3;

/// The first part is where `variable < at`.
struct Boundary {
  int variable;
  Size at;
};

/// Where an index that is a variable and a constant, or their negation, changes its sign.
std::optional<Boundary> boundary_of(const Index& index) {
  if (const int rising = (index - index.constant()).as_variable(); rising >= 0)
    return Boundary{rising, -index.constant()};
  if (const int falling = (index.constant() - index).as_variable(); falling >= 0)
    return Boundary{falling, index.constant() + 1};
  return std::nullopt;
}

class ConcatenationSplitter {
 public:
  Definition split(const Definition& definition, int depth = 0) {
    const bool is_map = definition.kind() == Definition::Kind::map;
    if (!is_map && definition.kind() != Definition::Kind::reduce) return definition;
    Definition reader =
        joined_.empty()
            ? definition
            : definition.with_body(ir::rewrite(definition.body(), [&](const Scalar& node) { return from_part(node); }));
    if (is_expanded(reader)) expanded_.insert(reader);

    std::optional<Boundary> boundary = boundary_read_by(reader);
    if (!boundary && is_map) boundary = own_boundary(reader);
    if (!boundary || depth >= deepest_cut || (!is_map && boundary->variable < reader.rank())) return reader;
    const Definition first = split(part_of(reader, *boundary, true), depth + 1);
    const Definition second = split(part_of(reader, *boundary, false), depth + 1);
    if (!is_map) {
      return Definition::map(reader.name(), reader.shape(),
                             ir::binary(reader.combiner(), ir::whole_load(first), ir::whole_load(second)));
    }
    const std::vector<Index> axes = ir::axes_of(reader.shape());
    std::vector<Index> shifted = axes;
    shifted[boundary->variable] = axes[boundary->variable] - boundary->at;
    const Definition joined = Definition::map(
        reader.name(), reader.shape(),
        ir::select(ir::inequality(shifted[boundary->variable]), ir::load(second, shifted), ir::load(first, axes)));
    joined_.insert(joined);
    return joined;
  }

  bool is_joined(const Definition& tensor) const { return joined_.contains(tensor); }

 private:
  /// Whether it is such a product, or is mapped from one.
  bool is_expanded(const Definition& definition) const {
    const double size = points_in(definition.shape());
    if (definition.kind() == Definition::Kind::map) {
      return std::ranges::any_of(ir::operands_of(definition),
                                 [&](const Definition& operand) { return expanded_.contains(operand); });
    }
    const std::optional<Product> product = as_product(definition);
    if (!product) return false;
    const Sizes domain = definition.domain();
    return size >= least_expansion *
                       (points_in(domain, product->left.variables()) + points_in(domain, product->right.variables()));
  }

  static std::optional<Boundary> inside(const Definition& definition, const std::optional<Boundary>& boundary) {
    return boundary && boundary->at > 0 && boundary->at < definition.domain()[boundary->variable] ? boundary
                                                                                                  : std::nullopt;
  }

  /// A constant side is a mask, which other passes see to.
  std::optional<Boundary> own_boundary(const Definition& map) const {
    const Scalar& body = map.body();
    if (body.op() != Op::select || body.operand(0).op() != Op::inequality || !is_expanded(map)) return std::nullopt;
    if (std::ranges::count(body.operands(), Op::constant, &Scalar::op) > 0) return std::nullopt;
    return inside(map, boundary_of(body.operand(0).index()));
  }

  /// That of a load of parts that have been joined again: not negative in the second.
  std::optional<Index> side_of(const Scalar& node) const {
    if (node.op() != Op::load || !is_joined(node.tensor())) return std::nullopt;
    return node.tensor().body().operand(0).index().substitute(node.subscripts());
  }

  std::optional<Boundary> boundary_read_by(const Definition& reader) const {
    for (const Scalar& node : ir::nodes_of(reader.body())) {
      const std::optional<Index> side = side_of(node);
      if (const std::optional<Boundary> boundary = side ? inside(reader, boundary_of(*side)) : std::nullopt)
        return boundary;
    }
    return std::nullopt;
  }

  /// A load that stays within one part reads that.
  Scalar from_part(const Scalar& node) const {
    const std::optional<Index> side = side_of(node);
    if (!side || (side->bounds().lo < 0 && side->bounds().hi >= 0)) return node;
    return from_part(ir::substitute(node.tensor().body().operand(side->bounds().lo >= 0 ? 1 : 2), node.subscripts()));
  }

  static Definition part_of(const Definition& whole, const Boundary& boundary, bool is_first) {
    Sizes domain = whole.domain();
    domain[boundary.variable] = is_first ? boundary.at : domain[boundary.variable] - boundary.at;
    std::vector<Index> values = ir::axes_of(domain);
    if (!is_first) values[boundary.variable] = values[boundary.variable] + boundary.at;
    const Scalar body = ir::substitute(whole.body(), values);
    if (whole.kind() == Definition::Kind::map) return simplify(Definition::map(whole.name(), domain, body));
    return simplify(whole.with_domain(whole.shape(), {domain.begin() + whole.rank(), domain.end()}, body));
  }

  ir::NodeSet<Definition> expanded_;
  ir::NodeSet<Definition> joined_;
};

}  // namespace

ir::Program split_concatenations(const ir::Program& program) {
  ConcatenationSplitter splitter;
  const ir::Program split = ir::rewrite(
      program, [&](const Definition& /*original*/, const Definition& current) { return splitter.split(current); });
  // What is still needed whole would be stored anyway.
  const bool is_whole = std::ranges::any_of(ir::definitions_of(split.outputs),
                                            [&](const Definition& tensor) { return splitter.is_joined(tensor); });
  return is_whole ? program : split;
}

}  // namespace tensorc::compiler
