#pragma once

// The loop IR: one kernel as structured statements over single-assignment values, the same for every target.
//
// A kernel's body is the work of one thread in one block. On a CPU a block is a task and has one thread. Values are
// real scalars or short vectors: complex numbers, shapes and strides have all been lowered away. A value may be used
// after its `Define`, in the same statement list and those nested in it.

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/loop/access.hpp"
#include "ir/loop/pipeline.hpp"
#include "ir/number.hpp"

namespace tensorc::ir::loop {

/// `element` is never complex. A bool is a predicate, and is never in memory. f16 and bf16 are only moved (loaded,
/// stored, shuffled, selected, constant, bitcast) and cast to and from f32.
struct Type {
  DType element = DType::i32;
  int lanes = 1;  ///< A power of two.

  friend bool operator==(Type, Type) = default;
};

/// Operands have the result's type unless noted, and work lane by lane. Integers wrap. Floats follow IEEE 754, and
/// are never reassociated or contracted.
enum class Opcode : std::uint8_t {
  constant,  ///< `Value::constant` in every lane.
  size,      ///< Launch parameter `Value::target`: an i32 or i64 scalar.
  block,     ///< The block's number: an i32 scalar.
  thread,    ///< The thread's number in its block: an i32 scalar.
  counter,   ///< The counter of a `Loop`, which defines it.
  read,      ///< What variable `Value::target` holds now.
  load,      ///< See `Access`. Lanes that are masked off give zero.
  /// 1, 2 or 4 matrices of 8 x 8 from a shared buffer of f16 or bf16, spread over a subgroup whose threads must all
  /// take part: a u32 for each, as `matrix_f16` takes them. The access of thread 8 n + r is row r of matrix n, unmasked
  /// and aligned to 16 bytes. In lane n, thread 4 g + m gets columns 2 m and 2 m + 1 of row g.
  load_matrices,
  load_matrices_transposed,  ///< Likewise, but it gets rows 2 m and 2 m + 1 of column g.
  shuffle,                   ///< Lane n is lane `Value::picks[n]` of the operands, all of one type, laid end to end.
  any,                       ///< Whether any lane of a bool vector is set: a bool scalar.
  exchange,  ///< (value, i32 scalar n): the value in thread n of this subgroup. All its threads must take part.
  /// (u32 x 4, u32 x 2, f32 x 4): a 16 x 16 matrix times a 16 x 8 one, plus a third, all spread over a subgroup whose
  /// threads must all take part. A word is two steps along the sum. Thread 4 g + m has the words m and then m + 4 of
  /// rows g and g + 8 in turn; the same of column g; and columns 2 m and 2 m + 1 of row g and then of row g + 8.
  matrix_f16,
  matrix_bf16,
  matrix_f64,  ///< The same on f64 throughout, where a word is one step, so that the sum has 8.
  /// (u32, u32, f32): a word is two bf16, and the products of the low halves and of the high halves are added to the
  /// third operand. Each addition is within one ulp. A subnormal factor or sum may count as zero.
  dot_bf16,
  cast,     ///< As `convert`, between any element types.
  bitcast,  ///< Between element types of one size; or between a u32 and two lanes of 16 bits, low bits first.
  select,   ///< (bool with the result's lanes, a, b)

  neg,      ///< Integers and floats.
  bit_not,  ///< Bool and integers.
  abs,      ///< Floats, from here to `erf`.
  floor,
  ceil,
  sqrt,                    ///< Correctly rounded.
  exp,                     ///< From here to `erf`, and `pow` to `hypot`: as in C's math library, to within a few ulp.
  exp2_approximate,        ///< f32 only. Results below 2^-125 may be zero.
  reciprocal_approximate,  ///< f32 on CUDA, to within 1 ulp. What is subnormal counts as zero.
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  tanh_approximate,  ///< f32 on CUDA from sm_75, with a relative error of up to 2^-11.
  erf,

  add,  ///< Integers and floats, from here to `max`.
  sub,
  mul,
  div,  ///< Integers truncate. Their divisor is never 0, and the quotient never overflows.
  rem,  ///< What `div` leaves; fmod for floats.
  min,  ///< NaN wins.
  max,
  bit_and,  ///< Bool and integers.
  bit_or,
  bit_xor,
  shift_left,   ///< Integers, by less than their width.
  shift_right,  ///< Likewise; arithmetic if signed.
  mul_high,     ///< u32 and u64: the upper half of the full product.
  copysign,     ///< Floats, from here to `div_approximate`.
  pow,
  atan2,
  hypot,
  div_approximate,  ///< f32 on CUDA, to within 2 ulp.
  equal,            ///< Integers and floats; these give bool. Only `not_equal` is true of NaN.
  not_equal,
  less,
  less_equal,

