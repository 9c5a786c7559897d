#include "ir/tensor/program.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {

struct Scalar::Node {
  Op op;
  DType dtype;
  std::vector<Scalar> operands{};
  Number value{};
  std::vector<Index> indices{};
  std::optional<Definition> tensor{};
  std::uint64_t variables = 0;
  int depth = 0;
  std::uint64_t form = 0;
  Digest digest{};
};

struct Definition::Node {
  Kind kind;
  std::string name;
  DType dtype;
  Sizes shape;
  std::optional<Scalar> body{};
  Op combiner = Op::add;
  Sizes reduced{};
  int position = 0;  ///< Of an input, or the axis of a scan.
  std::optional<Call> call{};

  bool allows_tf32 = false;
  std::optional<Combiner> tuple_combiner{};
  int component = 0;
  std::int64_t mark = 0;
  Sizes own_domain{};  ///< Of a scatter or a call.
  Collisions collisions = Collisions::unsettled;
  Digest digest{};
};

namespace {

std::uint64_t variables_of(const Index& index) {
  std::uint64_t set = 0;
  for (const Index::Term& term : index.terms()) {
    const bool is_variable = term.atom->kind == Index::Atom::Kind::variable;
    if (is_variable && term.atom->id >= max_variables) fail("a definition has more than {} indices", max_variables);
    set |= is_variable ? std::uint64_t{1} << term.atom->id : variables_of(term.atom->dividend);
  }
  return set;
}

std::uint64_t form_of(const Scalar::Node& node) {
  Hasher hasher;
  hasher << node.op << node.dtype;
  for (const Scalar& operand : node.operands) hasher << operand.form();
  for (const Index& index : node.indices) {
    hasher << variables_of(index) << (!index.is_constant() && index.terms().front().coefficient > 0);
  }
  if (const std::optional<Definition>& tensor = node.tensor) {
    hasher << tensor->combiner()
           << (tensor->kind() == Definition::Kind::input ? tensor->position() : tensor->body().form());
  }
  return hasher.digest().low;
}

/// Frees a node, and then in a loop all that only it kept alive: a long program is too deep for recursion.
void release(const Scalar::Node* node) {
  thread_local std::vector<const Scalar::Node*>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(node);
  std::vector<const Scalar::Node*> nodes;
  waiting = &nodes;
  for (delete node; !nodes.empty(); delete node) {
    node = nodes.back();
    nodes.pop_back();
  }
  waiting = nullptr;
}

Scalar finish(Scalar::Node node) {
  Hasher hasher;
  hasher << node.op << node.dtype;
  std::visit(Overloaded{[&](double x) { hasher << std::bit_cast<std::uint64_t>(x); },
                        [&](std::complex<double> z) {
                          hasher << std::bit_cast<std::uint64_t>(z.real()) << std::bit_cast<std::uint64_t>(z.imag());
                        },
                        [&](auto integer) { hasher << integer; }},
             node.value);
  if (node.tensor) {
    hasher << node.tensor->digest();
    node.depth = node.tensor->depth();
  }
  for (const Scalar& operand : node.operands) {
    hasher << operand.digest();
    node.variables |= operand.variables();
    node.depth = std::max(node.depth, operand.depth());
  }
  for (const Index& index : node.indices) {
    hasher << index.digest();
    node.variables |= variables_of(index);
  }
  node.digest = hasher.digest();
  node.form = form_of(node);
  return Scalar({new Scalar::Node(std::move(node)), release});
}

void require(bool well_typed, Op op, std::initializer_list<DType> operands) {
  if (well_typed) return;
  std::string types;
  for (const DType dtype : operands) types += fmt::format(" {}", name_of(dtype));
  bug("'{}' does not take{}", name_of(op), types);
}

void require_rank(const Definition& tensor, std::size_t subscripts) {
  if (subscripts != tensor.shape().size()) {
    bug("'{}' has rank {} and {} subscripts", tensor.name(), tensor.rank(), subscripts);
  }
}

}  // namespace

Op Scalar::op() const { return node_->op; }
DType Scalar::dtype() const { return node_->dtype; }
const std::vector<Scalar>& Scalar::operands() const { return node_->operands; }
const Number& Scalar::value() const { return node_->value; }
const Index& Scalar::index() const { return node_->indices.front(); }
const Definition& Scalar::tensor() const { return node_->tensor.value(); }
const std::vector<Index>& Scalar::subscripts() const { return node_->indices; }
std::uint64_t Scalar::variables() const { return node_->variables; }
int Scalar::depth() const { return node_->depth; }
std::uint64_t Scalar::form() const { return node_->form; }
const Digest& Scalar::digest() const { return node_->digest; }

