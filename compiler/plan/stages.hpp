#pragma once

#include <span>
#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/schedule/local/batch.hpp"

namespace tensorc::compiler {

/// Definitions that share their leading axes, as one kernel.
struct Group {
  Batch batch;  ///< With no arguments yet.
  std::vector<ir::Definition> results{};
  std::vector<ir::Definition> operands{};  ///< What it reads from memory.
  double flops = 0;
  double bytes = 0;
};

/// The stages that compute `members`, which are in order, and write those that are `results`. What a reduction reads
/// from memory is first copied in, since it is read many times over; and if `is_roomy`, so is what is read under a
/// mask, since whole rows are faster to read.
Group stage(const Sizes& batch, std::span<const ir::Definition> members, std::vector<ir::Definition> results,
            const Layouts& layouts, bool is_roomy);

}  // namespace tensorc::compiler
