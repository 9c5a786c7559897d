#include "tests/support/tolerance.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <utility>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "tests/support/estimate.hpp"
#include "tests/support/solver_estimate.hpp"

namespace tensorc::testing {
namespace {

using ir::Definition;
using ir::Op;

/// A tensor whose elements are estimated when first asked for, so that what is never asked for is known to be masked.
class LazyTensor {
 public:
  LazyTensor(const Definition& input, const HostArray& array)
      : definition_(input), array_(&array), elements_(array.size()) {}

  LazyTensor(const Definition& definition, ir::NodeMap<Definition, LazyTensor>& tensors, const Options& options)
      : definition_(definition),
        options_(options),
        elements_(ir::element_count(definition.shape())),
        point_(definition.domain().size()) {
    ir::NodeMap<ir::Scalar, std::size_t> positions;
    const ir::Scalar body =
        definition.carries_tuple() ? ir::tuple(ir::components_of(definition.body())) : definition.body();
    for (const ir::Scalar& scalar : ir::nodes_of(body)) {
      positions.emplace(scalar, nodes_.size());
      Node& node = nodes_.emplace_back(Node{scalar});
      for (const ir::Scalar& operand : scalar.operands()) node.operands.push_back(positions.at(operand));
      if (scalar.op() == Op::load || scalar.op() == Op::gather) node.tensor = &tensors.at(scalar.tensor());
    }
  }

  std::int64_t size() const { return std::ssize(elements_); }
  bool was_needed(std::int64_t element) const { return elements_[element].has_value(); }

  const Estimate& at(std::int64_t element) {
    if (!elements_.at(element)) {
      elements_[element] = array_ != nullptr ? exactly(array_->get(element)) : estimate(element);
    }
    return *elements_[element];
  }

 private:
  struct Node {
    ir::Scalar scalar;
    std::vector<std::size_t> operands{};
    LazyTensor* tensor = nullptr;
    Estimate estimate{};
    std::uint64_t visit = 0;
  };

  /// By the first element of a scan's line: how many terms have been taken, and their total.
  template <typename Total>
  using Lines = std::unordered_map<std::int64_t, std::pair<std::int64_t, Total>>;

  /// Sets the variables from `first` on to the point at a row-major position in `extents`.
  void move_to(std::int64_t position, const Shape& extents, int first) {
    for (std::size_t axis = extents.size(); axis-- > 0; position /= extents[axis]) {
      point_[first + axis] = position % extents[axis];
    }
  }

  const Estimate& body() {
    ++visit_;
    return estimate_of(nodes_.back());
  }

  /// A call gives a whole item at once.
  Estimate estimate_item_of(std::int64_t element) {
    const Shape batch = ir::batch_of(definition_);
    const std::int64_t size = ir::element_count(ir::item_shape_of(definition_.call(), definition_.component()));
    move_to(element / size, batch, 0);
    std::vector<std::vector<Estimate>> given;
    for (const auto& [rows, columns] : definition_.call().operands) {
      auto& operand = nodes_[nodes_.back().operands[given.size()]];
      given.emplace_back();
      for (std::int64_t n = 0; n < rows * columns; ++n) {
        move_to(n, Sizes{rows, columns}, static_cast<int>(batch.size()));
        ++visit_;
        given.back().push_back(estimate_of(operand));
      }
    }
    const std::vector<Estimate> found = estimate_call(definition_, given);
    std::ranges::copy(found, elements_.begin() + element / size * size);
    return found[element % size];
  }

  /// The subscripts of a scatter are all needed, but a term only with its element.
  void find_destinations() {
    const Shape domain = definition_.domain();
    const std::vector<std::size_t>& parts = nodes_.back().operands;
    terms_.resize(elements_.size());
    for (std::int64_t term = 0; term < ir::element_count(domain); ++term) {
      move_to(term, domain, 0);
      ++visit_;
      std::int64_t element = 0;
      bool is_inside = true;
      for (int axis = 0; axis < definition_.rank(); ++axis) {
        const Estimate& subscript = estimate_of(nodes_[parts[1 + axis]]);
        const std::int64_t place = std::get<std::int64_t>(subscript.value);
        is_in_doubt_ = is_in_doubt_ || subscript.error > 0;
        is_inside = is_inside && place >= 0 && place < definition_.shape()[axis];
        if (is_inside) element = element * definition_.shape()[axis] + place;
      }
      if (is_inside) terms_[element].push_back(term);
    }
  }

  Estimate estimate_scattered(std::int64_t element) {
    if (terms_.empty()) find_destinations();
    ReductionEstimate sum(definition_.combiner(), definition_.dtype(), options_);
    for (const std::int64_t term : terms_[element]) {
      move_to(term, definition_.domain(), 0);
      ++visit_;
      sum.include(estimate_of(nodes_[nodes_.back().operands.front()]));
    }
    Estimate total = sum.total();
    if (is_in_doubt_) total.error = unbounded;
    return total;
  }

