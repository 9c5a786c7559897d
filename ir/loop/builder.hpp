#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/digest.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/size/size.hpp"

namespace tensorc::ir::loop {

class Builder;

/// A value in a kernel under construction. The default is none, which as a mask lets everything through.
struct Ref {
  Builder* builder = nullptr;
  ValueId id = no_value;

  explicit operator bool() const { return id != no_value; }
  Type type() const;
  DType element() const { return type().element; }
  int lanes() const { return type().lanes; }
  /// A constant scalar of this value's element type.
  Ref like(const Number& number) const;
};

/// A kernel, and the value of each of its sizes.
struct SizedKernel {
  Kernel kernel;
  Sizes sizes;
};

/// Builds a kernel statement by statement. Equal values are made once, a value is placed outside every loop that it
/// does not depend on, and what nothing uses is dropped. Wherever a vector meets a scalar, the scalar is broadcast.
class Builder {
 public:
  Builder() { scopes_.emplace_back(); }

  BufferId add_buffer(Buffer buffer);
  const Value& value(Ref ref) const { return kernel_.values[ref.id]; }
  /// How many loops enclose the innermost thing that the value depends on.
  int loop_depth(Ref ref) const;

  Ref constant(const Number& number, DType element, int lanes = 1);
  /// A new launch parameter.
  Ref size(const Size& number, DType element);
  Ref block() { return pure({.opcode = Opcode::block}); }
  Ref thread() { return pure({.opcode = Opcode::thread}); }
  /// Any value that has no effect and depends on its operands alone.
  Ref pure(Value value);

  /// A load from memory that does not change while the kernel runs. `anywhere` says that it cannot fault, and so may
  /// move out of the loops and branches around it.
  Ref load_unchanging(const Access& access, int lanes, bool anywhere);
  Ref load(const Access& access, int lanes);
  void store(const Access& access, Ref value, bool streaming = false);
  /// See `Store::atomic`.
  void update_atomically(const Access& access, Opcode combiner, Ref value);
  Ref exchange(Ref value, Ref thread);
  /// See `Opcode::matrix_f16`.
  Ref matrix_mul_add(DType factors, Ref a, Ref b, Ref c);
  /// `count` lanes of u32, from the `row` that this thread names. See `Opcode::load_matrices`.
  Ref load_matrices(const Access& row, int count, bool transposed);
  void barrier();

  /// See `AsyncCopy`.
  void copy_async(const Access& to_shared, const Access& from_argument, int elements);
  void commit_copies();
  void wait_copies(int pending_groups);

  void add(PipelineStatement statement);
  /// Returns its position.
  int add_tensor_map(TensorMap map);

  VariableId declare(Ref initial);
  Ref read(VariableId variable);
  void assign(VariableId variable, Ref value);

  /// `body` gets the counter, and returns its next value.
  void loop(Ref begin, Ref end, const std::function<Ref(Ref)>& body);
  void branch(Ref condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});

  SizedKernel finish(int threads) &&;

 private:
  struct Scope {
    bool is_loop = false;
    Statements statements{};
    NodeMap<Digest, ValueId> known{};
  };

  int innermost() const { return static_cast<int>(scopes_.size()) - 1; }
  Ref add(Value value, int needs);
  Ref in_place(Value value);
  Ref shared(Value value, int needs);
  int scope_needed(const Value& value) const;
  Statements nested(bool is_loop, const std::function<void()>& fill);

  Kernel kernel_;
  Sizes sizes_;
  std::vector<int> needs_;  ///< For each value, the outermost scope that it could stand in.
  std::vector<Scope> scopes_;
};

Ref apply(Opcode opcode, Ref a);
Ref apply(Opcode opcode, Ref a, Ref b);
Ref mul_add(Ref a, Ref b, Ref c);
/// See `Opcode::dot_bf16`.
Ref dot_bf16(Ref a, Ref b, Ref sum);
Ref select(Ref condition, Ref chosen, Ref otherwise);
Ref cast(Ref a, DType element);
/// Keeps the number of bits, so that 2 n lanes of bf16 give n lanes of u32.
Ref bitcast(Ref a, DType element);
Ref any(Ref mask);
/// The lanes that both masks let through.
Ref both(Ref a, Ref b);

Ref shuffle(std::span<const Ref> operands, std::vector<int> picks);
/// Lane n of the result is lane `pick(n)` of the operands.
Ref shuffle(std::span<const Ref> operands, int lanes, const std::function<int(int)>& pick);
Ref broadcast(Ref a, int lanes);
Ref slice(Ref a, int first, int lanes);
Ref concat(std::span<const Ref> parts);

inline Ref operator-(Ref a) { return apply(Opcode::neg, a); }
inline Ref operator~(Ref a) { return apply(Opcode::bit_not, a); }
inline Ref operator+(Ref a, Ref b) { return apply(Opcode::add, a, b); }
inline Ref operator-(Ref a, Ref b) { return apply(Opcode::sub, a, b); }
inline Ref operator*(Ref a, Ref b) { return apply(Opcode::mul, a, b); }
inline Ref operator/(Ref a, Ref b) { return apply(Opcode::div, a, b); }
inline Ref operator%(Ref a, Ref b) { return apply(Opcode::rem, a, b); }
inline Ref operator&(Ref a, Ref b) { return apply(Opcode::bit_and, a, b); }
inline Ref operator|(Ref a, Ref b) { return apply(Opcode::bit_or, a, b); }
inline Ref operator^(Ref a, Ref b) { return apply(Opcode::bit_xor, a, b); }
inline Ref operator>>(Ref a, Ref b) { return apply(Opcode::shift_right, a, b); }
inline Ref operator<(Ref a, Ref b) { return apply(Opcode::less, a, b); }
inline Ref operator<=(Ref a, Ref b) { return apply(Opcode::less_equal, a, b); }
Ref operator+(Ref a, std::integral auto b) { return a + a.like(std::int64_t{b}); }
Ref operator*(Ref a, std::integral auto b) { return a * a.like(std::int64_t{b}); }
Ref operator&(Ref a, std::integral auto b) { return a & a.like(std::int64_t{b}); }
Ref operator>>(Ref a, std::integral auto b) { return a >> a.like(std::int64_t{b}); }
inline Ref equal(Ref a, Ref b) { return apply(Opcode::equal, a, b); }
inline Ref not_equal(Ref a, Ref b) { return apply(Opcode::not_equal, a, b); }

}  // namespace tensorc::ir::loop
