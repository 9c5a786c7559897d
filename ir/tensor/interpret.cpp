#include "ir/tensor/interpret.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/reference_routines.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "ir/wide.hpp"

namespace tensorc::ir {
namespace {

using Point = std::vector<std::int64_t>;

/// Steps the last `extents.size()` coordinates on in row-major order. Returns false when they wrap round to zero.
bool advance(Point& point, const Shape& extents) {
  auto coordinate = point.rbegin();
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent, ++coordinate) {
    if (++*coordinate < *extent) return true;
    *coordinate = 0;
  }
  return false;
}

template <typename Visit>
void for_each_point(const Shape& shape, const Visit& visit) {
  if (element_count(shape) == 0) return;
  Point point(shape.size());
  do {
    visit(point);
  } while (advance(point, shape));
}

/// A tensor's elements: the caller's, or the interpreter's own in a type that loses nothing.
class Elements {
 public:
  explicit Elements(HostView view) : view_(std::move(view)), element_bytes_(size_of(view_.descriptor.dtype())) {}

  explicit Elements(const Definition& tensor)
      : Elements(HostView{Descriptor(unrounded(tensor.dtype()), tensor.shape()), nullptr}) {
    owned_.resize(view_.descriptor.size() * element_bytes_);
    view_.data = owned_.data();
  }

  const Shape& shape() const { return view_.descriptor.shape(); }
  Number read(const Point& point) const { return read_element(view_.descriptor.dtype(), address(point)); }
  void write(const Point& point, const Number& value) {
    write_element(view_.descriptor.dtype(), address(point), value);
  }

  void copy_from(const Elements& source) {
    for_each_point(shape(), [&](const Point& point) { write(point, source.read(point)); });
  }

 private:
  static DType unrounded(DType dtype) {
    if (is_complex(dtype)) return DType::c128;
    return is_float(dtype) ? DType::f64 : dtype;
  }

  std::byte* address(const Point& point) const {
    const Strides& strides = view_.descriptor.strides();
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) offset += point[axis] * strides[axis];
    return static_cast<std::byte*>(view_.data) + offset * element_bytes_;
  }

  HostView view_;
  std::int64_t element_bytes_;
  std::vector<std::byte> owned_;
};

using Memory = NodeMap<Definition, Elements>;

/// Evaluates a body at one point after another. A node is computed when it is first needed at a point, so a shared
/// node is computed once, and the side of a select that is not chosen is never touched.
class Evaluator {
 public:
  Evaluator(const Scalar& body, const Memory& memory) {
    const std::vector<Scalar> scalars = nodes_of(body);
    NodeMap<Scalar, Node*> nodes;
    nodes_.reserve(scalars.size());
    for (const Scalar& scalar : scalars) {
      Node& node = nodes_.emplace_back(Node{.scalar = scalar, .op = scalar.op()});
      for (const Scalar& operand : scalar.operands()) {
        node.operands.push_back(nodes.at(operand));
        node.operand_type = operand.dtype();
      }
      if (node.op == Op::load || node.op == Op::gather) {
        node.tensor = &memory.at(scalar.tensor());
        node.subscripts.resize(node.tensor->shape().size());
      }
      nodes.emplace(scalar, &node);
    }
  }

  const Number& at(const Point& point) {
    point_ = point;
    ++visit_;
    return value_of(nodes_.back());
  }

 private:
  struct Node {
    Scalar scalar;
    Op op;
    DType operand_type{};
    std::vector<Node*> operands{};
    const Elements* tensor = nullptr;
    Point subscripts{};
    Number value{};
    std::uint64_t visit = 0;  ///< The one to which `value` belongs.
  };

  const Number& value_of(Node& node) {
    if (node.visit != visit_) {
      node.value = compute(node);
      node.visit = visit_;
    }
    return node.value;
  }