Definition::Definition(Node node) {
  if (node.call) {
    const Sizes item = item_shape_of(*node.call, node.component);
    node.shape.assign(node.own_domain.begin(), node.own_domain.end() - 2);
    node.shape.insert(node.shape.end(), item.begin(), item.end());
    node.dtype = result_type_of(*node.call, node.component, node.body.value().dtype());
  }
  if (std::max(node.shape.size() + node.reduced.size(), node.own_domain.size()) > max_variables) {
    fail("'{}' has more than {} indices", node.name, max_variables);
  }
  element_count(node.shape);  // Throws if it is too large.
  Hasher hasher;
  hasher << node.kind << node.dtype << node.combiner << node.position << node.shape.size();
  for (const Size& extent : node.shape) hasher << extent;
  for (const Size& extent : node.reduced) hasher << extent;
  for (const Size& extent : node.own_domain) hasher << extent;
  if (node.kind == Kind::scatter) hasher << node.collisions;
  if (node.body) hasher << node.body->digest();
  if (node.allows_tf32) hasher << true;
  if (const std::optional<Call>& call = node.call) {
    hasher << call->routine << call->triangle.lower << call->triangle.unit << call->below << call->pivots
           << node.component;
    for (const auto& [rows, columns] : call->operands) hasher << rows << columns;
  }
  if (node.mark != 0) hasher << node.mark;
  if (const std::optional<Combiner>& combiner = node.tuple_combiner) {
    hasher << tuple(combiner->identity).digest() << tuple(combiner->combined).digest() << combiner->commutes
           << node.component;
  }
  node.digest = hasher.digest();
  node_ = std::make_shared<const Node>(std::move(node));
}

Definition Definition::input(std::string name, int position, DType dtype, Sizes shape) {
  return Definition(
      {.kind = Kind::input, .name = std::move(name), .dtype = dtype, .shape = std::move(shape), .position = position});
}

Definition Definition::map(std::string name, Sizes shape, Scalar body) {
  const DType dtype = body.dtype();
  return Definition({Kind::map, std::move(name), dtype, std::move(shape), std::move(body)});
}

Definition Definition::reduce(std::string name, Sizes shape, Op combiner, Sizes reduced, Scalar body) {
  const DType dtype = body.dtype();
  require(accepts(combiner, dtype), combiner, {dtype});
  return Definition(
      {Kind::reduce, std::move(name), dtype, std::move(shape), std::move(body), combiner, std::move(reduced)});
}

Definition Definition::scan(std::string name, Sizes shape, int axis, Scalar body) {
  const DType dtype = body.dtype();
  require(accepts(Op::add, dtype), Op::add, {dtype});
  return Definition({Kind::scan, std::move(name), dtype, std::move(shape), std::move(body), Op::add, {}, axis});
}

Definition Definition::fold(std::string name, Sizes shape, Combiner combiner, Sizes reduced, Scalar body) {
  const DType dtype = body.dtype();
  Node node{Kind::fold, std::move(name), dtype, std::move(shape), std::move(body), Op::tuple, std::move(reduced)};
  node.tuple_combiner = std::move(combiner);
  return Definition(std::move(node));
}

Definition Definition::scan(std::string name, Sizes shape, Combiner combiner, int axis, Scalar body) {
  const DType dtype = body.dtype();
  Node node{Kind::scan, std::move(name), dtype, std::move(shape), std::move(body), Op::tuple, {}, axis};
  node.tuple_combiner = std::move(combiner);
  return Definition(std::move(node));
}

