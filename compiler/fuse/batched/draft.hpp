#pragma once

#include <span>
#include <vector>

#include "compiler/cost/layouts.hpp"
#include "ir/tile/batched/kernel.hpp"

namespace tensorc::compiler {

/// A kernel is made for the very extents of an item, so they are kept few. Its sums are plain, so they are kept short.
inline constexpr std::int64_t longest_short_side = 64;
inline constexpr std::int64_t longest_side = 256;

/// Definitions that share their leading axes, as one kernel.
struct BatchDraft {
  ir::tile::batched::Kernel kernel;
  double flops = 0;
  double bytes = 0;
};

/// The kernel that computes `members`, which are in order, and stores `results`. A call stands for all of its results,
/// by its `representative`. What a reduction reads from memory is first copied in, since it is read many times over;
/// and if `is_roomy`, so is what is read under a mask, since whole rows are faster to read.
BatchDraft draft_batch(const Sizes& batch, std::span<const ir::Definition> members,
                       std::span<const ir::Definition> results, const Layouts& layouts, bool is_roomy);

/// The same for all results of a call; anything else is its own.
ir::Definition representative(const ir::Definition& tensor);

/// Whether a gather takes from one small item, at places that a routine has found. Such are the rows that LU exchanges.
bool permutes_item(const ir::Scalar& gather, int batch_rank);

}  // namespace tensorc::compiler
