#pragma once

#include <functional>
#include <vector>

#include "ir/loop/builder.hpp"

namespace tensorc::compiler::sparse {

/// Makes a kernel for one tile into one for a set of tiles. A first table tells each block its tile, and its number
/// among that tile's blocks. A second has a row for each tile, in place of the symbolic launch parameters.
class TabledKernel {
 public:
  /// `known`, plus each `factor` times the word of an argument at `start + word`.
  struct Parameter {
    struct Lookup {
      Size factor;
      int argument;
      Size start;
      int word;
    };

    Size known = 0;
    std::vector<Lookup> lookups{};
  };

  /// The two tables are this argument and the next.
  explicit TabledKernel(int first_table) : places_(first_table), rows_(first_table + 1) {}

  ir::loop::SizedKernel rewrite(const ir::loop::SizedKernel& code, const std::function<Parameter(Size)>& parameter_for);

  /// What a row of the second table holds.
  const Sizes& words() const { return words_; }
  /// A word of the first.
  static std::int64_t place_of(std::int64_t tile, std::int64_t block) { return (tile << block_bits) + block; }

 private:
  using ValueId = ir::loop::ValueId;
  static constexpr std::int64_t block_bits = 32;

  ValueId define(ir::loop::Value value);
  ValueId number(std::int64_t value);
  ValueId combined(ir::loop::Opcode opcode, ValueId a, ValueId b);
  ValueId word_at(int argument, ValueId offset);
  ValueId value_of(const Size& size);

  int places_;
  int rows_;
  ir::loop::SizedKernel code_;
  ir::loop::Statements prologue_;
  ValueId row_ = ir::loop::no_value;
  Sizes words_;
  std::vector<ValueId> loaded_;  ///< For each of the words.
};

}  // namespace tensorc::compiler::sparse