Definition Definition::call(std::string name, Call call, std::span<const Definition> operands) {
  Sizes domain = operands.front().shape();
  const int row = operands.front().rank() - 2;
  call.operands.clear();
  for (const Definition& operand : operands) {
    call.operands.push_back({operand.shape()[row], operand.shape()[row + 1]});
    for (const int axis : {row, row + 1}) domain[axis] = max_of(domain[axis], operand.shape()[axis]);
  }
  const std::vector<Index> axes = axes_of(domain);
  std::vector<Scalar> values;
  for (const Definition& operand : operands) {
    Scalar& value = values.emplace_back(substitute(operand.body(), axes));
    for (const int axis : {row, row + 1}) {
      if (!surely(operand.shape()[axis] == domain[axis]))
        value = select(at_most(axes[axis], operand.shape()[axis] - 1), value, zero(value.dtype()));
    }
  }
  Node node{Kind::call, std::move(name), operands.front().dtype(), {}, tuple(std::move(values))};
  node.call = std::move(call);
  node.own_domain = std::move(domain);
  return Definition(std::move(node));
}

Definition Definition::scatter(std::string name, Sizes shape, Sizes domain, Scalar body, Collisions collisions,
                               Op combiner) {
  const DType dtype = body.dtype();
  require(accepts(combiner, dtype), combiner, {dtype});
  element_count(domain);  // Throws if it is too large.
  Node node{Kind::scatter, std::move(name), dtype, std::move(shape), std::move(body), combiner};
  node.own_domain = std::move(domain);
  node.collisions = collisions;
  return Definition(std::move(node));
}

Definition Definition::renamed(std::string name) const {
  Node node = *node_;
  node.name = std::move(name);
  return Definition(std::move(node));
}

Definition Definition::with_body(Scalar body) const {
  if (body == node_->body) return *this;
  Node node = *node_;
  if (!carries_tuple()) node.dtype = body.dtype();
  node.body = std::move(body);
  return Definition(std::move(node));
}

Definition Definition::with_domain(Sizes shape, Sizes reduced, Scalar body) const {
  Node node = *with_body(std::move(body)).node_;
  if (is_call()) {
    node.own_domain.erase(node.own_domain.begin(), node.own_domain.end() - 2);
    node.own_domain.insert(node.own_domain.begin(), shape.begin(),
                           shape.end() - std::ssize(item_shape_of(call(), component())));
  }
  node.shape = std::move(shape);
  node.reduced = std::move(reduced);
  return Definition(std::move(node));
}

Definition Definition::with_component(int component, std::optional<DType> dtype) const {
  if (!carries_tuple() && !is_call()) return *this;

  Node node = *node_;
  node.component = component;
  if (!is_call()) node.dtype = dtype.value_or(tuple_combiner().identity.at(component).dtype());
  return Definition(std::move(node));
}

Definition Definition::allowing_tf32() const {
  Node node = *node_;
  node.allows_tf32 = true;
  return Definition(std::move(node));
}

Definition Definition::marked(std::int64_t mark) const {
  Node node = *node_;
  node.mark = mark;
  return Definition(std::move(node));
}

std::int64_t Definition::mark() const { return node_->mark; }
int Definition::depth() const { return node_->body ? node_->body->depth() + 1 : 1; }
bool Definition::allows_tf32() const { return node_->allows_tf32; }
Definition::Kind Definition::kind() const { return node_->kind; }
const std::string& Definition::name() const { return node_->name; }
DType Definition::dtype() const { return node_->dtype; }
const Sizes& Definition::shape() const { return node_->shape; }
int Definition::position() const { return node_->position; }
const Scalar& Definition::body() const { return node_->body.value(); }
Op Definition::combiner() const { return node_->combiner; }
const Combiner& Definition::tuple_combiner() const { return node_->tuple_combiner.value(); }
int Definition::component() const { return node_->component; }
int Definition::scan_axis() const { return node_->position; }
const Call& Definition::call() const { return node_->call.value(); }
Collisions Definition::collisions() const { return node_->collisions; }
const Sizes& Definition::reduced() const { return node_->reduced; }
const Digest& Definition::digest() const { return node_->digest; }

Sizes Definition::domain() const {
  if (is_scatter() || is_call()) return node_->own_domain;
  Sizes extents = shape();

  extents.insert(extents.end(), reduced().begin(), reduced().end());
  return extents;
}

Definition argument_of(const Definition& call, int position) {
  const auto& [rows, columns] = call.call().operands.at(position);
  Sizes shape = batch_of(call);
  shape.insert(shape.end(), {rows, columns});
  const bool is_last = position + 1 == std::ssize(call.call().operands);
  return Definition::map(is_last ? call.name() : "matrix", shape,
                         substitute(call.body().operand(position), axes_of(shape)));
}

