#include "ir/tile/interpret.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <numeric>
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
  Unfolder(const Kernel& kernel, std::int64_t step) : extents_(kernel.extents), row_parts_(kernel.row_parts) {
    for (const Definition& operand : operands_of(kernel)) {
      const int position = static_cast<int>(program_.inputs.size());
      program_.inputs.push_back(Definition::input(operand.name(), position, operand.dtype(), operand.shape()));
      inputs_.emplace(operand, program_.inputs.back());
    }
    for (; part_ < kernel.parts; ++part_) {
      tiles_.clear();
      kernel.sweeps_items() ? sweep_items(kernel) : sweep_columns(kernel, step);
      run(kernel.after);
    }
  }

  /// For each of `written` it has two outputs: values, and their row-major positions there, or -1.
  const Program& program() const { return program_; }
  const std::vector<Definition>& written() const { return written_; }

 private:
  void sweep_columns(const Kernel& kernel, std::int64_t step) {
    const std::int64_t share = ceil_div(ceil_div(extents_.columns, step), kernel.parts) * step;
    run(kernel.before);
    for (first_ = part_ * share; first_ < min_of((part_ + 1) * share, extents_.columns); first_ += step) {
      count_ = min_of(step, extents_.columns - first_);
      take_step(kernel);
    }
  }

  /// All items of a run get the same values.
  void sweep_items(const Kernel& kernel) {
    const std::int64_t length = kernel.summed_items;
    const std::int64_t share = ceil_div(length, kernel.parts);
    count_ = extents_.columns;
    run(kernel.before);
    for (std::int64_t n = part_ * share; n < std::min((part_ + 1) * share, length); ++n) {
      item_ = floor_div(extents_.item(), length) * length + n;
      take_step(kernel);
    }
  }

  void run(const Statements& statements) {
    for (const Statement& statement : statements) {
      std::visit(
          Overloaded{[&](const Map& map) { write(map.tile, bound(map.value)); },
                     [&](const Fold& fold) {
                       const Scalar part = reduced(fold.tile, fold.combiner, column, count_, bound(fold.value));
                       write(fold.tile, binary(fold.combiner, bound(fold.tile), part));
                     },
                     [&](const Dot& dot) { write(dot.tile, value_of(dot)); },
                     [&](const RowSum& sum) { add_outputs(sum); }, [&](const Store& store) { add_outputs(store); }},
          statement);
    }
  }

  void add_outputs(const Store& store) { add_outputs(store.place, bound(store.value), store.condition); }

  void add_outputs(const Scalar& place, const Scalar& bound_value, const std::optional<Scalar>& condition) {
    Scalar position = zero(DType::i64);
    for (int axis = 0; axis < place.tensor().rank(); ++axis) {
      position = binary(Op::add, binary(Op::mul, position, size_value(place.tensor().shape()[axis])),
                        place.op() == Op::load ? index_value(place.subscripts()[axis]) : place.operand(axis));
    }
    if (condition) position = select(*condition, position, constant(std::int64_t{-1}, DType::i64));
    for (const Scalar& value : {bound_value, bound(position)})
      program_.outputs.push_back(Definition::map("stored", shape_of(place), value));
    written_.push_back(place.tensor());
  }

  /// The first part gets all of the rows.
  void add_outputs(const RowSum& sum) {
    const Scalar total = reduced(sum.place, Op::add, row, extents_.rows, bound(binary(Op::mul, sum.left, sum.right)));
    for (std::int64_t n = 0; n < row_parts_; ++n) {
      std::vector<Index> point = axes_of(extents_.domain(width_of(sum.place)));
      point.emplace_back(n);
      add_outputs(substitute(sum.place, point), n == 0 ? total : zero(total.dtype()), std::nullopt);
    }
  }

  void take_step(const Kernel& kernel) {
    const NodeMap<Tile, Definition> former = tiles_;
    run(kernel.sweep);
    Scalar holds = constant(true, DType::i32);
    for (const Literal& literal : std::views::reverse(kernel.tiles.literals))
      holds = select(literal.holds(), holds, zero(DType::i32));
    for (const Scalar& exception : kernel.tiles.exceptions) {
      const auto is_inside = [](const Scalar& so_far, const Index& bound) {
        return binary(Op::bit_and, so_far, inequality(bound));
      };
      const std::vector<Index>& bounds = kernel.tiles.bounds;
      holds = select(std::accumulate(bounds.begin(), bounds.end(), exception, is_inside), constant(true, DType::i32),
                     holds);
    }
    const Scalar is_present =
        cast(reduced(index_value(extents_.row()), Op::maximum, column, count_, bound(holds)), DType::boolean);
    for (const auto& [tile, before] : former) {
      if (tiles_.at(tile) != before) write(tile, select(is_present, bound(tile), whole_load(before)));
    }
  }

  Scalar value_of(const Dot& dot) const {
    Scalar product = binary(Op::mul, dot.left, cast(dot.right, dot.left.dtype()));
    if (dot.terms) {
      const Scalar number = index_value(Index::axis(inner, dot.width()));
      const Scalar is_summed = binary(Op::bit_and, binary(Op::less_equal, dot.terms->begin, number),
                                      binary(Op::less, number, dot.terms->end));
      product = select(is_summed, product, zero(product.dtype()));
    }
    const Scalar term = bound(product);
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
    return substitute(rebound, std::array{item_, extents_.row(), Index::axis(column, count_) + first_,
                                          Index::axis(inner, width_of(value)), Index(part_)});
  }

  Extents extents_;
  std::int64_t row_parts_;
  Index item_ = extents_.item();
  std::int64_t part_ = 0;
  std::int64_t first_ = 0;  ///< The columns of this step.
  std::int64_t count_ = 1;
  Program program_;
  std::vector<Definition> written_;
  NodeMap<Definition, Definition> inputs_;
  NodeMap<Tile, Definition> tiles_;
};

void scatter(const HostView& values, const HostView& positions, const HostView& result) {
  const int bytes = size_of(values.descriptor.dtype());
  for (std::int64_t n = 0; n < values.descriptor.size(); ++n) {
    const std::int64_t position = static_cast<const std::int64_t*>(positions.data)[n];
    if (position < 0) continue;
    const Index offset = offset_of(unflatten(position, result.descriptor.shape()), result.descriptor.strides());
    std::memcpy(static_cast<std::byte*>(result.data) + offset.constant().example() * bytes,
                static_cast<const std::byte*>(values.data) + n * bytes, bytes);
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
  for (std::size_t n = 0; n < unfolder.written().size(); ++n)
    scatter(stored[2 * n], stored[2 * n + 1],
            results[std::ranges::find(tensors, unfolder.written()[n]) - tensors.begin()]);
}

}  // namespace tensorc::ir::tile