  Number compute(Node& node) {
    const auto operand = [&](int n) -> const Number& { return value_of(*node.operands[n]); };
    switch (node.op) {
      case Op::constant: return node.scalar.value();
      case Op::index: return node.scalar.index().evaluate(point_);
      case Op::inequality: return node.scalar.index().evaluate(point_) >= 0;
      case Op::load:
      case Op::gather: return read(node);
      case Op::cast: return convert(operand(0), node.scalar.dtype());
      case Op::select: return operand(std::get<bool>(operand(0)) ? 1 : 2);
      default: break;
    }
    if (is_unary(node.op)) return evaluate(node.op, node.operand_type, {&operand(0), 1});
    return evaluate(node.op, node.operand_type, std::array{operand(0), operand(1)});
  }

  Number read(Node& node) {
    const Shape& shape = node.tensor->shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t subscript = node.op == Op::load ? node.scalar.subscripts()[axis].evaluate(point_)
                                                         : std::get<std::int64_t>(value_of(*node.operands[axis]));
      if (subscript < 0 || subscript >= shape[axis]) {
        bug("subscript {} leaves axis {} of {}, whose shape is {}", subscript, axis, node.scalar.tensor().name(),
            to_string(shape));
      }
      node.subscripts[axis] = subscript;
    }
    return node.tensor->read(node.subscripts);
  }

  std::vector<Node> nodes_;  ///< Operands first.
  std::span<const std::int64_t> point_;
  std::uint64_t visit_ = 0;
};

/// Neumaier's sum, whose error does not grow with its length.
class CompensatedSum {
 public:
  void add(double term) {
    const double next = sum_ + term;
    error_ += std::abs(sum_) >= std::abs(term) ? (sum_ - next) + term : (term - next) + sum_;
    sum_ = next;
  }

  double total() const { return std::isfinite(sum_) ? sum_ + error_ : sum_; }

 private:
  double sum_ = 0;
  double error_ = 0;
};

class Accumulator {
 public:
  Accumulator(Op combiner, DType dtype)
      : combiner_(combiner),
        dtype_(dtype),
        compensated_(combiner == Op::add && is_inexact(dtype)),
        value_(identity_of(combiner, dtype)) {}

  void include(const Number& term) {
    if (!compensated_) {
      value_ = evaluate(combiner_, dtype_, std::array{value_, term});
    } else if (const auto* z = std::get_if<std::complex<double>>(&term)) {
      real_.add(z->real());
      imag_.add(z->imag());
    } else {
      real_.add(std::get<double>(term));
    }
  }

  Number total() const { return compensated_ ? Number(std::complex(real_.total(), imag_.total())) : value_; }

 private:
  Op combiner_;
  DType dtype_;
  bool compensated_;
  Number value_;
  CompensatedSum real_;
  CompensatedSum imag_;
};

/// The combination of a body's terms at one point after another, for a definition that carries no tuple.
class PlainTotal {
 public:
  PlainTotal(const Definition& tensor, const Memory& memory)
      : start_(tensor.combiner(), tensor.dtype()), running_(start_), body_(tensor.body(), memory) {}

  void restart() { running_ = start_; }
  void include(const Point& point) { running_.include(body_.at(point)); }
  Number total() const { return running_.total(); }

 private:
  Accumulator start_;
  Accumulator running_;
  Evaluator body_;
};

/// The same for one that does: from the identity on, and from left to right.
class TupleTotal {
 public:
  TupleTotal(const Definition& tensor, const Memory& memory) : tensor_(tensor), combiner_(tensor.tuple_combiner()) {
    for (int n = 0; n < 2 * combiner_.size(); ++n) {
      const Definition parameter = combiner_.parameter(n).tensor();
      arguments_.push_back(&parameters_.emplace(parameter, Elements(parameter)).first->second);
    }
    for (const Scalar& term : components_of(tensor.body())) terms_.emplace_back(term, memory);
    for (const Scalar& value : combiner_.combined) combined_.emplace_back(value, parameters_);
  }

