#pragma once

// A stable sort of integer keys, as definitions: a radix sort from the lowest digit. A pass counts the digits of each
// tile, takes running sums of the counts, ranks each key among those of its tile that have its digit, and permutes.
// A few keys are ranked against all the others instead, in one pass.

#include <cstdint>

#include "compiler/cost/cost.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Sorts each row of a matrix of i32 or i64 from 0 to `bound - 1`. The result has their type, and a first axis of 2:
/// the keys in rising order, and then the place in its row that each came from. Equal keys keep their order.
ir::Definition sorted_keys(const ir::Definition& keys, std::int64_t bound, const CostModel& cost);

double seconds_to_sort(std::int64_t rows, std::int64_t count, std::int64_t bound, const CostModel& cost);

/// Gives each sort of the language the quickest way for its size. It must see them as they were traced.
ir::Program expand_sorts(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
