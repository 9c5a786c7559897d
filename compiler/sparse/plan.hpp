#pragma once

// Planning for programs that read or write block-sparse tensors. They go through the one list of passes, with costs
// from their patterns. What can stay in blocks is then computed by kernels over sets of tiles, and the rest as usual.

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/sparse/pairs.hpp"
#include "compiler/target.hpp"
#include "ir/pattern.hpp"
#include "ir/tensor/program.hpp"
#include "tensorc/options.hpp"

namespace tensorc::compiler::sparse {

/// How an input or output is stored.
struct Format {
  enum class Kind : std::uint8_t {
    dense,      ///< An output must be row-major.
    packed,     ///< Blocks at their pattern's offsets.
    rows,       ///< Blocks anywhere, as a directory says, whose last axis has stride 1.
    scattered,  ///< The same with any strides.
  };

  Descriptor descriptor;  ///< Of the whole tensor. For blocks its strides mean nothing.
  Kind kind = Kind::dense;
  /// A packed output without one gets the blocks that can be non-zero.
  std::shared_ptr<const ir::Pattern> pattern{};
};

/// Adds a block to a directory, which has `1 + rank` words for each: the element at the tensor's subscripts `i` is
/// `words[0] + sum(i[n] * words[1 + n])` elements from the tensor's pointer.
void add_to_directory(std::vector<std::int64_t>& directory, std::int64_t offset, std::span<const std::int64_t> origin,
                      std::span<const std::int64_t> strides);

/// A place in memory, in bytes from one of a call's pointers.
struct Slot {
  enum class Base : std::uint8_t { operand, directory, tables, workspace, scratch };

  Base base = Base::workspace;
  int position = 0;  ///< Of an operand or its directory: the inputs are counted, and then the outputs.
  std::int64_t offset = 0;

  friend bool operator==(const Slot&, const Slot&) = default;
};

struct Phase {
  /// A list of pairs has the inputs a and b and the output c, and its plan holds one step to describe it.
  Plan plan;
  std::shared_ptr<const PairList> pairs{};
  std::vector<Slot> inputs{};
  std::vector<Slot> outputs{};
  Slot workspace{};
};

struct BlockPlan {
  std::vector<Format> outputs{};  ///< Each that has blocks has its pattern.
  std::vector<Phase> phases{};
  std::vector<std::int64_t> tables{};  ///< To be put on the device once.
  std::int64_t workspace_bytes = 0;    ///< For what passes from one definition to another.
  std::int64_t scratch_bytes = 0;      ///< For what lasts only while one is computed.
};

/// A pure function, whose time and memory follow the stored blocks and the pairs that meet. Outputs must not overlap
/// inputs.
BlockPlan plan_blocks(const ir::Program& program, std::span<const Format> inputs, std::span<const Format> outputs,
                      const Target& target, const Options& options);

}  // namespace tensorc::compiler::sparse