Sizes batch_of(const Definition& call) {
  const Sizes domain = call.domain();
  return {domain.begin(), domain.end() - 2};
}

std::vector<Definition> results_of(const Definition& call) {
  std::vector<Definition> results;
  for (int n = 0; n < std::ssize(info_of(call.call().routine).results); ++n) results.push_back(call.with_component(n));
  return results;
}

std::string fault_message(std::string_view demand, const std::optional<Number>& value) {
  if (!value) return fmt::format("{}, but one is far out of range", demand);
  const DType dtype = std::holds_alternative<std::uint64_t>(*value) ? DType::u64 : DType::i64;
  return fmt::format("{}, but {} is out of range", demand, to_string(*value, dtype));
}

Scalar constant(const Number& value, DType dtype) {
  return finish({.op = Op::constant, .dtype = dtype, .value = convert(value, dtype)});
}

Scalar zero(DType dtype) { return constant(false, dtype); }
Scalar index_value(const Index& index) { return finish({.op = Op::index, .dtype = DType::i64, .indices = {index}}); }

Scalar size_value(const Size& size, DType dtype) {
  return size.is_symbolic() ? cast(index_value(size), dtype) : constant(size.example(), dtype);
}

Scalar inequality(const Index& index) {
  return finish({.op = Op::inequality, .dtype = DType::boolean, .indices = {index}});
}

Scalar at_most(const Index& a, const Index& b) { return inequality(b - a); }
Scalar same(const Index& a, const Index& b) { return binary(Op::bit_and, at_most(a, b), at_most(b, a)); }

Scalar in_triangle(Triangle triangle, const Index& row, const Index& column) {
  return inequality((triangle.lower ? row - column : column - row) - (triangle.unit ? 1 : 0));
}

Scalar load(const Definition& tensor, std::vector<Index> subscripts) {
  require_rank(tensor, subscripts.size());
  return finish({.op = Op::load, .dtype = tensor.dtype(), .indices = std::move(subscripts), .tensor = tensor});
}

Scalar gather(const Definition& tensor, std::vector<Scalar> subscripts) {
  require_rank(tensor, subscripts.size());
  for (const Scalar& subscript : subscripts) require(subscript.dtype() == DType::i64, Op::gather, {subscript.dtype()});
  return finish({.op = Op::gather, .dtype = tensor.dtype(), .operands = std::move(subscripts), .tensor = tensor});
}

Scalar clamped(const Scalar& subscript, Size extent) {
  return binary(Op::minimum, binary(Op::maximum, subscript, zero(DType::i64)), size_value(extent - 1));
}

Scalar cast(const Scalar& operand, DType dtype) {
  return operand.dtype() == dtype ? operand : finish({Op::cast, dtype, {operand}});
}

Scalar select(const Scalar& condition, const Scalar& chosen, const Scalar& otherwise) {
  require(condition.dtype() == DType::boolean && chosen.dtype() == otherwise.dtype(), Op::select,
          {condition.dtype(), chosen.dtype(), otherwise.dtype()});
  return finish({Op::select, chosen.dtype(), {condition, chosen, otherwise}});
}

Scalar unary(Op op, const Scalar& operand) {
  require(is_unary(op) && accepts(op, operand.dtype()), op, {operand.dtype()});
  return finish({op, result_type(op, operand.dtype()), {operand}});
}

Scalar binary(Op op, const Scalar& a, const Scalar& b) {
  require(is_binary(op) && a.dtype() == b.dtype() && accepts(op, a.dtype()), op, {a.dtype(), b.dtype()});
  return finish({op, result_type(op, a.dtype()), {a, b}});
}

Scalar tuple(std::vector<Scalar> components) {
  const DType dtype = components.at(0).dtype();
  return finish({Op::tuple, dtype, std::move(components)});
}

Scalar with_operands(const Scalar& scalar, std::vector<Scalar> operands) {
  if (operands == scalar.operands()) return scalar;
  switch (scalar.op()) {
    case Op::gather: return gather(scalar.tensor(), std::move(operands));
    case Op::tuple: return tuple(std::move(operands));
    case Op::cast: return cast(operands[0], scalar.dtype());
    case Op::select: return select(operands[0], operands[1], operands[2]);
    default:
      return is_unary(scalar.op()) ? unary(scalar.op(), operands[0]) : binary(scalar.op(), operands[0], operands[1]);
  }
}

}  // namespace tensorc::ir