  void restart() {
    for (int n = 0; n < combiner_.size(); ++n) arguments_[n]->write({}, combiner_.identity[n].value());
  }

  void include(const Point& point) {
    for (int n = 0; n < combiner_.size(); ++n) arguments_[combiner_.size() + n]->write({}, terms_[n].at(point));
    Numbers next;
    for (Evaluator& value : combined_) next.push_back(value.at({}));
    for (int n = 0; n < combiner_.size(); ++n) arguments_[n]->write({}, next[n]);
  }

  Number total() const {
    const Number value = arguments_[tensor_.component()]->read({});
    return combiner_.identity[tensor_.component()].dtype() == tensor_.dtype() ? value : convert(value, tensor_.dtype());
  }

 private:
  const Definition& tensor_;
  const Combiner& combiner_;
  Memory parameters_;
  std::vector<Elements*> arguments_;  ///< The left ones hold the total so far.
  std::deque<Evaluator> terms_;
  std::deque<Evaluator> combined_;
};

template <typename Total>
void reduce_into(Elements& result, const Definition& tensor, Total accumulator) {
  const bool has_terms = element_count(tensor.reduced()) > 0;
  Point point(tensor.domain().size());
  for_each_point(tensor.shape(), [&](const Point& element) {
    std::ranges::copy(element, point.begin());
    accumulator.restart();
    for (bool more = has_terms; more; more = advance(point, Shape(tensor.reduced()))) accumulator.include(point);
    result.write(element, accumulator.total());
  });
}

template <typename Total>
void scan_into(Elements& result, const Definition& tensor, Total accumulator) {
  const int axis = tensor.scan_axis();
  Shape lines = tensor.shape();
  const std::int64_t length = std::exchange(lines[axis], 1);
  for_each_point(lines, [&](Point point) {
    accumulator.restart();
    for (; point[axis] < length; ++point[axis]) {
      accumulator.include(point);
      result.write(point, accumulator.total());
    }
  });
}

void call_into(Elements& result, const Definition& call, const Memory& memory) {
  if (element_count(call.shape()) == 0) return;
  std::deque<Evaluator> values;
  for (const Scalar& operand : call.body().operands()) values.emplace_back(operand, memory);
  const Shape item = item_shape_of(call.call(), call.component());
  for_each_point(batch_of(call), [&](const Point& member) {
    const auto in_member = [&](const Point& within) {
      Point point = member;
      point.insert(point.end(), within.begin(), within.end());
      return point;
    };
    std::vector<Numbers> operands;
    for (const auto& [rows, columns] : call.call().operands) {
      Evaluator& value = values[operands.size()];
      Numbers& matrix = operands.emplace_back();
      for_each_point(Sizes{rows, columns}, [&](const Point& within) { matrix.push_back(value.at(in_member(within))); });
    }
    const Numbers found = results_of(call.call(), operands, call.body().dtype())[call.component()];
    auto next = found.begin();
    for_each_point(item, [&](const Point& within) { result.write(in_member(within), *next++); });
  });
}

void scatter_into(Elements& result, const Definition& tensor, const Memory& memory) {
  std::deque<Evaluator> parts;
  for (const Scalar& part : tensor.body().operands()) parts.emplace_back(part, memory);
  std::map<Point, Accumulator> totals;
  Point element(tensor.rank());
  const auto add_term = [&](const Point& point) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      element[axis] = std::get<std::int64_t>(parts[1 + axis].at(point));
      if (element[axis] < 0 || element[axis] >= tensor.shape()[axis]) return;
    }
    totals.try_emplace(element, tensor.combiner(), tensor.dtype()).first->second.include(parts[0].at(point));
  };
  if (Shape lines = tensor.domain(); has_span(tensor)) {
    const std::int64_t length = std::exchange(lines.back(), 1);
    for_each_point(lines, [&](Point point) {
      const auto bound = [&](int n) { return std::get<std::int64_t>(parts[1 + tensor.rank() + n].at(point)); };
      const std::int64_t end = std::min(bound(1), length);
      for (point.back() = std::max<std::int64_t>(bound(0), 0); point.back() < end; ++point.back()) add_term(point);
    });
  } else {
    for_each_point(lines, add_term);
  }
  for (const auto& [point, total] : totals) result.write(point, total.total());
}