  Estimate estimate(std::int64_t element) {
    if (definition_.is_scatter()) return estimate_scattered(element);
    if (definition_.is_call()) return estimate_item_of(element);
    move_to(element, definition_.shape(), 0);
    if (definition_.kind() == Definition::Kind::map) return body();
    if (definition_.carries_tuple()) return combine_terms(element, TupleEstimate(definition_, options_), tuple_scans_);
    return combine_terms(element, ReductionEstimate(definition_.combiner(), definition_.dtype(), options_), scans_);
  }

  void include_term(ReductionEstimate& total) { total.include(body()); }

  void include_term(TupleEstimate& total) {
    ++visit_;
    std::vector<Estimate> term;
    for (const std::size_t component : nodes_.back().operands) term.push_back(estimate_of(nodes_[component]));
    total.include(term);
  }

  template <typename Total>
  Estimate combine_terms(std::int64_t element, Total reduction, Lines<Total>& lines) {
    if (definition_.kind() != Definition::Kind::scan) {
      for (std::int64_t term = 0, terms = ir::element_count(definition_.reduced()); term < terms; ++term) {
        move_to(term, definition_.reduced(), definition_.rank());
        include_term(reduction);
      }
      return reduction.total();
    }
    // A scan takes up where the element before it on its line left off, if that is known.
    std::int64_t& step = point_[definition_.scan_axis()];
    const std::int64_t last = step;
    const std::int64_t line = element - last * ir::row_major_strides(definition_.shape())[definition_.scan_axis()];
    auto& [done, partial] = lines.try_emplace(line, 0, reduction).first->second;
    if (done > last) {
      done = 0;
      partial = reduction;
    }
    for (; done <= last; ++done) {
      step = done;
      include_term(partial);
    }
    return partial.total();
  }

  const Estimate& estimate_of(Node& node) {
    if (node.visit != visit_) node.estimate = compute(node);
    node.visit = visit_;
    return node.estimate;
  }

  Estimate compute(const Node& node) {
    const ir::Scalar& scalar = node.scalar;
    const auto operand = [&](int n) -> const Estimate& { return estimate_of(nodes_[node.operands[n]]); };
    switch (scalar.op()) {
      case Op::constant: return exactly(scalar.value());
      case Op::index: return {scalar.index().evaluate(point_)};
      case Op::inequality: return {scalar.index().evaluate(point_) >= 0};
      case Op::load:
      case Op::gather: return read(node);
      case Op::cast: return estimate_cast(operand(0), scalar.dtype());
      case Op::select: return estimate_select(operand(0), operand(std::get<bool>(operand(0).value) ? 1 : 2));
      default: break;
    }
    const DType dtype = scalar.operand(0).dtype();
    if (ir::is_unary(scalar.op())) return estimate_op(scalar.op(), dtype, {&operand(0), 1}, options_);
    return estimate_op(scalar.op(), dtype, std::array{operand(0), operand(1)}, options_);
  }

  Estimate read(const Node& node) {
    const Shape& shape = node.scalar.tensor().shape();
    std::int64_t element = 0;
    double doubt = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Estimate subscript = node.scalar.op() == Op::load
                                     ? Estimate{node.scalar.subscripts()[axis].evaluate(point_)}
                                     : estimate_of(nodes_[node.operands[axis]]);
      element = element * shape[axis] + std::get<std::int64_t>(subscript.value);
      doubt += subscript.error;
    }
    Estimate found = node.tensor->at(element);
    found.error += doubt;
    return found;
  }

  Definition definition_;
  Options options_;
  const HostArray* array_ = nullptr;  ///< Of an input.
  std::vector<std::optional<Estimate>> elements_;
  std::vector<Node> nodes_;  ///< Operands first.
  std::vector<std::int64_t> point_;
  std::uint64_t visit_ = 0;
  Lines<ReductionEstimate> scans_;
  Lines<TupleEstimate> tuple_scans_;
  std::vector<std::vector<std::int64_t>> terms_;  ///< Of a scatter, for each element.
  bool is_in_doubt_ = false;                      ///< Whether its subscripts are.
};

}  // namespace

Tolerance tolerance_of(const ir::Program& program, std::span<const HostArray> inputs, const Options& options) {
  ir::NodeMap<Definition, LazyTensor> tensors;
  for (const Definition& input : program.inputs) tensors.try_emplace(input, input, inputs[input.position()]);
  for (const Definition& definition : ir::definitions_of(program.outputs)) {
    if (definition.kind() != Definition::Kind::input)
      tensors.emplace(definition, LazyTensor(definition, tensors, options));
  }

  Tolerance tolerance;
  for (const Definition& output : program.outputs) {
    LazyTensor& tensor = tensors.at(output);
    std::vector<double>& errors = tolerance.errors.emplace_back();
    for (std::int64_t n = 0; n < tensor.size(); ++n) errors.push_back(tensor.at(n).error);
  }
  for (const Definition& input : program.inputs) {
    const LazyTensor& tensor = tensors.at(input);
    std::vector<bool>& needed = tolerance.needed.emplace_back();
    for (std::int64_t n = 0; n < tensor.size(); ++n) needed.push_back(tensor.was_needed(n));
  }
  return tolerance;
}

}  // namespace tensorc::testing
