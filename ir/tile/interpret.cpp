#include "ir/tile/interpret.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <ranges>

#include "ir/fail.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::ir::tile {
namespace {

/// Writes a kernel out as a tensor program. Each time a statement runs, it defines a tensor with an axis for each of
/// the four variables, which stands for its tile in all blocks.
class Unfolder {
 public:
  Unfolder(const Kernel& kernel, std::int64_t step) : extents_(kernel.extents) {
    for (const Definition& operand : operands_of(kernel)) {
      const int position = static_cast<int>(program_.inputs.size());
      program_.inputs.push_back(Definition::input(operand.name(), position, operand.dtype(), operand.shape()));
      inputs_.emplace(operand, program_.inputs.back());
    }
    run(kernel.before);
    for (; first_ < extents_.columns; first_ += step) {
      count_ = std::min(step, extents_.columns - first_);
      take_step(kernel);
    }
    run(kernel.after);
  }

  /// It has an output for each of `places`.
  const Program& program() const { return program_; }
  const std::vector<Scalar>& places() const { return places_; }

 private:
  void run(const Statements& statements) {
    for (const Statement& statement : statements) {
      std::visit(
          Overloaded{[&](const Map& map) { write(map.tile, bound(map.value)); },
                     [&](const Fold& fold) {
                       const Scalar part = reduced(fold.tile, fold.combiner, column, count_, bound(fold.value));
                       write(fold.tile, binary(fold.combiner, bound(fold.tile), part));
                     },
                     [&](const Dot& dot) { write(dot.tile, value_of(dot)); },
                     [&](const Store& store) {
                       program_.outputs.push_back(Definition::map("stored", shape_of(store.place), bound(store.value)));
                       places_.push_back(store.place);
                     }},
          statement);
    }
  }

  void take_step(const Kernel& kernel) {
    const NodeMap<Tile, Definition> former = tiles_;
    run(kernel.sweep);
    Scalar holds = constant(true, DType::i32);
    for (const Literal& literal : std::views::reverse(kernel.tiles.literals))
      holds = select(literal.holds(), holds, zero(DType::i32));
    const Scalar is_present =
        cast(reduced(index_value(extents_.row()), Op::maximum, column, count_, bound(holds)), DType::boolean);
    for (const auto& [tile, before] : former) {
      if (tiles_.at(tile) != before) write(tile, select(is_present, bound(tile), whole_load(before)));
    }
  }

  Scalar value_of(const Dot& dot) const {
    const Scalar term = bound(binary(Op::mul, dot.left, cast(dot.right, dot.left.dtype())));
    if (!dot.sums_columns()) return reduced(dot.tile, Op::add, inner, dot.width(), term);
    const Scalar kept = dot.scale ? binary(Op::mul, dot.tile, *dot.scale) : dot.tile;
    return binary(Op::add, bound(kept), reduced(dot.tile, Op::add, column, count_, term));
  }

  Shape shape_of(const Scalar& target) const {
    return {extents_.batch, extents_.rows, target.uses(column) ? count_ : 1, width_of(target)};
  }

  void write(const Tile& tile, const Scalar& value) {
    tiles_.insert_or_assign(tile, Definition::map(tile.tensor().name(), shape_of(tile), value));
  }

  /// The reduction of `term` over a variable, for each element of something like `target`.
  Scalar reduced(const Scalar& target, Op combiner, int variable, std::int64_t extent, const Scalar& term) const {
    const Shape shape = shape_of(target);
    std::vector<Index> point = axes_of(shape);
    point[variable] = Index::axis(inner + 1, extent);
    return whole_load(Definition::reduce("part", shape, combiner, {extent}, substitute(term, point)));
  }

  /// A value that reads the program's tensors, and whose column counts from the start of the step.
  Scalar bound(const Scalar& value) const {
    const Scalar rebound = rewrite(value, [&](const Scalar& node) {
      if (!is_read(node)) return node;
      if (node.op() == Op::gather)
        return gather(inputs_.at(node.tensor()), {node.operands().begin(), node.operands().end()});
      if (!is_tile(node)) return load(inputs_.at(node.tensor()), node.subscripts());
      return load(tiles_.at(node), {extents_.item(), extents_.row(), node.uses(column) ? extents_.column() - first_ : 0,
                                    Index::axis(inner, width_of(node))});
    });
    return substitute(rebound, std::array{extents_.item(), extents_.row(), Index::axis(column, count_) + first_,
                                          Index::axis(inner, width_of(value))});
  }

  Extents extents_;
  std::int64_t first_ = 0;  ///< The columns of this step.
  std::int64_t count_ = 1;
  Program program_;
  std::vector<Scalar> places_;
  NodeMap<Definition, Definition> inputs_;
  NodeMap<Tile, Definition> tiles_;
};

/// Copies the elements of a dense view with an axis for each variable to where `place` is in `result`.
void scatter(const HostView& stored, const Scalar& place, const HostView& result) {
  const Index offset = offset_of(place.subscripts(), result.descriptor.strides());
  const Shape& shape = stored.descriptor.shape();
  const int bytes = size_of(place.dtype());
  for (std::int64_t n = 0; n < stored.descriptor.size(); ++n) {
    const std::int64_t line = n / shape[inner];
    const std::array point{line / shape[row], line % shape[row], std::int64_t{0}, n % shape[inner]};
    std::memcpy(static_cast<std::byte*>(result.data) + offset.evaluate(point) * bytes,
                static_cast<const std::byte*>(stored.data) + n * bytes, bytes);
  }
}

}  // namespace

void interpret(const Kernel& kernel, std::int64_t step, std::span<const HostView> operands,
               std::span<const HostView> results) {
  verify(kernel);
  const std::vector<Definition> tensors = results_of(kernel);
  if (step < 1 || results.size() != tensors.size())
    bug("a tile kernel needs a positive step, and a view for each result");
  const Unfolder unfolder(kernel, step);
  std::vector<std::vector<std::byte>> memory;
  std::vector<HostView> stored;
  for (const Definition& output : unfolder.program().outputs) {
    const Descriptor dense(output.dtype(), output.shape());
    stored.push_back({dense, memory.emplace_back(dense.size() * size_of(dense.dtype())).data()});
  }
  ir::interpret(unfolder.program(), operands, stored);
  for (std::size_t n = 0; n < stored.size(); ++n) {
    const Scalar& place = unfolder.places()[n];
    scatter(stored[n], place, results[std::ranges::find(tensors, place.tensor()) - tensors.begin()]);
  }
}

}  // namespace tensorc::ir::tile