  mul_add,  ///< Floats: a * b + c, fused where the target can.
};

constexpr bool is_load(Opcode opcode) { return opcode >= Opcode::load && opcode <= Opcode::load_matrices_transposed; }
constexpr bool is_matrix_load(Opcode opcode) { return is_load(opcode) && opcode != Opcode::load; }
constexpr bool is_matrix(Opcode opcode) { return opcode >= Opcode::matrix_f16 && opcode <= Opcode::matrix_f64; }
/// Whether all threads of a subgroup compute it together.
constexpr bool is_collective(Opcode opcode) {
  return opcode == Opcode::exchange || is_matrix(opcode) || is_matrix_load(opcode);
}
constexpr bool is_unary(Opcode opcode) { return opcode >= Opcode::neg && opcode <= Opcode::erf; }
constexpr bool is_binary(Opcode opcode) { return opcode >= Opcode::add && opcode <= Opcode::less_equal; }
constexpr bool is_comparison(Opcode opcode) { return opcode >= Opcode::equal && opcode <= Opcode::less_equal; }

/// The enumerator's name.
std::string_view name_of(Opcode opcode);

struct Value {
  Opcode opcode = Opcode::constant;
  Type type{};
  std::vector<ValueId> operands{};
  Number constant{};
  int target = 0;
  std::vector<int> picks{};
  Access access{};
};

struct Buffer {
  enum class Space : std::uint8_t {
    argument,  ///< A pointer given at launch. If written, no other argument reaches the same elements.
    shared,    ///< One for each block, with undefined content.
    local,     ///< One for each thread, aligned to 64 bytes on a CPU and 16 on a GPU, with undefined content.
  };

  std::string name;  ///< An identifier that the compiler made up: never a user's text.
  DType element = DType::f32;
  Space space = Space::argument;
  std::int64_t size = 0;  ///< In elements, unless this is an argument.
  bool written = false;
  /// Whether elements that nothing wrote may be read, so long as they have no effect on any result.
  bool has_gaps = false;
  int alignment = 16;  ///< Of a shared one, in bytes.
  /// If not 0, it is a shared buffer of u64, and each element is a phase barrier for so many arrivals.
  int arrivals = 0;

  /// Whether it is an argument in which each block has a part of its own, and uses that as it would a shared buffer.
  bool is_scratch() const { return space == Space::argument && has_gaps; }
};

struct Statement;
using Statements = std::vector<Statement>;

/// Computes a value here.
struct Define {
  ValueId value;
};

/// Sets a variable. The one assignment that `declares` it starts its scope, which is like a value's.
struct Assign {
  VariableId variable;
  ValueId value;
  bool declares = false;
};

struct Store {
  Access access;
  ValueId value;
  bool streaming = false;  ///< A hint that the data will not be read soon, and should pass the caches by.
  /// If set, to `add` or `max`: the element of an argument becomes that of itself and the value, in one indivisible
  /// step. Only CUDA has this, for one u32 or u64.
  std::optional<Opcode> atomic{};
};

/// for (counter = begin; counter < end; counter = next) body, where `next` is defined at the top level of `body`.
struct Loop {
  ValueId counter;
  ValueId begin;
  ValueId end;
  ValueId next;
  Statements body;
};

struct If {
  ValueId condition;  ///< A bool scalar.
  Statements then;
  Statements otherwise;
};

/// Waits for all threads of the block, and orders their accesses to shared buffers and to scratch.
struct Barrier {};

/// Starts to copy 4, 8 or 16 bytes, aligned to their size, from an argument to a shared buffer. Nothing may touch the
/// destination until this thread has committed the copy and waited for it, which then counts as its store: other
/// threads still need a barrier. Offsets and masks are scalars. A false `from.mask` fills with zeros; a false `to.mask`
/// copies nothing.
struct AsyncCopy {
  Access to;
  Access from;
  int elements;
};

/// Makes a group, which may be empty, of the copies that this thread has started since its last group.
struct CommitCopies {};

/// Waits for all of this thread's groups of copies but the newest `pending_groups`.
struct WaitCopies {
  int pending_groups;
};

/// The statements that use no value.
template <typename Node>
concept Synchronization =
    std::same_as<Node, Barrier> || std::same_as<Node, CommitCopies> || std::same_as<Node, WaitCopies>;

struct Statement {
  std::variant<Define, Assign, Store, Loop, If, Barrier, AsyncCopy, CommitCopies, WaitCopies, PipelineStatement> node;
};

/// A launch gives a pointer for each argument buffer in order, then an integer for each size, and a number of blocks.
struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<DType> sizes;  ///< The type of each launch parameter.
  std::vector<Type> variables;
  std::vector<Value> values;
  Statements body;
  int threads = 1;  ///< In a block.
  std::vector<TensorMap> tensor_maps{};
};

/// The threads that can `exchange` values: consecutive, from a multiple of this.
inline constexpr int subgroup_size = 32;

/// The threads that start a `GroupProduct` together, likewise.
inline constexpr int group_size = 4 * subgroup_size;

/// The rows, and the columns, of each matrix of `Opcode::load_matrices`.
inline constexpr int matrix_side = 8;

}  // namespace tensorc::ir::loop
