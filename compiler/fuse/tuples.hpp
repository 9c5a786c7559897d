// A tile kernel folds single numbers. It takes a fold of tuples in two stages: such folds make one tuple of the columns
// of a step, and the combiner joins that to the tuple so far. This says which combiners have a first stage.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/tensor/combiner.hpp"

namespace tensorc::compiler {

enum class TileFold : std::uint8_t {
  place_of_maximum,  ///< The greatest value, and then the least place that has it.
  place_of_minimum,
  moments,  ///< The count and the mean, and then the squares of the distances from that.
};

std::optional<TileFold> tile_fold_of(const ir::Combiner& combiner);

}  // namespace tensorc::compiler
