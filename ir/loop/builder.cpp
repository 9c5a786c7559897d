#include "ir/loop/builder.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/loop/prune.hpp"

namespace tensorc::ir::loop {
namespace {

Digest digest_of(const Value& value) {
  Hasher hasher;
  hasher << value.opcode << value.type.element << value.type.lanes << value.target << value.access
         << value.operands.size();
  std::array<std::byte, sizeof(double)> bits{};
  if (value.opcode == Opcode::constant) write_element(value.type.element, bits.data(), value.constant);
  hasher << bits;
  for (const ValueId operand : value.operands) hasher << operand;
  for (const int pick : value.picks) hasher << pick;
  return hasher.digest();
}

}  // namespace

Type Ref::type() const { return builder->value(*this).type; }
Ref Ref::like(const Number& number) const { return builder->constant(number, element()); }

BufferId Builder::add_buffer(Buffer buffer) {
  kernel_.buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(kernel_.buffers.size()) - 1;
}

int Builder::loop_depth(Ref ref) const {
  return static_cast<int>(std::count_if(scopes_.begin(), scopes_.begin() + needs_[ref.id] + 1,
                                        [](const Scope& scope) { return scope.is_loop; }));
}

Ref Builder::add(Value value, int needs) {
  kernel_.values.push_back(std::move(value));
  needs_.push_back(needs);
  return {this, static_cast<ValueId>(kernel_.values.size()) - 1};
}

Ref Builder::in_place(Value value) {
  const Ref ref = add(std::move(value), innermost());
  scopes_.back().statements.push_back({Define{ref.id}});
  return ref;
}

// A value leaves loops, but not a branch alone: that would make the other side pay for it.
Ref Builder::shared(Value value, int needs) {
  const Digest key = digest_of(value);
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return {this, found->second};
  }
  int home = needs;
  while (home < innermost() && !scopes_[home + 1].is_loop) ++home;
  const Ref ref = add(std::move(value), home);
  scopes_[home].statements.push_back({Define{ref.id}});
  scopes_[home].known.emplace(key, ref.id);
  return ref;
}

int Builder::scope_needed(const Value& value) const {
  int needs = 0;
  for (const ValueId operand : value.operands) needs = std::max(needs, needs_[operand]);
  for (const ValueId operand : {value.access.offset, value.access.mask}) {
    if (operand != no_value) needs = std::max(needs, needs_[operand]);
  }
  return needs;
}

Ref Builder::pure(Value value) {
  const int needs = scope_needed(value);
  return shared(std::move(value), needs);
}

Ref Builder::constant(const Number& number, DType element, int lanes) {
  return pure({.opcode = Opcode::constant, .type = {element, lanes}, .constant = convert(number, element)});
}

Ref Builder::size(const Size& number, DType element) {
  kernel_.sizes.push_back(element);
  sizes_.push_back(number);
  const Ref ref = add({.opcode = Opcode::size, .type = {element, 1}, .target = static_cast<int>(sizes_.size()) - 1}, 0);
  scopes_.front().statements.push_back({Define{ref.id}});
  return ref;
}

Ref Builder::load_unchanging(const Access& access, int lanes, bool anywhere) {
  Value value{.opcode = Opcode::load, .type = {kernel_.buffers[access.buffer].element, lanes}, .access = access};
  const int needs = anywhere ? scope_needed(value) : innermost();
  return shared(std::move(value), needs);
}

Ref Builder::load(const Access& access, int lanes) {
  return in_place({.opcode = Opcode::load, .type = {kernel_.buffers[access.buffer].element, lanes}, .access = access});
}

void Builder::store(const Access& access, Ref value, bool streaming) {
  kernel_.buffers[access.buffer].written = true;
  scopes_.back().statements.push_back({Store{access, value.id, streaming}});
}

void Builder::update_atomically(const Access& access, Opcode combiner, Ref value) {
  kernel_.buffers[access.buffer].written = true;
  scopes_.back().statements.push_back({Store{.access = access, .value = value.id, .atomic = combiner}});
}

Ref Builder::matrix_mul_add(DType factors, Ref a, Ref b, Ref c) {
  const Opcode on_halves = factors == DType::f16 ? Opcode::matrix_f16 : Opcode::matrix_bf16;
  return in_place({factors == DType::f64 ? Opcode::matrix_f64 : on_halves, c.type(), {a.id, b.id, c.id}});
}

Ref Builder::exchange(Ref value, Ref thread) {
  return in_place({Opcode::exchange, value.type(), {value.id, thread.id}});
}

Ref Builder::load_matrices(const Access& row, int count, bool transposed) {
  const Opcode opcode = transposed ? Opcode::load_matrices_transposed : Opcode::load_matrices;
  return in_place({.opcode = opcode, .type = {DType::u32, count}, .access = row});
}

void Builder::barrier() { scopes_.back().statements.push_back({Barrier{}}); }

void Builder::copy_async(const Access& to_shared, const Access& from_argument, int elements) {
  kernel_.buffers[to_shared.buffer].written = true;
  scopes_.back().statements.push_back({AsyncCopy{to_shared, from_argument, elements}});
}

void Builder::commit_copies() { scopes_.back().statements.push_back({CommitCopies{}}); }
void Builder::wait_copies(int pending_groups) { scopes_.back().statements.push_back({WaitCopies{pending_groups}}); }

void Builder::add(PipelineStatement statement) { scopes_.back().statements.push_back({std::move(statement)}); }

int Builder::add_tensor_map(TensorMap map) {
  kernel_.tensor_maps.push_back(std::move(map));
  return static_cast<int>(kernel_.tensor_maps.size()) - 1;
}

VariableId Builder::declare(Ref initial) {
  const auto variable = static_cast<VariableId>(kernel_.variables.size());
  kernel_.variables.push_back(initial.type());
  scopes_.back().statements.push_back({Assign{variable, initial.id, true}});
  return variable;
}

Ref Builder::read(VariableId variable) {
  return in_place({.opcode = Opcode::read, .type = kernel_.variables[variable], .target = variable});
}

void Builder::assign(VariableId variable, Ref value) {
  const Ref whole = broadcast(value, kernel_.variables[variable].lanes);
  scopes_.back().statements.push_back({Assign{variable, whole.id}});
}

Statements Builder::nested(bool is_loop, const std::function<void()>& fill) {
  scopes_.push_back({is_loop});
  if (fill) fill();
  Statements statements = std::move(scopes_.back().statements);
  scopes_.pop_back();
  return statements;
}

void Builder::loop(Ref begin, Ref end, const std::function<Ref(Ref)>& body) {
  const Ref counter = add({Opcode::counter, begin.type()}, innermost() + 1);
  Ref next;
  Statements statements = nested(true, [&] { next = body(counter); });
  scopes_.back().statements.push_back({Loop{counter.id, begin.id, end.id, next.id, std::move(statements)}});
}

void Builder::branch(Ref condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  if (!condition) return then();
  If statement{condition.id, nested(false, then), nested(false, otherwise)};
  scopes_.back().statements.push_back({std::move(statement)});
}

SizedKernel Builder::finish(int threads) && {
  kernel_.body = std::move(scopes_.front().statements);
  kernel_.threads = threads;
  return prune({std::move(kernel_), std::move(sizes_)});
}

}  // namespace tensorc::ir::loop
