#include <array>
#include <cstddef>
#include <limits>
#include <map>
#include <utility>

#include "ir/fail.hpp"
#include "ir/tensor/print.hpp"
#include "ir/tile/batched/kernel.hpp"
#include "ir/types.hpp"

namespace tensorc::ir::tile::batched {
namespace {

class BatchInterpreter {
 public:
  BatchInterpreter(const Kernel& kernel, std::span<const HostView> operands, std::span<const HostView> results) {
    for (const auto& [tensors, views] : {std::pair{operands_of(kernel), operands}, {results_of(kernel), results}}) {
      if (tensors.size() != views.size()) bug("a tile kernel needs a view for each operand and result");
      for (std::size_t n = 0; n < views.size(); ++n) views_.emplace(tensors[n], views[n]);
    }
    std::vector<Range> batch;
    for (const Size& extent : kernel.batch) batch.push_back({static_cast<int>(batch.size()), 0, extent});
    visit(batch, [&] {
      tiles_.clear();
      run(kernel.body);
    });
  }

 private:
  /// An element of a tile, and the last points that wrote and read it. Those are numbered as they are visited.
  struct Cell {
    Number value;
    std::int64_t writer = -1;
    std::int64_t first_reader = -1;  ///< In the map at hand.
  };

  void visit(std::span<const Range> ranges, const std::function<void()>& body) {
    if (ranges.empty()) return body();
    const Range& range = ranges.front();
    for (at_[range.id] = range.begin.evaluate(at_); at_[range.id] < range.end.evaluate(at_); ++at_[range.id])
      visit(ranges.subspan(1), body);
  }

  void run(const Statements& statements) {
    for (const Statement& statement : statements) {
      if (const auto* loop = std::get_if<Loop>(&statement)) {
        bool goes_on = true;
        visit({&loop->range, 1}, [&] {
          if (goes_on) run(loop->body);
          first_point_ = ++point_;
          goes_on = !loop->condition || std::get<bool>(value_of(*loop->condition));
        });
      } else {
        first_point_ = point_ + 1;
        visit(std::get<Map>(statement).over, [&] { run_point(std::get<Map>(statement)); });
      }
    }
  }

  void run_point(const Map& map) {
    ++point_;
    known_.clear();
    if (map.choice) at_[map.choice->range.id] = std::get<std::int64_t>(value_of(map.choice->value));
    NodeMap<Scalar, Number> totals;
    for (const Fold& fold : map.folds) take(fold, map.along, totals);
    known_ = std::move(totals);
    std::vector<Number> values;
    for (const auto& [place, value] : map.assignments) values.push_back(convert(value_of(value), place.dtype()));
    for (std::size_t n = 0; n < values.size(); ++n) write(map.assignments[n].place, values[n]);
    known_.clear();
  }

  void take(const Fold& fold, std::span<const Range> along, NodeMap<Scalar, Number>& totals) {
    const DType dtype = fold.term.dtype();
    Number total = identity_of(fold.combiner, dtype);
    std::int64_t position = along.front().begin.evaluate(at_);
    visit(along, [&] {
      known_.clear();
      const std::array both{total, value_of(fold.term)};
      if (fold.position && std::get<bool>(evaluate(Op::less, dtype, both))) position = at_[along.front().id];
      total = evaluate(fold.combiner, dtype, both);
    });
    totals.emplace(fold.total, total);
    if (fold.position) totals.emplace(*fold.position, position);
  }

  Number value_of(const Scalar& node) {
    if (const auto known = known_.find(node); known != known_.end()) return known->second;
    const Number value = compute(node);
    return known_.emplace(node, value).first->second;
  }

  Number compute(const Scalar& node) {
    switch (node.op()) {
      case Op::constant: return node.value();
      case Op::index: return node.index().evaluate(at_);
      case Op::inequality: return node.index().evaluate(at_) >= 0;
      case Op::load:
      case Op::gather: return read(node);
      case Op::cast: return convert(value_of(node.operand(0)), node.dtype());
      case Op::select: return value_of(node.operand(std::get<bool>(value_of(node.operand(0))) ? 1 : 2));
      default: break;
    }
    std::vector<Number> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(value_of(operand));
    return evaluate(node.op(), node.operand(0).dtype(), operands);
  }

  std::int64_t offset_in(const Scalar& place, const Sizes& strides) {
    std::int64_t offset = 0;
    for (int axis = 0; axis < place.tensor().rank(); ++axis) {
      const std::int64_t subscript = place.op() == Op::load ? place.subscripts()[axis].evaluate(at_)
                                                            : std::get<std::int64_t>(value_of(place.operand(axis)));
      if (subscript < 0 || subscript >= place.tensor().shape()[axis])
        bug("tile IR: {} is outside its tensor", ir::to_string(place));
      offset += subscript * strides[axis].example();
    }
    return offset;
  }

  std::byte* address_of(const Scalar& place) {
    const HostView& view = views_.at(place.tensor());
    return static_cast<std::byte*>(view.data) + offset_in(place, view.descriptor.strides()) * size_of(place.dtype());
  }

  /// What nothing has written is NaN.
  Cell& cell_of(const Scalar& place) {
    const std::int64_t offset = offset_in(place, row_major_strides(place.tensor().shape()));
    const Cell undefined{convert(std::numeric_limits<double>::quiet_NaN(), place.dtype())};
    Cell& cell = tiles_[place.tensor()].try_emplace(offset, undefined).first->second;
    require_own(cell.writer, place);
    return cell;
  }

  void require_own(std::int64_t point, const Scalar& place) const {
    if (point >= first_point_ && point != point_) bug("tile IR: two points of a map meet at {}", ir::to_string(place));
  }

  Number read(const Scalar& place) {
    if (!is_tile(place.tensor())) return read_element(place.dtype(), address_of(place));
    Cell& cell = cell_of(place);
    if (cell.first_reader < first_point_) cell.first_reader = point_;
    return cell.value;
  }

  void write(const Scalar& place, const Number& value) {
    if (!is_tile(place.tensor())) return write_element(place.dtype(), address_of(place), value);
    Cell& cell = cell_of(place);
    require_own(cell.first_reader, place);
    cell.value = value;
    cell.writer = point_;
  }

  NodeMap<Definition, HostView> views_;
  NodeMap<Tile, std::map<std::int64_t, Cell>> tiles_;
  std::vector<std::int64_t> at_ = std::vector<std::int64_t>(max_variables);
  NodeMap<Scalar, Number> known_;  ///< At this point.
  std::int64_t point_ = 0;
  std::int64_t first_point_ = 0;  ///< Of the map at hand.
};

}  // namespace

void interpret(const Kernel& kernel, std::span<const HostView> operands, std::span<const HostView> results) {
  verify(kernel);
  BatchInterpreter{kernel, operands, results};
}

}  // namespace tensorc::ir::tile::batched