Elements compute(const Definition& tensor, const Memory& memory) {
  Elements result(tensor);
  if (tensor.kind() == Definition::Kind::reduce) {
    reduce_into(result, tensor, PlainTotal(tensor, memory));
  } else if (tensor.kind() == Definition::Kind::fold) {
    reduce_into(result, tensor, TupleTotal(tensor, memory));
  } else if (tensor.carries_tuple()) {
    scan_into(result, tensor, TupleTotal(tensor, memory));
  } else if (tensor.kind() == Definition::Kind::scan) {
    scan_into(result, tensor, PlainTotal(tensor, memory));
  } else if (tensor.is_scatter()) {
    scatter_into(result, tensor, memory);
  } else if (tensor.is_call()) {
    call_into(result, tensor, memory);
  } else {
    Evaluator body(tensor.body(), memory);
    for_each_point(tensor.shape(), [&](const Point& point) { result.write(point, body.at(point)); });
  }
  return result;
}

void enforce(const Check& check, const Elements& elements) {
  for_each_point(check.values.shape(), [&](const Point& point) {
    const Number value = elements.read(point);
    const Wide wide =
        is_signed(check.values.dtype()) ? Wide{std::get<std::int64_t>(value)} : Wide{std::get<std::uint64_t>(value)};
    if (wide < check.allowed.lo.example() || wide > check.allowed.hi.example())
      fail("{}", fault_message(check.demand, value));
  });
}

void check_views(std::string_view role, std::span<const Definition> tensors, std::span<const HostView> views) {
  if (views.size() != tensors.size()) fail("the program has {} {}s, but got {}", tensors.size(), role, views.size());
  for (std::size_t n = 0; n < views.size(); ++n) {
    const Descriptor& given = views[n].descriptor;
    if (given.dtype() != tensors[n].dtype() || given.shape() != tensors[n].shape()) {
      fail("{} {} must be {}, but is {}", role, n, to_string(tensors[n].dtype(), tensors[n].shape()),
           to_string(given.dtype(), given.shape()));
    }
  }
}

}  // namespace

void interpret(const Program& program, std::span<const HostView> inputs, std::span<const HostView> outputs) {
  check_views("input", program.inputs, inputs);
  check_views("output", program.outputs, outputs);

  const std::vector<Definition> roots = roots_of(program);
  const std::vector<Definition> order = definitions_of(roots);
  NodeMap<Definition, int> readers;
  for (const Definition& root : roots) ++readers[root];
  for (const Definition& tensor : order) {
    if (tensor.kind() == Definition::Kind::input) continue;
    for (const Definition& operand : operands_of(tensor)) ++readers[operand];
  }

  Memory memory;
  for (const Definition& tensor : order) {
    if (tensor.kind() == Definition::Kind::input) {
      Elements given(inputs[tensor.position()]);
      // An input that is also a result is still needed once the outputs, which may overlap it, are being written.
      if (std::ranges::count(program.outputs, tensor) > 0) {
        memory.emplace(tensor, Elements(tensor)).first->second.copy_from(given);
      } else {
        memory.emplace(tensor, std::move(given));
      }
      continue;
    }
    memory.emplace(tensor, compute(tensor, memory));
    for (const Definition& operand : operands_of(tensor)) {
      if (--readers[operand] == 0) memory.erase(operand);
    }
  }
  for (const Check& check : program.checks) enforce(check, memory.at(check.values));
  for (std::size_t n = 0; n < outputs.size(); ++n) Elements(outputs[n]).copy_from(memory.at(program.outputs[n]));
}

}  // namespace tensorc::ir
