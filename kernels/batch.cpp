#include "kernels/batch.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/fail.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"

namespace tensorc::kernels {
namespace {

/// A stand-in is an input at a position that no program has. Items are numbered on through nested batches.
constexpr int first_argument_position = 1 << 20;
constexpr int first_item_position = 1 << 21;
thread_local int next_item_position = first_item_position;

class ItemPositions {
 public:
  ItemPositions() = default;
  ItemPositions(const ItemPositions&) = delete;
  ItemPositions& operator=(const ItemPositions&) = delete;
  ~ItemPositions() { next_item_position = first_; }

  static int take() { return next_item_position++; }

 private:
  int first_ = next_item_position;
};

Sizes with_first(Size extent, Sizes shape) {
  shape.insert(shape.begin(), extent);
  return shape;
}

/// `body` is in the new variables already.
ir::Definition with_batch_axis(const ir::Definition& item, Size count, const ir::Scalar& body) {
  const Sizes shape = with_first(count, item.shape());
  check_shape("vmap", shape);
  if (item.is_scatter()) {
    ir::Scatter scatter = ir::Scatter::of(item.with_body(body));
    scatter.shape = shape;
    scatter.domain = with_first(count, scatter.domain);
    scatter.subscripts.insert(scatter.subscripts.begin(), ir::index_value(ir::Index::axis(0, count)));
    return scatter.defined(item.name(), item.collisions(), item.combiner()).marked(item.mark());
  }
  if (item.kind() != ir::Definition::Kind::scan) return item.with_domain(shape, item.reduced(), body);
  const int axis = item.scan_axis() + 1;
  const ir::Definition scan = item.carries_tuple()
                                  ? ir::Definition::scan(item.name(), shape, item.tuple_combiner(), axis, body)
                                  : ir::Definition::scan(item.name(), shape, axis, body);
  return scan.with_component(item.component(), item.dtype()).marked(item.mark());
}

class Replacement {
 public:
  /// With a `count`, the tensors that are put in have a leading axis of that extent, and their stand-ins have none.
  explicit Replacement(std::optional<Size> count) : count_(std::move(count)) {}

  Expr stand_in_for(const Expr& tensor, int position) {
    const ir::Definition definition = to_definition(tensor);
    const Sizes shape(tensor.extents().begin() + (count_ ? 1 : 0), tensor.extents().end());
    const ir::Definition stand_in = ir::Definition::input(definition.name(), position, tensor.dtype(), shape);
    replaced_.emplace(stand_in, definition);
    return to_expr(stand_in);
  }

  std::vector<Expr> trace(const Body& body, const std::vector<Expr>& stand_ins) {
    std::vector<Expr> results;
    std::vector<ir::Check> checks = checks_made_by([&] { results = body(stand_ins); });
    std::vector<ir::Definition> roots;
    for (const Expr& result : results) roots.push_back(to_definition(result));
    for (const ir::Check& check : checks) roots.push_back(check.values);
    for (const ir::Definition& definition : ir::definitions_of(roots)) visit(definition);

    for (std::size_t n = 0; n < results.size(); ++n) {
      if (!replaced_.contains(roots[n])) continue;
      const bool in_blocks = is_in_blocks(results[n]);
      if (in_blocks && count_) fail("vmap: a result cannot be block-sparse; apply to_blocks to the whole batch");
      results[n] = Expr(Expr::Node{.content = replaced_.at(roots[n]), .in_blocks = in_blocks});
    }
    for (ir::Check& check : checks) {
      if (replaced_.contains(check.values)) check.values = replaced_.at(check.values);
      add_check(std::move(check));
    }
    return results;
  }

 private:
  void visit(const ir::Definition& definition) {
    const auto is_replaced = [&](const ir::Definition& operand) { return replaced_.contains(operand); };
    if (std::ranges::none_of(ir::operands_of(definition), is_replaced)) return;
    if (count_) {
      const ir::Scalar shifted = ir::substitute(definition.body(), ir::axes_of(definition.domain(), 1));
      replaced_.emplace(definition, with_batch_axis(definition, *count_, redirected(shifted)));
    } else {
      replaced_.emplace(definition, definition.with_body(redirected(definition.body())));
    }
  }

  ir::Scalar redirected(const ir::Scalar& body) const {
    return ir::rewrite(body, [&](const ir::Scalar& node) {
      if (!ir::is_read(node) || !replaced_.contains(node.tensor())) return node;
      const ir::Definition& tensor = replaced_.at(node.tensor());
      if (node.op() == ir::Op::load) {
        std::vector<ir::Index> subscripts = node.subscripts();
        if (count_) subscripts.insert(subscripts.begin(), ir::Index::axis(0, *count_));
        return ir::load(tensor, std::move(subscripts));
      }
      std::vector<ir::Scalar> subscripts = node.operands();
      if (count_) subscripts.insert(subscripts.begin(), ir::index_value(ir::Index::axis(0, *count_)));
      return ir::gather(tensor, std::move(subscripts));
    });
  }

  std::optional<Size> count_;
  ir::NodeMap<ir::Definition, ir::Definition> replaced_;
};

}  // namespace

std::vector<Expr> batched(const Body& body, const std::vector<Expr>& batches) {
  if (batches.empty()) fail("vmap: no argument is mapped");
  for (const Expr& batch : batches) {
    require_rank_at_least("vmap", batch, 1);
    if (batch.extents().front() != batches.front().extents().front()) {
      fail("vmap: the mapped axes must have one extent, but have {} and {}", batches.front().extents().front(),
           batch.extents().front());
    }
  }
  const ItemPositions positions;
  Replacement replacement(batches.front().extents().front());
  std::vector<Expr> items;
  for (const Expr& batch : batches) items.push_back(replacement.stand_in_for(batch, ItemPositions::take()));
  return replacement.trace(body, items);
}

std::vector<Expr> traced_apart(const Body& body, const std::vector<Expr>& arguments) {
  Replacement replacement(std::nullopt);
  std::vector<Expr> stand_ins;
  int position = first_argument_position;
  // What promotes like a literal has to go on doing so.
  for (const Expr& argument : arguments)
    stand_ins.push_back(is_weak(argument) ? argument : replacement.stand_in_for(argument, position++));
  return replacement.trace(body, stand_ins);
}

}  // namespace tensorc::kernels
