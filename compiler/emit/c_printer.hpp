#pragma once

// One printer for the C-like languages of GPUs. It owns names, statements and what is inlined where; a dialect spells
// types, operations and accesses.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/emit/c_code.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::compiler::c {

/// An opcode from `exchange` to `mul_add`, on scalars; but a matrix product is on packs, and a `bitcast` may take a
/// pair.
struct Operation {
  ir::loop::Opcode opcode;
  DType type;
  DType operand_type;  ///< Of the first operand.
  std::vector<Code> operands;
  bool may_overflow;  ///< False for index arithmetic.
};

/// An access to one scalar, or one pack (see `split_lanes`).
struct Location {
  const ir::loop::Buffer& buffer;
  ir::loop::Type type;
  Code offset;
  std::optional<Code> mask;
  bool prefetches;  ///< Whether its neighbours will soon be read.
  /// More bytes to add. Only the places in shared memory that go to inline assembly have any.
  std::int64_t displacement = 0;
};

/// How the printer spells what a statement names.
struct Spellings {
  const ir::loop::Kernel& kernel;
  std::function<Code(ir::loop::ValueId)> value;
  std::function<std::string(ir::loop::VariableId)> variable;
  std::function<Location(const ir::loop::Access&)> place;
};

/// What differs between languages. Statements come without their semicolon.
class Dialect {
 public:
  virtual ~Dialect() = default;

  /// The widest pack.
  virtual int pack_bytes() const = 0;

  virtual Code constant(const ir::Number& value, DType type) = 0;
  virtual Code operation(const Operation& operation) = 0;
  /// The `block` or `thread` number.
  virtual Code coordinate(ir::loop::Opcode opcode) = 0;
  virtual Code pack(ir::loop::Type type, const std::vector<Code>& lanes) = 0;
  /// Casts a pack of f32 to one of f16 or bf16.
  virtual Code narrow(ir::loop::Type to, const Code& pack) = 0;
  /// The bits of a pack of words, as a pack of halves.
  virtual Code reinterpret(ir::loop::Type to, const Code& words);
  virtual Code lane(const Code& pack, int n) = 0;
  virtual Code load(const Location& from) = 0;

  virtual std::string store(const Location& to, const Code& value, bool streaming) = 0;
  /// One that `orders_arguments` does so as well as shared buffers.
  virtual std::string barrier(bool orders_arguments) = 0;
  /// The line that keeps the compiler from unrolling the loop after it, if the language has one.
  virtual std::string no_unrolling() = 0;
  virtual std::string declare_constant(ir::loop::Type type, std::string_view name, const Code& value) = 0;
  virtual std::string declare_variable(ir::loop::Type type, std::string_view name, const Code& value) = 0;

  // Only some languages have these. In the others they are an internal error.
  virtual Code load_matrices(const Location& row, int count, bool transposed);
  virtual std::string update_atomically(const Location& to, ir::loop::Opcode combiner, const Code& value);
  virtual std::string copy_async(const Location& to, const Location& from);
  virtual std::string commit_copies();
  virtual std::string wait_copies(int pending_groups);
  virtual std::vector<std::string> pipeline(const ir::loop::PipelineStatement& statement, const Spellings& spell);

  /// The whole source around the kernel's `body`, with whatever the calls above have come to need.
  virtual std::string finish(const ir::loop::Kernel& kernel, std::string_view name,
                             const std::vector<std::string>& size_names, std::string_view body) = 0;
};

std::string print_kernel(const ir::loop::Kernel& kernel, std::string_view name, Dialect& dialect);

}  // namespace tensorc::compiler::c
